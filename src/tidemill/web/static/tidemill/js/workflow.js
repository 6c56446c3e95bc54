// The graph of a job's steps: linking them, moving them aside, and zooming. The server lays it out.

import { hasUnsaved } from "./forms.js";
import { refresh, visit } from "./live.js";

const ZOOMS = [0.25, 0.4, 0.6, 0.8, 1];
const SLACK = 5;
const EDGE = 32;
const flow = () => document.getElementById("flow");
const steps = () => [...document.querySelectorAll(".flow__step")];
const links = () => [...document.querySelectorAll(".edge[data-from]")];
// Steps that this viewer has moved, by name. They go back at the next save.
const moved = new Map();
let version = flow()?.dataset.version;
let zoom = ZOOMS.length - 1;
let from = null;
let drag = null;

function say(text, refusal = false) {
  const status = document.getElementById("linking");
  if (!status) return;
  Object.assign(status, { textContent: text, hidden: !text });
  status.classList.toggle("callout--quiet", !refusal);
}

/** The step and all that it waits for: a link to any of them would close a circle. */
function before(name) {
  const needs = Map.groupBy(links(), (link) => link.dataset.to);
  const found = new Set([name]);
  for (const step of found) for (const link of needs.get(step) ?? []) found.add(link.dataset.from);
  return found;
}

const curve = ([x1, y1], [x2, y2]) => `M${x1} ${y1}C${x1 + 24} ${y1} ${x2 - 24} ${y2} ${x2} ${y2}`;
const side = (step, right) => [step.offsetLeft + (right ? step.offsetWidth : 0), step.offsetTop + step.offsetHeight / 2];

function draw() {
  if (!flow()) return;
  const named = new Map(steps().map((step) => [step.dataset.step, step]));
  const barred = from === null ? new Set() : before(from);
  flow().classList.toggle("flow--linking", from !== null);
  for (const [name, step] of named) {
    step.classList.toggle("flow__step--barred", barred.has(name) && name !== from);
    if (moved.has(name)) Object.assign(step.style, moved.get(name));
  }
  for (const link of links()) {
    const { from: first, to } = link.dataset;
    if (moved.has(first) || moved.has(to)) link.setAttribute("d", curve(side(named.get(first), true), side(named.get(to))));
  }
  document.getElementById("drawing").setAttribute("d", drag?.end && named.has(from) ? curve(side(named.get(from), true), drag.end) : "");
}

function begin(name) {
  from = name;
  say(name === null ? "" : `Choose the step that runs after ${name}. Esc cancels.`);
  draw();
}

async function finish(to) {
  const first = from;
  begin(null);
  if (to === undefined || to === first) return;
  if (before(first).has(to)) return say(`${first} already waits for ${to}, so that link would make a circle.`, true);
  const url = `${flow().dataset.link}?${new URLSearchParams({ from: first, to })}`;
  await visit(url, { body: new URLSearchParams(new FormData(document.forms.act)) });
}

document.addEventListener("pointerdown", (event) => {
  const step = event.target.closest(".flow__step");
  const port = event.target.matches(".flow__port");
  drag = null;
  // A finger on a step scrolls the graph.
  if (!step || event.button || (!port && (event.pointerType === "touch" || from !== null))) return;
  drag = { step, port, down: true, x: event.clientX, y: event.clientY, left: step.offsetLeft, top: step.offsetTop };
});

document.addEventListener("pointermove", ({ clientX, clientY }) => {
  if (!drag?.down) return;
  const [dx, dy] = [clientX - drag.x, clientY - drag.y].map((pixels) => pixels / ZOOMS[zoom]);
  if (!(drag.far ||= Math.hypot(dx, dy) > SLACK)) return;
  if (drag.port) {
    const canvas = flow().parentElement;
    const view = canvas.getBoundingClientRect();
    const push = (at, low, high) => (at > high - EDGE ? EDGE / 2 : at < low + EDGE ? -EDGE / 2 : 0);
    canvas.scrollBy(push(clientX, view.left, view.right), push(clientY, view.top, view.bottom));
    const { left, top } = flow().getBoundingClientRect();
    drag.end = [clientX - left, clientY - top].map((pixels) => pixels / ZOOMS[zoom]);
    if (from !== drag.step.dataset.step) begin(drag.step.dataset.step);
  } else {
    moved.set(drag.step.dataset.step, { left: `${Math.max(drag.left + dx, 0)}px`, top: `${Math.max(drag.top + dy, 0)}px` });
  }
  draw();
});

document.addEventListener("pointerup", ({ clientX, clientY }) => {
  if (!drag?.down) return;
  Object.assign(drag, { down: false, end: null });
  if (drag.port && drag.far) finish(document.elementFromPoint(clientX, clientY)?.closest(".flow__step")?.dataset.step);
});

// Before the page's own handlers, which would follow the link.
addEventListener("click", (event) => {
  const { target } = event;
  const step = target.closest(".flow__step");
  const dragged = drag?.far && event.detail > 0;
  const opens = target.closest("a[data-opens=panel], #panel [data-closes], #order tbody tr");
  drag = null;
  if (dragged) {
    // It only ends the drag.
  } else if (step && from !== null) finish(step.dataset.step);
  else if (target.matches(".flow__port")) begin(step.dataset.step);
  else if (!(opens && hasUnsaved() && !confirm("Leave this step without saving it?"))) {
    target.closest("#add-step a")?.closest("details").removeAttribute("open");
    return begin(null);
  }
  event.preventDefault();
  event.stopPropagation();
}, true);

addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || from === null) return;
  event.stopPropagation();
  drag = null;
  begin(null);
}, true);

document.addEventListener("click", ({ target }) => {
  if (target.closest("#tidy")) {
    moved.clear();
    refresh();
  } else if (target.closest("[data-zooms]")) {
    const canvas = flow().parentElement;
    const [x, y] = [canvas.clientWidth / 2, canvas.clientHeight / 2];
    const middle = [canvas.scrollLeft + x, canvas.scrollTop + y].map((pixels) => pixels / ZOOMS[zoom]);
    zoom = Math.min(Math.max(zoom + Number(target.closest("[data-zooms]").dataset.zooms), 0), ZOOMS.length - 1);
    document.documentElement.style.setProperty("--flow-zoom", ZOOMS[zoom]);
    canvas.scrollTo(middle[0] * ZOOMS[zoom] - x, middle[1] * ZOOMS[zoom] - y);
  }
});

function reveal() {
  const canvas = flow()?.parentElement;
  const step = canvas?.querySelector("[aria-current]") ?? canvas?.querySelector(".node--failed") ?? canvas?.querySelector(".node");
  if (!step) return;
  const [view, box] = [canvas, step].map((each) => each.getBoundingClientRect());
  const by = (low, high) => (box[low] < view[low] || box[high] > view[high] ? (box[low] + box[high] - view[low] - view[high]) / 2 : 0);
  canvas.scrollBy(by("left", "right"), by("top", "bottom"));
}

document.addEventListener("page:changed", ({ detail }) => {
  if (version !== flow()?.dataset.version) moved.clear();
  version = flow()?.dataset.version;
  draw();
  if (!detail.poll && document.querySelector("#flow [aria-current]")) reveal();
});
reveal();

// A phone has no room for a graph, so it starts in run order.
const url = new URL(location.href);
if (matchMedia("(max-width: 767px)").matches && !url.searchParams.has("view")) {
  url.searchParams.set("view", "order");
  history.replaceState(null, "", url);
  visit(url);
}

// Links, filters and actions that stay on the page.

import { hold, notify, refresh, visit } from "./live.js";

const TYPING_PAUSE = 200;
let typing;

async function follow(link) {
  const selected = document.querySelector("[data-opens][aria-current]");
  const { opens, closes } = link.dataset;
  if (!(await visit(link.href, { history: "pushState", source: link }))) return;
  if (opens) {
    const opened = document.getElementById(opens);
    opened?.focus({ preventScroll: true });
    opened?.scrollIntoView({ block: "nearest" });
  } else if (closes !== undefined) {
    selected?.focus();
  }
}

/** The form's fields replace those in the address, and `data-resets` names others to drop, such as the page. */
function filter(form) {
  const url = new URL(location.href);
  const names = [...form.elements].map((field) => field.name);
  for (const name of [...names, ...form.dataset.resets.split(" ")]) url.searchParams.delete(name);
  for (const [name, value] of new FormData(form)) if (value) url.searchParams.append(name, value);
  visit(url, { history: "replaceState" });
}

document.addEventListener("click", (event) => {
  if (event.target.closest("#refresh")) refresh({ source: event.target.closest("#refresh") });
  if (event.target.closest("#notice button")) notify("");
  if (event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const onRow = !event.target.closest("a, button, input, label, [tabindex='0']:not(.scroll)") && getSelection().isCollapsed;
  const link = event.target.closest("a[href]") ?? (onRow && event.target.closest("tr")?.querySelector("[data-opens]"));
  if (link && link.origin === location.origin && link.pathname === location.pathname && !link.hash) {
    event.preventDefault();
    follow(link);
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-resets]") || !target.validity.valid) return;
  hold();
  clearTimeout(typing);
  typing = setTimeout(() => filter(target.form), target.matches("select, [type=checkbox]") ? 0 : TYPING_PAUSE);
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.matches("[data-resets]")) {
    event.preventDefault();
    filter(form);
  } else if (form.matches("[data-action]")) {
    event.preventDefault();
    if (submitter?.classList.contains("htmx-request")) return;
    notify("");
    const body = new URLSearchParams(new FormData(form, submitter));
    await visit(submitter?.getAttribute("formaction") ?? form.action, { body, source: submitter });
    if (document.activeElement === document.body) document.getElementById("panel")?.focus({ preventScroll: true });
  }
});

// After a link or Back, the filters show what the address says.
document.addEventListener("page:changed", ({ detail }) => {
  if (detail.poll) return;
  for (const field of document.querySelectorAll("[data-resets] :is(input, select):not(:focus)")) {
    if (field.options) field.selectedIndex = Math.max([...field.options].findIndex((each) => each.defaultSelected), 0);
    else if (field.type === "checkbox") field.checked = field.defaultChecked;
    else field.value = field.defaultValue;
  }
});

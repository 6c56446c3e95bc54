// Links, filters and actions that stay on the page.

import { hold, notify, refresh, resetFields, visit } from "./live.js";

const TYPING_PAUSE = 200;
let typing;

async function follow(link) {
  const selected = document.querySelector("[data-opens][aria-current]");
  const { opens, closes } = link.dataset;
  clearTimeout(typing);
  if (!(await visit(link.href, { history: "pushState", source: link }))) return;
  if (opens) {
    const opened = document.getElementById(opens);
    opened?.focus({ preventScroll: true });
    opened?.scrollIntoView({ block: "nearest" });
  } else if (closes !== undefined) {
    (document.getElementById(closes) ?? selected)?.focus();
  }
}

/** A field goes into the address as soon as it changes. `data-resets` names what that outdates, such as the page. */
function filter(field) {
  const url = new URL(location.href);
  const resets = `${field.form.dataset.resets} ${field.dataset.replaces ?? ""}`;
  for (const name of resets.split(" ")) url.searchParams.delete(name);
  for (const { name, value } of [field, ...field.form.querySelectorAll("[type=hidden]")]) {
    value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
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
  filter(target);
  typing = setTimeout(() => visit(location.href), target.matches("select") ? 0 : TYPING_PAUSE);
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.matches("[data-resets]")) {
    event.preventDefault();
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
  if (!detail.poll) document.querySelectorAll("[data-resets]").forEach(resetFields);
});

// What the forms of forms.html do in the browser. The server reads and checks them.

import "./editor.js";
import { visit } from "./live.js";

// The ids of forms.
const unsaved = new Set();
let sent;

function addRow(button) {
  const id = `n${Math.random().toString(36).slice(2, 8)}`;
  button.insertAdjacentHTML("beforebegin", button.dataset.row.replaceAll(button.dataset.adds, id));
  button.previousElementSibling.querySelector("input:not([type=hidden]), select, textarea")?.focus();
  document.dispatchEvent(new Event("form:changed"));
  unsaved.add(button.form.id);
}

function append(button) {
  const field = document.getElementById(button.dataset.appends);
  const word = /[,"]/.test(button.value) ? `"${button.value.replaceAll('"', '""')}"` : button.value;
  field.value = [field.value.trim().replace(/,$/, ""), word].filter(Boolean).join(", ");
  for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const { form, dataset } = button;
  if (dataset.adds) addRow(button);
  else if (dataset.appends) append(button);
  else if ("removes" in dataset) {
    const rows = button.closest(".rows");
    button.closest(".rows__row").remove();
    rows.querySelector(":scope > [data-adds]").focus();
    unsaved.add(form.id);
  } else if ("default" in dataset) {
    event.preventDefault();
    (form.querySelector("[data-enter]") ?? form.querySelector(".btn--primary"))?.click();
  }
});

document.addEventListener("input", ({ target }) => target.form?.matches(".definition") && unsaved.add(target.form.id));
document.addEventListener("submit", ({ target }) => {
  sent = { id: target.id, redraws: false, changed: unsaved.delete(target.id) };
});
document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-redraws]")) return;
  const body = new URLSearchParams(new FormData(target.form));
  body.set("do", "redraw");
  sent = { id: target.form.id, redraws: true };
  visit(target.form.getAttribute("action"), { body });
});

/** Whether a form on the page holds changes. */
export const hasUnsaved = () => [...unsaved].some((id) => document.getElementById(id));
addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault());

// What someone has typed stays while the page changes around it.
const isKept = (form) => unsaved.has(form.id) && sent?.id !== form.id;
htmx.registerExtension("tidemill-forms", { htmx_before_morph_node: (node, { newNode }) => !(isKept(node) && newNode.id === node.id) });

document.addEventListener("page:changed", ({ detail }) => {
  if (detail.poll) return;
  for (const id of unsaved) if (!document.getElementById(id)) unsaved.delete(id);
  for (const form of document.querySelectorAll("form.definition")) {
    if (isKept(form) || sent?.redraws) continue;
    const secrets = form.matches("[data-unsaved]") ? [...form.querySelectorAll("[type=password]")].map((field) => [field, field.value]) : [];
    form.reset();
    // The server never sends a secret back.
    for (const [field, value] of secrets) field.value = value;
    if (form.matches("[data-unsaved]") && sent?.changed) unsaved.add(form.id);
    const wrong = [...form.querySelectorAll("[data-wrong], [role=alert]")].find((each) => each.offsetParent);
    (wrong?.parentElement.querySelector(":scope > [aria-invalid]") ?? wrong)?.focus({ preventScroll: true });
    wrong?.scrollIntoView({ block: "center" });
  }
  sent = null;
  document.dispatchEvent(new Event("form:changed"));
});

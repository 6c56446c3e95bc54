// The schema browser and the history write into the editor, which the page's updates otherwise leave alone.

import { editorOf } from "./editor.js";

const textarea = document.getElementById("sql");
// Always, since a plain-looking name may be a keyword.
const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

document.addEventListener("click", ({ target }) => {
  const { table, column, loads } = target.closest("[data-table], [data-column], [data-loads]")?.dataset ?? {};
  const editor = editorOf(textarea);
  if (!editor || !(table ?? column ?? loads)) return;
  const name = table?.match(/([^.]*)\.(.*)/s).slice(1).map(quoted).join(".");
  if (loads) editor.setValue(loads, 1);
  else if (name && !editor.getValue().trim()) editor.setValue(`select * from ${name}`, 1);
  else editor.insert(name ?? quoted(column));
  editor.focus();
});

function follow() {
  const { names, line } = textarea.form.dataset;
  Object.assign(textarea.closest(".editor").dataset, { names, line });
}
document.addEventListener("page:changed", follow, { capture: true });
follow();

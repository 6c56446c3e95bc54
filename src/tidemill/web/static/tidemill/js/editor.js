// Puts Ace over the textarea of each `.editor`. The textarea stays the field: setting its value and sending it
// an `input` event changes the editor, and `editorOf` gives Ace itself.

const BASE = new URL("../../django_ace/ace/", import.meta.url).href;
const editors = new WeakMap();
const names = new Map();
let loading;
let following = false;

export const editorOf = (textarea) => editors.get(textarea.closest(".editor").lastElementChild);

const add = (tag, attributes) =>
  new Promise((onload, onerror) => document.head.prepend(Object.assign(document.createElement(tag), attributes, { onload, onerror })));

async function load() {
  await Promise.all([add("link", { rel: "stylesheet", href: `${BASE}css/ace.css` }), add("script", { src: `${BASE}ace.js` })]);
  ace.config.set("useStrictCSP", true);
  await Promise.all(["ext-language_tools", "mode-sql"].map((name) => add("script", { src: `${BASE}${name}.js` })));
}

function tablesAt(url) {
  if (!names.has(url)) {
    names.set(url, fetch(url).then((response) => response.json()).catch(() => (names.delete(url), {})));
  }
  return names.get(url);
}

const quoted = (name) => (/^[a-z_]\w*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`);

/** Every table, and the columns of those that the text mentions. */
const completer = (box) => ({
  identifierRegexps: [/[\p{L}\p{N}_.]/u],
  async getCompletions(editor, session, position, prefix, done) {
    const text = session.getValue().toLowerCase().replaceAll('"', "");
    const alias = prefix.slice(0, prefix.lastIndexOf(".") + 1);
    const tables = Object.entries(await tablesAt(box.dataset.names));
    const found = [];
    for (const [table, columns] of tables) {
      found.push({ caption: table, value: table.split(".").map(quoted).join("."), meta: "table", score: 900 });
      if (!text.includes(table.toLowerCase()) || tables.some(([name]) => alias && name.startsWith(alias))) continue;
      for (const [column, meta] of Object.entries(columns)) found.push({ caption: alias + column, value: alias + quoted(column), meta, score: 1000 });
    }
    done(null, found);
  },
});

function mount(box) {
  const [textarea, place] = box.children;
  const editor = ace.edit(place.appendChild(document.createElement("div")), {
    value: textarea.value,
    mode: "ace/mode/sql",
    theme: { cssClass: "ace-tidemill" },
    minLines: 6,
    maxLines: 22,
    tabSize: 2,
    newLineMode: "unix",
    showPrintMargin: false,
    showFoldWidgets: false,
    highlightActiveLine: false,
    highlightGutterLine: false,
    textInputAriaLabel: box.dataset.label,
    enableBasicAutocompletion: true,
    enableLiveAutocompletion: true,
    liveAutocompletionThreshold: 2,
  });
  editor.completers = [completer(box)];
  editor.renderer.setScrollMargin(6, 6);
  editor.textInput.setAriaLabel();
  // Tab moves on, as in any other field.
  editor.commands.bindKeys({ Tab: null, "Shift-Tab": null, "Ctrl-F": null, "Command-F": null, "Ctrl-,": null, "Command-,": null });
  const run = () => textarea.form?.querySelector("[data-runs]")?.click();
  editor.commands.addCommand({ name: "run", bindKey: "Ctrl-Enter|Command-Enter", exec: run, readOnly: true });
  editor.on("change", () => {
    if (following) return;
    box.firstElementChild.value = editor.getValue();
    box.firstElementChild.dispatchEvent(new CustomEvent("input", { bubbles: true, detail: "ace" }));
  });
  editors.set(place, editor);
  if (document.activeElement === textarea) editor.focus();
  return editor;
}

async function update() {
  if (!document.querySelector(".editor")) return;
  await (loading ??= load());
  for (const box of document.querySelectorAll(".editor")) {
    const textarea = box.firstElementChild;
    const editor = editorOf(textarea) ?? mount(box);
    const { session } = editor;
    following = true;
    if (editor.getValue() !== textarea.value) session.setValue(textarea.value);
    following = false;
    editor.setReadOnly(textarea.matches(":disabled, [readonly]"));
    for (const { id, clazz } of Object.values(session.getMarkers())) if (clazz === "editor__fault") session.removeMarker(id);
    const row = box.dataset.line - 1;
    if (row >= 0) session.addMarker(new ace.Range(row, 0, row, 1), "editor__fault", "fullLine");
  }
}

document.addEventListener("input", ({ target, detail }) => target.matches(".editor > textarea") && detail !== "ace" && update());
document.addEventListener("click", ({ target }) => target.control?.matches(".editor > textarea") && editorOf(target.control)?.focus());
for (const type of ["page:changed", "form:changed"]) document.addEventListener(type, update);
update();

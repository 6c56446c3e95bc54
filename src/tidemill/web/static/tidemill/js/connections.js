// Choosing a file uploads it, and a connection that was saved to be tested is tested.

import { notify, visit } from "./live.js";

const test = document.querySelector("#test[data-pressed]");
if (test) {
  const address = new URL(location);
  address.searchParams.delete("test");
  history.replaceState(null, "", address);
  test.click();
}

document.addEventListener("click", ({ target }) => target.closest("#upload button")?.form.file.click());

document.addEventListener("change", async ({ target }) => {
  if (!target.matches("#upload [type=file]") || !target.files.length) return;
  const { form, files: [file] } = target;
  const largest = Number(form.dataset.largest);
  const body = new FormData(form);
  // So that choosing the same file again counts as a change.
  target.value = "";
  notify(file.size > largest ? `${file.name} is over ${largest / 1e6} MB. Zip it, or read it from a folder or a bucket.` : "");
  if (file.size <= largest && (await visit(form.action, { body, source: form.querySelector("button") }))) form.reset();
});

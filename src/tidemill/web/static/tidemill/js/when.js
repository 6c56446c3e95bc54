// The server redraws the When picker at each change, so cron is read and written in one place only.

import { morph, resetFields } from "./live.js";

let asking;

document.addEventListener("input", async ({ target }) => {
  const picker = target.closest(".when");
  if (!picker) return;
  if (target.name === "cron") picker.querySelector("[name=source]").value = "cron";
  else if (!["starts", "timezone", "after"].includes(target.name)) picker.querySelector("[name=source]").value = "pickers";

  const url = new URL(picker.dataset.redraw, location.href);
  const names = new Set([...picker.querySelectorAll("[name]")].map((field) => field.name));
  for (const [name, value] of new FormData(target.form)) if (names.has(name)) url.searchParams.append(name, value);
  asking?.abort();
  asking = new AbortController();
  try {
    const response = await fetch(url, { signal: asking.signal });
    if (!response.ok || response.redirected) return;
    await morph(picker, await response.text());
    resetFields(picker);
  } catch {
    // Overtaken, or out of reach: the choices stand, and saving checks them.
  }
});

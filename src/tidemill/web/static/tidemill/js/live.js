// A page is a function of its address. To show anything new, we fetch the page and morph it into place,
// which leaves scroll, focus and selected text where they are.

const app = () => document.getElementById("app");
let current = null;
let polling = false;
let loaded = new Date();
let timer;

htmx.registerExtension("tidemill", {
  // A form that someone is filling in is theirs until they send it or leave it.
  htmx_before_morph_node: (node) => !(polling && node.hasAttribute("data-editing")),
  htmx_before_morph_attr: (node, { attrName, newValue }) =>
    !((attrName === "open" && newValue === null) || (attrName === "value" && node === document.activeElement && !node.matches("button"))),
});

/** `history` is "pushState" or "replaceState". With a `body` it is a POST. Resolves to whether the page changed. */
export async function visit(url, { history: entry, body, source, poll = false } = {}) {
  current?.abort();
  const request = (current = new AbortController());
  source?.classList.add("htmx-request");
  try {
    const options = { method: body ? "POST" : "GET", body, headers: { "HX-Request": "true" } };
    const response = await fetch(url, body ? options : { ...options, signal: request.signal });
    const text = await response.text();
    if (!response.ok) {
      const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
      const message = plain ? text : `Tidemill answered with error ${response.status}. Reload the page.`;
      poll ? markStale(message) : notify(message, source?.form);
    } else if (new URL(response.url).pathname !== location.pathname) {
      if (response.redirected) location.assign(response.url);
      else if (request === current) await show(text, poll);
    } else if (request === current) {
      if (response.url !== location.href) history[entry ?? "replaceState"](null, "", response.url);
      await show(text, poll);
      return true;
    }
  } catch (error) {
    if (error.name === "AbortError") return false;
    markStale("Tidemill is not answering.");
    if (body) notify("Tidemill did not answer, so that may not have been done. Check, then try again.");
  } finally {
    source?.classList.remove("htmx-request");
    if (request === current) {
      current = null;
      schedule();
    }
  }
  return false;
}

export const refresh = (options) => visit(location.href, { poll: true, ...options });

/** In the form's own place for errors, if it has one. */
export function notify(message, form) {
  const notice = form?.querySelector("[role=alert]") ?? document.getElementById("notice");
  (notice.querySelector("p") ?? notice).textContent = message;
  notice.hidden = !message;
}

export const morph = (target, text) =>
  htmx.swap({ text, target, sourceElement: target, select: `#${target.id}`, swap: "outerMorph" });

/** A field that someone has touched no longer follows its markup, until this makes it. */
export function resetFields(root) {
  for (const field of root.querySelectorAll("input, select")) {
    if (field.options) field.selectedIndex = Math.max([...field.options].findIndex((each) => each.defaultSelected), 0);
    else if (field.matches("[type=checkbox], [type=radio]")) field.checked = field.defaultChecked;
    else if (field !== document.activeElement) field.value = field.defaultValue;
  }
}

/** Drops the answer that is on its way, and the next poll: something newer is about to be asked for. */
export function hold() {
  current?.abort();
  current = null;
  clearTimeout(timer);
}

async function show(text, poll) {
  polling = poll;
  document.dispatchEvent(new CustomEvent("page:changing", { detail: { poll } }));
  await morph(app(), text);
  polling = false;
  loaded = new Date();
  document.dispatchEvent(new CustomEvent("page:changed", { detail: { poll } }));
}

function markStale(why) {
  const stale = document.getElementById("stale");
  const time = loaded.toLocaleTimeString("en-GB", { timeZone: app().dataset.zone });
  stale.textContent = `${why} This page is as of ${time}.`;
  stale.hidden = false;
}

function schedule() {
  clearTimeout(timer);
  const seconds = Number(app().dataset.poll);
  if (seconds && !document.hidden) timer = setTimeout(() => current || refresh(), seconds * 1000);
}

document.addEventListener("visibilitychange", () => Number(app().dataset.poll) && !document.hidden && !current && refresh());
addEventListener("popstate", () => visit(location.href));
schedule();

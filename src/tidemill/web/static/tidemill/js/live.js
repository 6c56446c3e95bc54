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
  htmx_before_morph_attr: (node, { attrName }) =>
    !(attrName === "open" || (attrName === "value" && node === document.activeElement && node.type === "search")),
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
      poll ? markStale(message) : notify(message);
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

export function notify(message) {
  const notice = document.getElementById("notice");
  notice.querySelector("p").textContent = message;
  notice.hidden = !message;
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
  await htmx.swap({ text, target: app(), sourceElement: app(), select: "#app", swap: "outerMorph" });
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

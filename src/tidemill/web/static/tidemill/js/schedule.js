// A phone has no room for a day's timeline, so it starts in time order.

import { visit } from "./live.js";

const url = new URL(location.href);
if (matchMedia("(max-width: 767px)").matches && !url.searchParams.has("view")) {
  url.searchParams.set("view", "agenda");
  history.replaceState(null, "", url);
  visit(url);
}

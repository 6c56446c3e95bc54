import "./controls.js";
import "./forms.js";
import "./keys.js";
import "./reveal.js";
import "./when.js";
import { refresh } from "./live.js";

// The server writes every time, so it needs to know the browser's zone.
const cookie = `tidemill_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
if (!document.cookie.split("; ").includes(cookie)) {
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  if (document.getElementById("app").dataset.poll) refresh();
}

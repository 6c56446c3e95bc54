// A log opens at its end, and follows new lines for as long as the reader stays there.

const log = () => document.getElementById("lines");
let following = true;

function place({ poll }) {
  const lines = log();
  if (!lines) return;
  const chosen = !poll && lines.querySelector("[aria-current]");
  if (chosen) lines.scrollTop = chosen.offsetTop - lines.offsetTop - lines.clientHeight / 2;
  else if (lines.hasAttribute("data-tail") && (following || !poll)) lines.scrollTop = lines.scrollHeight;
  else if (!poll) lines.scrollTop = 0;
}

document.addEventListener("page:changing", () => {
  const lines = log();
  following = !lines || lines.scrollHeight - lines.scrollTop - lines.clientHeight < 8;
});
document.addEventListener("page:changed", ({ detail }) => place(detail));
place({ poll: false });

// Ticking runs or jobs, and the preview of their SQL.

const boxes = () => [...document.querySelectorAll(".table__tick input[name]")];

function showTicked() {
  const all = document.getElementById("tick-all");
  if (!all || all.disabled) return;
  const ticked = boxes().filter((box) => box.checked).length;
  all.checked = ticked > 0 && ticked === boxes().length;
  all.indeterminate = ticked > 0 && !all.checked;
  for (const button of document.querySelectorAll("#acknowledge-ticked, [data-ticked]")) button.disabled = !ticked;
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "tick-all") for (const box of boxes()) box.checked = target.checked;
  showTicked();
});
document.addEventListener("page:changed", showTicked);
showTicked();

// The preview is fixed to the window, or the table's scrolling would clip it.
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const box = target.closest?.(".preview")?.getBoundingClientRect();
    if (!box) return;
    const below = box.top < innerHeight / 2;
    const place = { right: innerWidth - box.left, top: below && box.top, bottom: !below && innerHeight - box.bottom };
    for (const [side, pixels] of Object.entries(place)) {
      document.documentElement.style.setProperty(`--preview-${side}`, pixels === false ? "auto" : `${pixels}px`);
    }
  });
}

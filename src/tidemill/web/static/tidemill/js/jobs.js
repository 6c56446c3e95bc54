// A search box that narrows a list of buttons, such as a source's tables.

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.narrows) return;
  for (const choice of document.getElementById(target.dataset.narrows).children) {
    choice.hidden = !choice.value.toLowerCase().includes(target.value.trim().toLowerCase());
  }
});

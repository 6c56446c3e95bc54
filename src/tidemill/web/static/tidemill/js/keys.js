// Escape closes the nearest thing that is open, and / goes to the search box.

const openMenus = () => [...document.querySelectorAll(".menu[open]")];

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox], [type=radio]), textarea");
  if (event.key === "/" && !typing && !event.ctrlKey && !event.metaKey) {
    const search = document.querySelector("input[type=search]");
    if (search) event.preventDefault();
    search?.focus();
  } else if (event.key === "Escape") {
    const [menu] = openMenus();
    if (menu) {
      menu.open = false;
      menu.querySelector("summary").focus();
    } else if (!typing) {
      [...document.querySelectorAll("[data-closes]")].at(-1)?.click();
    }
  }
});

for (const type of ["click", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    for (const menu of openMenus()) menu.open = menu.contains(target);
  });
}

// In what scrolls sideways, the current item starts in view.

function reveal() {
  for (const box of document.querySelectorAll(".nav, .tabbar--scrolls, .lineage")) {
    const [outer, inner] = [box, box.querySelector("[aria-current]")].map((each) => each?.getBoundingClientRect());
    if (!inner) continue;
    if (inner.left < outer.left || inner.right > outer.right) box.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
    if (box.matches(".lineage") && (inner.top < outer.top || inner.bottom > outer.bottom)) box.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}

document.addEventListener("page:changed", ({ detail }) => detail.poll || reveal());
reveal();

// Shows the HTML that Python has made, in which all of a user's text is escaped.

function render({ model, el }) {
  const content = document.createElement("div");
  const hideStill = document.createElement("style");
  const still = `.${model.get("_still_id")}`;
  hideStill.textContent = `${still}, .jp-OutputArea-child:has(${still}) { display: none; }`;
  el.classList.add("ev-widget");
  el.append(hideStill, content);

  let latest;
  async function draw() {
    const next = (latest = document.createElement("div"));
    next.innerHTML = model.get("_html");
    // An image that is swapped in before it is decoded makes the page jump.
    await Promise.allSettled([...next.querySelectorAll("img")].map((image) => image.decode()));
    if (next !== latest) return;
    const scrolled = content.querySelector(".ev-scroll")?.scrollLeft ?? 0;
    content.replaceChildren(next);
    content.querySelector(".ev-scroll")?.scrollTo(scrolled, 0);
  }

  model.on("change:_html", draw);
  draw();
  return () => model.off("change:_html", draw);
}

export default { render };

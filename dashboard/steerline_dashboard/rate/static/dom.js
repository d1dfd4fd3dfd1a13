// Makes elements. A child that is a string is text, and never markup.

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(Boolean));
  return made;
}

// A click leaves the focus where it is, or else the next Enter would press the button again.
export function button(attributes, ...children) {
  const onmousedown = (event) => event.preventDefault();
  return element("button", { type: "button", onmousedown, ...attributes }, ...children);
}

// Writes only a change, since screen readers announce each write to a live region.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function message([title, advice], ...more) {
  return element(
    "div",
    { class: "message" },
    element("h2", {}, title),
    element("p", {}, advice),
    ...more,
  );
}

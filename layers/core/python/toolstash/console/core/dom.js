// Builds elements. Children become text nodes, so nothing from the server is ever read as markup.

const PROPERTIES = new Set(["value", "checked"]);
let lastId = 0;

/** `h("a.button", { href }, "Text")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/** Replaces an element's children. Lists are flattened, and null, undefined and false left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** An element that draws itself again on `redraw()`. */
export function live(selector, draw) {
  const element = h(selector);
  element.redraw = () => fill(element, draw());
  return element.redraw();
}

/** The gateway's messages put names and code in backticks. */
export const withCode = (message) =>
  message.split(/`([^`]+)`(?=[\s,.;:?!)']|$)/).map((piece, index) => (index % 2 ? h("code", piece) : piece));

export const uniqueId = () => `id-${++lastId}`;

const isPresent = (value) => value != null && value !== false;

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  fill(element, rest);
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

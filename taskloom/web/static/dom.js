// Elements are built from data and never from markup, so no task's text can become any.
const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "text"]);

/** h("a.small", {href, onclick}, ...children). Children may be nested arrays; null and false are skipped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = element.handlers[name] = value;
    else if (name === "style") element.style.cssText = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  for (const child of rest.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name in old.handlers) old[name] = null;
  Object.assign(old, (old.handlers = fresh.handlers));
  const value = fresh.value;
  render(old, [...fresh.childNodes]);
  if (old.matches("input[value], select") && old !== document.activeElement) old.value = value;
}

/** Makes a parent's children like these, keeping the nodes that it can, and so focus, selection and scrolling. */
export function render(parent, children) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy([...parent.childNodes], keyOf);
  const nodes = [children].flat(Infinity).filter(Boolean).map((fresh) => {
    const old = spare.get(keyOf(fresh))?.shift();
    if (old && old !== fresh) update(old, fresh);
    return old ?? fresh;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

// Elements are made here and nowhere else, and a string only ever becomes text.

export const byId = (id) => document.getElementById(id);

// h makes an element. Children that are false, null or undefined are left out.
export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const present = (value) => value !== false && value !== null && value !== undefined;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

// patch makes parent's children like the given ones. It keeps the elements that
// are still wanted, so focus and selected text outlive each refresh.
export function patch(parent, ...children) {
  const heirs = parent.contains(document.activeElement) ? heirsOf(document.activeElement, parent) : [];
  patchChildren(parent, h("div", {}, children));
  if (heirs.length > 0 && document.activeElement !== heirs[0]) {
    heirs.find((heir) => heir.isConnected && !heir.disabled)?.focus({ preventScroll: true });
  }
}

// heirsOf lists where the focus should be after a change, best first: where it is, or else on the nearest
// link that is left, or else on root. It never passes to a button, which another key press would set off.
function heirsOf(focused, root) {
  const heirs = [focused];
  for (let part = focused; part !== root; part = part.parentElement) {
    for (const near of [part, part.nextElementSibling, part.previousElementSibling]) heirs.push(near?.querySelector("a"));
  }
  return [...heirs, root].filter(Boolean);
}

// keyed names each child by its data-key, or else by its place among its like.
function keyed(parent) {
  const seen = {};
  return new Map([...parent.childNodes].map((node) => {
    const name = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    seen[name] = (seen[name] ?? 0) + 1;
    return [`${seen[name]} ${name}`, node];
  }));
}

function patchChildren(parent, model) {
  const had = keyed(parent);
  const wanted = keyed(model);
  for (const [key, node] of had) {
    if (!wanted.has(key)) node.remove();
  }
  let next = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const node = had.get(key) ?? fresh;
    if (node !== fresh) patchNode(node, fresh);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, model);
}

// Strings become text nodes, never markup. Empty children are left out, so that `condition && node` works.
export type Child = Node | string | false | null | undefined | Child[];
export type Attributes = Record<string, string | number | boolean | undefined>;

type Tag = keyof HTMLElementTagNameMap;

function nodesOf(child: Child): (Node | string)[] {
  return Array.isArray(child) ? child.flatMap(nodesOf) : child ? [child] : [];
}

function dress<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

// el("p.note", {}, "text") is a paragraph of the class note.
export function el<T extends Tag>(
  name: T | `${T}.${string}`,
  attributes: Attributes,
  ...children: Child[]
): HTMLElementTagNameMap[T] {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag as T);
  element.classList.add(...classes);
  return dress(element, attributes, children);
}

export function svg(tag: keyof SVGElementTagNameMap, attributes: Attributes, ...children: Child[]): SVGElement {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...nodesOf(children));
}

export function button(label: string, onClick: () => void, attributes: Attributes = {}): HTMLButtonElement {
  const element = el("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", onClick);
  return element;
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

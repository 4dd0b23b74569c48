// Building the document. Text reaches it only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** For what people wrote, in either direction of writing. */
export function textBlock(tag, ...children) {
  return Object.assign(element(tag, "text", ...children), { dir: "auto" });
}

export function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", onclick });
}

export function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

export function plural(count, noun, nouns = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : nouns}`;
}

/** Lets a box grow with its content but not shrink, so that nothing jumps about while the agent types. */
export function holdHeight(box, least = 0) {
  box.style.setProperty("--tallest", `${Math.max(least, box.scrollHeight)}px`);
}

export function releaseHeight(box) {
  box.style.removeProperty("--tallest");
}

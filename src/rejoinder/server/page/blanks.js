// Blanks to fill in: the model's, such as [name], and those of a team's own templates.

import { element } from "./dom.js";

const FORMS = [
  /\{\{\{?[^{}\n]{1,200}\}\}\}?/u, // {{ticket.id}}
  /\{%[^{}%\n]{1,200}%\}/u, // {%customer.firstName%}
  /[$%#]?\{!?\p{L}[\p{L}\p{M}\p{N}_. -]{0,80}\}/u, // {order_id}, ${name}, {!Contact.Name}
  // [order number], but not [1], [Ticket 48213] or [a link](https://example.com)
  /\[?\[(?=[^\]\n]{0,120}\p{L})(?![^\]\n]{0,120}\d{3})[^\[\]\n]{1,120}\]\]?(?!\([^\s()]{0,300}[./:])/u,
  /<?<\p{L}[\p{L}\p{M}_ -]{2,60}[\p{L}\p{M}]>>?/u, // <order number>, but not <b> or <ana@example.com>
  /%%[\w.]{1,80}%%|\*\|[\w:]{1,80}\|\*/u, // %%name%%, *|FNAME|*
  /(?<=[^\n_])_{3,}(?![\w])|(?<!_)_{3,}(?=[^\w\n])/u, // ____, unless it is a line of its own
  /(?<![\w-]|X )X{3,}(?![\w-]| [X\d])/u, // XXX, but not a masked number
];
const BLANK = new RegExp(FORMS.map((form) => form.source).join("|"), "gu");

export function findBlanks(text) {
  return Array.from(text.matchAll(BLANK), (found) => ({
    text: found[0],
    start: found.index,
    end: found.index + found[0].length,
  }));
}

/** The text as nodes, with its blanks highlighted. */
export function withBlanks(text) {
  const nodes = new DocumentFragment();
  let position = 0;
  for (const blank of findBlanks(text)) {
    nodes.append(text.slice(position, blank.start), element("mark", "", blank.text));
    position = blank.end;
  }
  nodes.append(text.slice(position));
  return nodes;
}

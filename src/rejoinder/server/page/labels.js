// What a reply does, in a word or two.

import { element } from "./dom.js";

const ACTS = {
  accept: "Says yes",
  decline: "Says no",
  hedge: "Says maybe",
  ask: "Asks",
  offer: "Offers",
  inform: "Informs",
  comment: "Comments",
  acknowledge: "Acknowledges",
  thank: "Thanks",
  apologise: "Apologises",
  sympathise: "Sympathises",
  cheer: "Cheers",
  greet: "Greets",
  first: "Picks the first",
  second: "Picks the second",
  good: "Says it is good",
  bad: "Says it is bad",
};

/** Empty for a model whose kinds of reply have no names. */
export function tag({ act, saved }) {
  const label = saved ? "Saved reply" : (ACTS[act] ?? act);
  return label ? element("small", "tag", label) : "";
}

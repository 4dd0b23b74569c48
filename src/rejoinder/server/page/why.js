// "Why these?": how the suggestions in view came about.

import { LatestRequest } from "./api.js";
import { withBlanks } from "./blanks.js";
import { wording } from "./chips.js";
import { latestMessages } from "./conversation.js";
import { $, element, percent, textBlock } from "./dom.js";
import { tag } from "./labels.js";

const MOST_KINDS = 5;

const beams = new LatestRequest();
let explained = null;

function basis({ replies, typed, like, ruledOut }) {
  if (!replies.length) return "Once there are suggestions, this shows how the model came to them.";
  if (like) return `These are the nearest to “${like}”.`;
  const further = ruledOut ? `, apart from the ${ruledOut} that you have seen` : "";
  if (typed) return `These are the likeliest ways to go on from what you typed${further}.`;
  return `These were chosen as a set, to cover the likely kinds of reply${further}.`;
}

export function explain(offer) {
  explained = offer;
  $("basis").textContent = basis(offer);
  $("explanation").hidden = !offer.replies.length;
  $("likely").hidden = !offer.kinds.length;
  $("likely-heading").textContent = offer.typed ? "Likely ways to go on" : "Likely kinds of reply";
  $("kinds").replaceChildren(...offer.kinds.slice(0, MOST_KINDS).map((kind) => kindRow(kind, offer.typed)));
  list("ours", offer.replies);
  $("comparison").hidden = Boolean(offer.typed || offer.like);
  compare();
}

function kindRow(kind, typed) {
  const bar = element("div", "bar");
  bar.style.setProperty("--share", `${100 * kind.probability}%`);
  return element("li", "", wording(kind.example, typed), tag(kind), element("b", "", percent(kind.probability)), bar);
}

function list(id, replies) {
  $(id).replaceChildren(...replies.map((reply) => textBlock("li", withBlanks(reply.text))));
}

/** Beams cost the server as much as the suggestions do, so they are fetched only while they are in view. */
function compare() {
  beams.cancel();
  list("beams", []);
  if (!$("comparison").open || !$("comparison").checkVisibility() || !explained.replies.length) return;
  const note = (text) => ($("beams-note").textContent = text);
  note("Thinking…");
  const show = ({ replies = [], reason }) => {
    list("beams", replies);
    note(replies.length ? "Beam search gives the same model's likeliest wordings." : `There are no beams: ${reason}.`);
  };
  const request = { messages: latestMessages(), method: "beams", always: true };
  beams.send("v1/suggest", request, show, (error) => note(error.message));
}

for (const id of ["comparison", "why", "panel"]) $(id).addEventListener("toggle", compare);

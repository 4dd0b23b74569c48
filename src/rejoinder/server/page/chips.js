// The list of suggestions.

import { withBlanks } from "./blanks.js";
import { restOf } from "./completion.js";
import { $, button, element, holdHeight, releaseHeight, textBlock } from "./dom.js";
import { tag } from "./labels.js";

const REPEATED = 24; // characters of what is typed that a completion repeats, at most

const list = $("chips");

export function showChips({ replies, typed, like }, { onTake, onMore }) {
  const hadFocus = list.contains(document.activeElement);
  const held = list.offsetHeight;
  releaseHeight(list);
  list.replaceChildren(
    ...replies.map((reply, index) => {
      const digit = element("kbd", "", index + 1);
      const take = button("take", () => onTake(reply), digit, wording(reply.text, typed), tag(reply));
      take.ariaKeyShortcuts = `Alt+${index + 1}`;
      const more = button("more quiet", () => onMore(reply), element("span", "", "More "), "like this");
      more.ariaLabel = `More like this: ${index + 1}`;
      return element("li", "", take, more);
    }),
  );
  list.scrollTo(0, 0);
  list.ariaBusy = false;
  list.dataset.empty = "No completion for this.";
  $("heading").textContent = like ? "More like that" : typed ? "Completions" : "Suggestions";
  $("others").disabled = !replies.length;
  $("offer").hidden = !replies.length && !(typed && held);
  if (typed) holdHeight(list, held);
  if (hadFocus) (list.querySelector("button") ?? $("draft")).focus();
}

/** `isExpected` says that there will probably be suggestions, so that the empty list should make room for them. */
export function showWaiting(isExpected) {
  list.ariaBusy = true;
  if (!isExpected) return;
  list.dataset.empty = "Thinking…";
  $("offer").hidden = false;
}

export function stopWaiting() {
  list.ariaBusy = false;
  if (!list.children.length) $("offer").hidden = true;
}

/** A completion repeats the end of what is typed, faintly. */
export function wording(text, typed) {
  const rest = typed && restOf(text, typed);
  if (!rest) return textBlock("span", withBlanks(text));
  const begun = text.slice(0, -rest.length).replace(/\s+/g, " ");
  const ending = begun.length > REPEATED ? `…${begun.slice(-REPEATED).replace(/^\S* /, "")}` : begun;
  return textBlock("span", element("span", "begun", ending), withBlanks(rest));
}

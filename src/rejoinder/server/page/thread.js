// The conversation as bubbles.

import { currentSteps, latestMessages, messages, messagesOf } from "./conversation.js";
import { $, button, element, plural, textBlock } from "./dom.js";

const LONGEST_READ = 20_000; // characters of a message that a model looks at

let drawn = []; // each step in view, with its transcript at the time and its nodes

/** Steps that have not changed are left alone, so that a screen reader tells only what is new. */
export function showThread(onCorrection) {
  const steps = currentSteps();
  const changed = drawn.findIndex((old, place) => old.step !== steps[place] || old.transcript !== old.step.transcript);
  for (const old of changed < 0 ? [] : drawn.splice(changed)) old.nodes.forEach((node) => node.remove());
  $("unread")?.remove();

  for (const step of steps.slice(drawn.length)) {
    const nodes = messagesOf(step).map(bubble);
    if (step.transcript) nodes.unshift(pasteNote(step, onCorrection));
    nodes.forEach((node) => $("thread").append(node));
    drawn.push({ step, transcript: step.transcript, nodes });
  }

  const limit = readingLimit();
  if (limit) $("thread").append(Object.assign(element("div", "note", limit), { id: "unread", role: "listitem" }));
  $("scroller").scrollTop = 0; // the end, in a reversed column
}

function readingLimit() {
  const read = latestMessages();
  if (read.some((message) => message.content.length > LONGEST_READ)) {
    return `Suggestions draw on only the first ${plural(LONGEST_READ, "character")} of a message.`;
  }
  return read.length < messages().length ? `Suggestions draw on the latest ${plural(read.length, "message")}.` : "";
}

/** Opens the note on the latest paste. */
export function showLeftOut() {
  const details = [...$("thread").querySelectorAll("details")].at(-1);
  details.open = true;
  details.scrollIntoView({ block: "start" });
}

function bubble({ role, content }) {
  const made = textBlock("li", content);
  made.classList.add(role);
  return made;
}

function pasteNote(step, onCorrection) {
  const { messages: parts, leftOut } = step.transcript;
  const swapped = parts.map((part) => ({ ...part, role: part.role === "user" ? "assistant" : "user" }));
  const omission = leftOut.length ? `, with ${plural(leftOut.length, "line")} left out` : "";
  const details = element(
    "details",
    "",
    element("summary", "", `Split into ${plural(parts.length, "message")}${omission}`),
    textBlock("p", leftOut.join("\n")),
    button("quiet", () => onCorrection(step, { ...step.transcript, messages: swapped }), "Swap sides"),
    button("quiet", () => onCorrection(step, undefined), "Keep as one message"),
  );
  return Object.assign(element("div", "pasted note", details), { role: "listitem" });
}

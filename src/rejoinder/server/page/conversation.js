// The conversation, as a list of steps that can be undone and redone.
//
// A step is `{side, text, id}`: what the message box held. It may also have
//   isStartOver  the text was not sent, and the conversation begins anew;
//   transcript   `{messages, leftOut, replacesEarlier, continuedId}`, if the text was a pasted conversation;
//   isAnswered   a reply to it has been counted.

import { load, save, warnIfUnsaved } from "./storage.js";

const KEPT_CONVERSATIONS = 10; // that Undo can go back to
const MOST_MESSAGES = 200; // in a request. The server reads no more
const MOST_BYTES = 100_000; // of them, which leaves room in a request for the rest

const isStep = (step) =>
  typeof step.text === "string" && messagesOf(step).every((message) => typeof message.content === "string");
const beginsAnew = (step) => step.isStartOver || step.transcript?.replacesEarlier;

let { steps, undone } = load("conversation", (saved) => [...saved.steps, ...saved.undone].every(isStep)) ?? {
  steps: [],
  undone: [],
};

function store() {
  const isSaved = save("conversation", { steps, undone });
  if (!isSaved) save("conversation", { steps: currentSteps(), undone: [] });
  warnIfUnsaved();
}

export function messagesOf(step) {
  if (step.isStartOver) return [];
  return step.transcript?.messages ?? [{ role: step.side, content: step.text.trim() }];
}

export const currentSteps = () => steps.slice(Math.max(steps.findLastIndex(beginsAnew), 0));
export const messages = () => currentSteps().flatMap(messagesOf);
export const lastStep = () => steps.at(-1);
export const lastUndone = () => undone.at(-1);

/** As many whole messages as a request has room for, and always the last. */
export function latestMessages() {
  const latest = [];
  let bytes = 0;
  for (const message of messages().slice(-MOST_MESSAGES).reverse()) {
    bytes += new TextEncoder().encode(JSON.stringify(message)).length;
    if (latest.length && bytes > MOST_BYTES) break;
    latest.unshift(message);
  }
  return latest;
}

/** It lets the server tell that several replies belong to one conversation. */
export function conversationId() {
  const [first] = currentSteps();
  return first.transcript?.continuedId ?? first.id;
}

export function nextSide() {
  return messages().at(-1)?.role === "user" ? "assistant" : "user";
}

export function add(step) {
  step.id = crypto.getRandomValues(new Uint32Array(3)).join("-");
  steps.push(step);
  const oldestKept = steps.filter(beginsAnew).at(-KEPT_CONVERSATIONS - 1);
  if (oldestKept) steps = steps.slice(steps.indexOf(oldestKept) + 1);
  undone = [];
  store();
}

export function setTranscript(step, transcript) {
  step.transcript = transcript;
  store();
}

export function markAnswered() {
  lastStep().isAnswered = true;
  store();
}

export function undo() {
  undone.push(steps.pop());
  store();
}

export function redo() {
  steps.push(undone.pop());
  store();
}

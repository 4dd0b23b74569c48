// Asking for suggestions and completions, and taking them.

import { LatestRequest } from "./api.js";
import { findBlanks } from "./blanks.js";
import { showChips, showWaiting, stopWaiting } from "./chips.js";
import { firstWord, restOf } from "./completion.js";
import { latestMessages } from "./conversation.js";
import { plural } from "./dom.js";
import * as editor from "./editor.js";
import { noteShown } from "./feedback.js";
import { dismiss, notify, notifyFailure, speak } from "./notices.js";
import { explain } from "./why.js";

const LEAST_INTERVAL = 80; // milliseconds between requests for completions
const SLOW = 6000; // milliseconds after which a retry is offered, while the request goes on
const LONGEST = 10_000; // characters of a text in a request
const MOST_RULED_OUT = 64;
const FOR_A_PERSON = /a person should answer/; // such a reason stays in view while the reply is typed

// An offer is an answer of the server, with the text that it goes on from and what else was asked for.
const NOTHING = { replies: [], kinds: [], typed: "", like: "", ruledOut: 0 };

const request = new LatestRequest();
let messages = []; // that are being answered; none while the other side's message is written
let offer = NOTHING; // in view
let opening = null; // the offer for an empty box, which comes back whenever it is emptied
let seen = []; // the texts offered since the typed text last changed
let taken = null; // what the box held just after a suggestion was taken
let followed = null; // the reply that is being taken word by word
let lastAsked = -Infinity;
let timer; // for the next request, or for the present one being slow

export const isReplying = () => messages.length > 0;

/** The agent's own text. A suggestion that was only taken leaves it as it was before. */
function typedText() {
  if (editor.text() === taken) return offer.typed;
  return editor.text().trim() ? editor.text() : "";
}

function cancel() {
  clearTimeout(timer);
  request.cancel();
}

export function beginTurn() {
  cancel();
  messages = editor.side() === "assistant" ? latestMessages() : [];
  opening = taken = followed = null;
  ["suggestions", "crisis"].forEach(dismiss);
  show(NOTHING);
  if (isReplying()) ask();
}

export function afterEdit() {
  taken = null;
  if (!isReplying()) return;
  cancel();
  showGhost();
  const isFillingBlanks = !editor.isCaretAtEnd() && findBlanks(editor.text()).length > 0;
  if (editor.isUnsettled() || isFillingBlanks) return stopWaiting();
  if (!typedText() && opening) return receive(opening);
  showWaiting(false);
  timer = setTimeout(ask, lastAsked + LEAST_INTERVAL - performance.now());
}

function ask({ like = "", isFurther = false, always = isFurther } = {}) {
  cancel();
  const typed = like ? "" : typedText();
  if (typed.length > LONGEST) return show({ ...NOTHING, typed });
  const ruledOut = isFurther ? seen : [];
  const others = ruledOut.filter((text) => text.length <= LONGEST).slice(-MOST_RULED_OUT);
  const body = {
    messages,
    ...(typed && { prefix: typed }),
    ...(like && { like: like.slice(0, LONGEST) }),
    ...(others.length && { others }),
    ...(always && { always }),
  };
  const offerRetry = (problem) => notifyFailure("suggestions", problem, () => ask({ like, isFurther, always }));
  const onAnswer = (answer) => {
    clearTimeout(timer);
    const replies = (answer.replies ?? []).filter((reply) => !ruledOut.includes(reply.text));
    const answered = { ...NOTHING, ...answer, replies, typed, like, ruledOut: ruledOut.length };
    if (!typed && !isFurther) opening = answered;
    receive(answered);
  };
  const onFailure = (error) => {
    clearTimeout(timer);
    stopWaiting();
    offerRetry(error.message);
  };
  lastAsked = performance.now();
  timer = setTimeout(offerRetry, SLOW, "The server is slow to answer.");
  showWaiting(!typed);
  request.send("v1/suggest", body, onAnswer, onFailure);
}

function receive(answered) {
  dismiss("server");
  if (answered.ruledOut && !answered.replies.length) {
    stopWaiting();
    return notify("suggestions", "There are no more.", { action: { label: "Back to the first", run: ask } });
  }
  const texts = answered.replies.map((reply) => reply.text);
  seen = answered.ruledOut ? [...seen, ...texts] : texts;
  if (!answered.typed) noteShown(texts);
  show(answered);
  explainSilence(answered);
  if (!answered.typed) speak(texts.length ? `${plural(texts.length, "suggestion")}. ${texts.join(" ")}` : "");
}

function explainSilence({ reason, confidence, typed }) {
  dismiss("suggestions");
  if (FOR_A_PERSON.test(reason)) return notify("crisis", `No suggestion: ${reason}.`, { isWarning: true });
  if (!reason || typed) return;
  const canInsist = typeof confidence === "number";
  const action = canInsist ? { label: "Suggest anyway", run: () => ask({ always: true }) } : undefined;
  notify("suggestions", `No suggestion: ${reason}.`, { action });
}

function show(next) {
  offer = next;
  showChips(offer, { onTake: take, onMore: (reply) => askForOthers(reply.text) });
  explain(offer);
  showGhost();
}

/** An earlier offer serves for as long as the typing agrees with it, so the ghost text need not wait for the server. */
function ghostReply() {
  const text = editor.text();
  return text.trim() ? [followed, ...offer.replies].find((reply) => reply && restOf(reply.text, text)) : undefined;
}

function showGhost() {
  const reply = ghostReply();
  editor.showCompletion(reply ? restOf(reply.text, editor.text()) : "");
  if (editor.text()) speak(editor.ghost() && `Tab adds: ${editor.ghost()}`);
}

export function askForOthers(like = "") {
  followed = null;
  if (offer.replies.length) ask({ like, isFurther: true });
}

/** A completion counts as a suggestion only if it wrote most of the reply. */
function noteCompleted(reply, rest) {
  if (2 * rest.length > reply.text.length) noteShown([reply.text]);
}

export function takeGhost({ isOneWord = false } = {}) {
  const reply = ghostReply();
  const rest = editor.ghost();
  followed = isOneWord ? reply : null;
  noteCompleted(reply, rest);
  editor.put(editor.text() + (isOneWord ? firstWord(rest) : rest));
  afterEdit();
}

/** Whether there is such a suggestion. */
export function takeNumber(number) {
  const reply = offer.replies[number - 1];
  if (reply) take(reply);
  return Boolean(reply);
}

/** The other suggestions stay, so that the agent can change their mind. */
function take(reply) {
  cancel();
  stopWaiting();
  dismiss("suggestions");
  const own = typedText();
  const kept = [own, offer.typed].find((text) => text && restOf(reply.text, text) !== null) ?? "";
  const rest = restOf(reply.text, kept);
  noteCompleted(reply, rest);
  editor.put(kept + rest);
  taken = editor.text();
  followed = null;
  if (own === kept) dismiss("draft");
  else notify("draft", "That replaced your text.", { action: { label: "Bring it back", run: editor.takeBack } });
}

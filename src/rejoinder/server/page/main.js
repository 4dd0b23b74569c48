// The page's entry point: what Send, Copy, Undo, Redo and Start over do.

import * as conversation from "./conversation.js";
import { $ } from "./dom.js";
import * as editor from "./editor.js";
import { fetchTotals, forgetShown, report, shownTexts } from "./feedback.js";
import { setUpKeys } from "./keys.js";
import { connect } from "./login.js";
import { dismiss, notify } from "./notices.js";
import { unpack } from "./paste.js";
import { setUpPointer } from "./pointer.js";
import { afterEdit, askForOthers, beginTurn, isReplying } from "./suggestions.js";
import { showThread } from "./thread.js";

const emptyDraft = () => ({ text: "", side: conversation.nextSide() });

function draw() {
  showThread(applyTranscript);
  $("undo").disabled = !conversation.lastStep();
  $("redo").disabled = !conversation.lastUndone();
  beginTurn();
}

/** After the conversation has changed. Without a `draft`, the box keeps its text. */
function moveOn(draft) {
  if (draft) editor.fill(draft);
  forgetShown();
  ["draft", "paste"].forEach(dismiss);
  draw();
  editor.focus();
}

/** Runs `action` unless the box is empty or has a blank. The other side's own message may hold anything. */
function whenComplete(verb, action) {
  if (!editor.text().trim()) return editor.focus();
  const isTheirMessage = action === send && editor.side() === "user";
  const blank = !isTheirMessage && editor.selectFirstBlank();
  if (!blank) return action();
  const overrule = { label: `${verb} as it is`, run: action };
  notify("draft", `Fill in the blank ${blank.text} first.`, { action: overrule, isWarning: true });
}

/** Null unless this is the first reply to be sent or copied at this point of the conversation. */
function takeFeedback() {
  if (!isReplying() || conversation.lastStep().isAnswered) return null;
  conversation.markAnswered();
  return {
    messages: conversation.latestMessages(),
    conversation_id: conversation.conversationId(),
    shown: shownTexts(),
    sent: editor.text().trim(),
    keystrokes: editor.cost(),
  };
}

async function send() {
  const feedback = takeFeedback();
  const step = { side: editor.side(), text: editor.text() };
  conversation.add(step);
  moveOn(emptyDraft());
  await unpack(step, applyTranscript);
  if (feedback && !step.transcript) report(feedback);
}

/** Whether it worked. */
function copy() {
  if (!editor.copy()) {
    notify("draft", "The browser refused to copy. Select the text and copy it yourself.", { isWarning: true });
    return false;
  }
  notify("draft", "Copied.");
  const feedback = takeFeedback();
  if (feedback) report(feedback);
  return true;
}

function copyAndSend() {
  if (!copy()) return;
  send();
  notify("draft", "Copied.");
}

function applyTranscript(step, transcript) {
  conversation.setTranscript(step, transcript);
  moveOn(editor.text() ? null : emptyDraft());
}

/** Whether the box holds nothing, or only what Undo has put there. */
function isBoxSpare() {
  return !editor.text().trim() || editor.text() === conversation.lastUndone()?.text;
}

/** The message goes back into the box to be edited, unless a draft is there. */
function undo() {
  const hasDraftBack = conversation.lastUndone()?.isStartOver && editor.text().trim();
  const isSpare = isBoxSpare() && !hasDraftBack;
  conversation.undo();
  moveOn(isSpare ? conversation.lastUndone() : null);
  if (!isSpare) notify("draft", "Undone. Your draft is kept.");
}

function redo() {
  const isSpare = isBoxSpare();
  conversation.redo();
  moveOn(isSpare ? (conversation.lastUndone() ?? emptyDraft()) : null);
}

function startOver() {
  if (!conversation.messages().length && !editor.text().trim()) return editor.focus();
  conversation.add({ side: editor.side(), text: editor.text(), isStartOver: true });
  moveOn(emptyDraft());
  notify("draft", "The conversation is put away.", { action: { label: "Bring it back", run: undo } });
}

editor.setUpEditor({
  onEdit() {
    dismiss("draft");
    afterEdit();
  },
  onSideChange: beginTurn,
});
setUpKeys({ onSend: () => whenComplete("Send", send), onCopyAndSend: () => whenComplete("Send", copyAndSend) });
setUpPointer();

$("composer").onsubmit = (event) => {
  event.preventDefault();
  whenComplete("Send", send);
};
$("copy").onclick = () => whenComplete("Copy", copy);
$("others").onclick = () => askForOthers();
$("undo").onclick = undo;
$("redo").onclick = redo;
$("reset").onclick = startOver;

draw();
fetchTotals();
connect(() => {
  beginTurn();
  fetchTotals();
});

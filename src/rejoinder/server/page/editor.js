// The message box: its text and side, its highlighted blanks, and the completion as ghost text.

import { findBlanks, withBlanks } from "./blanks.js";
import { $, holdHeight, releaseHeight, textBlock } from "./dom.js";
import { load, save, warnIfUnsaved } from "./storage.js";

const TOUCH_SCREEN = matchMedia("(pointer: coarse)");
const PLACEHOLDERS = { user: "Their message", assistant: "Your reply" };

const box = $("draft");
const sides = $("composer").elements.side;

let completion = "";
let isComposing = false;
let isInserting = false;
let keystrokes = 0; // that the text has cost
let length = 0; // before the latest edit

export const text = () => box.value;
export const side = () => sides.value;
export const cost = () => keystrokes;
export const focus = () => box.focus();
export const ghost = () => $("ghost").textContent;
export const isCaretAtEnd = () => box.selectionStart === box.value.length;

/** An input method has yet to settle on the characters. A phone's keyboard composes every word, which does not count. */
export const isUnsettled = () => isComposing && !TOUCH_SCREEN.matches;

export function hasKeyboardOnScreen() {
  return TOUCH_SCREEN.matches && visualViewport.height < 0.7 * screen.height;
}

/** The direction of the paragraph that is being written, which its first letter sets. */
export function isRightToLeft() {
  return textBlock("p", text().split("\n").at(-1)).matches(":dir(rtl)");
}

function drawGhost() {
  const shown = isCaretAtEnd() && !isUnsettled() && document.activeElement === box ? completion : "";
  if (shown === ghost()) return;
  $("ghost").textContent = shown;
  if (!shown) return;
  holdHeight($("field"));
  $("field").scrollTop = $("ghost").offsetTop; // as much of it as fits, without losing the caret
}

function draw() {
  length = box.value.length;
  box.placeholder = PLACEHOLDERS[side()];
  $("typed").replaceChildren(side() === "assistant" ? withBlanks(box.value) : box.value);
  if (!box.value) releaseHeight($("field"));
  drawGhost();
}

function changed() {
  if (!box.value) keystrokes = 0;
  completion = "";
  draw();
  save("draft", { text: text(), side: side(), keystrokes });
  if (box.value) warnIfUnsaved();
}

export function showCompletion(rest) {
  completion = rest;
  drawGhost();
}

/** Begins another message. */
export function fill(draft) {
  box.value = draft.text;
  sides.value = draft.side;
  keystrokes = draft.keystrokes ?? draft.text.length;
  releaseHeight($("field"));
  changed();
}

/** Changes the text as one edit that Ctrl+Z takes back, and selects the first new blank. */
export function put(wanted) {
  const start = wanted.startsWith(box.value) ? box.value.length : 0;
  box.focus();
  if (wanted === box.value) return;
  isInserting = true;
  endUndoStep();
  box.setSelectionRange(start, box.value.length);
  document.execCommand("insertText", false, wanted.slice(start)); // no newer call keeps the browser's undo history
  endUndoStep();
  isInserting = false;
  keystrokes += 1;
  changed();
  const blank = findBlanks(box.value).find((each) => each.end > start);
  if (blank) select(blank.start, blank.end);
  else select(box.value.length);
}

/** Browsers join edits into one step of their history until the caret is moved. */
function endUndoStep() {
  box.setSelectionRange(0, 0);
  box.setSelectionRange(box.value.length, box.value.length);
}

export function takeBack() {
  box.focus();
  document.execCommand("undo");
}

function select(start, end = start) {
  box.focus();
  box.setSelectionRange(start, end);
  drawGhost();
  const place = findBlanks(box.value).findIndex((blank) => blank.start === start);
  const mark = $("typed").children[place];
  $("field").scrollTop = mark ? mark.offsetTop - $("field").clientHeight / 2 : $("field").scrollHeight;
}

/** The first blank, which is then selected, if there is one. */
export function selectFirstBlank() {
  const [blank] = findBlanks(box.value);
  if (blank) select(blank.start, blank.end);
  return blank;
}

/** To the next blank, round to the first, or else to the end. */
export function advance() {
  const blanks = findBlanks(box.value);
  const blank = blanks.find((each) => each.start >= box.selectionEnd) ?? blanks[0];
  if (blank) select(blank.start, blank.end);
  else select(box.value.length);
}

/** Whether it worked. `navigator.clipboard` is missing on a page that is served over plain HTTP. */
export function copy() {
  const { selectionStart, selectionEnd } = box;
  box.focus();
  box.select();
  const isCopied = document.execCommand("copy");
  box.setSelectionRange(selectionStart, selectionEnd);
  return isCopied;
}

export function setUpEditor({ onEdit, onSideChange }) {
  const saved = load("draft", (draft) => typeof draft.text === "string" && draft.side in PLACEHOLDERS);
  fill(saved ?? { text: "", side: "user" });

  box.oninput = (event) => {
    if (isInserting) return;
    // Pasted text counts as typed, since the suggestions did not save it.
    keystrokes += event.inputType?.startsWith("history") ? 1 : Math.max(box.value.length - length, 1);
    changed();
    onEdit();
  };
  box.addEventListener("compositionstart", () => {
    isComposing = true;
    drawGhost();
  });
  box.addEventListener("compositionend", () => {
    isComposing = false;
    if (!isInserting) onEdit();
  });
  box.onfocus = box.onblur = document.onselectionchange = drawGhost;

  for (const radio of sides) {
    radio.onchange = () => {
      changed();
      onSideChange();
    };
  }
}

// Keeping clicks and taps from doing what was not meant.

import { $ } from "./dom.js";

const DOUBLE_CLICK = 500; // milliseconds
const SAME_SPOT = 16; // pixels

let last = null; // the latest click on a button

/** The second half of a double click, on whatever the first half has moved under the pointer. */
function isStray(event) {
  if (!last || !event.detail || event.target.closest("button") === last.button) return false;
  const distance = Math.hypot(event.clientX - last.x, event.clientY - last.y);
  const isSoon = event.detail > 1 || event.timeStamp - last.time < DOUBLE_CLICK;
  return isSoon && distance < SAME_SPOT;
}

function onPress(event) {
  // A button leaves the caret, and a phone's keyboard, where they are.
  if (isStray(event) || event.target.closest("#desk button, #undo, #redo, #reset")) event.preventDefault();
}

function onClick(event) {
  if (isStray(event)) {
    event.preventDefault();
    event.stopPropagation();
    return;
  }
  const button = event.target.closest("button");
  last = button && event.detail ? { button, x: event.clientX, y: event.clientY, time: event.timeStamp } : null;
  if (event.detail && event.target.name === "side") $("draft").focus();
}

export function setUpPointer() {
  document.addEventListener("mousedown", onPress, { capture: true });
  document.addEventListener("click", onClick, { capture: true });
  document.addEventListener("keydown", () => (last = null));
}

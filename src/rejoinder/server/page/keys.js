// The keyboard's shortcuts.

import { $ } from "./dom.js";
import * as editor from "./editor.js";
import { askForOthers, isReplying, takeGhost, takeNumber } from "./suggestions.js";

const INPUT_METHOD = 229; // Safari gives this key code, and not `isComposing`, to the Enter that ends a composition
const TYPED_WITH_ALT = /^[@#€£$[\]{}|\\]$/; // on some keyboards

let mayLeave = false; // Escape was the last key, so Tab moves the focus as usual

/** Whether the key was used up. */
function pressInBox(event, { onSend, onCopyAndSend }) {
  if (event.shiftKey) return false;
  if (event.key === "Enter") {
    if (event.ctrlKey || event.metaKey) onCopyAndSend();
    else if (editor.hasKeyboardOnScreen())
      return false; // which has no other way to begin a line
    else onSend();
    return true;
  }
  // While a reply is written, Tab stays in the box even with nothing to take: the agent is still typing.
  if (event.key === "Tab" && editor.side() === "assistant" && editor.text().trim() && !mayLeave) {
    if (editor.ghost()) takeGhost();
    else editor.advance();
    return true;
  }
  if (editor.ghost() && !event.repeat && event.key === (editor.isRightToLeft() ? "ArrowLeft" : "ArrowRight")) {
    takeGhost({ isOneWord: true });
    return true;
  }
  if (event.key === "Escape") editor.showCompletion("");
  return false;
}

function pressAnywhere(event) {
  const digit = /^Digit(\d)$/.exec(event.code)?.[1];
  if (!digit || !event.altKey || event.ctrlKey || event.metaKey || TYPED_WITH_ALT.test(event.key)) return false;
  if (!isReplying() || $("login").open) return false;
  if (digit !== "0") return takeNumber(Number(digit));
  askForOthers();
  return true;
}

export function setUpKeys(actions) {
  document.onkeydown = (event) => {
    if (event.isComposing || event.keyCode === INPUT_METHOD) return;
    const isInBox = event.target === $("draft");
    if (pressAnywhere(event) || (isInBox && pressInBox(event, actions))) event.preventDefault();
    mayLeave = isInBox && event.key === "Escape";
  };
}

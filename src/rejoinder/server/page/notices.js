// What the page tells the agent: a line for each topic above the message box, and speech for screen readers.

import { $, button, element } from "./dom.js";

const SPEECH_PAUSE = 600; // milliseconds without news, so that typing is not talked over

const lines = new Map();
let speaking;

/** `action` is a button's `{label, run}`. */
export function notify(topic, text, { action, isWarning = false } = {}) {
  const old = lines.get(topic);
  if (old?.textContent === text && !action) return; // it would be read aloud again
  dismiss(topic);
  const line = element("p", isWarning ? "warning" : "", element("span", "", text));
  if (action) {
    const run = () => {
      dismiss(topic);
      action.run();
    };
    line.append(button("quiet", run, action.label));
  }
  lines.set(topic, line);
  $("status").append(line);
}

export function notifyFailure(topic, text, retry) {
  notify(topic, text, { action: { label: "Retry", run: retry }, isWarning: true });
}

export function dismiss(topic) {
  const line = lines.get(topic);
  if (line?.contains(document.activeElement)) $("draft").focus();
  line?.remove();
  lines.delete(topic);
}

export function speak(text) {
  clearTimeout(speaking);
  speaking = setTimeout(() => ($("spoken").textContent = text), SPEECH_PAUSE);
}

// What outlasts a reload, but not the tab. The page works on where the browser refuses to keep it.

import { dismiss, notify } from "./notices.js";

const unsaved = new Set();
let isWarned = false;

const storageKey = (name) => `rejoinder:${location.pathname}:${name}`; // a proxy may serve several models

/** Null unless a value was saved and passes `isValid`. */
export function load(name, isValid) {
  try {
    const value = JSON.parse(sessionStorage.getItem(storageKey(name)));
    return isValid(value) ? value : null;
  } catch {
    return null;
  }
}

/** Whether it was saved. */
export function save(name, value) {
  try {
    sessionStorage.removeItem(storageKey(name)); // an older value must not come back in its place
    sessionStorage.setItem(storageKey(name), JSON.stringify(value));
    unsaved.delete(name);
  } catch {
    unsaved.add(name);
  }
  return !unsaved.has(name);
}

export function warnIfUnsaved() {
  const isAtRisk = unsaved.has("conversation") || unsaved.has("draft");
  if (isAtRisk === isWarned) return;
  isWarned = isAtRisk;
  window.onbeforeunload = isAtRisk ? (event) => event.preventDefault() : null;
  if (!isAtRisk) return dismiss("storage");
  const action = { label: "Hide", run() {} };
  notify("storage", "The browser cannot keep this conversation, so a reload would lose it.", { action });
}

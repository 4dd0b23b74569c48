// "Does it help?": telling the server what became of the suggestions, and showing its totals.

import { call } from "./api.js";
import { $, percent, plural } from "./dom.js";
import { load, save } from "./storage.js";

const SHARES = ["taken", "edited", "ignored", "keystrokes_saved"];
const MOST_SHOWN = 64;

let shown = load("shown", (texts) => texts.every((text) => typeof text === "string")) ?? [];

/** The suggestions that the reply being written is to be compared with. */
export const shownTexts = () => shown;

export function noteShown(texts) {
  shown = [...new Set([...shown, ...texts])].slice(-MOST_SHOWN);
  save("shown", shown);
}

export function forgetShown() {
  shown = [];
  save("shown", shown);
}

export async function report(feedback) {
  try {
    showTotals((await call("v1/feedback", { body: feedback })).totals);
  } catch (error) {
    $("counted").textContent = `The last reply was not counted. ${error.message}`;
  }
}

export async function fetchTotals() {
  try {
    showTotals(await call("v1/feedback"));
  } catch (error) {
    $("counted").textContent = error.message;
  }
}

function showTotals(totals) {
  $("shares").hidden = !totals.replies;
  for (const share of SHARES) $(share).textContent = percent(totals[share]);
  $("counted").textContent = totals.replies
    ? `Of ${plural(totals.replies, "reply", "replies")} by everyone on this server.`
    : "Each reply that is sent or copied is counted here.";
}

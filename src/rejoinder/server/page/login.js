// Reaching the server, and asking for its API key if it has one.

import { call, onLocked, useKey } from "./api.js";
import { $ } from "./dom.js";
import { dismiss, notify, notifyFailure } from "./notices.js";

const WRONG_KEY = "That key is wrong. Check it and try again.";
const UNLOCKED = "unlocked";
const SENDABLE = /^[ -~]+$/; // all that a header can carry

let isPutOff = false; // the form was closed without a key, and must not spring open at every keystroke

function ask(refusedKey = "") {
  isPutOff = false;
  $("key-problem").textContent = refusedKey && "The server no longer takes the key that it had.";
  $("key").ariaInvalid = false;
  $("login").returnValue = "";
  $("login").showModal();
}

function refuse(problem) {
  $("key-problem").textContent = problem;
  $("key").ariaInvalid = problem === WRONG_KEY;
  $("key").focus();
  $("key").select();
}

async function showModel(key) {
  const models = await call("v1/models", { key });
  $("model").textContent = models.data?.[0]?.id ?? "";
}

async function tryKey(key, onReconnected) {
  if (!SENDABLE.test(key)) return refuse(WRONG_KEY);
  try {
    await showModel(key);
  } catch (error) {
    return refuse(error.status === 401 ? WRONG_KEY : error.message);
  }
  useKey(key);
  $("key").value = "";
  $("login").close(UNLOCKED);
  $("draft").focus();
  dismiss("server");
  onReconnected();
}

/** Whether the server answered. */
async function reach(onReconnected) {
  try {
    await showModel();
    return true;
  } catch (error) {
    const retry = async () => (await reach(onReconnected)) && onReconnected();
    if (error.status !== 401) notifyFailure("server", error.message, retry);
    return false;
  }
}

/** `onReconnected` runs whenever a server that refused, or was away, answers again. */
export async function connect(onReconnected) {
  onLocked((refusedKey) => {
    if (!isPutOff && !$("login").open) ask(refusedKey);
  });
  $("login-form").onsubmit = (event) => {
    event.preventDefault();
    tryKey($("key").value.trim(), onReconnected);
  };
  $("login").onclose = () => {
    if ($("login").returnValue === UNLOCKED) return;
    isPutOff = true;
    notify("server", "There are no suggestions without the key.", { action: { label: "Enter the key", run: ask } });
  };

  await reach(onReconnected);
  // Only now, lest somebody who expects the form should type the key as a message.
  if (document.activeElement === document.body) $("draft").focus();
}

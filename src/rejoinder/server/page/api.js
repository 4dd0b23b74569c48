// Calls to the server. Every failure becomes an error with a sentence that an agent can read.

import { load, save } from "./storage.js";

const PATIENCE = 30_000; // milliseconds

let apiKey = load("key", (key) => typeof key === "string") ?? "";
let whenLocked = () => {};

/** The listener is given the key that was refused, if any. */
export function onLocked(listener) {
  whenLocked = listener;
}

export function useKey(key) {
  apiKey = key;
  save("key", key);
}

class Failure extends Error {
  constructor(message, status = null) {
    super(message);
    this.status = status;
  }
}

/** A POST if there is a `body`, else a GET. */
export async function call(path, { body, signal, key = apiKey } = {}) {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), PATIENCE);
  let response, text;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.any(signal ? [signal, timeout.signal] : [timeout.signal]),
    });
    text = await response.text();
  } catch {
    throw new Failure(timeout.signal.aborted ? "The server took too long to answer." : "The server cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
  const answer = parsed(text);
  if (response.ok && answer) return answer;
  if (response.status === 401) whenLocked(key);
  throw new Failure(complaint(response, answer), response.status);
}

/** A proxy answers with pages of its own. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function complaint({ ok, status }, answer) {
  if (ok) return "Something other than the server answered, such as a sign-in page.";
  if (status === 401) return "The server needs its API key.";
  if (status === 413) return "This is more text than the server takes at once.";
  if (status === 429) return "The server is busy.";
  if (typeof answer?.error?.message === "string") return answer.error.message;
  return `The server is not available (status ${status}).`;
}

/** Requests of which only the newest matters. Each cancels the one before, whose handlers then never run. */
export class LatestRequest {
  #controller = null;

  async send(path, body, onAnswer, onFailure) {
    this.cancel();
    const { signal } = (this.#controller = new AbortController());
    try {
      const answer = await call(path, { body, signal });
      if (!signal.aborted) onAnswer(answer);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (!signal.aborted) onFailure(error);
    }
  }

  cancel() {
    this.#controller?.abort();
  }
}

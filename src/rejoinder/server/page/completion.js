// How a suggestion goes on from what is typed.

import { findBlanks } from "./blanks.js";

const WORDS = new Intl.Segmenter(undefined, { granularity: "word" });

/**
 * What `reply` adds to `typed`, or null if it begins otherwise. The server tidies white space, and a saved reply has
 * its own capitals, so neither counts. The agent's own text is thus only ever added to.
 */
export function restOf(reply, typed) {
  const nextWord = /\S+/g;
  let position = 0;
  for (const { 0: word, index } of typed.matchAll(/\S+/g)) {
    const theirs = nextWord.exec(reply);
    if (!theirs) return null;
    const mayGoOn = index + word.length === typed.length;
    const compared = mayGoOn ? theirs[0].slice(0, word.length) : theirs[0];
    if (compared.toLowerCase() !== word.toLowerCase()) return null;
    position = theirs.index + compared.length;
  }
  const rest = reply.slice(position);
  return /\s$/.test(typed) ? rest.trimStart() : rest;
}

/** With the punctuation after it. A blank counts as one word. */
export function firstWord(text) {
  const [blank] = findBlanks(text);
  let end = 0;
  let hasWord = false;
  for (const { segment, index, isWordLike } of WORDS.segment(text)) {
    const isInBlank = blank && index > blank.start && index < blank.end;
    if (hasWord && !isInBlank && (isWordLike || !segment.trim())) break;
    hasWord ||= isWordLike;
    end = index + segment.length;
  }
  return text.slice(0, end);
}

// Having the server split a pasted conversation into turns. It is in the thread already, so a failure loses nothing.

import { call } from "./api.js";
import { conversationId, currentSteps, messagesOf } from "./conversation.js";
import { plural } from "./dom.js";
import { notify, notifyFailure } from "./notices.js";
import { showLeftOut } from "./thread.js";

const LEAST_LABELS = 2;

const folded = (message) => message.content.replace(/\s+/g, " ");

/** `apply` is given the step and its transcript, if it is one. */
export async function unpack(step, apply) {
  if (step.text.split(":").length <= LEAST_LABELS) return;
  let answer;
  try {
    answer = await call("v1/transcript", { body: { text: step.text } });
  } catch (error) {
    if (step.side !== "user" || !currentSteps().includes(step)) return;
    return notifyFailure("paste", `This is kept as one message. ${error.message}`, () => unpack(step, apply));
  }
  const steps = currentSteps();
  if (!answer.messages.length || !steps.includes(step)) return;

  const transcript = { messages: answer.messages, leftOut: answer.left_out };
  const [opening] = steps.slice(0, steps.indexOf(step)).flatMap(messagesOf);
  if (opening && folded(opening) === folded(transcript.messages[0])) {
    // The same conversation, pasted again now that it has grown.
    apply(step, { ...transcript, replacesEarlier: true, continuedId: conversationId() });
  } else {
    apply(step, transcript);
    const action = { label: "It is a new one", run: () => apply(step, { ...transcript, replacesEarlier: true }) };
    if (opening) notify("paste", "Added to the conversation above.", { action });
  }
  if (transcript.leftOut.length) {
    const action = { label: "Show", run: showLeftOut };
    notify("draft", `Left out ${plural(transcript.leftOut.length, "line")}, such as notes.`, { action });
  }
}

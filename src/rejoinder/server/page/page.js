// Text reaches the document only as text nodes, never as markup.

const BLANK = /(\[(?:name|email|phone|card|number|key|address|link|word|price|date|time)\])/;
const FOR_A_PERSON = /a person should answer/; // the reasons that stay in view while a reply is typed
const TYPING_PAUSE = 180; // milliseconds
const MOST_TURNS = 50;
const MOST_RULED_OUT = 12;
const MOST_KINDS = 5;

const $ = (id) => document.getElementById(id);
const draft = $("draft");
const side = $("composer").elements.side;

const messages = [];
let offered = []; // the texts on the chips
let seen = []; // all that were offered for this turn
let apiKey = "";
let latest = 0; // the number of the only request whose answer is still wanted
let queue = Promise.resolve();
let typing;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function withBlanks(text) {
  const parts = text.split(BLANK).map((part, index) => (index % 2 ? element("mark", "", part) : part));
  return Object.assign(element("span", "", ...parts), { dir: "auto" });
}

async function call(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(apiKey && { Authorization: `Bearer ${apiKey}` }) },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  $("login").hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

function say(text, canInsist = false) {
  $("reason").textContent = text;
  $("insist").hidden = !canInsist;
}

// Requests go one at a time, and one that has been overtaken is never sent, so typing cannot flood the server.
function ask(wishes, show) {
  const number = latest;
  queue = queue.then(async () => {
    if (number !== latest) return;
    try {
      const answer = await call("v1/suggest", { messages: messages.slice(-MOST_TURNS), ...wishes });
      if (number === latest) show(answer);
    } catch (error) {
      if (number !== latest) return;
      $("chips").ariaBusy = false;
      say(error.message);
    }
  });
}

const folded = (text) => text.trim().replace(/\s+/g, " ").toLowerCase();
const isReplying = () => side.value === "assistant" && messages.length > 0;

function forget() {
  latest += 1;
  clearTimeout(typing);
  $("chips").ariaBusy = false;
}

function suggest(wishes = {}) {
  forget();
  if (!isReplying()) return;
  $("chips").ariaBusy = true;
  if (!offered.length && !FOR_A_PERSON.test($("reason").textContent)) say("Thinking…");
  ask(wishes, (answer) => {
    const isFurther = wishes.like || wishes.others;
    if (isFurther && !answer.replies.length) {
      $("chips").ariaBusy = false;
      return say("There are no more.");
    }
    $("heading").textContent = wishes.prefix ? "Completions" : wishes.like ? "More like that" : "Suggestions";
    showChips(answer.replies.map((reply) => reply.text));
    const isQuiet = answer.reason && (!wishes.prefix || FOR_A_PERSON.test(answer.reason));
    say(isQuiet ? `No suggestion: ${answer.reason}.` : "", isQuiet && answer.confidence !== null);
    if (!wishes.prefix && !isFurther) explain(answer);
    showBeams();
  });
}

function showChips(texts) {
  offered = texts;
  seen.push(...texts);
  const chips = texts.map((text, index) => {
    const chip = element("button", "take", element("kbd", "", index + 1), withBlanks(text));
    const more = element("button", "quiet", "More like this");
    chip.onclick = () => take(text);
    more.onclick = () => {
      draft.focus(); // this button is about to be replaced
      suggest({ like: text });
    };
    return element("li", "", chip, more);
  });
  $("chips").replaceChildren(...chips);
  $("chips").ariaBusy = false;
  $("offer").hidden = !texts.length;
  $("thread").scrollTop = $("thread").scrollHeight;
}

function explain({ replies = [], kinds = [] }) {
  $("explanation").hidden = !replies.length;
  $("unexplained").hidden = replies.length > 0;
  const rows = kinds.slice(0, MOST_KINDS).map(({ example, probability }) => {
    const bar = element("div", "bar");
    bar.style.setProperty("--share", `${100 * probability}%`);
    const percent = probability < 0.01 ? "<1%" : `${Math.round(100 * probability)}%`;
    return element("li", "", withBlanks(example), element("b", "", percent), bar);
  });
  $("kinds").replaceChildren(...rows);
  list("ours", replies);
  list("beams", []);
}

function list(id, replies) {
  $(id).replaceChildren(...replies.map((reply) => element("li", "", withBlanks(reply.text))));
}

function showBeams() {
  const isWanted = $("why").open && !$("explanation").hidden && !$("beams").children.length;
  if (isWanted) ask({ method: "beams", always: true }, (answer) => {
    list("beams", answer.replies);
    $("beams").parentElement.hidden = $("beams-note").hidden = !answer.replies.length; // a memory alone has none
  });
}

function selectBlank(from = 0) {
  const found = BLANK.exec(draft.value.slice(from));
  if (!found) return false;
  draft.focus();
  draft.setSelectionRange(from + found.index, from + found.index + found[0].length);
  return true;
}

function take(text) {
  clearTimeout(typing);
  draft.value = text;
  draft.focus();
  selectBlank();
}

function beginTurn(role) {
  side.value = role;
  draft.placeholder = role === "user" ? "Their message" : "Your reply";
  const bubbles = messages.map((message) => Object.assign(element("li", message.role, message.content), { dir: "auto" }));
  $("thread").replaceChildren(...bubbles);
  $("undo").disabled = !messages.length;
  seen = [];
  showChips([]);
  explain({});
  say("");
  suggest();
  draft.focus();
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  if (!draft.value.trim()) return;
  if (side.value === "assistant" && selectBlank()) return say("Fill in the blank first.");
  messages.push({ role: side.value, content: draft.value.trim() });
  draft.value = "";
  beginTurn(side.value === "user" ? "assistant" : "user");
};

draft.oninput = () => {
  forget();
  if (!isReplying() || BLANK.test(draft.value)) return;
  typing = setTimeout(() => suggest(draft.value.trim() ? { prefix: draft.value } : {}), TYPING_PAUSE);
};

draft.onkeydown = (event) => {
  if (event.isComposing || event.shiftKey) return;
  if (event.key === "Enter") {
    event.preventDefault();
    $("composer").requestSubmit();
  } else if (event.key === "Tab" && isReplying()) {
    const typed = folded(draft.value);
    const completion = typed && offered.find((text) => folded(text).startsWith(typed) && folded(text) !== typed);
    if (completion) take(completion);
    if (completion || selectBlank(draft.selectionEnd)) event.preventDefault();
  }
};

document.onkeydown = (event) => {
  const text = event.altKey && !event.ctrlKey && offered[/^Digit(\d)$/.exec(event.code)?.[1] - 1];
  if (!text || /^[@#€£$]$/.test(event.key)) return; // which some keyboards type so
  event.preventDefault();
  take(text);
};

$("login").onsubmit = (event) => {
  event.preventDefault();
  apiKey = $("key").value;
  connect();
};

$("composer").onchange = (event) => event.target.name === "side" && beginTurn(side.value);
$("others").onclick = () => suggest({ others: seen.slice(-MOST_RULED_OUT), always: true });
$("insist").onclick = () => suggest({ always: true });
$("why").ontoggle = showBeams;

$("undo").onclick = () => {
  const last = messages.pop();
  draft.value = last.content;
  beginTurn(last.role);
};

$("reset").onclick = () => {
  messages.length = 0;
  draft.value = "";
  beginTurn("user");
};

function connect() {
  beginTurn(side.value);
  call("v1/models").then(
    (models) => ($("model").textContent = models.data[0].id),
    (error) => say(error.message),
  );
}

connect();

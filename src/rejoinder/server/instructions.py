"""Telling instructions that ask for a reply from those that set another task.

Helpdesks send their summaries and rewrites to the same address, and would show a reply as the result. Instructions
state their task early, and go on to rules and material that can say anything, so the first task that they set decides.
"""

import re

_OPENING_LENGTH = 1000  # characters in which the task is looked for
_REPLYING = (
    r"(?:reply|respond|answer|(?:suggest|draft|write|compose|generate)(?:ing)? (?:\S+ ){0,3}?(?:repl|respons|answer))"
)
_EDITING = (
    "summari[sz]e|condense|recap|rewrite|rephrase|reword|paraphrase|proofread|transform|translate|shorten|classify"
    "|categori[sz]e|(?:label|tag)(?= (?:the|this|each) )|(?:fix|correct|check)(?= (?:the |any )?(?:grammar|spelling))"
)
# These also describe a support agent's work, so they count only with a text as their object.
_AMBIGUOUS = (
    "fix|correct|improve|refine|revise|edit|polish|expand|elaborate|simplify|make|convert|analy[sz]e|evaluate|extract"
    "|rate|determine|decide|generate|write|writing|create|provide"
)
_TEXT = (
    r"(?:drafts?|summary|titles?|labels?|tags?|sentiment|keywords|results?|whether"
    r"|(?<=following )\w+|(?<=this )(?:message|text)|conversation(?= and (?:select|choose|label)))"
)
_LEAD_IN = (
    r"(?:^\W*|[.!?:]\s+|\b(?:task|goal|job|role|purpose)(?: now)? is to |\byou (?:will|should|must|are) "
    r"|\byou are an? (?:\w+ ){1,4}(?:that|who) )(?:please )?(?:help(?:ing)? (?:\w+ ){1,4}?)?"
)
_TASK = re.compile(
    rf"{_LEAD_IN}(?:{_REPLYING}|(?P<other>(?:{_EDITING})s?\b(?!:)|(?:{_AMBIGUOUS})s?,? (?:\S+ ){{0,4}}?{_TEXT}\b))",
    re.IGNORECASE | re.MULTILINE,
)
_AND_REPLYING = re.compile(
    rf"[^.\n]*(?:\b(?:and|then|before)|[.\n]\s*(?:then|next),?) (?:you )?{_REPLYING}", re.IGNORECASE
)


def other_task(instructions: str) -> str | None:
    """The words with which English instructions ask for something other than a reply, if they do."""
    opening = instructions[:_OPENING_LENGTH]
    task = _TASK.search(opening)
    if not task or not task["other"] or _AND_REPLYING.match(opening, task.end()):
        return None
    return task["other"].lower()

"""The acts: named codes for what a reply does."""

from rejoinder.errors import RejoinderError

# Each act, and the word whose embedding its code starts from. Stored models rely on this order.
CUES = {
    "accept": "yes",
    "decline": "no",
    "hedge": "maybe",
    "ask": "ask",
    "offer": "offer",
    "inform": "answer",
    "comment": "comment",
    "acknowledge": "okay",
    "thank": "thanks",
    "apologise": "sorry",
    "sympathise": "sympathy",
    "cheer": "cheer",
    "greet": "greet",
    "first": "first",
    "second": "second",
    "good": "good",
    "bad": "bad",
}
ACTS = tuple(CUES)
OPPOSITES = ({"accept", "decline"}, {"first", "second"}, {"good", "bad"})


def act_code(name: str) -> int:
    spelled = name.strip().lower().replace("ize", "ise")
    if spelled not in ACTS:
        raise RejoinderError(f"There is no act {name[:40]!r}. Choose from {', '.join(ACTS)}.")
    return ACTS.index(spelled)

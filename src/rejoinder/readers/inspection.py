"""`inspect`: what training would make of some files. It needs no torch."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rejoinder.dialogues.customers import FOR_A_REPLY, Customers, canonical_value
from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue, reply_texts
from rejoinder.dialogues.speakers import EVERYONE, assign_roles, count_speakers, repliers_among
from rejoinder.dialogues.spool import Spool, held
from rejoinder.errors import RejoinderError
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.pipeline import hide_rare, scrub_all
from rejoinder.privacy.rules import units
from rejoinder.privacy.scrubbing import KeepList, ScrubbedDialogue
from rejoinder.readers import stream_dialogues
from rejoinder.readers.intake import Intake
from rejoinder.text.placeholders import ADDRESS, AMOUNT, EMAIL, LINK, NOUN, NUMBER, PHONE, WORD, has_gap

SAMPLED_CHARACTERS = 1_000_000
TURNS_IN_MEMORY = 250_000
_RARE_SHARE_CONVERSATIONS = 300  # The share of rare words is estimated from about so many.

_USABLE_REPLIES = 200
_AMPLE_REPLIES = 2000

_EXAMPLES = 3
_EXAMPLE_TURNS = 6
_MAX_LISTED = 20
_MAX_STOCK_REPLIES = 2000
_MIN_PROPOSAL_CONVERSATIONS = 3
_PROPOSED_KINDS = (PHONE, EMAIL, ADDRESS, LINK, NUMBER)


@dataclass(frozen=True)
class Inspection:
    files: dict[str, str]  # each file's format, or why it was skipped
    conversations: int
    turns: int
    speakers: dict[str, int]  # the commonest, with their conversations
    repliers: list[str]  # empty if that is unclear
    replies: int  # to be learned
    dropped: dict[str, int]  # messages, by reason
    scrubbed_conversations: int  # the sample that the next four fields describe
    scrubbed: dict[str, int]  # values, by placeholder
    rare_share: float  # the share of words that training hides as too rare
    keep_proposals: dict[str, int]  # what the team gave out, and in how many conversations
    standing: list[str]  # specifics that a suggestion may state unprompted
    examples: list[list[dict[str, str]]]
    notes: list[str]
    enough: bool
    verdict: str


@dataclass
class _Size:
    conversations: int = 0
    answered: int = 0  # conversations with a reply
    turns: int = 0
    replies: int = 0


def inspect(
    paths: Sequence[Path], reply_as: Sequence[str], keep: Sequence[str], intake: Intake, scrub_whole: bool
) -> tuple[Inspection, Sequence[Dialogue], Iterable[Dialogue]]:
    """The report, the scrubbed conversations, and the same conversations with their rare words hidden too.

    Everything is read and counted. Scrubbing takes far longer, so it gets a sample of a large log unless `scrub_whole`.
    """
    track = intake.track
    dialogues = held(track(stream_dialogues(paths, intake), "Reading conversations", None))
    speaker_counts = count_speakers(dialogues, reply_as)
    why_unclear = ""
    try:
        repliers = repliers_among(speaker_counts, reply_as)
    except RejoinderError as error:
        if reply_as:
            raise
        repliers = (EVERYONE,)
        why_unclear = str(error)
    size = _size(assign_roles(dialogue, repliers) for dialogue in track(dialogues, "Counting", len(dialogues)))
    replies = 0 if why_unclear else size.replies
    unanswered = Counter({"conversation without a reply": len(dialogues) - size.answered})

    # Scrubbing makes many passes, which take twice as long from disk.
    is_too_large = scrub_whole and size.turns > TURNS_IN_MEMORY
    collect: Callable[[Iterable[Any]], Sequence[Any]] = Spool if is_too_large else list
    chosen = dialogues if scrub_whole else _sample(dialogues)
    with_roles = (assign_roles(dialogue, repliers) for dialogue in chosen)
    to_scrub = collect(dialogue for dialogue in with_roles if dialogue.turns)
    keep_list = KeepList(keep)
    scrubbed: Sequence[ScrubbedDialogue] = collect(track(scrub_all(to_scrub, keep_list), "Scrubbing", len(to_scrub)))
    # These three are taken before `_rare_share`, which hides further words in `scrubbed`.
    scrubbed_dialogues: Sequence[Dialogue] = collect(each.dialogue for each in scrubbed)
    scrubbed_counts = Counter(found.kind for each in scrubbed for found in each.found)
    proposals = _keep_proposals(scrubbed)
    lexicon = Lexicon.compile(scrubbed_dialogues)
    report = Inspection(
        files=intake.files,
        conversations=size.conversations,
        turns=size.turns,
        speakers=dict(speaker_counts.speakers.most_common(_MAX_LISTED)),
        repliers=[] if why_unclear else list(repliers),
        replies=replies,
        dropped=dict(intake.dropped + speaker_counts.dropped + unanswered),
        scrubbed_conversations=len(scrubbed),
        scrubbed=dict(scrubbed_counts.most_common()),
        rare_share=_rare_share(scrubbed, lexicon, keep_list),
        keep_proposals=proposals,
        standing=lexicon.standing,
        examples=_examples(scrubbed_dialogues),
        notes=sorted(intake.notes),
        enough=replies >= _USABLE_REPLIES and size.answered > 1,
        verdict=why_unclear or _verdict(replies, size.answered),
    )
    learned = (hide_rare(each, lexicon, keep_list) for each in track(scrubbed, "Hiding rare words", len(scrubbed)))
    return report, scrubbed_dialogues, learned


def stock_replies(dialogues: Sequence[Dialogue]) -> dict[str, int]:
    """The replies that recur, each with the number of customers who got it. They are a draft of an approved list."""
    # Replies are counted by hash, so that the many one-off texts are never held.
    counts = Customers(dialogues).common(lambda dialogue: map(hash, reply_texts([dialogue])), FOR_A_REPLY)
    recurring = Counter[str]()
    for text in reply_texts(dialogues):
        if hash(text) in counts and not has_gap(text):
            recurring[text] = counts[hash(text)]
    return dict(recurring.most_common(_MAX_STOCK_REPLIES))


def _size(dialogues: Iterable[Dialogue]) -> _Size:
    size = _Size()
    for dialogue in dialogues:
        if dialogue.turns:
            size.conversations += 1
            size.turns += len(dialogue.turns)
        if replies := dialogue.reply_indices():
            size.answered += 1
            size.replies += len(replies)
    return size


def _sample(dialogues: Sequence[Dialogue]) -> Iterator[Dialogue]:
    """A fixed random sample of about SAMPLED_CHARACTERS, in the order of the log."""
    chosen = []
    characters = 0
    for index in random.Random(0).sample(range(len(dialogues)), len(dialogues)):
        chosen.append(index)
        characters += sum(len(turn.text) for turn in dialogues[index].turns)
        if characters > SAMPLED_CHARACTERS:
            break
    return (dialogues[index] for index in sorted(chosen))


def _examples(dialogues: Sequence[Dialogue]) -> list[list[dict[str, str]]]:
    answered = [index for index, dialogue in enumerate(dialogues) if dialogue.reply_indices()]
    step = max(len(answered) // _EXAMPLES, 1)
    return [
        [{"role": turn.speaker, "content": turn.text} for turn in dialogues[index].turns[:_EXAMPLE_TURNS]]
        for index in answered[::step][:_EXAMPLES]
    ]


def _rare_share(scrubbed: Sequence[ScrubbedDialogue], lexicon: Lexicon, keep_list: KeepList) -> float:
    """The share of words that are hidden as too rare, in evenly spaced conversations."""
    step = max(len(scrubbed) // _RARE_SHARE_CONVERSATIONS, 1)
    words = 0
    hidden = 0
    for each in scrubbed[::step]:
        words += sum(len(units(turn.text)) for turn in each.dialogue.turns)
        hide_rare(each, lexicon, keep_list)
        hidden += sum(found.kind in (NOUN, AMOUNT, WORD) for found in each.found)
    return hidden / max(words, 1)


def _keep_proposals(scrubbed: Sequence[ScrubbedDialogue]) -> dict[str, int]:
    """The values that the team gave out most often, each with its number of conversations."""
    spellings = defaultdict[str, list[str]](list)
    for each in scrubbed:
        given_out = (found.value for found in each.found if found.side == ASSISTANT and found.kind in _PROPOSED_KINDS)
        distinct = {canonical_value(value): value for value in given_out}
        for key, value in distinct.items():
            spellings[key].append(value)
    commonest = sorted(spellings.values(), key=len, reverse=True)[:_MAX_LISTED]
    return {values[0]: len(values) for values in commonest if len(values) >= _MIN_PROPOSAL_CONVERSATIONS}


def _verdict(replies: int, conversations: int) -> str:
    if conversations < 2:
        return "Not enough to train on: that takes at least two conversations with a reply."
    if replies < _USABLE_REPLIES:
        return f"Too little for useful suggestions. Training will run, but gather at least {_USABLE_REPLIES} replies."
    if replies < _AMPLE_REPLIES:
        return f"Enough to start, if many replies recur. Expect better from {_AMPLE_REPLIES:,} replies on."
    return "Enough to train on."

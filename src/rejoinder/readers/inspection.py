"""`inspect`: what training would make of some files. It needs no torch."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rejoinder.dialogues.customers import FOR_A_REPLY, Customers, essence
from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue, reply_texts
from rejoinder.dialogues.speakers import EVERYONE, assign_roles, count_speakers, repliers_among
from rejoinder.dialogues.spool import Spool, held
from rejoinder.errors import RejoinderError
from rejoinder.privacy.lexicon import Lexicon, units
from rejoinder.privacy.pipeline import hide_rare, scrub_all
from rejoinder.privacy.scrubbing import KeepList, Scrubbed
from rejoinder.readers import stream_dialogues
from rejoinder.readers.intake import Intake
from rejoinder.text.placeholders import ADDRESS, AMOUNT, EMAIL, LINK, NOUN, NUMBER, PHONE, WORD, has_gap

_EXAMPLES, _EXAMPLE_TURNS = 3, 6
_MIN_USES = 3  # conversations, for a proposal
_MAX_LISTED = 20
SAMPLED_CHARACTERS = 1_000_000
TURNS_IN_MEMORY = 250_000
_ENOUGH_FOR_A_SHARE = 300  # conversations
_USABLE, _AMPLE = 200, 2000  # replies


@dataclass(frozen=True)
class Inspection:
    files: dict[str, str]  # each one's format, or why it was skipped
    conversations: int
    turns: int
    speakers: dict[str, int]  # the commonest, with their conversations
    repliers: list[str]  # empty if that is unclear
    replies: int  # to be learned
    dropped: dict[str, int]  # messages, by reason
    scrubbed_conversations: int  # those from which the next four come
    scrubbed: dict[str, int]  # values, by placeholder
    rare_share: float  # of the words, hidden in training as too rare
    keep_proposals: dict[str, int]  # what the team gave out, and in how many conversations
    standing: list[str]  # specifics that a suggestion may state unprompted
    examples: list[list[dict[str, str]]]
    notes: list[str]
    enough: bool
    verdict: str


def inspect(
    paths: Sequence[Path], reply_as: Sequence[str], keep: Sequence[str], intake: Intake, scrub_whole: bool
) -> tuple[Inspection, Sequence[Dialogue], Iterable[Dialogue]]:
    """Also gives the conversations that were scrubbed, and the same with whatever is rare hidden too.

    All is read and counted. Scrubbing takes far longer, so of a large log it gets a sample, unless `scrub_whole`.
    """
    track = intake.track
    read = held(track(stream_dialogues(paths, intake), "Reading conversations", None))
    doubt = ""
    cast = count_speakers(read, reply_as)
    try:
        repliers = repliers_among(cast, reply_as)
    except RejoinderError as error:
        if reply_as:
            raise
        repliers = (EVERYONE,)
        doubt = str(error)
    size = _size(assign_roles(each, repliers) for each in track(read, "Counting", len(read)))
    replies = 0 if doubt else size.replies
    idle = Counter({"conversation without a reply": len(read) - size.answered})

    # Scrubbing passes over them many times, which takes twice as long from disk.
    hold: Callable[[Iterable[Any]], Sequence[Any]] = Spool if scrub_whole and size.turns > TURNS_IN_MEMORY else list
    sided = (assign_roles(each, repliers) for each in (read if scrub_whole else _sample(read)))
    chosen = hold(each for each in sided if each.turns)
    kept = KeepList(keep)
    scrubbed: Sequence[Scrubbed] = hold(track(scrub_all(chosen, kept), "Scrubbing", len(chosen)))
    clean: Sequence[Dialogue] = hold(each.dialogue for each in scrubbed)
    counts = Counter(found.kind for each in scrubbed for found in each.found)
    proposals = _proposals(scrubbed)
    lexicon = Lexicon.compile(clean)
    found = Inspection(
        files=intake.files,
        conversations=size.conversations,
        turns=size.turns,
        speakers=dict(cast.speakers.most_common(_MAX_LISTED)),
        repliers=[] if doubt else list(repliers),
        replies=replies,
        dropped=dict(intake.dropped + cast.dropped + idle),
        scrubbed_conversations=len(clean),
        scrubbed=dict(counts.most_common()),
        rare_share=_rare_share(scrubbed, lexicon, kept),
        keep_proposals=proposals,
        standing=lexicon.standing,
        examples=_examples(clean),
        notes=sorted(intake.notes),
        enough=replies >= _USABLE and size.answered > 1,
        verdict=doubt or _verdict(replies, size.answered),
    )
    return found, clean, (hide_rare(each, lexicon, kept) for each in track(scrubbed, "Hiding rare words", len(clean)))


@dataclass
class _Size:
    conversations: int = 0
    answered: int = 0  # conversations with a reply
    turns: int = 0
    replies: int = 0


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
    """The same ones each time, in their order."""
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
    return [
        [{"role": turn.speaker, "content": turn.text} for turn in dialogues[index].turns[:_EXAMPLE_TURNS]]
        for index in answered[:: max(len(answered) // _EXAMPLES, 1)][:_EXAMPLES]
    ]


def _rare_share(scrubbed: Sequence[Scrubbed], lexicon: Lexicon, keep: KeepList) -> float:
    """Counted in evenly spaced conversations."""
    spaced = scrubbed[:: max(len(scrubbed) // _ENOUGH_FOR_A_SHARE, 1)]
    words = sum(len(units(turn.text)) for each in spaced for turn in each.dialogue.turns)
    for each in spaced:
        hide_rare(each, lexicon, keep)
    return sum(found.kind in (NOUN, AMOUNT, WORD) for each in spaced for found in each.found) / max(words, 1)


def _proposals(scrubbed: Sequence[Scrubbed]) -> dict[str, int]:
    spellings = defaultdict[str, list[str]](list)
    for each in scrubbed:
        ours = (f.value for f in each.found if f.side == ASSISTANT and f.kind in (PHONE, EMAIL, ADDRESS, LINK, NUMBER))
        for key, value in {essence(value): value for value in ours}.items():
            spellings[key].append(value)
    commonest = sorted(spellings.values(), key=len, reverse=True)[:_MAX_LISTED]
    return {values[0]: len(values) for values in commonest if len(values) >= _MIN_USES}


def _verdict(replies: int, conversations: int) -> str:
    if conversations < 2:
        return "Not enough to train on: that takes at least two conversations with a reply."
    if replies < _USABLE:
        return f"Too little for useful suggestions. Training will run, but gather at least {_USABLE} replies."
    if replies < _AMPLE:
        return f"Enough to start, if many replies recur. Expect better from {_AMPLE:,} replies on."
    return "Enough to train on."


# Replies that a team uses again and again, as a first draft of its approved list.

_MAX_REPLIES = 2000


def stock_replies(dialogues: Sequence[Dialogue]) -> dict[str, int]:
    """Each with the number of customers who were given it."""
    # By hash, so that the many one-off replies are never held.
    counts = Customers(dialogues).common(lambda dialogue: map(hash, reply_texts([dialogue])), FOR_A_REPLY)
    recurring = {text: counts[hash(text)] for text in reply_texts(dialogues) if hash(text) in counts}
    return dict(Counter({text: n for text, n in recurring.items() if not has_gap(text)}).most_common(_MAX_REPLIES))

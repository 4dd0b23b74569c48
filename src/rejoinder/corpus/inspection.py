"""`inspect`: what training would make of some files. It needs no torch."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rejoinder.corpus.customers import essence
from rejoinder.corpus.dialogue import ASSISTANT, Dialogue, reply_count
from rejoinder.corpus.privacy.lexicon import Lexicon, units
from rejoinder.corpus.privacy.pipeline import hide_rare, scrub_all
from rejoinder.corpus.privacy.placeholders import ADDRESS, AMOUNT, EMAIL, LINK, NOUN, NUMBER, PHONE, WORD
from rejoinder.corpus.privacy.scrubbing import KeepList, Scrubbed
from rejoinder.corpus.readers import stream_dialogues
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.speakers import EVERYONE, cast_of, repliers_among, take_sides
from rejoinder.errors import RejoinderError

_EXAMPLES, _EXAMPLE_TURNS = 3, 6
_FEWEST_USES = 3  # conversations, for a proposal
_MOST_LISTED = 20
_USABLE, _AMPLE = 200, 2000  # replies

Track = Callable[[Iterable[Any], str, int | None], Iterable[Any]]  # passes on a stage's items, given its name and size


@dataclass(frozen=True)
class Inspection:
    files: dict[str, str]  # each one's format, or why it was skipped
    conversations: int
    turns: int
    speakers: dict[str, int]  # the commonest, with their conversations
    repliers: list[str]  # empty if that is unclear
    replies: int  # to be learned
    dropped: dict[str, int]  # messages, by reason
    scrubbed: dict[str, int]  # values, by placeholder
    rare_share: float  # of the words, hidden in training as too rare
    keep_proposals: dict[str, int]  # what the team gave out, and in how many conversations
    standing: list[str]  # specifics that a suggestion may state unprompted
    examples: list[list[dict[str, str]]]
    notes: list[str]
    enough: bool
    verdict: str


def inspect(
    paths: Sequence[Path], reply_as: Sequence[str], keep: Sequence[str], intake: Intake, track: Track
) -> tuple[Inspection, Sequence[Dialogue], Sequence[Dialogue]]:
    """Also gives the conversations with their private values scrubbed, and with whatever is rare hidden too."""
    dialogues, doubt = list(track(stream_dialogues(paths, intake), "Reading", None)), ""
    read, cast = len(dialogues), cast_of(dialogues, reply_as)
    try:
        repliers = repliers_among(cast, reply_as)
    except RejoinderError as error:
        if reply_as:
            raise
        repliers, doubt = (EVERYONE,), str(error)
    dialogues = [sided for each in dialogues if (sided := take_sides(each, repliers)).turns]
    scrubbed = list(track(scrub_all(dialogues, kept := KeepList(keep)), "Scrubbing", len(dialogues)))
    clean, counts = [each.dialogue for each in scrubbed], Counter(f.kind for each in scrubbed for f in each.found)
    proposals, lexicon = _proposals(scrubbed), Lexicon.compile(clean)
    learned = [hide_rare(each, lexicon, kept) for each in track(scrubbed, "Finding rare words", len(scrubbed))]
    rare = sum(found.kind in (NOUN, AMOUNT, WORD) for each in scrubbed for found in each.found)
    useful = [dialogue for dialogue in clean if dialogue.reply_indices()]
    replies = 0 if doubt else reply_count(useful)
    idle = Counter({"conversation without a reply": read - len(useful)})
    found = Inspection(
        files=intake.files,
        conversations=len(clean),
        turns=sum(len(dialogue.turns) for dialogue in clean),
        speakers=dict(cast.speakers.most_common(_MOST_LISTED)),
        repliers=[] if doubt else list(repliers),
        replies=replies,
        dropped=dict(intake.dropped + cast.unspoken + idle),
        scrubbed=dict(counts.most_common()),
        rare_share=rare / max(sum(len(units(turn.text)) for dialogue in clean for turn in dialogue.turns), 1),
        keep_proposals=proposals,
        standing=lexicon.standing,
        examples=[
            [{"role": turn.speaker, "content": turn.text} for turn in dialogue.turns[:_EXAMPLE_TURNS]]
            for dialogue in useful[:: max(len(useful) // _EXAMPLES, 1)][:_EXAMPLES]
        ],
        notes=sorted(intake.notes),
        enough=replies >= _USABLE and len(useful) > 1,
        verdict=doubt or _verdict(replies, len(useful)),
    )
    return found, clean, learned


def _proposals(scrubbed: Sequence[Scrubbed]) -> dict[str, int]:
    spellings = defaultdict[str, list[str]](list)
    for each in scrubbed:
        ours = (f.value for f in each.found if f.side == ASSISTANT and f.kind in (PHONE, EMAIL, ADDRESS, LINK, NUMBER))
        for key, value in {essence(value): value for value in ours}.items():
            spellings[key].append(value)
    commonest = sorted(spellings.values(), key=len, reverse=True)[:_MOST_LISTED]
    return {values[0]: len(values) for values in commonest if len(values) >= _FEWEST_USES}


def _verdict(replies: int, conversations: int) -> str:
    if conversations < 2:
        return "Not enough to train on: that takes at least two conversations with a reply."
    if replies < _USABLE:
        return f"Too little for useful suggestions. Training will run, but gather at least {_USABLE} replies."
    if replies < _AMPLE:
        return f"Enough to start, if many replies recur. Expect better from {_AMPLE:,} replies on."
    return "Enough to train on."

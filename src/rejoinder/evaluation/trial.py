"""Putting the same held-out cases to one or more systems."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue
from rejoinder.dialogues.speakers import assign_roles, choose_repliers
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.baselines import KnownReplies, PhraseLookup
from rejoinder.evaluation.cases import fixed_sample, make_cases, read_answers
from rejoinder.evaluation.keystrokes import Keystrokes, Words, completions_of, summarise_typing, type_reply
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.scorer import REPLIES, check_protocol
from rejoinder.readers import read_dialogues
from rejoinder.readers.corpus import load_corpus
from rejoinder.readers.intake import Intake
from rejoinder.store.bundled import DOWNLOADS
from rejoinder.store.former_split import with_recorded_split
from rejoinder.store.run_record import fingerprint, read_fingerprints, read_run_record, record_of_run
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Answer, Request, texts_of

# Finding what a system was trained on, to build floors from it and to keep it out of the test.


def recorded_training_data(folder: Path, run: str, moved_to: Sequence[Path]) -> list[Dialogue]:
    """Without the part that the run held out. Empty if the folder has no record, or the files no longer have it all."""
    if (record := record_of_run(folder, run)) is None:
        return []
    data = moved_to or record.all_data
    try:
        corpus = load_corpus(data, record.valid, record.reply_as, record.seed, record.intake())
    except RejoinderError:
        return []
    if not record.earlier_data and (recorded := with_recorded_split(corpus, record, data)):
        return list(recorded.train)
    fingerprints = read_fingerprints(folder, run)  # the files may have grown since
    found = [dialogue for dialogue in chain(corpus.train, corpus.valid) if fingerprint(dialogue) in fingerprints]
    return found if set(map(fingerprint, found)) == fingerprints else []


def read_as_in_training(paths: Sequence[Path], folders: Sequence[Path], intake: Intake) -> list[Dialogue]:
    """With a run's --column, --dates and --encoding, unless others are given or the files lack those columns."""
    for record in filter(None, map(read_run_record, folders)):
        intake = Intake(intake.columns, intake.dates or record.dates, intake.encoding or record.encoding)
        if record.columns and not intake.columns:
            with suppress(RejoinderError):
                return read_dialogues(paths, Intake(record.columns, intake.dates, intake.encoding))
    return read_dialogues(paths, intake)


def given_training_data(paths: Sequence[Path], repliers: Sequence[str], intake: Intake) -> list[Dialogue]:
    sided = (assign_roles(dialogue, repliers) for dialogue in (read_dialogues(paths, intake) if paths else []))
    return [dialogue for dialogue in sided if dialogue.reply_indices()]


def unseen(dialogues: Sequence[Dialogue], fingerprints: set[bytes], repliers: Sequence[str]) -> list[Dialogue]:
    return [dialogue for dialogue in dialogues if fingerprint(assign_roles(dialogue, repliers)) not in fingerprints]


_Each = TypeVar("_Each")
_MIN_TYPED = 5  # replies
_TYPED_WITH_NETWORK, _TYPED_WITHOUT = 1, 10  # words for each context scored


@dataclass(frozen=True)
class EvaluatedSystem:
    path: Path
    responder: Responder | None  # None for a file of another system's answers

    @classmethod
    def at(cls, path: Path) -> "EvaluatedSystem":
        is_model = path.is_dir() or (str(path) in DOWNLOADS and not path.exists())
        return cls(path, Responder.load(path) if is_model else None)


@dataclass(frozen=True)
class EvalSet:
    protocol: str
    cases: list[Dialogue]
    repliers: tuple[str, ...]
    known: list[Dialogue]  # what the systems were trained on, as far as it is at hand
    conversations: int
    held_out: int  # of those, the ones not trained on
    overlap_checked: bool

    @classmethod
    def set_up(
        cls,
        data: Sequence[Path],
        contestants: Sequence[EvaluatedSystem],
        train: Sequence[Path],
        reply_as: Sequence[str],
        protocol: str,
        limit: int,
        intake: Intake | None = None,
    ) -> "EvalSet":
        """The default protocol leaves out conversations that a system was trained on. The papers' keep them."""
        check_protocol(protocol)
        for each in contestants:
            if protocol != "default" and each.responder and not each.responder.model.config.recipe.has_network:
                raise RejoinderError(
                    f"--protocol {protocol} measures what a network writes, and {each.path} has none. "
                    "Leave out --protocol, or train with another recipe."
                )
        intake = intake or Intake()
        dialogues = read_as_in_training(data, [each.path for each in contestants if each.responder], intake)
        models = [(each.path, each.responder.model.config) for each in contestants if each.responder]
        repliers = models[0][1].repliers if models and not reply_as else _repliers(dialogues, reply_as)
        known: list[Dialogue] = []
        for folder, config in models:
            seen = set(known)
            known += (d for d in recorded_training_data(folder, config.run, train) if d not in seen)
        known = known or given_training_data(train, repliers, intake)
        recorded = [read_fingerprints(folder, config.run) for folder, config in models]
        trained_on = set(map(fingerprint, known)).union(*recorded)
        held_out = unseen(dialogues, trained_on, repliers)
        if 0 < len(models) < len(contestants) and protocol == "default" and 0 < len(held_out) < len(dialogues):
            raise RejoinderError(
                f"{models[0][0]} was trained on some of these conversations, so a file's replies would not line up "
                "with the rest. Write the contexts out with `evaluate --write-contexts --train`, and use that file."
            )
        if not (cases := make_cases((protocol == "default" and held_out) or dialogues, repliers, limit)):
            raise RejoinderError(
                f"Nothing to evaluate: no turn by {' or '.join(repliers)} follows another. See --reply-as."
            )
        return cls(protocol, cases, repliers, known, len(dialogues), len(held_out), bool(trained_on))

    def answers(self, contestant: EvaluatedSystem, n: int | None, seed: int, method: str, quiet: bool) -> Answers:
        """Suggestions under the default protocol, however unsure, and raw output under the papers'."""
        request = Request(REPLIES[self.protocol] if n is None else n, seed, method, always=True)
        if (responder := contestant.responder) is None:
            return read_answers(contestant.path, len(self.cases), request.n)
        if self.protocol == "default":
            return texts_of(self.suggestions(responder, request, quiet))
        return _watched(responder.sample(self.cases, request), "Answering", len(self.cases), quiet)

    def suggestions(self, responder: Responder, request: Request, quiet: bool) -> list[Answer]:
        return _watched(responder.answer(self.cases, request), "Answering", len(self.cases), quiet)

    def keystrokes(
        self, responder: Responder, replies: int | None, seed: int, method: str, quiet: bool
    ) -> Keystrokes | None:
        """Types a fixed sample of the true replies, each to its end, so that the responder's cache is used."""
        if not (cases := fixed_sample(self.cases, self._usually_typed(responder) if replies is None else replies)):
            return None
        complete = completions_of(responder, seed, method)
        ours = _watched((type_reply(case, complete) for case in cases), "Typing", len(cases), quiet)
        if not self.known_to_floors:
            return summarise_typing(cases, ours)
        lookup = PhraseLookup(KnownReplies(self.known_to_floors))
        return summarise_typing(cases, ours, [type_reply(case, lookup) for case in cases])

    def _usually_typed(self, responder: Responder) -> int:
        """A word takes at most one call, so typing lasts about as long as answering, however slow the model is."""
        per_context = _TYPED_WITH_NETWORK if responder.model.config.recipe.has_network else _TYPED_WITHOUT
        per_reply = max(fmean(len(Words(case.references[0]).spans) for case in self.cases), 1)
        return max(round(per_context * len(self.cases) / per_reply), _MIN_TYPED)

    @property
    def known_to_floors(self) -> list[Dialogue]:
        """Nothing if the cases are themselves from the training data, where a floor would find the answers."""
        return self.known if self.held_out else []

    def notes(self) -> list[str]:
        repeated, default = self.conversations - self.held_out, self.protocol == "default"
        notes = []
        if not self.known:
            lacking = "lookup is not measured" if default else "no word counts as unknown"
            unchecked = "" if self.overlap_checked else " and overlap is not checked"
            notes.append(f"The training data is not at hand, so {lacking}{unchecked}: see --train.")
        if default and not self.held_out:
            notes.append(
                "Every conversation was used in training, so these figures flatter it and lookup is not measured."
            )
        elif repeated:
            fate = "are left out" if default else "count all the same, as in the paper"
            notes.append(f"{repeated:,} conversations used in training {fate}.")
        return notes


def _watched(steps: Iterable[_Each], label: str, total: int, quiet: bool) -> list[_Each]:
    console = Console(stderr=True)
    return list(track(steps, label, total, console=console, disable=quiet or not console.is_terminal))


def _repliers(dialogues: Sequence[Dialogue], reply_as: Sequence[str]) -> tuple[str, ...]:
    if not reply_as and all(dialogue.references for dialogue in dialogues):
        return (ASSISTANT,)  # the replies are given apart, so no speaker need be found
    return choose_repliers(dialogues, reply_as)

"""The held-out cases on which systems are evaluated, and the training data that must be kept out of them."""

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
from rejoinder.evaluation.protocols.scorer import EvalProtocol
from rejoinder.readers import read_dialogues
from rejoinder.readers.corpus import load_corpus
from rejoinder.readers.intake import Intake
from rejoinder.store.bundled import DOWNLOADS
from rejoinder.store.former_split import with_recorded_split
from rejoinder.store.run_record import fingerprint, read_fingerprints, read_run_record, record_of_run
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Answer, Request, texts_of

DEFAULT_LIMIT = 1000  # contexts

_MIN_TYPED_REPLIES = 5
_TYPED_WORDS_WITH_NETWORK = 1  # for each context that is scored
_TYPED_WORDS_WITHOUT_NETWORK = 10

_Item = TypeVar("_Item")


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
    protocol: EvalProtocol
    cases: list[Dialogue]
    repliers: tuple[str, ...]
    known: list[Dialogue]  # what the systems were trained on, as far as it is at hand
    conversations: int
    held_out: int  # how many of the conversations no system was trained on
    overlap_checked: bool

    @classmethod
    def set_up(
        cls,
        data: Sequence[Path],
        systems: Sequence[EvaluatedSystem],
        train: Sequence[Path],
        reply_as: Sequence[str],
        protocol: EvalProtocol,
        limit: int,
        intake: Intake | None = None,
    ) -> "EvalSet":
        """The default protocol leaves out conversations that a system was trained on. The papers' keep them."""
        models = [(system.path, system.responder.model.config) for system in systems if system.responder]
        for folder, config in models:
            if protocol.is_from_paper and not config.recipe.has_network:
                raise RejoinderError(
                    f"--protocol {protocol.name} measures what a network writes, and {folder} has none. "
                    "Leave out --protocol, or train with another recipe."
                )
        intake = intake or Intake()
        dialogues = _read_as_in_training(data, [folder for folder, _ in models], intake)
        if models and not reply_as:
            _, first_config = models[0]
            repliers = first_config.repliers
        else:
            repliers = _repliers(dialogues, reply_as)

        known: list[Dialogue] = []
        trained_on: set[bytes] = set()
        for folder, config in models:
            seen = set(known)
            known += [each for each in recorded_training_data(folder, config.run, train) if each not in seen]
            trained_on |= read_fingerprints(folder, config.run)
        known = known or _given_training_data(train, repliers, intake)
        trained_on.update(map(fingerprint, known))
        held_out = [each for each in dialogues if fingerprint(assign_roles(each, repliers)) not in trained_on]

        tested = dialogues if protocol.is_from_paper or not held_out else held_out
        has_model_and_file = 0 < len(models) < len(systems)
        if has_model_and_file and len(tested) < len(dialogues):
            folder, _ = models[0]
            raise RejoinderError(
                f"{folder} was trained on some of these conversations, so a file's replies would not line up "
                "with the rest. Write the contexts out with `evaluate --write-contexts --train`, and use that file."
            )
        cases = make_cases(tested, repliers, limit)
        if not cases:
            raise RejoinderError(
                f"Nothing to evaluate: no turn by {' or '.join(repliers)} follows another. See --reply-as."
            )
        return cls(protocol, cases, repliers, known, len(dialogues), len(held_out), overlap_checked=bool(trained_on))

    @property
    def lookup_data(self) -> list[Dialogue]:
        """The training data, or nothing if the cases come from it, since a baseline would find their answers there."""
        return self.known if self.held_out else []

    def answers(self, system: EvaluatedSystem, n: int | None, seed: int, method: str, quiet: bool) -> Answers:
        """A model gives its suggestions under the default protocol, and its raw output under the papers'."""
        request = self._request(n, seed, method)
        if system.responder is None:
            return read_answers(system.path, len(self.cases), request.n)
        if self.protocol.is_from_paper:
            return _with_progress(system.responder.sample(self.cases, request), "Answering", len(self.cases), quiet)
        return texts_of(self.suggestions(system.responder, n, seed, method, quiet))

    def suggestions(self, responder: Responder, n: int | None, seed: int, method: str, quiet: bool) -> list[Answer]:
        """An answer to every case, however unsure."""
        answers = responder.answer(self.cases, self._request(n, seed, method))
        return _with_progress(answers, "Answering", len(self.cases), quiet)

    def _request(self, n: int | None, seed: int, method: str) -> Request:
        return Request(self.protocol.replies if n is None else n, seed, method, always=True)

    def keystrokes(
        self, responder: Responder, replies: int | None, seed: int, method: str, quiet: bool
    ) -> Keystrokes | None:
        """Type a fixed sample of the true replies, each to its end, so that the responder's cache is used."""
        cases = fixed_sample(self.cases, self._default_typed_replies(responder) if replies is None else replies)
        if not cases:
            return None
        complete = completions_of(responder, seed, method)
        by_system = _with_progress((type_reply(case, complete) for case in cases), "Typing", len(cases), quiet)
        if not self.lookup_data:
            return summarise_typing(cases, by_system)
        lookup = PhraseLookup(KnownReplies(self.lookup_data))
        return summarise_typing(cases, by_system, [type_reply(case, lookup) for case in cases])

    def _default_typed_replies(self, responder: Responder) -> int:
        """A word takes at most one call, so typing lasts about as long as answering, however slow the model is."""
        has_network = responder.model.config.recipe.has_network
        words_per_context = _TYPED_WORDS_WITH_NETWORK if has_network else _TYPED_WORDS_WITHOUT_NETWORK
        words_per_reply = max(fmean(len(Words(case.references[0]).spans) for case in self.cases), 1)
        return max(round(words_per_context * len(self.cases) / words_per_reply), _MIN_TYPED_REPLIES)

    def notes(self) -> list[str]:
        """What a reader of the figures must know about the training data."""
        is_from_paper = self.protocol.is_from_paper
        notes = []
        if not self.known:
            consequence = "no word counts as unknown" if is_from_paper else "lookup is not measured"
            if not self.overlap_checked:
                consequence += " and overlap is not checked"
            notes.append(f"The training data is not at hand, so {consequence}: see --train.")
        trained_on = self.conversations - self.held_out
        if not is_from_paper and not self.held_out:
            notes.append(
                "Every conversation was used in training, so these figures flatter it and lookup is not measured."
            )
        elif trained_on:
            treatment = "count all the same, as in the paper" if is_from_paper else "are left out"
            notes.append(f"{trained_on:,} conversations used in training {treatment}.")
        return notes


def recorded_training_data(folder: Path, run: str, moved_to: Sequence[Path]) -> list[Dialogue]:
    """What a run learned from, without the part that it held out.

    The list is empty if the folder has no record of the run, or if the files no longer hold all of it.
    """
    record = record_of_run(folder, run)
    if record is None:
        return []
    data = moved_to or record.all_data
    try:
        corpus = load_corpus(data, record.valid, record.reply_as, record.seed, record.intake())
    except RejoinderError:
        return []
    if not record.earlier_data:
        as_recorded = with_recorded_split(corpus, record, data)
        if as_recorded:
            return list(as_recorded.train)
    fingerprints = read_fingerprints(folder, run)  # the files may have grown since
    learned = [dialogue for dialogue in chain(corpus.train, corpus.valid) if fingerprint(dialogue) in fingerprints]
    return learned if set(map(fingerprint, learned)) == fingerprints else []


def _given_training_data(paths: Sequence[Path], repliers: Sequence[str], intake: Intake) -> list[Dialogue]:
    if not paths:
        return []
    with_roles = (assign_roles(dialogue, repliers) for dialogue in read_dialogues(paths, intake))
    return [dialogue for dialogue in with_roles if dialogue.reply_indices()]


def _read_as_in_training(paths: Sequence[Path], folders: Sequence[Path], intake: Intake) -> list[Dialogue]:
    """Read with a run's --column, --dates and --encoding, unless others are given or the files lack those columns."""
    for folder in folders:
        record = read_run_record(folder)
        if record is None:
            continue
        intake = Intake(intake.columns, intake.dates or record.dates, intake.encoding or record.encoding)
        if record.columns and not intake.columns:
            with suppress(RejoinderError):
                return read_dialogues(paths, Intake(record.columns, intake.dates, intake.encoding))
    return read_dialogues(paths, intake)


def _repliers(dialogues: Sequence[Dialogue], reply_as: Sequence[str]) -> tuple[str, ...]:
    if not reply_as and all(dialogue.references for dialogue in dialogues):
        return (ASSISTANT,)  # the replies are given apart, so no speaker need be found
    return choose_repliers(dialogues, reply_as)


def _with_progress(items: Iterable[_Item], label: str, total: int, quiet: bool) -> list[_Item]:
    console = Console(stderr=True)
    return list(track(items, label, total, console=console, disable=quiet or not console.is_terminal))

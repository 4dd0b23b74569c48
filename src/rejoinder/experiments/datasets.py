"""A corpus prepared as each paper prepares it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter

from rejoinder.dialogues.dialogue import Dialogue, as_line
from rejoinder.dialogues.speakers import EVERYONE, assign_roles
from rejoinder.dialogues.splitting import minhashes, near_copies
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.cases import fixed_sample, make_cases
from rejoinder.experiments.circa import Question
from rejoinder.experiments.corpora import Splits, load_named, source_of
from rejoinder.readers import read_dialogues
from rejoinder.store.files import replacing
from rejoinder.text.words import ngrams, words

_SUN_PAIRS = 200_000, 20_000, 10_000  # the most; OpenSubtitles has more
_ABOUT, _LABELS = "about.txt", "labels.json"
_QUESTIONS = TypeAdapter(dict[str, list[Question]])


@dataclass(frozen=True)
class Dataset:
    folder: Path
    repliers: tuple[str, ...]

    def path(self, split: str) -> Path:
        """`train`, `valid`, `test`, or `clean`: the test dialogues that do not resemble training ones."""
        return self.folder / f"{split}.jsonl"

    @property
    def about(self) -> str:
        return (self.folder / _ABOUT).read_text("utf-8")

    @cached_property
    def train(self) -> list[Dialogue]:
        return read_dialogues([self.path("train")])

    def cases(self, split: str, count: int) -> list[Dialogue]:
        """A fixed sample of the `test` or the `clean` contexts."""
        return make_cases(self._tested[split], self.repliers, count)

    @cached_property
    def _tested(self) -> dict[str, list[Dialogue]]:
        return {split: read_dialogues([self.path(split)]) for split in ("test", "clean")}

    def test_questions(self, count: int) -> list[Question]:
        """Those of the same number of `cases`, in the same order."""
        return fixed_sample(self.questions.get("test", []), count)

    @cached_property
    def questions(self) -> dict[str, list[Question]]:
        """By split, if the corpus labels its answers. Training never reads this file."""
        path = self.folder / _LABELS
        return _QUESTIONS.validate_json(path.read_bytes()) if path.exists() else {}


def prepare_dataset(paper: str, corpus: str, data: Path | None, folder: Path) -> Dataset:
    source, splits = source_of(corpus), load_named(corpus, data)
    dataset = Dataset(folder, (source.replier,))
    parts = _open_chat(paper, splits) if source.replier == EVERYONE else _one_sided(splits)
    counts = {name: sum(len(d.references or d.reply_indices()) for d in part) for name, part in parts.items()}
    if empty := [name for name, count in counts.items() if not count]:
        raise RejoinderError(f"Too little of {corpus} is at hand: its {empty[0]} split would have no replies.")
    texts = {
        dataset.path(name): "".join(as_line(assign_roles(dialogue, dataset.repliers)) for dialogue in part)
        for name, part in parts.items()
    }
    about = "{train:,} training, {valid:,} validation and {test:,} test replies"
    if counts["clean"] != counts["test"]:
        about += ", and {clean:,} test replies from dialogues that do not resemble training ones"
    texts[folder / _ABOUT] = f"{source.credit}: {about.format(**counts)}. {splits.note}".strip()
    if splits.questions:
        texts[folder / _LABELS] = _QUESTIONS.dump_json(splits.questions).decode()
    folder.mkdir(parents=True, exist_ok=True)
    if changed := [path for path, text in texts.items() if path.exists() and path.read_bytes() != text.encode()]:
        raise RejoinderError(f"{changed[0]} exists and holds other data. Choose another --out.")
    for path in (path for path in texts if not path.exists()):
        with replacing(path) as draft:
            draft.write_bytes(texts[path].encode())
    return dataset


def _open_chat(paper: str, splits: Splits) -> dict[str, list[Dialogue]]:
    """Dai et al. learn each turn from all those before. Sun et al. learn pairs of turns, each only once."""
    parts = {"train": splits.train, "valid": splits.valid, "test": splits.test}
    clean = without_leaks(splits.test, splits.train)
    if paper == "sun":
        seen: set[Dialogue] = set()
        parts = {
            name: _new_pairs(part, seen, most) for (name, part), most in zip(parts.items(), _SUN_PAIRS, strict=True)
        }
        clean = list(dict.fromkeys(_pairs(clean)))
    return parts | {"clean": clean}


def _one_sided(splits: Splits) -> dict[str, list[Dialogue]]:
    """Replies keep their frequencies. Agents reuse templates, so only near copies of a whole dialogue are leaks."""
    clean = splits.test if splits.questions else without_near_copies(splits.test, splits.train)
    return {"train": splits.train, "valid": splits.valid, "test": splits.test, "clean": clean}


def _pairs(dialogues: Sequence[Dialogue]) -> Iterable[Dialogue]:
    return (Dialogue(pair) for dialogue in dialogues for pair in pairwise(dialogue.turns))


def _new_pairs(dialogues: Sequence[Dialogue], seen: set[Dialogue], most: int) -> list[Dialogue]:
    pairs = [pair for pair in dict.fromkeys(_pairs(dialogues)) if pair not in seen][:most]
    seen.update(pairs)
    return pairs


# Test conversations that are light edits of training ones.

_LEAK_WORDS, _LEAKED_SHARE = 6, 0.1
_COPIED_SHARE = 0.5


def without_leaks(test: Sequence[Dialogue], train: Sequence[Dialogue]) -> list[Dialogue]:
    """The test conversations that share at most a tenth of their six-word phrases with the training ones."""
    own = [_long_phrases(dialogue) for dialogue in test]
    wanted = set[str]().union(*own)
    leaked = {phrase for dialogue in train for phrase in _long_phrases(dialogue) & wanted}
    return [d for d, phrases in zip(test, own, strict=True) if len(phrases & leaked) <= _LEAKED_SHARE * len(phrases)]


def without_near_copies(test: Sequence[Dialogue], train: Sequence[Dialogue]) -> list[Dialogue]:
    """For a log whose replies recur: the test conversations that no one training conversation is half the same as."""
    groups = near_copies(minhashes([*test, *train]), _COPIED_SHARE)
    copied = {index for group in groups if max(group) >= len(test) for index in group}
    return [dialogue for index, dialogue in enumerate(test) if index not in copied]


def _long_phrases(dialogue: Dialogue) -> set[str]:
    run = words(" ".join(turn.text for turn in dialogue.turns))
    return set(ngrams(run, _LEAK_WORDS) or [" ".join(run)])

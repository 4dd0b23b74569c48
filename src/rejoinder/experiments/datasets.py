"""A corpus prepared as each paper prepares it."""

from collections.abc import Sequence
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
from rejoinder.experiments.circa import CircaQuestion
from rejoinder.experiments.corpora import Splits, load_splits, source_of
from rejoinder.readers import read_dialogues
from rejoinder.store.files import replacing
from rejoinder.text.words import ngrams, words

_SUN_MAX_PAIRS = {"train": 200_000, "valid": 20_000, "test": 10_000}  # OpenSubtitles has more

# When a test conversation counts as a light edit of training ones.
_PHRASE_WORDS = 6
_MAX_LEAKED_FRACTION = 0.1  # of its phrases
_NEAR_COPY_SIMILARITY = 0.5

_ABOUT_FILE = "about.txt"
_LABELS_FILE = "labels.json"
_QUESTIONS = TypeAdapter(dict[str, list[CircaQuestion]])


@dataclass(frozen=True)
class Dataset:
    folder: Path
    repliers: tuple[str, ...]

    def path(self, split: str) -> Path:
        """The split is `train`, `valid`, `test`, or `clean`: the test dialogues that do not resemble training ones."""
        return self.folder / f"{split}.jsonl"

    @property
    def about(self) -> str:
        return (self.folder / _ABOUT_FILE).read_text("utf-8")

    @cached_property
    def train(self) -> list[Dialogue]:
        return read_dialogues([self.path("train")])

    def cases(self, split: str, count: int) -> list[Dialogue]:
        """A fixed sample of the `test` or the `clean` contexts."""
        return make_cases(self._test_dialogues[split], self.repliers, count)

    @cached_property
    def _test_dialogues(self) -> dict[str, list[Dialogue]]:
        return {split: read_dialogues([self.path(split)]) for split in ("test", "clean")}

    def test_questions(self, count: int) -> list[CircaQuestion]:
        """The questions that `cases` gives for the same count, in the same order."""
        return fixed_sample(self.questions.get("test", []), count)

    @cached_property
    def questions(self) -> dict[str, list[CircaQuestion]]:
        """The questions by split, if the corpus labels its answers. Training never reads this file."""
        path = self.folder / _LABELS_FILE
        return _QUESTIONS.validate_json(path.read_bytes()) if path.exists() else {}


def prepare_dataset(paper: str, corpus: str, data: Path | None, folder: Path) -> Dataset:
    """Write the splits to `folder`. Files that are already there must hold the same."""
    source = source_of(corpus)
    splits = load_splits(corpus, data)
    dataset = Dataset(folder, (source.replier,))
    parts = _open_chat(paper, splits) if source.replier == EVERYONE else _one_sided(splits)
    reply_counts = {}
    texts = {}
    for name, dialogues in parts.items():
        reply_counts[name] = sum(len(dialogue.references or dialogue.reply_indices()) for dialogue in dialogues)
        if not reply_counts[name]:
            raise RejoinderError(f"Too little of {corpus} is at hand: its {name} split would have no replies.")
        texts[dataset.path(name)] = "".join(as_line(assign_roles(dialogue, dataset.repliers)) for dialogue in dialogues)
    sizes = "{train:,} training, {valid:,} validation and {test:,} test replies"
    if reply_counts["clean"] != reply_counts["test"]:
        sizes += ", and {clean:,} test replies from dialogues that do not resemble training ones"
    texts[folder / _ABOUT_FILE] = f"{source.credit}: {sizes.format(**reply_counts)}. {splits.note}".strip()
    if splits.questions:
        texts[folder / _LABELS_FILE] = _QUESTIONS.dump_json(splits.questions).decode()
    folder.mkdir(parents=True, exist_ok=True)
    _write_missing(texts)
    return dataset


def _write_missing(texts: dict[Path, str]) -> None:
    for path, text in texts.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise RejoinderError(f"{path} exists and holds other data. Choose another --out.")
    for path, text in texts.items():
        if not path.exists():
            with replacing(path) as draft:
                draft.write_bytes(text.encode())


def _open_chat(paper: str, splits: Splits) -> dict[str, list[Dialogue]]:
    """Dai et al. learn each turn from all those before. Sun et al. learn pairs of turns, each only once."""
    parts = {"train": splits.train, "valid": splits.valid, "test": splits.test}
    clean = without_leaks(splits.test, splits.train)
    if paper == "sun":
        seen: set[Dialogue] = set()
        for name, max_pairs in _SUN_MAX_PAIRS.items():
            parts[name] = [pair for pair in _distinct_pairs(parts[name]) if pair not in seen][:max_pairs]
            seen.update(parts[name])
        clean = _distinct_pairs(clean)
    return parts | {"clean": clean}


def _one_sided(splits: Splits) -> dict[str, list[Dialogue]]:
    """Replies keep their frequencies. Agents reuse templates, so only near copies of a whole dialogue are leaks."""
    clean = splits.test if splits.questions else without_near_copies(splits.test, splits.train)
    return {"train": splits.train, "valid": splits.valid, "test": splits.test, "clean": clean}


def _distinct_pairs(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    return list(dict.fromkeys(Dialogue(pair) for dialogue in dialogues for pair in pairwise(dialogue.turns)))


def without_leaks(test: Sequence[Dialogue], train: Sequence[Dialogue]) -> list[Dialogue]:
    """The test conversations that share at most a tenth of their six-word phrases with the training ones."""
    test_phrases = [_long_phrases(dialogue) for dialogue in test]
    all_test_phrases = {phrase for phrases in test_phrases for phrase in phrases}
    leaked = {phrase for dialogue in train for phrase in _long_phrases(dialogue) & all_test_phrases}
    return [
        dialogue
        for dialogue, phrases in zip(test, test_phrases, strict=True)
        if len(phrases & leaked) <= _MAX_LEAKED_FRACTION * len(phrases)
    ]


def without_near_copies(test: Sequence[Dialogue], train: Sequence[Dialogue]) -> list[Dialogue]:
    """The test conversations that are not half the same as any one training conversation."""
    groups = near_copies(minhashes([*test, *train]), _NEAR_COPY_SIMILARITY)
    copied = {index for group in groups if max(group) >= len(test) for index in group}
    return [dialogue for index, dialogue in enumerate(test) if index not in copied]


def _long_phrases(dialogue: Dialogue) -> set[str]:
    tokens = words(" ".join(turn.text for turn in dialogue.turns))
    return set(ngrams(tokens, _PHRASE_WORDS) or [" ".join(tokens)])

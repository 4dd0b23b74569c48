"""A corpus prepared as each paper prepares it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from rejoinder.corpus.dialogue import Dialogue, reply_count
from rejoinder.corpus.leaks import without_leaks
from rejoinder.corpus.named import SOURCES, load_named
from rejoinder.corpus.speakers import EVERYONE, take_sides
from rejoinder.corpus.writing import as_line
from rejoinder.errors import RejoinderError
from rejoinder.store.files import replacing

REPLIERS = (EVERYONE,)
_SUN_PAIRS = 200_000, 20_000, 10_000  # the most; OpenSubtitles has more
_ABOUT = "about.txt"


@dataclass(frozen=True)
class Dataset:
    folder: Path

    def path(self, split: str) -> Path:
        """`train`, `valid`, `test`, or `clean`: the test dialogues that do not resemble training ones."""
        return self.folder / f"{split}.jsonl"

    @property
    def about(self) -> str:
        return (self.folder / _ABOUT).read_text("utf-8")


def prepare_dataset(paper: str, corpus: str, data: Path | None, folder: Path) -> Dataset:
    """Dai et al. learn each turn from all those before. Sun et al. learn pairs of turns, each only once."""
    dataset, splits = Dataset(folder), load_named(corpus, data)
    parts = {"train": splits.train, "valid": splits.valid, "test": splits.test}
    clean = without_leaks(splits.test, splits.train)
    if paper == "sun":
        seen: set[Dialogue] = set()
        parts = {
            name: _new_pairs(part, seen, most) for (name, part), most in zip(parts.items(), _SUN_PAIRS, strict=True)
        }
        clean = list(dict.fromkeys(_pairs(clean)))
    parts["clean"] = clean
    counts = {name: reply_count(part) for name, part in parts.items()}
    if empty := [name for name, count in counts.items() if not count]:
        raise RejoinderError(f"Too little of {corpus} is at hand: its {empty[0]} split would have no replies.")
    texts = {
        dataset.path(name): "".join(as_line(take_sides(d, REPLIERS)) for d in part) for name, part in parts.items()
    }
    texts[folder / _ABOUT] = (
        (
            "{credit}: {train:,} training, {valid:,} validation and {test:,} test replies, "
            "and {clean:,} test replies from dialogues that do not resemble training ones. {note}"
        )
        .format(credit=SOURCES[corpus].credit, note=splits.note, **counts)
        .strip()
    )
    folder.mkdir(parents=True, exist_ok=True)
    if changed := [path for path, text in texts.items() if path.exists() and path.read_bytes() != text.encode()]:
        raise RejoinderError(f"{changed[0]} exists and holds other data. Choose another --out.")
    for path in (path for path in texts if not path.exists()):
        with replacing(path) as draft:
            draft.write_bytes(texts[path].encode())
    return dataset


def _pairs(dialogues: Sequence[Dialogue]) -> Iterable[Dialogue]:
    return (Dialogue(pair) for dialogue in dialogues for pair in pairwise(dialogue.turns))


def _new_pairs(dialogues: Sequence[Dialogue], seen: set[Dialogue], most: int) -> list[Dialogue]:
    pairs = [pair for pair in dict.fromkeys(_pairs(dialogues)) if pair not in seen][:most]
    seen.update(pairs)
    return pairs

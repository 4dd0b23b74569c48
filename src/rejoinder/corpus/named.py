"""The papers' corpora by name, from a checksummed download or from a folder."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pooch

from rejoinder.corpus.dialogue import NOBODY, Dialogue, Turn
from rejoinder.corpus.readers import read_dialogues
from rejoinder.corpus.readers.opus import read_films
from rejoinder.corpus.readers.records import json_records
from rejoinder.corpus.readers.text import read_text
from rejoinder.corpus.words import detokenise
from rejoinder.errors import RejoinderError

_SPLIT_NAMES = {"train": ["train"], "valid": ["valid", "validation"], "test": ["test"]}
_FILMS = 2000  # of OpenSubtitles, which give more pairs than Sun et al. use


@dataclass(frozen=True)
class Source:
    url: str
    sha256: str
    files: tuple[str, ...]  # patterns, with {} for the split's name
    credit: str


SOURCES = {
    "dailydialog": Source(
        "http://parl.ai/downloads/dailydialog/dailydialog.tar.gz",
        "c3adb09bd715b9fa5cd1ac41613b7de61eb5afbe477826a6146abefef573e6bb",
        ("{}.txt*", "dialogues_{}.txt*", "{}.json", "{}.json.*"),
        "DailyDialog (Li et al. 2017; CC BY-NC-SA 4.0)",
    ),
    "personachat": Source(
        "http://parl.ai/downloads/personachat/personachat.tgz",
        "507cf8641d333240654798870ea584d854ab5261071c5e3521c20d8fa41d5622",
        ("*{}_self_original*.txt*", "*En_persona_{}.json*"),
        "PersonaChat (Zhang et al. 2018; CC BY 4.0)",
    ),
    "opensubtitles": Source(
        "https://object.pouta.csc.fi/OPUS-OpenSubtitles/v2018/xml/en.zip",
        "917af90fcaa8b0ebb3d59d9f8d205f304f31bf92cbf15aa6e9ee030f6691755e",
        ("*{}.txt*",),
        "OpenSubtitles (Lison and Tiedemann 2016; opensubtitles.org)",
    ),
}


@dataclass(frozen=True)
class Splits:
    train: list[Dialogue]
    valid: list[Dialogue]
    test: list[Dialogue]
    note: str = ""  # how this differs from the whole corpus


def load_named(name: str, data: Path | None) -> Splits:
    """`data` is a folder that holds the corpus's files, or one with a subfolder of the corpus's name."""
    if name not in SOURCES:
        raise RejoinderError(f"There is no corpus {name!r}. Choose from {', '.join(SOURCES)}.")
    source = SOURCES[name]
    place = _download(source) if data is None else data / name if (data / name).is_dir() else data
    if name == "opensubtitles" and (archive := place if place.is_file() else place / "en.zip").is_file():
        return _divided(read_films(archive, _FILMS), "")
    parts = {split: _read_split(place, source, names) for split, names in _SPLIT_NAMES.items()}
    if all(parts.values()):
        return Splits(parts["train"], parts["valid"], parts["test"])
    if not (found := [dialogue for part in parts.values() for dialogue in part]):
        raise RejoinderError(f"{place} holds no file of {name}, such as {source.files[0].format('train')}.")
    missing = " or ".join(split for split, part in parts.items() if not part)
    note = f"No {missing} split was at hand, so the {len(found):,} dialogues that were are divided 8:1:1."
    return _divided([[dialogue] for dialogue in found], f"{note} The figures cannot be compared with the paper's.")


def _download(source: Source) -> Path:
    unpack = None if source.url.endswith(".zip") else pooch.Untar(extract_dir=source.sha256[:12])
    cache = Path(pooch.os_cache("rejoinder"))
    try:
        found = pooch.retrieve(source.url, f"sha256:{source.sha256}", path=cache, processor=unpack, progressbar=True)
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise RejoinderError(f"{source.url} could not be fetched: {cause}\nGive a copy with --data.") from None
    return cache / source.sha256[:12] if unpack else Path(found)


def _read_split(folder: Path, source: Source, names: list[str]) -> list[Dialogue]:
    """The first file that each pattern finds. A dialogue that an earlier file held is not taken again."""
    dialogues: list[Dialogue] = []
    for pattern in source.files:
        if paths := sorted(path for name in names for path in folder.rglob(pattern.format(name))):
            earlier = set(dialogues)
            dialogues += (dialogue for dialogue in _read(paths[0]) if dialogue not in earlier)
    return dialogues


def _read(path: Path) -> list[Dialogue]:
    if ".json" not in path.suffixes:
        return [_unspoken(turn.text for turn in dialogue.turns) for dialogue in read_dialogues([path])]
    records = [record for _, record in json_records(read_text(path), path)]
    try:
        return [_unspoken(text for turn in record["dialogue"] for text in _texts(turn)) for record in records]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise RejoinderError(f'{path}: expected records that each have a "dialogue".') from None


def _texts(turn: Any) -> list[str]:
    """ParlAI's DailyDialog has an object for each turn, and XPersona a list for each exchange."""
    return [turn["text"]] if isinstance(turn, dict) else [turn] if isinstance(turn, str) else turn


def _unspoken(texts: Iterable[str]) -> Dialogue:
    return Dialogue(tuple(Turn(NOBODY, detokenise(text)) for text in texts if text.strip() not in ("", "__SILENCE__")))


def _divided(groups: list[list[Dialogue]], note: str) -> Splits:
    groups = random.Random(0).sample(groups, len(groups))
    tenth = max(len(groups) // 10, 1)
    train, valid, test = (
        [dialogue for group in part for dialogue in group]
        for part in (groups[2 * tenth :], groups[:tenth], groups[tenth : 2 * tenth])
    )
    return Splits(train, valid, test, note)

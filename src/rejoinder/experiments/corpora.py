"""Research corpora by name, from a checksummed download or from a folder."""

import hashlib
import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pooch

from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, Dialogue, Turn
from rejoinder.dialogues.speakers import EVERYONE, assign_roles
from rejoinder.errors import RejoinderError
from rejoinder.experiments.circa import Question, read_circa
from rejoinder.readers import read_dialogues
from rejoinder.readers.opus import read_films
from rejoinder.readers.records import json_records
from rejoinder.readers.star import read_star
from rejoinder.readers.text import read_text
from rejoinder.text.words import detokenise, words

_SPLIT_NAMES = {"train": ["train"], "valid": ["valid", "validation"], "test": ["test"]}
_FILMS = 2000  # of OpenSubtitles, which give more pairs than Sun et al. use


@dataclass(frozen=True)
class Source:
    url: str  # empty if no address with a checksum is known
    sha256: str
    files: tuple[str, ...]  # patterns, with {} for the split's name
    credit: str
    replier: str = EVERYONE  # whose turns are learned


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
    "star": Source("", "", ("star.jsonl*", "dialogues/*.json"), "STAR (Mosig et al. 2020; MIT)", ASSISTANT),
    "circa": Source("", "", ("circa.jsonl*", "circa-data.tsv*"), "Circa (Louis et al. 2020; CC BY 4.0)", ASSISTANT),
}


@dataclass(frozen=True)
class Splits:
    train: list[Dialogue]
    valid: list[Dialogue]
    test: list[Dialogue]
    note: str = ""  # how this differs from the whole corpus
    questions: dict[str, list[Question]] = field(default_factory=dict)  # by split, where answers have labels


def source_of(name: str) -> Source:
    if name not in SOURCES:
        raise RejoinderError(f"There is no corpus {name!r}. Choose from {', '.join(SOURCES)}.")
    return SOURCES[name]


def load_named(name: str, data: Path | None) -> Splits:
    """`data` is a folder that holds the corpus's files, or one with a subfolder of the corpus's name."""
    source = source_of(name)
    if data is None and not source.url:
        raise RejoinderError(
            f"{source.credit} is not downloaded for you. Give a folder that holds {source.files[-1].rstrip('*')} "
            "with --data."
        )
    place = _download(source) if data is None else data / name if (data / name).is_dir() else data
    if name == "star":
        return _star(_unsplit_files(place, name))
    if name == "circa":
        return _circa(_unsplit_files(place, name)[0])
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


def _unsplit_files(place: Path, name: str) -> list[Path]:
    if place.is_file():
        return [place]
    patterns = SOURCES[name].files
    for pattern in patterns:
        if paths := sorted(place.rglob(pattern)):
            return paths
    raise RejoinderError(f"{place} holds no file of {name}, such as {patterns[-1].rstrip('*')}.")


def _star(paths: list[Path]) -> Splits:
    read = read_star(paths) if paths[0].suffix == ".json" else read_dialogues(paths[:1])
    parts: dict[str, list[Dialogue]] = {split: [] for split in _SPLIT_NAMES}
    for dialogue in (assign_roles(dialogue, (ASSISTANT,)) for dialogue in read):
        parts[_split_of(" ".join(turn.text for turn in dialogue.turns))].append(dialogue)
    return Splits(parts["train"], parts["valid"], parts["test"], "It is divided 8:1:1 by dialogue.")


def _circa(path: Path) -> Splits:
    """Every answer is a pair to learn. A test question is one case, with all its answers as references."""
    parts: dict[str, list[Question]] = {split: [] for split in _SPLIT_NAMES}
    for question in read_circa(path):
        parts[_split_of(question.text)].append(question)
    train, valid = ([pair for question in parts[split] for pair in question.pairs()] for split in ("train", "valid"))
    return Splits(
        train, valid, [question.case() for question in parts["test"]], "It is divided 8:1:1 by question.", parts
    )


def _split_of(text: str) -> str:
    """By the words alone, so that copies share a split, and so do all editions of a corpus in any order."""
    tenth = int.from_bytes(hashlib.sha256(" ".join(words(text)).encode()).digest()) % 10
    return {0: "test", 1: "valid"}.get(tenth, "train")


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

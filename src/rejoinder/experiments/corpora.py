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
from rejoinder.experiments.circa import CircaQuestion, read_circa
from rejoinder.readers import read_dialogues
from rejoinder.readers.formats.opus import read_films
from rejoinder.readers.formats.star import read_star
from rejoinder.readers.records import json_records
from rejoinder.readers.text import read_text
from rejoinder.text.words import detokenise, words

_SPLIT_NAMES = {"train": ["train"], "valid": ["valid", "validation"], "test": ["test"]}
_FILMS = 2000  # of OpenSubtitles, which give more pairs than Sun et al. use


@dataclass(frozen=True)
class CorpusSource:
    url: str  # empty if no address with a checksum is known
    sha256: str
    files: tuple[str, ...]  # patterns, with {} for the split's name
    credit: str
    replier: str = EVERYONE  # whose turns are learned


SOURCES = {
    "dailydialog": CorpusSource(
        "http://parl.ai/downloads/dailydialog/dailydialog.tar.gz",
        "c3adb09bd715b9fa5cd1ac41613b7de61eb5afbe477826a6146abefef573e6bb",
        ("{}.txt*", "dialogues_{}.txt*", "{}.json", "{}.json.*"),
        "DailyDialog (Li et al. 2017; CC BY-NC-SA 4.0)",
    ),
    "personachat": CorpusSource(
        "http://parl.ai/downloads/personachat/personachat.tgz",
        "507cf8641d333240654798870ea584d854ab5261071c5e3521c20d8fa41d5622",
        ("*{}_self_original*.txt*", "*En_persona_{}.json*"),
        "PersonaChat (Zhang et al. 2018; CC BY 4.0)",
    ),
    "opensubtitles": CorpusSource(
        "https://object.pouta.csc.fi/OPUS-OpenSubtitles/v2018/xml/en.zip",
        "917af90fcaa8b0ebb3d59d9f8d205f304f31bf92cbf15aa6e9ee030f6691755e",
        ("*{}.txt*",),
        "OpenSubtitles (Lison and Tiedemann 2016; opensubtitles.org)",
    ),
    "star": CorpusSource("", "", ("star.jsonl*", "dialogues/*.json"), "STAR (Mosig et al. 2020; MIT)", ASSISTANT),
    "circa": CorpusSource(
        "", "", ("circa.jsonl*", "circa-data.tsv*"), "Circa (Louis et al. 2020; CC BY 4.0)", ASSISTANT
    ),
}


@dataclass(frozen=True)
class Splits:
    train: list[Dialogue]
    valid: list[Dialogue]
    test: list[Dialogue]
    note: str = ""  # how this differs from the whole corpus
    questions: dict[str, list[CircaQuestion]] = field(default_factory=dict)  # by split, where answers have labels


def source_of(name: str) -> CorpusSource:
    if name not in SOURCES:
        raise RejoinderError(f"There is no corpus {name!r}. Choose from {', '.join(SOURCES)}.")
    return SOURCES[name]


def load_splits(name: str, data: Path | None) -> Splits:
    """`data` is a folder that holds the corpus's files, or one with a subfolder of the corpus's name."""
    source = source_of(name)
    if data is None and not source.url:
        raise RejoinderError(
            f"{source.credit} is not downloaded for you. Give a folder that holds {source.files[-1].rstrip('*')} "
            "with --data."
        )
    if data is None:
        location = _download(source)
    elif (data / name).is_dir():
        location = data / name
    else:
        location = data
    if name == "star":
        return _star_splits(_unsplit_files(location, name))
    if name == "circa":
        return _circa_splits(_unsplit_files(location, name)[0])
    if name == "opensubtitles":
        archive = location if location.is_file() else location / "en.zip"
        if archive.is_file():
            return _divide(read_films(archive, _FILMS), note="")
    return _published_splits(location, name)


def _published_splits(folder: Path, name: str) -> Splits:
    """The corpus's own splits. If one is missing, the others are divided anew."""
    source = SOURCES[name]
    parts = {split: _read_split(folder, source, names) for split, names in _SPLIT_NAMES.items()}
    if all(parts.values()):
        return Splits(parts["train"], parts["valid"], parts["test"])
    dialogues = [dialogue for part in parts.values() for dialogue in part]
    if not dialogues:
        raise RejoinderError(f"{folder} holds no file of {name}, such as {source.files[0].format('train')}.")
    missing = " or ".join(split for split, part in parts.items() if not part)
    note = (
        f"No {missing} split was at hand, so the {len(dialogues):,} dialogues that were are divided 8:1:1. "
        "The figures cannot be compared with the paper's."
    )
    return _divide([[dialogue] for dialogue in dialogues], note)


def _unsplit_files(location: Path, name: str) -> list[Path]:
    if location.is_file():
        return [location]
    patterns = SOURCES[name].files
    for pattern in patterns:
        paths = sorted(location.rglob(pattern))
        if paths:
            return paths
    raise RejoinderError(f"{location} holds no file of {name}, such as {patterns[-1].rstrip('*')}.")


def _star_splits(paths: list[Path]) -> Splits:
    dialogues = read_star(paths) if paths[0].suffix == ".json" else read_dialogues(paths[:1])
    parts: dict[str, list[Dialogue]] = {split: [] for split in _SPLIT_NAMES}
    for dialogue in dialogues:
        with_roles = assign_roles(dialogue, (ASSISTANT,))
        parts[_split_of(" ".join(turn.text for turn in with_roles.turns))].append(with_roles)
    return Splits(parts["train"], parts["valid"], parts["test"], "It is divided 8:1:1 by dialogue.")


def _circa_splits(path: Path) -> Splits:
    """Every answer is a pair to learn. A test question is one case, with all its answers as references."""
    parts: dict[str, list[CircaQuestion]] = {split: [] for split in _SPLIT_NAMES}
    for question in read_circa(path):
        parts[_split_of(question.text)].append(question)
    return Splits(
        train=[pair for question in parts["train"] for pair in question.pairs()],
        valid=[pair for question in parts["valid"] for pair in question.pairs()],
        test=[question.case() for question in parts["test"]],
        note="It is divided 8:1:1 by question.",
        questions=parts,
    )


def _split_of(text: str) -> str:
    """The split depends on the words alone, so copies share one, and so do all editions of a corpus in any order."""
    tenth = int.from_bytes(hashlib.sha256(" ".join(words(text)).encode()).digest()) % 10
    return {0: "test", 1: "valid"}.get(tenth, "train")


def _download(source: CorpusSource) -> Path:
    unpack = None if source.url.endswith(".zip") else pooch.Untar(extract_dir=source.sha256[:12])
    cache = Path(pooch.os_cache("rejoinder"))
    try:
        fetched = pooch.retrieve(source.url, f"sha256:{source.sha256}", path=cache, processor=unpack, progressbar=True)
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise RejoinderError(f"{source.url} could not be fetched: {cause}\nGive a copy with --data.") from None
    return cache / source.sha256[:12] if unpack else Path(fetched)


def _read_split(folder: Path, source: CorpusSource, names: list[str]) -> list[Dialogue]:
    """Read the first file that each pattern finds. A dialogue that an earlier file held is not taken again."""
    dialogues: list[Dialogue] = []
    for pattern in source.files:
        paths = sorted(path for name in names for path in folder.rglob(pattern.format(name)))
        if paths:
            earlier = set(dialogues)
            dialogues += [dialogue for dialogue in _read_file(paths[0]) if dialogue not in earlier]
    return dialogues


def _read_file(path: Path) -> list[Dialogue]:
    if ".json" not in path.suffixes:
        return [_without_speakers(turn.text for turn in dialogue.turns) for dialogue in read_dialogues([path])]
    records = [record for _, record in json_records(read_text(path), path)]
    try:
        return [
            _without_speakers(text for turn in record["dialogue"] for text in _turn_texts(turn)) for record in records
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise RejoinderError(f'{path}: expected records that each have a "dialogue".') from None


def _turn_texts(turn: Any) -> list[str]:
    """ParlAI's DailyDialog has an object for each turn, and XPersona a list for each exchange."""
    if isinstance(turn, dict):
        return [turn["text"]]
    return [turn] if isinstance(turn, str) else turn


def _without_speakers(texts: Iterable[str]) -> Dialogue:
    return Dialogue(tuple(Turn(NOBODY, detokenise(text)) for text in texts if text.strip() not in ("", "__SILENCE__")))


def _divide(groups: list[list[Dialogue]], note: str) -> Splits:
    """Divide 8:1:1 at random, keeping each group of dialogues together."""
    shuffled = random.Random(0).sample(groups, len(groups))
    tenth = max(len(groups) // 10, 1)
    return Splits(
        train=[dialogue for group in shuffled[2 * tenth :] for dialogue in group],
        valid=[dialogue for group in shuffled[:tenth] for dialogue in group],
        test=[dialogue for group in shuffled[tenth : 2 * tenth] for dialogue in group],
        note=note,
    )

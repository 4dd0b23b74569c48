"""OpenSubtitles as OPUS packs it: a zip with a folder per film, and an XML file per set of subtitles."""

import random
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from rejoinder.dialogues.dialogue import NOBODY, Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.text.words import detokenise

_MAX_PAUSE_SECONDS = 2.0  # A longer pause ends a conversation.


def read_films(path: Path, max_films: int) -> list[list[Dialogue]]:
    """The conversations of a fixed sample of films, from one set of subtitles each. A sentence counts as a turn."""
    try:
        with zipfile.ZipFile(path) as archive:
            by_folder = {name.rpartition("/")[0]: name for name in sorted(archive.namelist()) if name.endswith(".xml")}
            names = random.Random(0).sample(sorted(by_folder.values()), min(max_films, len(by_folder)))
            films = [_conversations(archive.read(name)) for name in names]
    except zipfile.BadZipFile as error:
        raise RejoinderError(f"{path}: not a whole zip file ({error}).") from None
    return [conversations for conversations in films if conversations]


def _conversations(document: bytes) -> list[Dialogue]:
    try:
        sentences = ElementTree.fromstring(document).findall("s")
    except ElementTree.ParseError:  # A few of the corpus's files are malformed.
        return []
    scenes: list[list[Turn]] = [[]]
    last_time = 0.0
    for sentence in sentences:
        if times := sentence.findall("time"):
            starts_a_cue = times[0].get("id", "").endswith("S")
            if starts_a_cue and _seconds(times[0]) - last_time > _MAX_PAUSE_SECONDS:
                scenes.append([])
            last_time = _seconds(times[-1])
        text = detokenise(" ".join(word.text or "" for word in sentence.findall("w"))).strip("- ")
        if text:
            scenes[-1].append(Turn(NOBODY, text))
    return [Dialogue(tuple(turns)) for turns in scenes if len(turns) > 1]


def _seconds(time: ElementTree.Element) -> float:
    parts = re.findall(r"\d+", time.get("value", ""))
    return sum(int(part) * unit for part, unit in zip(parts, (3600, 60, 1, 0.001), strict=False))

"""OpenSubtitles as OPUS packs it: a zip with a folder per film, and an XML file per set of subtitles."""

import random
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from rejoinder.dialogues.dialogue import NOBODY, Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.text.words import detokenise

_PAUSE = 2.0  # seconds that end a conversation


def read_films(path: Path, most: int) -> list[list[Dialogue]]:
    """The conversations of a fixed sample of films, from one set of subtitles each. A sentence counts as a turn."""
    try:
        with zipfile.ZipFile(path) as archive:
            films = {name.rpartition("/")[0]: name for name in sorted(archive.namelist()) if name.endswith(".xml")}
            names = random.Random(0).sample(sorted(films.values()), min(most, len(films)))
            return [found for name in names if (found := _conversations(archive.read(name)))]
    except zipfile.BadZipFile as error:
        raise RejoinderError(f"{path}: not a whole zip file ({error}).") from None


def _conversations(document: bytes) -> list[Dialogue]:
    try:
        sentences = ElementTree.fromstring(document).findall("s")
    except ElementTree.ParseError:  # a few of the corpus's files are malformed
        return []
    runs, ended = list[list[Turn]]([[]]), 0.0
    for sentence in sentences:
        times = [(node.get("id", "")[-1:], _seconds(node.get("value", ""))) for node in sentence.findall("time")]
        if times and times[0][0] == "S" and times[0][1] - ended > _PAUSE:
            runs.append([])
        ended = times[-1][1] if times else ended
        if text := detokenise(" ".join(word.text or "" for word in sentence.findall("w"))).strip("- "):
            runs[-1].append(Turn(NOBODY, text))
    return [Dialogue(tuple(run)) for run in runs if len(run) > 1]


def _seconds(time: str) -> float:
    return sum(int(part) * unit for part, unit in zip(re.findall(r"\d+", time), (3600, 60, 1, 0.001), strict=False))

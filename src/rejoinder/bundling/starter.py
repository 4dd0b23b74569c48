"""`train-starter`: making the adapters that `training.from_starter` begins from, in two stages.

A model that has learned a service desk's templates answers every request with one, such as a question for a name.
So the second stage starts from weakened adapters, and learns further ones, and its kinds of reply, from free chat only.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, groupby
from pathlib import Path

import numpy as np

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn, as_line
from rejoinder.dialogues.speakers import EVERYONE, assign_roles
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import INTENTS
from rejoinder.readers import read_dialogues
from rejoinder.store import files
from rejoinder.store.bundled import save_adapter
from rejoinder.store.folder import Model, load_model
from rejoinder.suggest.offence import ProfanityFilter
from rejoinder.text.words import detokenise
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.train import train

_MIN_STRETCH_TURNS = 4
_MAX_STRETCH_TURNS = 10
_MAX_TURN_WORDS = 40
_USES_OF_A_TEMPLATE = 20
_TEMPLATED_SHARE = 0.2  # of a corpus's text
_UNUSABLE = re.compile(r"[\[\]{}<>*]|__|https?:|www\.|\w@\w")  # placeholders, stage directions and addresses
_NEEDS_CAPITAL = re.compile(r"(?:^|(?<=[.!?] ))[a-z]|\bi\b(?![.-]\w)")
_WORDS_EACH = 300_000  # of each corpus, which is more than the budget reads
_KEPT = 0.5  # of the first stage's change to the base model
_SECOND_STAGE = {"training.minutes": 20, "backbone.adapter_rank": 8}
_RANK_AXES = {".lora_A.": 0, ".lora_B.": 1}  # the axis of each adapter matrix whose length is the rank

_Weights = dict[str, np.ndarray]


def train_starter(paths: Sequence[Path], out: Path, settings: Mapping[str, object]) -> Path:
    """Train into `out`, or resume doing so. Gives the folder to bundle."""
    corpora = [read_dialogues([path]) for path in paths]
    halfway = out / "halfway"
    bundle = out / "starter"
    mix = _write_mix(corpora, out / "mix.jsonl", seed=0)
    if not halfway.exists():  # the second stage fits only the weights that it began from
        train(mix, out / "first", recipe="starter", reply_as=EVERYONE, settings=settings)
    model, first = _result(out / "first")
    first = {name: weight * _KEPT if ".lora_B." in name else weight for name, weight in first.items()}
    save_adapter(model.config, first, halfway)

    free_chat = [corpus for corpus in corpora if not is_templated(corpus)]
    mix = _write_mix(free_chat or corpora, out / "chat.jsonl", seed=1)
    settings = {**_SECOND_STAGE, **settings, "training.from_starter": True}
    train(mix, out / "second", recipe="starter", reply_as=EVERYONE, settings=settings, starter=halfway)
    model, second = _result(out / "second")
    for part, axis in _RANK_AXES.items():  # adapters side by side add up
        second |= {name: np.concatenate([first[name], second[name]], axis) for name in second if part in name}
    save_adapter(model.config, second, bundle)
    return bundle


def _write_mix(corpora: Sequence[Sequence[Dialogue]], path: Path, seed: int) -> Path:
    content = "".join(map(as_line, balanced_mix(corpora, _WORDS_EACH, seed))).encode()
    out = path.parent
    is_foreign = not (out / "mix.jsonl").exists() and out.exists() and any(out.iterdir())
    if is_foreign or (path.exists() and path.read_bytes() != content):
        raise RejoinderError(f"{out} already holds something else, or a mix of other corpora. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as draft:
        draft.write_bytes(content)
    return path


def _result(folder: Path) -> tuple[Model, _Weights]:
    """Load a stage's model, and those of its weights that are not the base model's."""
    model = load_model(folder)
    groups = Checkpoint.load(folder / files.RUN_FOLDER / files.CHECKPOINT).groups
    trained = {name: weight.numpy() for name, weight in groups.get("best", groups["weights"]).items()}
    return model, trained | {INTENTS: model.weight(INTENTS)}


def balanced_mix(corpora: Sequence[Sequence[Dialogue]], words_each: int, seed: int) -> list[Dialogue]:
    """Take about equally many words of each corpus.

    They come in short stretches, since people ask for replies in mid-conversation.
    """
    rng = random.Random(seed)
    mix = []
    for corpus in corpora:
        stretches = (part for dialogue in rng.sample(corpus, len(corpus)) for part in _stretches(dialogue, rng))
        words = 0
        for texts in stretches:
            turns = (Turn(speaker, text) for speaker, text in zip(cycle((USER, ASSISTANT)), texts))
            mix.append(Dialogue(tuple(turns)))
            words += sum(len(text.split()) for text in texts)
            if words >= words_each:
                break
    rng.shuffle(mix)
    return mix


def is_templated(corpus: Sequence[Dialogue]) -> bool:
    """Whether much of its text is in turns that recur word for word."""
    uses = Counter(turn.text for dialogue in corpus for turn in dialogue.turns)
    templated = sum(len(text) * count for text, count in uses.items() if count >= _USES_OF_A_TEMPLATE)
    return templated > _TEMPLATED_SHARE * sum(len(text) * count for text, count in uses.items())


def _stretches(dialogue: Dialogue, rng: random.Random) -> Iterator[list[str]]:
    """Cut out stretches without a turn that is offensive, very long or not plain speech."""
    offence = ProfanityFilter(polite=True, blocked=())

    def is_usable(text: str) -> bool:
        return len(text.split()) <= _MAX_TURN_WORDS and not _UNUSABLE.search(text) and not offence.found_in(text)

    texts = (_as_typed(turn.text) for turn in assign_roles(dialogue, [EVERYONE]).turns)
    for usable, run in groupby(texts, key=is_usable):
        remaining = list(run) if usable else []
        while len(remaining) >= _MIN_STRETCH_TURNS:
            size = rng.randint(_MIN_STRETCH_TURNS, _MAX_STRETCH_TURNS)
            yield remaining[:size]
            remaining = remaining[size:]


def _as_typed(text: str) -> str:
    """Some corpora are in lower case, with spaces around punctuation."""
    return _NEEDS_CAPITAL.sub(lambda match: match[0].upper(), detokenise(text))

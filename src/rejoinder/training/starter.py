"""`train-starter`: making the adapters that `training.from_starter` begins from, in two stages.

A model that has learned a service desk's templates answers every request with one, such as a question for a name.
So the second stage starts from weakened adapters, and learns further ones, and its kinds of reply, from free chat only.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue, as_line
from rejoinder.dialogues.speakers import EVERYONE
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import INTENTS
from rejoinder.readers import read_dialogues
from rejoinder.store import files
from rejoinder.store.bundled import save_adapter
from rejoinder.store.folder import Model, load_model
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.mixing import balanced_mix, is_templated
from rejoinder.training.run import train

_WORDS_EACH = 300_000  # more than the budget reads
_KEPT = 0.5  # of the first stage's change to the base model
_SECOND_STAGE = {"training.minutes": 20, "backbone.adapter_rank": 8}
_RANK_AXES = {".lora_A.": 0, ".lora_B.": 1}

_Weights = dict[str, np.ndarray]


def train_starter(paths: Sequence[Path], out: Path, settings: Mapping[str, object]) -> Path:
    """Train into `out`, or resume doing so. Gives the folder to bundle."""
    corpora, halfway, bundle = [read_dialogues([path]) for path in paths], out / "halfway", out / "starter"
    mix = _write_mix(corpora, out / "mix.jsonl", seed=0)
    if not halfway.exists():  # the second stage fits only the weights that it began from
        train(mix, out / "first", recipe="starter", reply_as=EVERYONE, settings=settings)
    model, first = _result(out / "first")
    first = {name: weight * _KEPT if ".lora_B." in name else weight for name, weight in first.items()}
    save_adapter(model.config, first, halfway)

    mix = _write_mix([corpus for corpus in corpora if not is_templated(corpus)] or corpora, out / "chat.jsonl", seed=1)
    settings = {**_SECOND_STAGE, **settings, "training.from_starter": True}
    train(mix, out / "second", recipe="starter", reply_as=EVERYONE, settings=settings, starter=halfway)
    model, second = _result(out / "second")
    for part, axis in _RANK_AXES.items():  # adapters side by side add up
        second |= {name: np.concatenate([first[name], second[name]], axis) for name in second if part in name}
    save_adapter(model.config, second, bundle)
    return bundle


def _write_mix(corpora: Sequence[Sequence[Dialogue]], path: Path, seed: int) -> Path:
    content, out = "".join(map(as_line, balanced_mix(corpora, _WORDS_EACH, seed))).encode(), path.parent
    is_foreign = not (out / "mix.jsonl").exists() and out.exists() and any(out.iterdir())
    if is_foreign or (path.exists() and path.read_bytes() != content):
        raise RejoinderError(f"{out} already holds something else, or a mix of other corpora. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as draft:
        draft.write_bytes(content)
    return path


def _result(folder: Path) -> tuple[Model, _Weights]:
    """The model, and those of its weights that are not the base model's."""
    model, groups = load_model(folder), Checkpoint.load(folder / files.RUN_FOLDER / files.CHECKPOINT).groups
    trained = {name: weight.numpy() for name, weight in groups.get("best", groups["weights"]).items()}
    return model, trained | {INTENTS: model.weight(INTENTS)}

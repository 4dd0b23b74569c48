"""`train-starter`: making the bundled model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rejoinder.corpus.readers import read_dialogues
from rejoinder.corpus.speakers import EVERYONE
from rejoinder.corpus.writing import as_line
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import INTENTS
from rejoinder.store import files
from rejoinder.store.folder import load_model
from rejoinder.store.starter import save_starter
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.mixing import balanced_mix
from rejoinder.training.run import train

_WORDS_EACH = 300_000  # about what the budget reads once, on a core with bf16


def train_starter(corpora: Sequence[Path], out: Path, settings: Mapping[str, object]) -> Path:
    """Train into `out`, or resume doing so. Gives the folder to bundle."""
    mix, folder, bundle = out / "mix.jsonl", out / "model", out / "starter"
    lines = "".join(map(as_line, balanced_mix([read_dialogues([path]) for path in corpora], _WORDS_EACH, seed=0)))
    if out.exists() and any(out.iterdir()) and not (mix.exists() and mix.read_bytes() == lines.encode()):
        raise RejoinderError(f"{out} already holds something else, or a mix of other corpora. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    with files.replacing(mix) as draft:
        draft.write_bytes(lines.encode())
    train(mix, folder, recipe="starter", reply_as=EVERYONE, settings=settings)
    model, groups = load_model(folder), Checkpoint.load(folder / files.RUN_FOLDER / files.CHECKPOINT).groups
    trained = {name: weight.numpy() for name, weight in groups.get("best", groups["weights"]).items()}
    save_starter(model, trained | {INTENTS: model.weight(INTENTS)}, bundle)
    return bundle

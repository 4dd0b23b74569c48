"""The models that come with Rejoinder: adapters for a base model, which is fetched on first use."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from tokenizers import Tokenizer

from rejoinder.arguments import PathLike
from rejoinder.dialogues.reply_sets import ReplySet, read_reply_sets
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ADAPTER_SCALE, EMBEDDINGS, NETWORK
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.store import files
from rejoinder.store.config import ModelConfig, read_config
from rejoinder.store.folder import Model, load_model
from rejoinder.store.revisions import REVISIONS
from rejoinder.store.weights import WeightsFile, matmul_fp64

BUNDLED = Path(__file__).parents[1] / "bundled"
STARTER = BUNDLED / "starter"  # what `training.from_starter` begins from. It does not answer by itself
DEFAULT_MODEL = "default"
DOWNLOADS = {DEFAULT_MODEL: "720 MB", "large": "3.4 GB"}  # each model's name, and the size of its base
DATA_FILES = "reply_sets.txt", "judged_replies_1.txt", "judged_replies_2.txt", "judged_replies_3.txt", "tact.txt"
ADAPTER = "adapter.safetensors"


class Adapter:
    """All the weights of a model that are not its base's."""

    def __init__(self, folder: Path) -> None:
        self.stored = WeightsFile(folder / ADAPTER)

    def change_to(self, name: str) -> np.ndarray | None:
        """Give what it adds to one of the base model's weights, if anything."""
        layer = f"{NETWORK}.{name.removesuffix('.weight')}"
        down = f"{layer}.lora_A.default.weight"
        up = f"{layer}.lora_B.default.weight"
        if name.endswith(".weight") and down in self.stored.names:
            return matmul_fp64(ADAPTER_SCALE * self.stored(up), self.stored(down))
        return None


def find_model(name: PathLike | None) -> Model:
    """Load a folder or a bundled model. A folder wins over a bundled model of the same name."""
    if name is None:
        return load_bundled(DEFAULT_MODEL)
    if str(name) in DOWNLOADS and not Path(name).is_dir():
        return load_bundled(str(name))
    return load_model(Path(name))


def load_bundled(name: str) -> Model:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    folder = BUNDLED / name
    config = read_config(folder)
    adapter = Adapter(folder)
    base_name = config.recipe.backbone.base
    base = WeightsFile(_fetch(base_name, files.WEIGHTS, name))

    def weight(full_name: str) -> np.ndarray:
        if not full_name.startswith(NETWORK):
            return adapter.stored(full_name)
        own_name = full_name.removeprefix(f"{NETWORK}.")
        # The output layer is tied to the embeddings, so the base does not store it.
        original = base(own_name if own_name in base.names else EMBEDDINGS.removeprefix(f"{NETWORK}."))
        change = adapter.change_to(own_name)
        return original if change is None else original + change

    with files.reading(_fetch(base_name, files.TOKENIZER, name)) as path:
        tokenizer = TurnTokenizer(Tokenizer.from_file(str(path)), config.marks)
    lexicon = Lexicon.model_validate_json((folder / files.LEXICON).read_bytes())
    cache = Path(HF_ASSETS_CACHE) / "rejoinder" / name / f"{files.checksum(folder / ADAPTER):08x}"
    return Model(config, tokenizer, lexicon, weight, cache=cache)


def bundled_reply_sets(names: Sequence[str] = DATA_FILES) -> list[ReplySet]:
    return read_reply_sets(BUNDLED / "data" / name for name in names)


def save_adapter(config: ModelConfig, trained: Mapping[str, np.ndarray], folder: Path) -> None:
    """`trained` holds the weights that are not the base model's."""
    halved = {name: array.astype(np.float16) if array.dtype.kind == "f" else array for name, array in trained.items()}
    contents = {
        ADAPTER: save(halved),
        files.CONFIG: config.model_dump_json(indent=2).encode(),
    }
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        with files.replacing(folder / name) as draft:
            draft.write_bytes(content)


def _fetch(base: str, file: str, model: str) -> Path:
    """Download a file of a base the first time, with a progress bar. After that, no network is needed."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(base, file, revision=REVISIONS[base]))
    except Exception as error:  # the hub client and its HTTP library each raise their own
        raise RejoinderError(
            f"The bundled model needs {base} ({DOWNLOADS[model]}, once), which could not be downloaded "
            f"({type(error).__name__}). Check the connection. `rejoinder train --recipe instant` works offline."
        ) from error

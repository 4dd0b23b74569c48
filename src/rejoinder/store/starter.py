"""The model that comes with Rejoinder: adapters for the default base model, which is fetched on first use."""

import lzma
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from tokenizers import Tokenizer

from rejoinder.corpus.phrasebook import Phrasebook
from rejoinder.corpus.precedents import Precedents
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ADAPTER_SCALE, EMBEDDINGS, NETWORK
from rejoinder.store import files
from rejoinder.store.config import read_config
from rejoinder.store.folder import Model
from rejoinder.store.weights import WeightsFile, steady_product

BUNDLED = Path(__file__).parents[1] / "starter"
ADAPTER = "adapter.safetensors"
_PHRASES = f"{files.PHRASES}.xz"
_REVISIONS = {"HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}  # that it fits


class Adapter:
    def __init__(self, folder: Path) -> None:
        self.stored = WeightsFile(folder / ADAPTER)

    def change_to(self, name: str) -> np.ndarray | None:
        """What it adds to one of the base model's weights, if anything."""
        down, up = (f"{NETWORK}.{name.removesuffix('.weight')}.lora_{part}.default.weight" for part in "AB")
        if name.endswith(".weight") and down in self.stored.names:
            return steady_product(ADAPTER_SCALE * self.stored(up), self.stored(down))
        return None


def load_starter() -> Model:
    config, adapter = read_config(BUNDLED), Adapter(BUNDLED)
    base = WeightsFile(_fetch(config.recipe.backbone.base, files.WEIGHTS))

    def weight(name: str) -> np.ndarray:
        if not name.startswith(NETWORK):
            return adapter.stored(name)
        own = name.removeprefix(f"{NETWORK}.")
        found = base(own if own in base.names else EMBEDDINGS.removeprefix(f"{NETWORK}."))  # tied
        return found if (change := adapter.change_to(own)) is None else found + change

    with files.reading(_fetch(config.recipe.backbone.base, files.TOKENIZER)) as path:
        tokenizer = TurnTokenizer(Tokenizer.from_file(str(path)), config.marks)
    phrasebook = Phrasebook.model_validate_json(lzma.decompress((BUNDLED / _PHRASES).read_bytes()))
    lexicon = Lexicon.model_validate_json((BUNDLED / files.LEXICON).read_bytes())
    return Model(config, weight, tokenizer, {}, phrasebook, lexicon, Precedents())


def save_starter(model: Model, trained: Mapping[str, np.ndarray], folder: Path) -> None:
    """`trained` holds the weights that are not the base model's."""
    halved = {name: array.astype(np.float16) if array.dtype.kind == "f" else array for name, array in trained.items()}
    contents = {
        ADAPTER: save(halved),
        _PHRASES: lzma.compress(model.phrasebook.model_dump_json().encode()),
        files.LEXICON: model.lexicon.model_dump_json().encode(),
        files.CONFIG: model.config.model_dump_json(indent=2).encode(),
    }
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        with files.replacing(folder / name) as draft:
            draft.write_bytes(content)


def _fetch(base: str, name: str) -> Path:
    """With a progress bar the first time, and without the network after that."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(base, name, revision=_REVISIONS[base]))
    except Exception as error:  # the hub client and its HTTP library each raise their own
        raise RejoinderError(
            f"Without --model, Rejoinder needs {base} (270 MB, once), which could not be downloaded "
            f"({type(error).__name__}). Check the connection, or run `rejoinder demo`, which works offline."
        ) from error

"""Refusing a model folder whose files are damaged, or come from different models."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from rejoinder.errors import RejoinderError
from rejoinder.store import files
from rejoinder.store.config import ModelConfig
from rejoinder.store.run_record import read_run_record
from rejoinder.store.weights import WeightsFile

_LARGEST_WEIGHT = 1e6  # far above any trained one. Four random bytes exceed it two times in five


def check_files(folder: Path, config: ModelConfig) -> None:
    if config.checksums:
        for name in (name for name in config.files if name not in files.UNCHECKED_FILES):
            with files.reading(files.located(folder, name)) as path:
                if files.checksum(path) != config.checksums.get(name):
                    raise _refusal(path, f"its checksum is not the one in {files.CONFIG}")
    else:
        _check_tokenizer(folder, config)
        _check_weights(folder / files.WEIGHTS)


def _check_tokenizer(folder: Path, config: ModelConfig) -> None:
    """Without a checksum, it is compared with the network's size and with the run's own copy."""
    path, copy = folder / files.TOKENIZER, folder / files.RUN_FOLDER / files.TOKENIZER
    vocabulary = _vocabulary(path)
    rows = config.architecture.get("vocab_size", len(vocabulary))
    has_spare_rows = len(vocabulary) < rows and not config.recipe.backbone.base  # only a base may be padded
    if len(vocabulary) > rows or has_spare_rows or len(vocabulary) < rows / 2:
        raise _refusal(path, f"it has {len(vocabulary):,} tokens, and the weights are for {rows:,}")
    record = read_run_record(folder)
    if record and record.name == config.run and copy.is_file() and _vocabulary(copy) != vocabulary:
        raise _refusal(path, f"it differs from {copy}, with which the model was trained")


def _vocabulary(path: Path) -> dict[str, int]:
    with files.reading(path):
        return Tokenizer.from_file(str(path)).get_vocab()


def _check_weights(path: Path) -> None:
    weights = WeightsFile(path)
    for name in sorted(weights.names):
        if not np.all(np.abs(weights(name)) < _LARGEST_WEIGHT):
            raise _refusal(path, f"{name} holds numbers that no training gives")


def _refusal(path: Path, sign: str) -> RejoinderError:
    return RejoinderError(f"{path} is damaged or belongs to another model: {sign}. Restore it from a good copy.")

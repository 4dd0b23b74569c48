"""Refusing a model folder whose files are damaged, or come from different models."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from rejoinder.errors import RejoinderError
from rejoinder.store import files
from rejoinder.store.config import ModelConfig
from rejoinder.store.run_record import record_of_run
from rejoinder.store.weights import WeightsFile

_MAX_WEIGHT = 1e6  # far above any trained one. Four random bytes exceed it two times in five


def check_files(folder: Path, config: ModelConfig) -> None:
    """Formats 1 to 3 have no checksums, so their tokenizer and weights are only checked for plausibility."""
    if config.checksums:
        _check_checksums(folder, config)
    else:
        _check_tokenizer(folder, config)
        _check_weights(folder / files.WEIGHTS)


def _check_checksums(folder: Path, config: ModelConfig) -> None:
    for name in config.files:
        if name in files.UNCHECKED_FILES:
            continue
        with files.reading(files.located(folder, name)) as path:
            if files.checksum(path) != config.checksums.get(name):
                raise _refusal(path, f"its checksum is not the one in {files.CONFIG}")


def _check_tokenizer(folder: Path, config: ModelConfig) -> None:
    """Compare it with the network's size and with the run's own copy."""
    path = folder / files.TOKENIZER
    vocabulary = _vocabulary(path)
    rows = config.architecture.get("vocab_size", len(vocabulary))
    min_tokens = rows / 2 if config.recipe.backbone.base else rows  # only a base may have spare rows
    if not min_tokens <= len(vocabulary) <= rows:
        raise _refusal(path, f"it has {len(vocabulary):,} tokens, and the weights are for {rows:,}")
    copy = folder / files.RUN_FOLDER / files.TOKENIZER
    if record_of_run(folder, config.run) and copy.is_file() and _vocabulary(copy) != vocabulary:
        raise _refusal(path, f"it differs from {copy}, with which the model was trained")


def _vocabulary(path: Path) -> dict[str, int]:
    with files.reading(path):
        return Tokenizer.from_file(str(path)).get_vocab()


def _check_weights(path: Path) -> None:
    weights = WeightsFile(path)
    for name in sorted(weights.names):
        if not np.all(np.abs(weights(name)) < _MAX_WEIGHT):
            raise _refusal(path, f"{name} holds numbers that no training gives")


def _refusal(path: Path, symptom: str) -> RejoinderError:
    return RejoinderError(f"{path} is damaged or belongs to another model: {symptom}. Restore it from a good copy.")

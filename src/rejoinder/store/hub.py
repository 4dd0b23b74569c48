"""Other people's models, from the Hugging Face hub or a folder. No pickle is read and no stored code is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from rejoinder.errors import RejoinderError
from rejoinder.store.files import one_line
from rejoinder.store.revisions import REVISIONS


def load_pretrained(
    family: Any, name: str, role: str, advice: str = "", revision: str | None = None, **options: Any
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """`family` is an Auto class. If loading fails, the message calls the model by its `role`, and ends in `advice`."""
    source = {"revision": revision or REVISIONS.get(name, "main"), "trust_remote_code": False}
    with _fetching(name, role, advice):
        network = family.from_pretrained(name, dtype=torch.float32, use_safetensors=True, **source, **options)
        return network, AutoTokenizer.from_pretrained(name, **source)


def commit_of(name: str, role: str, advice: str = "") -> str:
    """Give the fixed commit of a recommended base, or else the newest one on the hub or, offline, in its cache."""
    with _fetching(name, role, advice):
        return REVISIONS.get(name) or Path(hf_hub_download(name, "config.json")).parent.name  # snapshots/COMMIT/


@contextmanager
def _fetching(name: str, role: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client, its HTTP library and transformers each raise their own
        action = "loaded" if Path(name).exists() else "found as a folder or downloaded"
        cause = one_line(error, 300)
        raise RejoinderError(f"The {role} {name!r} could not be {action}: {cause}\n{advice}".strip()) from error

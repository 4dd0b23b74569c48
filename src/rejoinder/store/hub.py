"""Other people's models, from the Hugging Face hub or a folder. No pickle is read and no stored code is run."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from rejoinder.errors import RejoinderError


def load_pretrained(
    family: Any, name: str, role: str, advice: str = "", **options: Any
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    try:
        network = family.from_pretrained(
            name, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, **options
        )
        return network, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the hub client, its HTTP library and transformers each raise their own
        action = "loaded" if Path(name).exists() else "found as a folder or downloaded"
        cause = " ".join(str(error).split())[:300]
        raise RejoinderError(f"The {role} {name!r} could not be {action}: {cause}\n{advice}".strip()) from error

"""Turning a stored model into a torch system, and a system's weights into a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from transformers.initialization import no_init_weights

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.base import System, best_device
from rejoinder.recipes.building import build_system
from rejoinder.recipes.networks import build_networks
from rejoinder.store.config import ModelConfig
from rejoinder.store.files import wrap_load_errors


def restore_system(config: ModelConfig, tokenizer: TurnTokenizer, weight: Callable[[str], np.ndarray]) -> System:
    with wrap_load_errors("The model"):
        with no_init_weights():
            networks = build_networks(config.recipe.backbone.kind, config.architecture, config.encoder_architecture)
        if networks.main:
            networks.main.tie_weights()
        system = build_system(config.recipe, networks, tokenizer)
        for name, tensor in system.state_dict().items():
            stored = weight(name)
            if stored.shape != tensor.shape:
                raise ValueError(f"its weight {name} does not have the shape that its config gives")
            tensor.copy_(torch.from_numpy(stored))
    return system.to(best_device()).eval()


@torch.no_grad()
def round_to_fp16(system: System) -> None:
    """Round the matrices, so that they take half the room when saved. They stay fp32 tensors."""
    for weight in system.parameters():
        if weight.ndim == 2:
            weight.copy_(weight.half())


def save_weights(system: System, path: Path) -> None:
    """A weight is stored in fp16 if that loses nothing."""
    exact = [weight for weight in system.parameters() if torch.equal(weight.half().float(), weight)]
    try:
        for weight in exact:
            weight.data = weight.data.half()
        safetensors.torch.save_model(system, str(path), metadata={"format": "pt"})
    finally:
        for weight in exact:
            weight.data = weight.data.float()


def weights_of(system: System) -> Callable[[str], np.ndarray]:
    tensors = system.state_dict()
    return lambda name: tensors[name].cpu().numpy()

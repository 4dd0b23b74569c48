"""A stored model as a torch system, and the other way round."""

from collections.abc import Callable

import numpy as np
import torch
from transformers.initialization import no_init_weights

from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.model.device import best_device
from rejoinder.model.interface import System
from rejoinder.recipes.building import build_system
from rejoinder.recipes.networks import build_networks
from rejoinder.store.config import ModelConfig
from rejoinder.store.files import blaming


def restore_system(config: ModelConfig, tokenizer: TurnTokenizer, weight: Callable[[str], np.ndarray]) -> System:
    with blaming("The model"):
        with no_init_weights():
            networks = build_networks(config.recipe.backbone.kind, config.architecture, config.encoder_architecture)
        if networks.main:
            networks.main.tie_weights()
        system = build_system(config.recipe, networks, tokenizer)
        for name, tensor in system.state_dict().items():
            if (stored := weight(name)).shape != tensor.shape:
                raise ValueError(f"its weight {name} does not have the shape that its config gives")
            tensor.copy_(torch.from_numpy(stored))
    return system.to(best_device()).eval()


def weights_of(system: System) -> Callable[[str], np.ndarray]:
    tensors = system.state_dict()
    return lambda name: tensors[name].cpu().numpy()

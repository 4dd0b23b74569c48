"""Which weights of a pretrained network change: adapters on its upper layers, or those layers themselves."""

import re
from collections.abc import Sequence

from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import nn
from transformers.pytorch_utils import Conv1D

from rejoinder.model.constants import ADAPTER_SCALE
from rejoinder.recipes.settings import BackboneSettings


def adapt(networks: Sequence[nn.Module], settings: BackboneSettings) -> list[PeftModel]:
    """Change the networks in place, and give any adapters. The backward pass skips what is frozen."""
    if settings.adapter_rank:
        return [_add_adapters(network, settings) for network in networks]
    for network in networks:
        freeze_lower(network, settings.frozen_share)
    return []


def freeze_lower(network: nn.Module, share: float) -> None:
    """Freeze that share of the layers, and with any of them the embeddings."""
    lowest = _lowest_trained(network, share)
    for name, weight in network.named_parameters():
        depth = _depth(name)
        if depth is None:
            weight.requires_grad_(not (share and _is_embedding(name, weight)))
        else:
            weight.requires_grad_(depth >= lowest)


def _is_embedding(name: str, weight: nn.Parameter) -> bool:
    """Outside the layers, every matrix but a classifier's counts as one."""
    return "embed" in name or (weight.ndim == 2 and not name.startswith("classifier."))


def _add_adapters(network: nn.Module, settings: BackboneSettings) -> PeftModel:
    lowest = _lowest_trained(network, settings.frozen_share)
    targets = []
    for name, module in network.named_modules():
        depth = _depth(name)
        if isinstance(module, nn.Linear | Conv1D) and depth is not None and depth >= lowest:
            targets.append(name)
    config = LoraConfig(
        r=settings.adapter_rank,
        lora_alpha=ADAPTER_SCALE * settings.adapter_rank,
        target_modules=targets,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in network.modules()),
    )
    adapted = get_peft_model(network, config)
    for module in adapted.modules():
        if isinstance(module, LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast would only undo the cast
    return adapted


def _depth(name: str) -> int | None:
    """Give the number of the layer that a module or weight of this name belongs to, if any."""
    match = re.search(r"\.(\d+)\.", name)
    return int(match[1]) if match else None


def _lowest_trained(network: nn.Module, share: float) -> int:
    return int(share * (max(_depth(name) or 0 for name, _ in network.named_parameters()) + 1))

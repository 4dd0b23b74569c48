"""Starting from a pretrained model: fetching it, checking that it suits, and adding adapters."""

import re
from pathlib import Path
from zlib import crc32

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel
from transformers.pytorch_utils import Conv1D

from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder
from rejoinder.model.batch import Padded
from rejoinder.recipes.settings import BackboneSettings


def load_base(settings: BackboneSettings) -> tuple[PreTrainedModel, TurnTokenizer]:
    name = settings.base
    try:
        network = AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
        stock = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the hub client, its HTTP library and transformers each raise their own
        action = "loaded" if Path(name).exists() else "found as a folder or downloaded"
        raise RejoinderError(
            f"The base model {name!r} could not be {action}: {' '.join(str(error).split())[:300]}\n"
            "Check the name and the connection, or use --recipe tiny, which needs no download."
        ) from error
    if stock.eos_token_id is None or not hasattr(stock, "backend_tokenizer") or not _is_supported(network):
        raise RejoinderError(
            f"{name!r} ({network.config.model_type}) cannot be a base. It takes a decoder-only model with plain "
            "attention, such as Llama, Qwen or GPT-2, whose tokenizer has an end token."
        )
    positions = getattr(network.config, "max_position_embeddings", None)
    if positions and settings.context_tokens + settings.reply_tokens >= positions:
        raise RejoinderError(f"{name!r} reads {positions} tokens: lower backbone.context_tokens or .reply_tokens.")
    start = stock.eos_token_id if stock.bos_token_id is None else stock.bos_token_id
    return network, TurnTokenizer.adopt(stock.backend_tokenizer, start, stock.eos_token_id)


@torch.no_grad()
def _is_supported(network: PreTrainedModel) -> bool:
    """Whether decoding with a shared context reproduces the model's own logits."""
    ids, first = torch.tensor([[5, 6, 7, 8]]), torch.tensor([0])
    expected = network(input_ids=ids).logits[:, -1]
    try:
        backbone = CausalBackbone(network)
        decoder = CausalDecoder(backbone, Padded(ids[:, :-1], torch.tensor([3])))
        decoder.begin(first)
        decoder.advance(first, ids[:, -1])
    except (TypeError, ValueError, AttributeError, RuntimeError):
        return False
    return torch.allclose(backbone.logits(decoder.states), expected, rtol=1e-3, atol=1e-3)


def checksum(network: PreTrainedModel) -> int:
    total = 0
    for weight in network.parameters():
        total = crc32(weight.detach().contiguous().numpy(), total)
    return total


def add_adapters(network: PreTrainedModel, settings: BackboneSettings) -> PeftModel:
    """Freeze the network and give its upper layers LoRA adapters, in place. The backward pass skips the rest."""
    depths = {
        name: int(match[1])
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and (match := re.search(r"\.(\d+)\.", name))
    }
    lowest = int(settings.frozen_share * (max(depths.values()) + 1))
    config = LoraConfig(
        r=settings.adapter_rank,
        lora_alpha=2 * settings.adapter_rank,
        target_modules=[name for name, depth in depths.items() if depth >= lowest],
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in network.modules()),
    )
    return get_peft_model(network, config)

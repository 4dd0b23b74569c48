"""The stock transformers models inside a backbone: their configurations, and making them from those."""

from typing import Any, NamedTuple

from torch import nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    PreTrainedModel,
)

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.recipes.settings import Recipe

Architecture = dict[str, Any]

FAMILIES = {
    "causal": AutoModelForCausalLM,
    "slotted": AutoModelForCausalLM,
    "seq2seq": AutoModelForSeq2SeqLM,
    "unified": AutoModelForMaskedLM,
}
_ACTIVATIONS = {"gelu": "gelu_pytorch_tanh", "relu": "relu"}


class Networks(NamedTuple):
    main: PreTrainedModel | None  # a recurrent backbone has none
    encoder: PreTrainedModel | None = None  # only a slotted backbone has one

    def architectures(self) -> tuple[Architecture, Architecture]:
        """Give the configurations of the main network and of the encoder, which are empty where there is none."""
        return _architecture_of(self.main), _architecture_of(self.encoder)


def build_networks(kind: str, main: Architecture, encoder: Architecture) -> Networks:
    def build(family: Any, architecture: Architecture) -> PreTrainedModel:
        return family.from_config(AutoConfig.for_model(**architecture), dtype="float32", trust_remote_code=False)

    return Networks(build(FAMILIES[kind], main) if main else None, build(AutoModel, encoder) if encoder else None)


def scratch_networks(recipe: Recipe, tokenizer: TurnTokenizer) -> Networks:
    """Start from nothing, with Llama as a decoder, BART as an encoder-decoder and BERT as an encoder."""
    settings = recipe.backbone
    shared = {
        "vocab_size": tokenizer.size,
        "max_position_embeddings": settings.context_tokens + settings.reply_tokens + 2,
        "tie_word_embeddings": True,
        "bos_token_id": tokenizer.marks.start,
        "eos_token_id": tokenizer.marks.end,
        "pad_token_id": None,
    }
    stack = {"hidden_size": settings.width, "num_hidden_layers": settings.layers, "num_attention_heads": settings.heads}
    llama = {"model_type": "llama", "intermediate_size": settings.width * 5 // 2, "attention_dropout": settings.dropout}
    bert = {
        "model_type": "bert",
        "intermediate_size": 4 * settings.width,
        "hidden_act": _ACTIVATIONS[settings.activation],
        "hidden_dropout_prob": settings.dropout,
        "attention_probs_dropout_prob": 0.0,
    }
    per_stack = {"layers": settings.layers, "attention_heads": settings.heads, "ffn_dim": 4 * settings.width}
    bart = {
        "model_type": "bart",
        "activation_function": _ACTIVATIONS[settings.activation],
        "d_model": settings.width,
        "dropout": settings.dropout,
        "decoder_start_token_id": tokenizer.marks.start,
        "forced_eos_token_id": None,
        **{f"{part}_{key}": value for part in ("encoder", "decoder") for key, value in per_stack.items()},
    }
    if recipe.latent.form == "sequential":  # SVT brings its own first layer
        bart["decoder_layers"] = max(settings.layers - 1, 1)
    main: dict[str, Architecture] = {
        "causal": shared | stack | llama,
        "slotted": shared | stack | llama,
        "unified": shared | stack | bert,
        "seq2seq": shared | bart,
    }
    encoder = shared | stack | bert | {"vocab_size": tokenizer.size + 1} if settings.kind == "slotted" else {}
    networks = build_networks(settings.kind, main.get(settings.kind, {}), encoder)
    for network in networks:
        if network and network.config.model_type != "llama":
            _initialise_by_width(network)
    if networks.encoder:  # so that a turn's mean state tells its words apart, and not mainly their positions
        nn.init.normal_(networks.encoder.get_input_embeddings().weight)
    return networks


def _architecture_of(network: PreTrainedModel | None) -> Architecture:
    if network is None:
        return {}
    architecture = network.config.to_dict()
    architecture.pop("_name_or_path", None)
    return architecture


def _initialise_by_width(network: PreTrainedModel) -> None:
    """BERT's and BART's own weights of size 0.02 suit a width of 768. Narrow layers would pass on almost nothing."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear) and layer is not network.get_output_embeddings():
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)

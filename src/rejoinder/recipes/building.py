"""From a recipe to a network."""

from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedModel

from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.model.backbones.causal import CausalBackbone
from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone
from rejoinder.model.interface import System
from rejoinder.model.systems.causal import CausalSystem
from rejoinder.model.systems.seq2seq import Seq2SeqSystem
from rejoinder.recipes.settings import BackboneSettings, Recipe


def scratch_architecture(settings: BackboneSettings, tokenizer: TurnTokenizer) -> dict[str, Any]:
    """The transformers configuration of a backbone that starts from nothing: Llama's layers, or BART's."""
    shared = {
        "vocab_size": tokenizer.size,
        "max_position_embeddings": settings.context_tokens + settings.reply_tokens + 2,
        "tie_word_embeddings": True,
        "bos_token_id": tokenizer.marks.start,
        "eos_token_id": tokenizer.marks.end,
        "pad_token_id": None,
    }
    if settings.kind == "causal":
        return shared | {
            "model_type": "llama",
            "hidden_size": settings.width,
            "intermediate_size": settings.width * 5 // 2,
            "num_hidden_layers": settings.layers,
            "num_attention_heads": settings.heads,
            "attention_dropout": settings.dropout,
        }
    per_stack = {"layers": settings.layers, "attention_heads": settings.heads, "ffn_dim": 4 * settings.width}
    return shared | {
        "model_type": "bart",
        "activation_function": "gelu_pytorch_tanh",
        "d_model": settings.width,
        "dropout": settings.dropout,
        "decoder_start_token_id": tokenizer.marks.start,
        "forced_eos_token_id": None,
        **{f"{stack}_{key}": value for stack in ("encoder", "decoder") for key, value in per_stack.items()},
    }


def build_network(settings: BackboneSettings, architecture: dict[str, Any]) -> PreTrainedModel:
    family = AutoModelForCausalLM if settings.kind == "causal" else AutoModelForSeq2SeqLM
    return family.from_config(AutoConfig.for_model(**architecture), dtype="float32", trust_remote_code=False)


def build_system(recipe: Recipe, network: PreTrainedModel) -> System:
    latent = recipe.latent
    if recipe.backbone.kind == "causal":
        backbone = CausalBackbone(network, recipe.backbone.copying)
        noise_size = latent.gaussian_size if latent.gaussian else 0
        return CausalSystem(backbone, latent.codes, noise_size, recipe.loss.contrastive > 0)
    return Seq2SeqSystem(Seq2SeqBackbone(network), latent.codes, latent.gaussian, recipe.loss.relaxed_kl_replies)

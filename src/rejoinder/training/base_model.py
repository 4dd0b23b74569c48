"""Starting from a pretrained model: fetching it, and checking that it suits."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import regex
import torch
from transformers import AutoModel, PreTrainedModel

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder
from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder
from rejoinder.model.padded import Padded
from rejoinder.recipes.networks import FAMILIES, Networks
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.store.hub import commit_of, load_pretrained
from rejoinder.training.vocabulary_transfer import transfer_vocabulary

_DECODER = "a decoder-only model with plain attention, such as Llama, Qwen or GPT-2, whose tokenizer has an end token"
_SUITABLE_BASES = {
    "causal": _DECODER,
    "slotted": _DECODER,
    "seq2seq": "an encoder-decoder such as BART or T5",
    "unified": "BERT",
}
_WINDOW_KEYS = ("sliding_window", "window_size", "attention_chunk_size")  # as Mistral, GPT-Neo and Llama 4 name it
_OFFLINE = "Check the name and the connection, or use --recipe tiny, which needs no download."
_ENGLISH_FAMILY = "SmolLM2"  # that of the default base
_MULTILINGUAL = "Qwen/Qwen2.5-0.5B-Instruct"
_MIN_LETTERS_PER_TOKEN = 2.9  # English has 3.5 to 3.9, and French, the nearest, 2.7
_SAMPLE = 500  # conversations
_SAMPLED_CHARACTERS = 500  # of each turn


class Base(NamedTuple):
    networks: Networks
    tokenizer: TurnTokenizer


def base_revisions(settings: BackboneSettings) -> dict[str, str]:
    """Give the commit at which a new run takes each of its models from the hub."""
    names = [settings.base]
    if settings.base and settings.kind == "slotted":
        names.append(settings.encoder_base)
    return {name: commit_of(name, "base model", _OFFLINE) for name in names if name and not Path(name).exists()}


def load_base(settings: BackboneSettings, revisions: Mapping[str, str] | None = None) -> Base:
    name = settings.base
    revisions = revisions or {}
    network, stock = load_pretrained(FAMILIES[settings.kind], name, "base model", _OFFLINE, revisions.get(name))
    _check_window(name, network, settings)
    end = _first(stock.eos_token_id, stock.sep_token_id)
    if end is None or not hasattr(stock, "backend_tokenizer") or not _is_supported(network, settings.kind):
        raise RejoinderError(
            f"{name!r} ({network.config.model_type}) cannot be a base. It takes {_SUITABLE_BASES[settings.kind]}."
        )
    _check_length(name, network, settings)
    start = _first(stock.bos_token_id, stock.cls_token_id)
    tokenizer = TurnTokenizer.adopt(stock.backend_tokenizer, end if start is None else start, end)
    encoder = _load_encoder(settings, revisions, tokenizer) if settings.kind == "slotted" else None
    return Base(Networks(network, encoder), tokenizer)


def language_advice(dialogues: Sequence[Dialogue], base: str, tokenizer: TurnTokenizer) -> str | None:
    """Say so if the default base, which is mainly English, does not suit a log."""
    letters = letters_per_token(dialogues, tokenizer) if _ENGLISH_FAMILY in base else None
    if letters is None or letters >= _MIN_LETTERS_PER_TOKEN:
        return None
    return (
        f"The base model is mainly English and suits this log's language badly: it needs a token for every "
        f"{letters:.1f} letters, against nearly 4 in English. Try --base {_MULTILINGUAL}, which is multilingual but "
        "about four times as slow, or --recipe tiny if many replies recur."
    )


def letters_per_token(dialogues: Sequence[Dialogue], tokenizer: TurnTokenizer) -> float | None:
    """A tokenizer spells a language that it was not made for in small pieces."""
    sample = dialogues[:: max(len(dialogues) // _SAMPLE, 1)]
    text = " ".join(turn.text[:_SAMPLED_CHARACTERS] for dialogue in sample for turn in dialogue.turns)
    words = regex.findall(r"[\p{L}\p{M}]+", text.lower())
    return sum(map(len, words)) / len(tokenizer.encode(" ".join(words))) if words else None


def _load_encoder(
    settings: BackboneSettings, revisions: Mapping[str, str], tokenizer: TurnTokenizer
) -> PreTrainedModel:
    name = settings.encoder_base
    encoder, word_pieces = load_pretrained(AutoModel, name, "encoder", _OFFLINE, revisions.get(name))
    if encoder.config.model_type != "bert":
        raise RejoinderError(f"{name!r} cannot be an encoder_base. It takes BERT.")
    _check_length(name, encoder, settings)
    transfer_vocabulary(encoder, word_pieces, tokenizer)
    return encoder


def _first(*ids: int | None) -> int | None:
    return next((token for token in ids if token is not None), None)


def _check_length(name: str, network: PreTrainedModel, settings: BackboneSettings) -> None:
    positions = getattr(network.config, "max_position_embeddings", None)
    needed = 1 + settings.context_tokens + settings.reply_tokens
    if settings.kind == "unified":
        needed += 1  # for its latent
    if positions and needed > positions:
        raise RejoinderError(f"{name!r} reads {positions} tokens: lower backbone.context_tokens or .reply_tokens.")


def _check_window(name: str, network: PreTrainedModel, settings: BackboneSettings) -> None:
    """Our attention always sees the whole conversation, which is right only if that fits in the model's window."""
    config = network.config.get_text_config()
    longest = 1 + settings.context_tokens + settings.reply_tokens
    layers = set(getattr(config, "layer_types", None) or getattr(config, "attention_layers", None) or ())
    if layers and layers <= {"full_attention", "global"}:
        return
    for key in _WINDOW_KEYS:
        window = getattr(config, key, None)
        if window and window < longest:
            raise RejoinderError(
                f"{name!r} attends to a sliding window of {window} tokens, and this recipe reads up to {longest}. "
                "Lower backbone.context_tokens or .reply_tokens, or choose another base."
            )


@torch.no_grad()
def _is_supported(network: PreTrainedModel, kind: str) -> bool:
    """Whether our way of decoding reproduces the model's own logits."""
    if kind == "unified":
        return network.config.model_type == "bert"
    ids = torch.tensor([[5, 6, 7, 8]])
    try:
        expected, ours = _seq2seq_logits(network, ids) if kind == "seq2seq" else _causal_logits(network, ids)
    except (TypeError, ValueError, AttributeError, RuntimeError):
        return False
    return torch.allclose(ours, expected, rtol=1e-3, atol=1e-3)


def _causal_logits(network: PreTrainedModel, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    expected = network(input_ids=ids).logits[:, -1]
    first_row = torch.tensor([0])
    backbone = CausalBackbone(network)
    decoder = CausalDecoder(backbone, Padded(ids[:, :-1], torch.tensor([3])))
    decoder.begin(first_row)
    decoder.advance(first_row, ids[:, -1])
    return expected, backbone.logits(decoder.states)


def _seq2seq_logits(network: PreTrainedModel, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    backbone = Seq2SeqBackbone(network)
    context = Padded(ids, torch.tensor([4]))
    decoder = Seq2SeqDecoder(backbone, backbone.encode(context), context.mask)
    decoder.advance(torch.tensor([0]), ids[:, -1])
    expected = network(input_ids=ids, decoder_input_ids=torch.tensor([[*backbone.opening, 8]])).logits[:, -1]
    return expected, decoder.logits()

"""Starting from a pretrained model: fetching it, and checking that it suits."""

from collections.abc import Mapping
from pathlib import Path

import torch
from transformers import AutoModel, PreTrainedModel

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
_TAKES = {
    "causal": _DECODER,
    "slotted": _DECODER,
    "seq2seq": "an encoder-decoder such as BART or T5",
    "unified": "BERT",
}
_WINDOW_KEYS = ("sliding_window", "window_size", "attention_chunk_size")  # as Mistral, GPT-Neo and Llama 4 name it
_OFFLINE = "Check the name and the connection, or use --recipe tiny, which needs no download."


def base_revisions(settings: BackboneSettings) -> dict[str, str]:
    """The commit at which a new run takes each of its models from the hub."""
    names = [settings.base, settings.encoder_base] if settings.base and settings.kind == "slotted" else [settings.base]
    return {name: commit_of(name, "base model", _OFFLINE) for name in names if name and not Path(name).exists()}


def load_base(settings: BackboneSettings, revisions: Mapping[str, str] | None = None) -> tuple[Networks, TurnTokenizer]:
    name, revisions = settings.base, revisions or {}
    network, stock = load_pretrained(FAMILIES[settings.kind], name, "base model", _OFFLINE, revisions.get(name))
    _check_window(name, network, settings)
    end = _first(stock.eos_token_id, stock.sep_token_id)
    if end is None or not hasattr(stock, "backend_tokenizer") or not _is_supported(network, settings.kind):
        raise RejoinderError(
            f"{name!r} ({network.config.model_type}) cannot be a base. It takes {_TAKES[settings.kind]}."
        )
    _check_length(name, network, settings)
    start = _first(stock.bos_token_id, stock.cls_token_id)
    tokenizer = TurnTokenizer.adopt(stock.backend_tokenizer, end if start is None else start, end)
    if settings.kind != "slotted":
        return Networks(network), tokenizer
    encoder, its_own = load_pretrained(
        AutoModel, settings.encoder_base, "encoder", _OFFLINE, revisions.get(settings.encoder_base)
    )
    if encoder.config.model_type != "bert":
        raise RejoinderError(f"{settings.encoder_base!r} cannot be an encoder_base. It takes BERT.")
    _check_length(settings.encoder_base, encoder, settings)
    transfer_vocabulary(encoder, its_own, tokenizer)
    return Networks(network, encoder), tokenizer


def _first(*ids: int | None) -> int | None:
    return next((token for token in ids if token is not None), None)


def _check_length(name: str, network: PreTrainedModel, settings: BackboneSettings) -> None:
    positions = getattr(network.config, "max_position_embeddings", None)
    if positions and settings.context_tokens + settings.reply_tokens + (settings.kind == "unified") >= positions:
        raise RejoinderError(f"{name!r} reads {positions} tokens: lower backbone.context_tokens or .reply_tokens.")


def _check_window(name: str, network: PreTrainedModel, settings: BackboneSettings) -> None:
    """Our attention always sees the whole conversation, which is right only if that fits in the model's window."""
    config, longest = network.config.get_text_config(), 1 + settings.context_tokens + settings.reply_tokens
    layers = set(getattr(config, "layer_types", None) or getattr(config, "attention_layers", None) or ())
    if layers and layers <= {"full_attention", "global"}:
        return
    for key in _WINDOW_KEYS:
        if (window := getattr(config, key, None)) and window < longest:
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
        expected, found = _seq2seq_logits(network, ids) if kind == "seq2seq" else _causal_logits(network, ids)
    except (TypeError, ValueError, AttributeError, RuntimeError):
        return False
    return torch.allclose(found, expected, rtol=1e-3, atol=1e-3)


def _causal_logits(network: PreTrainedModel, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    expected, first = network(input_ids=ids).logits[:, -1], torch.tensor([0])
    backbone = CausalBackbone(network)
    decoder = CausalDecoder(backbone, Padded(ids[:, :-1], torch.tensor([3])))
    decoder.begin(first)
    decoder.advance(first, ids[:, -1])
    return expected, backbone.logits(decoder.states)


def _seq2seq_logits(network: PreTrainedModel, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    backbone, context = Seq2SeqBackbone(network), Padded(ids, torch.tensor([4]))
    decoder = Seq2SeqDecoder(backbone, backbone.encode(context), context.mask)
    decoder.advance(torch.tensor([0]), ids[:, -1])
    return network(input_ids=ids, decoder_input_ids=torch.tensor([[*backbone.opening, 8]])).logits[
        :, -1
    ], decoder.logits()

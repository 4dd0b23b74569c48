"""Starting from a pretrained model: fetching it, and checking that it suits."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import regex
import torch
from torch import nn
from torch.nn.functional import embedding_bag
from transformers import AutoModel, PreTrainedModel, PreTrainedTokenizerBase

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder
from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder
from rejoinder.model.padded import Padded
from rejoinder.recipes.networks import FAMILIES, Networks
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.store.hub import commit_of, load_pretrained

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


# Letting BERT read another tokenizer's ids, so that one model needs only one tokenizer.


def transfer_vocabulary(encoder: PreTrainedModel, its_own: PreTrainedTokenizerBase, ours: TurnTokenizer) -> None:
    """Each of our tokens gets the mean embedding of the word pieces that spell it, and one more row is [CLS].

    A word that is a single token for both, as most words of a conversation are, keeps its exact embedding.
    """
    texts = ours.tokenizer.decode_batch([[token] for token in range(ours.size)])
    known = its_own.get_vocab()  # it lists punctuation as a word's continuation too, but never learned that
    spellings = [
        [known[f"##{text}"]] if text.isalnum() and f"##{text}" in known else pieces or [its_own.unk_token_id]
        for text, pieces in zip(texts, its_own(texts, add_special_tokens=False)["input_ids"], strict=True)
    ]
    spellings[ours.marks.end] = [its_own.sep_token_id]
    spellings.append([its_own.cls_token_id])
    offsets = torch.tensor([0, *map(len, spellings[:-1])]).cumsum(0)
    flat = torch.tensor([piece for pieces in spellings for piece in pieces])
    table = embedding_bag(flat, encoder.get_input_embeddings().weight.detach(), offsets, mode="mean")
    encoder.set_input_embeddings(nn.Embedding.from_pretrained(table, freeze=False))
    encoder.config.vocab_size, encoder.config.pad_token_id = len(table), None


# Whether the default base model, which is mainly English, suits a log.

DEFAULT_FAMILY = "SmolLM2"
_MULTILINGUAL = "Qwen/Qwen2.5-0.5B-Instruct"
_MIN_LETTERS_PER_TOKEN = 2.9  # English has 3.5 to 3.9, and French, the nearest, 2.7
_SAMPLE = 500  # conversations


def letters_per_token(dialogues: Sequence[Dialogue], tokenizer: TurnTokenizer) -> float | None:
    """A tokenizer spells a language that it was not made for in small pieces."""
    sample = dialogues[:: max(len(dialogues) // _SAMPLE, 1)]
    words = regex.findall(r"[\p{L}\p{M}]+", " ".join(turn.text[:500] for d in sample for turn in d.turns).lower())
    return sum(map(len, words)) / len(tokenizer.encode(" ".join(words))) if words else None


def language_advice(dialogues: Sequence[Dialogue], base: str, tokenizer: TurnTokenizer) -> str | None:
    fit = letters_per_token(dialogues, tokenizer) if DEFAULT_FAMILY in base else None
    if fit is None or fit >= _MIN_LETTERS_PER_TOKEN:
        return None
    return (
        f"The base model is mainly English and suits this log's language badly: it needs a token for every {fit:.1f} "
        f"letters, against nearly 4 in English. Try --base {_MULTILINGUAL}, which is multilingual but about four times "
        "as slow, or --recipe tiny if many replies recur."
    )

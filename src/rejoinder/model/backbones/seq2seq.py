"""An encoder-decoder Transformer that reads one context and writes one reply."""

import inspect

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel

from rejoinder.model.batch import Padded


class Seq2SeqBackbone(nn.Module):
    def __init__(self, network: PreTrainedModel) -> None:
        super().__init__()
        self.network = network
        self.width: int = network.get_output_embeddings().in_features
        self.start: int = network.config.decoder_start_token_id
        arguments = inspect.signature(network.get_decoder().forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"  # renamed after transformers 5.17

    def encode(self, texts: Padded) -> Tensor:
        return self.network.get_encoder()(input_ids=texts.ids, attention_mask=texts.mask).last_hidden_state

    def decode(self, ids: Tensor, memory: Tensor, mask: Tensor, cache: EncoderDecoderCache | None = None) -> Tensor:
        return self.network.get_decoder()(
            input_ids=ids,
            encoder_hidden_states=memory,
            encoder_attention_mask=mask,
            use_cache=cache is not None,
            **{self._cache_argument: cache},
        ).last_hidden_state

    def logits(self, states: Tensor) -> Tensor:
        return self.network.get_output_embeddings()(states).float()

    def nll(self, replies: Padded, memory: Tensor, mask: Tensor) -> Tensor:
        states = self.decode(pad(replies.ids[:, :-1], (1, 0), value=self.start), memory, mask)
        return replies.total(
            cross_entropy(self.logits(states[replies.mask]), replies.ids[replies.mask], reduction="none")
        )


class Seq2SeqDecoder:
    """Gives the state from which each row's next token is predicted. Every row has a memory of its own."""

    def __init__(self, backbone: Seq2SeqBackbone, memory: Tensor, mask: Tensor) -> None:
        self.backbone, self.memory, self.mask = backbone, memory, mask
        self.cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        self._feed(torch.full((len(memory),), backbone.start, device=memory.device))

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.cache.reorder_cache(rows)
        self.memory, self.mask = self.memory[rows], self.mask[rows]
        self._feed(tokens)

    def _feed(self, tokens: Tensor) -> None:
        self.states = self.backbone.decode(tokens[:, None], self.memory, self.mask, self.cache)[:, 0]

"""The Transformer CVAE of Fang et al. (2021): a decoder-only model into which z enters in up to three ways."""

import copy
from collections.abc import Collection

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel

from rejoinder.model.backbones.injection import InjectableLM, InjectedDecoder, Injection, Prompt
from rejoinder.model.base import DecodingState
from rejoinder.model.batch import Batch
from rejoinder.model.decoder import Decoder, SeparateRows
from rejoinder.model.latents.gaussian import GaussianNetwork
from rejoinder.model.padded import Padded
from rejoinder.model.systems.variational import Encoded, VariationalSystem

_INITIAL_GAIN = 0.02  # the size of z's first effect, which is about that of a word's embedding


class TcvaeSystem(VariationalSystem):
    def __init__(self, network: PreTrainedModel, injections: Collection[str]) -> None:
        """`injections` names the ways in which z enters: any of "input", "attention" and "output"."""
        super().__init__()
        self.encoder = InjectableLM(_lower_half(network))
        self.stack = InjectableLM(network)
        width = self.stack.width
        self.noise_size = width
        self.query = nn.Parameter(torch.zeros(width))
        self.prior = GaussianNetwork(width, width, hidden_layers=0)
        self.posterior = GaussianNetwork(width, width, hidden_layers=0)
        sizes = {"input": width, "attention": 2 * self.stack.slot_size, "output": network.config.vocab_size}
        self.projections = nn.ModuleDict({way: nn.Linear(width, sizes[way], bias=False) for way in sorted(injections)})
        for weight in self.projections.parameters():
            nn.init.normal_(weight, std=_INITIAL_GAIN / width**0.5)

    def encode(self, batch: Batch) -> Encoded:
        return Encoded(self.prior(self._pool(batch.contexts)), self.posterior(self._pool(batch.pairs)), ())

    def prompt(self, contexts: Padded, z: Tensor) -> Prompt:
        projected = {way: projection(z) for way, projection in self.projections.items()}
        injection = Injection(shift=projected.get("input"), bias=projected.get("output"))
        if "attention" in projected:
            keys, values = projected["attention"].chunk(2, dim=-1)
            injection = injection._replace(keys=keys, values=values)
        return Prompt(contexts, injection)

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        return self.stack.nll(self.prompt(batch.contexts, z), batch.replies)

    def read(self, contexts: Padded) -> DecodingState:
        def make_decoder(context_index: Tensor, _codes: Tensor, z: Tensor) -> Decoder:
            return InjectedDecoder(self.stack, self.prompt(contexts.select(context_index), z))

        return SeparateRows(contexts, make_decoder, self.prior(self._pool(contexts)))

    def _pool(self, texts: Padded) -> Tensor:
        """Pool the encoder's states to [texts, width], by attention from one learned query."""
        states, _ = self.encoder.read(Prompt(texts, Injection(), bidirectional=True))
        weights = (states @ self.query).masked_fill(~texts.mask, -torch.inf).softmax(-1)
        return (weights[..., None] * states).sum(1)


def _lower_half(network: PreTrainedModel) -> PreTrainedModel:
    """Copy the lower half of the layers. The embeddings stay shared."""
    config = copy.deepcopy(network.config)
    config.num_hidden_layers = max(config.num_hidden_layers // 2, 1)
    half = AutoModel.from_config(config, dtype="float32")
    half.load_state_dict(network.base_model.state_dict(), strict=False)
    half.set_input_embeddings(network.get_input_embeddings())
    return half

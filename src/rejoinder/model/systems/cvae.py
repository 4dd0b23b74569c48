"""The CVAE of Dai et al. with its contrastive loss, and on a recurrent backbone that of Zhao et al. (2017)."""

import torch
from torch import Tensor, nn

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone
from rejoinder.model.backbones.recurrent import RecurrentBackbone
from rejoinder.model.batch import Batch
from rejoinder.model.interface import Reading
from rejoinder.model.latents.gaussian import GaussianNetwork
from rejoinder.model.objectives.bag_of_words import BagOfWords
from rejoinder.model.objectives.contrastive import contrastive_loss
from rejoinder.model.padded import Padded
from rejoinder.model.rows import Decoder, SeparateRows
from rejoinder.model.systems.variational import Encoded, VariationalSystem


class CvaeSystem(VariationalSystem):
    def __init__(
        self, backbone: HierarchicalBackbone, size: int, contrastive: bool, bag_of_words: bool, kl_threshold: float
    ) -> None:
        super().__init__()
        self.backbone, self.noise_size, self.kl_threshold = backbone, size, kl_threshold
        self.recurrent = isinstance(backbone, RecurrentBackbone)
        self.prior = GaussianNetwork(backbone.context_size, size, hidden_layers=int(self.recurrent))  # e_c
        self.posterior = GaussianNetwork(backbone.context_size + backbone.turn_size, size, hidden_layers=0)  # e_r
        self.predictor = nn.Linear(size, backbone.turn_size, bias=False) if contrastive else None  # W_k
        self.bag_of_words = BagOfWords(backbone.context_size + size, backbone.vocabulary) if bag_of_words else None

    def networks(self) -> list[nn.Module]:
        return [self.backbone] if self.recurrent else super().networks()

    def encode(self, batch: Batch) -> Encoded:
        contexts, replies = self.backbone.summarise(batch.contexts), self.backbone.encode_turns(batch.replies)
        return Encoded(self.prior(contexts), self.posterior(contexts, replies), (contexts, replies))

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        return self.backbone.nll(batch.contexts, states[0], z, batch.replies)

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        (contexts, replies), terms = encoded.states, {}
        if self.kl_threshold:
            terms["relaxed_kl"] = (encoded.posterior.kl_per_unit(encoded.prior) - self.kl_threshold).relu().sum(-1)
        if self.bag_of_words:
            terms["bag_of_words"] = self.bag_of_words(torch.cat([contexts, z], dim=-1), batch.replies)
        if self.predictor:  # equation 7: z comes from the prior, which has not seen the reply
            from_prior = encoded.prior.sample(batch.drawn(torch.randn, self.noise_size))
            predicted, mined = self.predictor(from_prior).float() / replies.shape[1] ** 0.5, None
            if batch.negatives is not None:
                negatives = self.backbone.encode_turns(batch.negatives).unflatten(0, (len(replies), -1))
                mined = (negatives * predicted[:, None]).sum(-1)
            terms["contrastive"] = contrastive_loss((predicted @ batch.gathered(replies).T).float(), batch, mined)
        return terms

    def read(self, contexts: Padded) -> Reading:
        summaries = self.backbone.summarise(contexts)

        def start(owners: Tensor, _codes: Tensor, noise: Tensor) -> Decoder:
            z = self.prior(summaries).select(owners).sample(noise)
            return self.backbone.decoder(contexts.select(owners), summaries[owners], z)

        return SeparateRows(contexts, start)

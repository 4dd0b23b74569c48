"""Training a system against mined pairs. Validation sees the system alone."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rejoinder.model.base import Losses, System, Trainable
from rejoinder.model.batch import HOST, Batch
from rejoinder.model.losses import groupwise_loss
from rejoinder.model.padded import Padded
from rejoinder.training.batches import Batches
from rejoinder.training.negatives import Miner

_GROUP_SIZE = 6  # mined pairs, beside the true one


class WithHardNegatives(Trainable):
    """Adds mined wrong replies to each batch, for the system's contrastive loss (Dai et al., section 3.3)."""

    def __init__(self, system: System, mine: Callable[[Tensor], Tensor], batches: Batches) -> None:
        """`mine` takes the numbers of some pairs, and gives for each those of the pairs that lend it their replies."""
        super().__init__()
        self.system = system
        self.mine = mine
        self.batches = batches

    def forward(self, batch: Batch) -> Losses:
        if not self.training:
            return self.system(batch)
        mined = self.mine(batch.on_host.numbers).flatten().tolist()
        negatives = Padded.of([self.batches.reply(number) for number in mined], HOST)
        return self.system(batch.on_host._replace(negatives=negatives).to(self.device))


class GroupContrast(Trainable):
    """GCL (Cai et al. 2020): outdo a frozen copy of the system on matching pairs, and fall below it on others."""

    def __init__(self, system: System, miner: Miner, batches: Batches) -> None:
        super().__init__()
        self.system = system
        self.miner = miner
        self.batches = batches
        self.reference = copy.deepcopy(system).requires_grad_(False)

    def networks(self) -> list[nn.Module]:
        return self.system.networks()

    def forward(self, batch: Batch) -> Losses:
        self.reference.eval()
        true_weights = torch.ones(len(batch.rows), 1)
        if not self.training:
            return self._losses([batch], true_weights)
        group = self.miner.groups(batch.on_host.numbers, _GROUP_SIZE)
        members = [
            self._batch_of(contexts, replies)
            for contexts, replies in zip(group.contexts.T.tolist(), group.replies.T.tolist(), strict=True)
        ]
        return self._losses([batch, *members], torch.cat([true_weights, group.weights], dim=1))

    def _batch_of(self, contexts: list[int], replies: list[int]) -> Batch:
        """Both lists hold the numbers of training pairs."""
        pairs = zip(map(self.batches.context, contexts), map(self.batches.reply, replies), strict=True)
        return Batch.of_pairs(list(pairs), self.device)

    def _losses(self, members: list[Batch], weights: Tensor) -> Losses:
        """The first member is the true pair."""
        nll = torch.stack([self.system(member).nll for member in members], dim=1)
        reference_nll = torch.stack([self.reference(member).nll for member in members], dim=1)
        loss = groupwise_loss(reference_nll - nll, weights.to(self.device)).mean(1)
        return Losses({"reply": nll[:, 0], "groupwise": loss}, nll=nll[:, 0])

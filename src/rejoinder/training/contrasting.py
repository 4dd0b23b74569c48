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
from rejoinder.training.mining import Miner

_GROUP_SIZE = 6


class WithHardNegatives(Trainable):
    def __init__(self, system: System, mine: Callable[[Tensor], Tensor], batches: Batches) -> None:
        """`mine` takes the numbers of some pairs, and gives for each those of the pairs that lend it their replies."""
        super().__init__()
        self.system, self.mine, self.batches = system, mine, batches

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
        self.system, self.miner, self.batches = system, miner, batches
        self.reference = copy.deepcopy(system).requires_grad_(False)

    def networks(self) -> list[nn.Module]:
        return self.system.networks()

    def forward(self, batch: Batch) -> Losses:
        self.reference.eval()
        if not self.training:
            return self._losses([batch], torch.ones(len(batch.rows), 1))
        group = self.miner.groups(batch.on_host.numbers, _GROUP_SIZE)
        members = [
            Batch.of_pairs([(self.batches.context(c), self.batches.reply(r)) for c, r in column], self.device)
            for column in torch.stack([group.contexts.T, group.replies.T], dim=-1).tolist()
        ]
        return self._losses([batch, *members], torch.cat([torch.ones(len(batch.rows), 1), group.weights], dim=1))

    def _losses(self, members: list[Batch], weights: Tensor) -> Losses:
        """The first member is the true pair."""
        ours, theirs = (torch.stack([model(m).nll for m in members], dim=1) for model in (self.system, self.reference))
        loss = groupwise_loss(theirs - ours, weights.to(self.device)).mean(1)
        return Losses({"reply": ours[:, 0], "groupwise": loss}, nll=ours[:, 0])

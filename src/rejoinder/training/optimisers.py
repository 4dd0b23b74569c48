"""Which optimiser trains which weights, and how fast."""

from torch import nn
from torch.optim import AdamW, Optimizer

from rejoinder.model.base import Trainable
from rejoinder.recipes.settings import TrainingSettings
from rejoinder.training.muon import Muon


def build_optimisers(system: Trainable, settings: TrainingSettings) -> list[Optimizer]:
    """A critic's optimiser comes last. Each parameter group remembers its full rate as `peak_lr`."""
    networks, critic = nn.ModuleList(system.networks()), system.critic_weights()
    backbone = [weight for weight in networks.parameters() if weight.requires_grad]
    embeddings = {module.weight for module in networks.modules() if isinstance(module, nn.Embedding)}
    matrices = [w for w in backbone if settings.matrix_learning_rate and w.ndim == 2 and w not in embeddings]
    placed, in_matrices = {*backbone, *critic}, set(matrices)
    others = [weight for weight in system.parameters() if weight.requires_grad and weight not in placed]
    groups = [
        {"params": [weight for weight in backbone if weight not in in_matrices], "lr": settings.learning_rate},
        {"params": others, "lr": settings.latent_learning_rate},
    ]
    optimisers: list[Optimizer] = [AdamW(groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True)]
    if matrices:
        optimisers.append(Muon(matrices, settings.matrix_learning_rate, settings.weight_decay))
    if critic:
        optimisers.append(AdamW(critic, settings.latent_learning_rate, betas=(0.5, 0.98), fused=True))
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak_lr"] = group["lr"]
    return optimisers

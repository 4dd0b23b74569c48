"""Which optimiser trains which weights, and how fast."""

from torch import nn
from torch.optim import AdamW, Optimizer

from rejoinder.model.interface import System
from rejoinder.recipes.settings import TrainingSettings
from rejoinder.training.muon import Muon


def build_optimisers(system: System, settings: TrainingSettings) -> list[Optimizer]:
    """Each parameter group remembers its full rate as `peak_lr`."""
    network = system.backbone.get_submodule("network")
    backbone = [weight for weight in network.parameters() if weight.requires_grad]
    embeddings = {module.weight for module in network.modules() if isinstance(module, nn.Embedding)}
    matrices = [w for w in backbone if settings.matrix_learning_rate and w.ndim == 2 and w not in embeddings]
    in_backbone, in_matrices = set(network.parameters()), set(matrices)
    groups = [
        {"params": [weight for weight in backbone if weight not in in_matrices], "lr": settings.learning_rate},
        {"params": [w for w in system.parameters() if w not in in_backbone], "lr": settings.latent_learning_rate},
    ]
    optimisers: list[Optimizer] = [AdamW(groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True)]
    if matrices:
        optimisers.append(Muon(matrices, settings.matrix_learning_rate, settings.weight_decay))
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak_lr"] = group["lr"]
    return optimisers

"""The weights that a run on a base model begins from, and making sure that a resumed run has the same."""

from pathlib import Path
from zlib import crc32

import torch

from rejoinder.errors import RejoinderError
from rejoinder.recipes.networks import Networks
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.config import read_config, stored_name
from rejoinder.store.starter import Adapter
from rejoinder.training.checkpoint import Checkpoint, RunState


@torch.no_grad()
def set_base_up(
    networks: Networks, recipe: Recipe, checkpoint: Checkpoint | None, run_folder: Path, starter: Path
) -> RunState:
    """Merge the starter's adapters in if they are wanted and fit. A run goes on from what it began with."""
    checksum = 0
    for weight in (weight for network in networks if network for weight in network.parameters()):
        checksum = crc32(weight.detach().contiguous().numpy(), checksum)
    if checkpoint and checkpoint.state.base_checksum != checksum:
        path = run_folder / files.CHECKPOINT
        raise RejoinderError(f"The base model has changed since this run began. Delete {path} to start it again.")
    base = stored_name(recipe.backbone.base)
    fits = recipe.training.from_starter and base == read_config(starter).recipe.backbone.base
    if (from_starter := checkpoint.state.from_starter if checkpoint else fits) and networks.main:
        adapter = Adapter(starter)
        for name, weight in networks.main.named_parameters():
            if (change := adapter.change_to(name)) is not None:
                weight += torch.from_numpy(change)
    return RunState(base_checksum=checksum, from_starter=from_starter)

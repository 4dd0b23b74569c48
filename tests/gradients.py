"""Run by torchrun: saves the gradients of some first batches, as the processes find them together."""

import sys

import torch
from toys import CPU, TOY, random_system

from rejoinder.recipes.loading import load_recipe
from rejoinder.training.batches import Batches
from rejoinder.training.distributed import current_group
from rejoinder.training.examples import Example, Span
from rejoinder.training.trainer import Stepper

SETTINGS = {"backbone.dropout": 0, "backbone.base": ""}
RECIPES = {"tiny": {"latent.gaussian": True}, "chvt-rkl": {}, "cvae-cl": {}}


def gradients():
    """Batches of one example leave a process with nothing of its own. Some replies are copies of others."""
    processes = current_group()
    by_case = {}
    examples = [
        Example([0, *range(9, 10 + n), 1, *[60 + n % 3] * (1 + n % 3), 1], [Span(3 + n, 5 + n + n % 3, n)])
        for n in range(7)
    ]
    for name, settings in RECIPES.items():
        system = random_system(name, SETTINGS | settings)
        stepper = Stepper(system, load_recipe(name, TOY | SETTINGS | settings))
        for tokens in (1, 1000):
            batches = Batches(examples, torch.arange(7) % 4, tokens, seed=0)
            torch.manual_seed(1)
            stepper.backward(next(batches.endless(0, CPU, processes.rank, processes.size)), progress=1.0)
            by_case[f"{name} {tokens}"] = {key: w.grad for key, w in system.named_parameters() if w.grad is not None}
    return by_case


if __name__ == "__main__":
    assert current_group().size == 2
    torch.save(gradients(), f"{sys.argv[1]}/{current_group().rank}.pt")

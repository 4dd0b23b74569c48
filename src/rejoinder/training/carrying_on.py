"""A network that goes on from a trained one, on new conversations alone."""

from itertools import islice

import torch

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import reply_texts
from rejoinder.model.base import System
from rejoinder.model.padded import Padded
from rejoinder.store.folder import Model
from rejoinder.training.checkpoint import Tensors
from rejoinder.training.loop import Trainer
from rejoinder.training.monitor import Tally

_AT_ONCE = 256  # replies


@torch.no_grad()
def recognised_codes(corpus: Corpus, system: System, earlier: Model) -> Tensors:
    """Each reply's code as the system itself recognises it, so that every code keeps its meaning."""
    longest, found = earlier.config.recipe.backbone.reply_tokens, {}
    for name, part in (("train", corpus.train), ("valid", corpus.valid)):
        replies, codes = (earlier.tokenizer.encode(text)[:longest] for text in reply_texts(part)), []
        while batch := list(islice(replies, _AT_ONCE)):
            codes.append(system.recognise(system.encode_replies(Padded.of(batch, system.device))))
        found[name] = torch.cat([each.cpu() for each in codes if each is not None])
    return found


@torch.no_grad()
def average_with(system: System, earlier: Model, share: float) -> None:
    """Keep this share of what training changed in each weight.

    The old conversations cannot be rehearsed. A network between the two keeps most of what each of them is good at
    (Wortsman et al. 2022).
    """
    for name, weight in system.named_parameters():
        weight.lerp_(torch.tensor(earlier.weight(name), device=weight.device), 1 - share)


@torch.no_grad()
def perplexity(trainer: Trainer) -> float:
    """On validation, of the weights as they are now."""
    trainer.system.eval()
    torch.manual_seed(trainer.batches.seed)
    tally = Tally()
    for batch in trainer.validation:
        tally.add(trainer.stepper.forward(batch), batch)
    return tally.figures().get("perplexity", 0.0)

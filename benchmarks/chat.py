"""The time that a model with acts takes for a whole answer, beside transformers writing as many candidates."""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from benchmarks.timing import compare
from rejoinder import Responder
from rejoinder.readers import read_dialogues

_REPLY_TOKENS = 9  # about the longest of an answer's candidates


def against_transformers(model: str, data: Path, rounds: int, base: str | None) -> None:
    """The peer has the bare base in bf16, and neither screens, scores nor chooses."""
    responder = Responder.load(model)
    config = responder.model.config
    settings = responder.settings
    dialogues = [responder.with_sides(dialogue) for dialogue in read_dialogues([data])[:rounds]]
    base = base or config.recipe.backbone.base
    network = AutoModelForCausalLM.from_pretrained(base, revision=config.revisions.get(base), dtype=torch.bfloat16)

    def answer(number: int) -> None:
        responder.suggest(dialogues[number], always=True)

    def generate(number: int) -> None:
        network.generate(
            torch.tensor([responder.context(dialogues[number].turns)]),
            do_sample=True,
            num_return_sequences=settings.codes * settings.beams,
            min_new_tokens=_REPLY_TOKENS,
            max_new_tokens=_REPLY_TOKENS,
        )

    responder.suggest("Hello")  # the safety classifier loads on first use
    compare(model, {"Rejoinder": answer, "transformers, bf16": generate}, len(dialogues))

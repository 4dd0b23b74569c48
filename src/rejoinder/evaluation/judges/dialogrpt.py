"""DialogRPT (Gao et al. 2020): five GPT-2 rankers, trained on how Reddit users reacted to replies."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from rejoinder.evaluation.judges.scoring import score_all
from rejoinder.model.base import best_device
from rejoinder.model.padded import Padded
from rejoinder.store.hub import load_pretrained

HUB_PREFIX = "microsoft/DialogRPT-"
RANKERS = ("updown", "depth", "width", "human-vs-rand", "human-vs-machine")
_FEEDBACK_WEIGHTS = {"updown": 1.0, "depth": 0.48, "width": -0.5}


def ensemble(ratings: Mapping[str, float]) -> float:
    """The overall score: how human a reply seems, times the weighted mean of the feedback that it would get."""
    human = (ratings["human-vs-rand"] + ratings["human-vs-machine"]) / 2
    feedback = sum(weight * ratings[name] for name, weight in _FEEDBACK_WEIGHTS.items())
    return human * feedback / sum(_FEEDBACK_WEIGHTS.values())


class DialogRpt:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.identity = prefix
        self.signature = "dialogrpt" if prefix == HUB_PREFIX else "dialogrpt:other-weights"

    def rate(self, pairs: Sequence[tuple[Sequence[str], str]]) -> dict[str, list[float]]:
        ratings = {name: self._rank(self.prefix + name, pairs) for name in RANKERS}  # one in memory at a time
        scores = [ensemble(dict(zip(RANKERS, row, strict=True))) for row in zip(*ratings.values(), strict=True)]
        return {name: ratings[name] for name in _FEEDBACK_WEIGHTS} | {"dialogrpt": scores}

    def _rank(self, name: str, pairs: Sequence[tuple[Sequence[str], str]]) -> list[float]:
        network, tokenizer = load_pretrained(AutoModelForSequenceClassification, name, "judge")
        network.to(best_device())

        def encode(text: str) -> list[int]:
            return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

        def score(texts: Padded) -> Tensor:
            """The score is read at the last token, which the stock model would look for by its padding."""
            states = network.base_model(input_ids=texts.ids, attention_mask=texts.mask).last_hidden_state
            return network.score(states[torch.arange(len(states)), texts.lengths - 1])[:, 0].sigmoid()

        texts = []
        for context, reply in pairs:
            ids = [token for turn in context for token in (*encode(turn), tokenizer.eos_token_id)] + encode(reply)
            texts.append(ids[-network.config.max_position_embeddings :])
        return score_all(texts, score, network.device)

"""A RoBERTa evaluator after Zhao, Lala and Kawahara (2020), which rates a reply from 1 to 5."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel
from torch import Tensor
from transformers import AutoModelForSequenceClassification, PreTrainedModel, PreTrainedTokenizerBase

from rejoinder.errors import RejoinderError
from rejoinder.evaluation.bootstrap import Estimate
from rejoinder.evaluation.judges.scoring import score_all
from rejoinder.model.base import best_device
from rejoinder.model.padded import Padded
from rejoinder.store.files import reading
from rejoinder.store.hub import load_pretrained
from rejoinder.text.words import detokenise

CARD_FILE = "judge.json"
_TURN_TOKENS = 40


class Agreement(BaseModel):
    """A judge's correlation with people's ratings of replies to contexts that training never saw."""

    replies: int
    spearman: Estimate
    pearson: float


class JudgeCard(BaseModel):
    format_version: Literal[1] = 1
    base: str
    turns: int  # of context
    agreement: dict[str, Agreement] = {}  # for each file of ratings


class RobertaJudge:
    def __init__(self, network: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, card: JudgeCard) -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.card = card
        self.identity = card.model_dump_json()
        correlations = ",".join(f"{agreement.spearman.value:.2f}" for agreement in card.agreement.values())
        self.signature = f"own-judge:{card.base}|turns:{card.turns}|spearman:{correlations}"

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / CARD_FILE).is_file():
            raise RejoinderError(f"{folder} is not a judge. Name `dialogrpt`, or a folder made by `train-judge`.")
        with reading(folder / CARD_FILE) as path:
            card = JudgeCard.model_validate_json(path.read_bytes())
        network, tokenizer = load_pretrained(AutoModelForSequenceClassification, str(folder), "judge")
        return cls(network.to(best_device()), tokenizer, card)

    def encode(self, context: Sequence[str], reply: str) -> list[int]:
        """Case and spacing are evened out, since rated corpora differ in them from what systems write."""
        turns = [*context[-self.card.turns :], reply]
        marked = []
        for index, turn in enumerate(turns):
            turns_before_reply = len(turns) - 1 - index
            speaker = "A" if turns_before_reply % 2 else "B"
            marked.append(f" {speaker}: {detokenise(turn).lower()}")
        turn_ids = self.tokenizer(marked, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        context_ids = [token for ids in turn_ids[:-1] for token in ids[:_TURN_TOKENS]]
        reply_ids = turn_ids[-1][:_TURN_TOKENS]
        separator = self.tokenizer.sep_token_id
        return [self.tokenizer.cls_token_id, *context_ids, separator, separator, *reply_ids, separator]

    def unit_ratings(self, texts: Padded) -> Tensor:
        """Ratings on a scale from 0 to 1."""
        ids = texts.ids.masked_fill(~texts.mask, self.tokenizer.pad_token_id)
        return self.network(input_ids=ids, attention_mask=texts.mask).logits[:, 0].float().sigmoid()

    def rate(self, pairs: Sequence[tuple[Sequence[str], str]]) -> dict[str, list[float]]:
        self.network.eval()
        ratings = score_all([self.encode(*pair) for pair in pairs], self.unit_ratings, self.network.device)
        return {"rating": [1 + 4 * rating for rating in ratings]}

"""What `reproduce` finds, as results.json holds it."""

from pydantic import BaseModel

from rejoinder.evaluation.judges.roberta import JudgeCard
from rejoinder.evaluation.metrics import Estimate
from rejoinder.experiments.distances import Curves
from rejoinder.experiments.negatives import Mined
from rejoinder.experiments.theory import Check


class Figure(BaseModel):
    estimate: Estimate  # of the mean over seeds, with its interval over contexts
    seeds: list[float]


class Budget(BaseModel):
    parameters: int
    steps: int
    epochs: float
    training_minutes: float  # for all seeds, as is the next
    answering_minutes: float


class RowResult(BaseModel):
    contexts: int
    published: dict[str, float] = {}
    paper: dict[str, Figure]  # under the paper's protocol
    default: dict[str, Figure]  # under ours, without leaked dialogues
    likelihood: dict[str, float] = {}  # perplexities per word, and the use of the latents, on the same dialogues
    budget: Budget | None = None
    examples: list[list[str]] = []


class Lead(BaseModel):
    """Of a method over its baseline, in a figure where more is better."""

    method: str
    baseline: str
    figure: str
    estimate: Estimate
    p: float
    seeds: list[float]  # seed by seed, as far as both have them

    @property
    def verdict(self) -> str:
        if self.estimate.low > 0 and min(self.seeds) > 0:
            return "better"
        return "worse" if self.estimate.high < 0 and max(self.seeds) < 0 else "no clear difference"


class Results(BaseModel):
    paper: str
    scale: str
    data: str
    rows: dict[str, RowResult]
    chance: dict[str, RowResult]  # and the true replies
    missing: list[str]  # rows that have not been run
    leads: list[Lead]
    signatures: dict[str, str]
    example_contexts: list[list[str]]
    judge: JudgeCard | None = None
    theory: list[Check] = []
    distances: Curves = {}
    negatives: Mined | None = None

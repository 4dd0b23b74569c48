"""What `reproduce` finds, as results.json holds it."""

from pydantic import BaseModel

from rejoinder.evaluation.judges.roberta import JudgeCard
from rejoinder.evaluation.metrics import Estimate
from rejoinder.experiments.distances import Distances
from rejoinder.experiments.labels import LabelResults
from rejoinder.experiments.negatives import Mined
from rejoinder.experiments.study import Curves, LatentMap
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


class Example(BaseModel):
    context: list[str]
    reference: str
    replies: list[str]


class RowResult(BaseModel):
    contexts: int
    published: dict[str, float] = {}
    paper: dict[str, Figure]  # under the paper's protocol
    default: dict[str, Figure]  # under ours, without leaked dialogues
    likelihood: dict[str, float] = {}  # perplexities per word, and the use of the latents, on the same dialogues
    budget: Budget | None = None
    suggestions: float | None = None  # per context: fewer than three where some were repeats
    examples: list[Example] = []  # this and the next are of the first seed
    commonest: dict[str, float] = {}  # suggestions, each with the share of contexts that get it
    curves: list[Curves] = []  # for each seed, as are the warnings
    warnings: list[list[str]] = []
    latent_map: LatentMap | None = None


class Lead(BaseModel):
    """Of a method over its baseline, in a figure where more is better unless it is `sameness`."""

    method: str
    baseline: str
    figure: str
    estimate: Estimate
    p: float
    seeds: list[float]  # seed by seed, as far as both have them

    @property
    def verdict(self) -> str:
        is_higher = self.estimate.low > 0 and min(self.seeds) > 0
        is_lower = self.estimate.high < 0 and max(self.seeds) < 0
        if not is_higher and not is_lower:
            return "no clear difference"
        return "better" if (is_lower if self.figure == "sameness" else is_higher) else "worse"


class Results(BaseModel):
    paper: str
    scale: str
    data: str
    rows: dict[str, RowResult]
    chance: dict[str, RowResult]  # and the true replies
    missing: list[str]  # rows that have not been run
    leads: list[Lead]
    signatures: dict[str, str]
    vectors: str  # empty if the columns that need word vectors are left out
    labels: LabelResults | None = None
    judge: JudgeCard | None = None
    theory: list[Check] = []
    distances: Distances = {}
    negatives: Mined | None = None

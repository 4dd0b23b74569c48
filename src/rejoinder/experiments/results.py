"""What `reproduce` finds, as results.json holds it."""

from pydantic import BaseModel

from rejoinder.evaluation.bootstrap import Estimate
from rejoinder.evaluation.judges.roberta import JudgeCard
from rejoinder.evaluation.report import Sample
from rejoinder.experiments.curves import Curves
from rejoinder.experiments.distances import Distances
from rejoinder.experiments.labels import LabelResults
from rejoinder.experiments.negatives import MinedNegatives
from rejoinder.experiments.study import LatentMap
from rejoinder.experiments.theory import TheoryCheck


class RowFigure(BaseModel):
    estimate: Estimate  # of the mean over seeds. Its interval comes from resampling the test conversations
    seeds: list[float]


class RowCost(BaseModel):
    parameters: int
    steps: int
    epochs: float
    training_minutes: float  # for all seeds
    answering_minutes: float  # for all seeds


class RowResult(BaseModel):
    contexts: int
    published: dict[str, float] = {}
    paper: dict[str, RowFigure]  # under the paper's protocol
    default: dict[str, RowFigure]  # under ours, without leaked dialogues
    likelihood: dict[str, float] = {}  # perplexities per word, and the use of the latents, on the same dialogues
    budget: RowCost | None = None
    suggestions: float | None = None  # per context: fewer than three where some were repeats
    examples: list[Sample] = []  # of the first seed
    commonest: dict[str, float] = {}  # the first seed's suggestions, each with the fraction of contexts that get it
    curves: list[Curves] = []  # for each seed
    warnings: list[list[str]] = []  # for each seed
    latent_map: LatentMap | None = None


class Lead(BaseModel):
    """A method's lead over its baseline, in a figure where more is better unless it is `sameness`."""

    method: str
    baseline: str
    figure: str
    estimate: Estimate
    p: float
    seeds: list[float]  # the lead seed by seed, as far as both have them

    @property
    def verdict(self) -> str:
        is_higher = self.estimate.low > 0 and min(self.seeds) > 0
        is_lower = self.estimate.high < 0 and max(self.seeds) < 0
        if not is_higher and not is_lower:
            return "no clear difference"
        is_better = is_lower if self.figure == "sameness" else is_higher
        return "better" if is_better else "worse"


class Results(BaseModel):
    paper: str
    scale: str
    data: str
    rows: dict[str, RowResult]
    chance: dict[str, RowResult]  # the chance baselines and the true replies, by NAME@CONTEXTS
    missing: list[str]  # rows that have not been run
    leads: list[Lead]
    signatures: dict[str, str]
    vectors: str  # empty if the columns that need word vectors are left out
    labels: LabelResults | None = None
    judge: JudgeCard | None = None
    theory: list[TheoryCheck] = []
    distances: Distances = {}
    negatives: MinedNegatives | None = None

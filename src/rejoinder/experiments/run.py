"""`reproduce`: train, answer and score what a paper's tables need, as far as it is not done already."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import from_json, to_json
from rich.console import Console

from rejoinder.corpus.loading import PathLike, as_names, as_paths
from rejoinder.corpus.ratings import read_ratings
from rejoinder.evaluation.document import as_html
from rejoinder.evaluation.judges import Judge, load_judge
from rejoinder.evaluation.judges.roberta import CARD, RobertaJudge
from rejoinder.evaluation.overlap.vectors import load_vectors
from rejoinder.evaluation.protocols.common import Choices
from rejoinder.experiments import report
from rejoinder.experiments.answering import answer_run, cases_of, read_output, train_run
from rejoinder.experiments.datasets import Dataset, prepare_dataset
from rejoinder.experiments.distances import posterior_distances
from rejoinder.experiments.negatives import mined_negatives
from rejoinder.experiments.plan import (
    FIGURES,
    Paper,
    Row,
    Run,
    Scale,
    Settings,
    chosen,
    key_of,
    load_paper,
    load_scale,
    plan_rows,
    scratch_settings,
)
from rejoinder.experiments.results import Results, RowResult
from rejoinder.experiments.scoring import Bench, Scored, leads, row_result, spaced
from rejoinder.experiments.theory import check_theory
from rejoinder.store.files import replacing
from rejoinder.training.console import progress_console
from rejoinder.training.judge import train_judge

RESULTS, REPORT = "results.json", "report.html"
_SURE_WORDS = ("the", "you", ".")


def reproduce(
    paper: str,
    out: PathLike,
    *,
    data: PathLike | None = None,
    corpus: str = "dailydialog",
    scale: PathLike = "laptop",
    only: str | Sequence[str] = (),
    ratings: PathLike | Sequence[PathLike] | None = None,
    judge: PathLike | Sequence[PathLike] = (),
    vectors: PathLike = Choices.vectors,
    smoothing: str = Choices.smoothing,
    bleu_order: int = Choices.bleu_order,
    quiet: bool = False,
) -> Results:
    """Write results.json and report.html to `out`/PAPER-CORPUS-SCALE. Several processes may share one `out`."""
    plan, sizes, wanted = load_paper(paper), load_scale(str(scale), corpus), as_names(only)
    choices, rows = Choices(smoothing, bleu_order, str(vectors)), plan_rows(paper, plan, sizes)
    to_run = chosen(rows, wanted, [*FIGURES[paper], "judge", "report"])
    judges, folder = [load_judge(name) for name in as_names(judge)], result_folder(paper, out, corpus, scale)
    for path in as_paths(ratings):  # so that a mistake shows now, and not after hours
        read_ratings(path)
    load_vectors(choices.vectors, _SURE_WORDS)
    with _lock(folder / "data"):
        dataset = prepare_dataset(paper, corpus, Path(data) if data else None, folder / "data")
    experiment = _Experiment(paper, plan, sizes, corpus, dataset, folder, progress_console(quiet))
    for run in to_run:
        experiment.run(run)
    for name in FIGURES[paper]:
        if name in wanted or (not wanted and sizes.includes(paper, name)):
            experiment.make_figure(name)
    own_judge = folder / f"judge-{key_of(sizes.judge.model_dump())}"
    with _lock(own_judge):
        if ratings and (not wanted or "judge" in wanted) and not (own_judge / CARD).exists():
            train_judge([dataset.path("train")], as_paths(ratings), own_judge, sizes.judge, experiment.console)
    if (own_judge / CARD).exists() and not any(isinstance(each, RobertaJudge) for each in judges):
        judges.append(RobertaJudge.load(own_judge))
    with _lock(folder / REPORT):
        results = experiment.results(rows, choices, judges)
        page = as_html(plan.title, list(report.sections(results, plan)))
        for name, text in ((RESULTS, results.model_dump_json(indent=1)), (REPORT, page)):
            with replacing(folder / name) as draft:
                draft.write_text(text, encoding="utf-8")
    return results


def result_folder(paper: str, out: PathLike, corpus: str, scale: PathLike) -> Path:
    return Path(out) / f"{paper}-{Path(corpus).name}-{Path(scale).stem}"


def _lock(path: Path, timeout: float = -1) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"), timeout=timeout)


def _missing(row: Row, found: Mapping[str, object]) -> list[str]:
    names = [run.name for run in row.runs if not found[run.name]]
    return [row.name] if len(names) == row.seeds else names


@dataclass(frozen=True)
class _Experiment:
    name: str
    paper: Paper
    scale: Scale
    corpus: str
    dataset: Dataset
    folder: Path
    console: Console

    def run(self, run: Run) -> None:
        """A run that another process is working on is left to it."""
        with suppress(Timeout), _lock(run.model_folder(self.folder), timeout=0):
            if not read_output(self.folder, run):
                self.console.print(f"\n{run.row.name}, seed {run.seed}")
                train_run(run, self.dataset, self.folder, self.console.quiet)
                answer_run(self.name, run, self.dataset, self.folder)

    def make_figure(self, name: str) -> None:
        settings, pairs, path = self._settings, self.scale.distance_pairs, self._figure_path(name)
        makers: dict[str, Callable[[], Any]] = {
            "theory": check_theory,
            "distances": lambda: posterior_distances(self.dataset, settings, pairs, path.with_suffix(""), self.console),
            "negatives": lambda: mined_negatives(self.dataset, settings, self.folder / "matchers", self.console),
        }
        with suppress(Timeout), _lock(path, timeout=0):
            if not path.exists():
                self.console.print(f"\nFigure: {name}")
                with replacing(path) as draft:
                    draft.write_bytes(to_json(makers[name]()))

    def results(self, rows: list[Row], choices: Choices, judges: Sequence[Judge]) -> Results:
        self.console.print("\nScoring.")
        found = {run.name: read_output(self.folder, run) for row in rows for run in row.runs}
        # Seeds are compared in pairs, so a row has those up to the first that is missing.
        finished = {row.name: list(takewhile(bool, (found[run.name] for run in row.runs))) for row in rows}
        outputs = {name: list(filter(None, own)) for name, own in finished.items() if own}
        done, scored, chance = [row for row in rows if row.name in outputs], dict[str, Scored](), dict[str, RowResult]()
        for contexts, group in groupby(done, key=lambda row: row.effort.contexts):
            bench = Bench(
                self.name, self.dataset, contexts, choices, judges, self.scale.judged, self.folder / "ratings"
            )
            own, baselines = bench.score({row.name: outputs[row.name] for row in group})
            people = {"truth": self.paper.people.get(self.corpus, {})}
            chance |= {f"{name}@{contexts}": row_result(s, None, people.get(name)) for name, s in baselines.items()}
            scored |= own
        first = next(iter(scored.values()), None)
        cases = cases_of(self.dataset, "clean", max((row.effort.contexts for row in done), default=1))
        figures = {name: path for name in FIGURES[self.name] if (path := self._figure_path(name)).exists()}
        return Results(
            paper=self.name,
            scale=self.scale.description,
            data=self.dataset.about,
            rows={row.name: row_result(scored[row.name], row, self._published(row)) for row in done},
            chance=chance,
            missing=[name for row in rows for name in _missing(row, found)],
            leads=[
                lead
                for pair in self.paper.comparisons
                if scored.keys() >= set(pair)
                for lead in leads(self.name, *pair, scored)
            ],
            signatures={name: column.signature for name, column in first.paper[0].items()} if first else {},
            example_contexts=spaced([[turn.text for turn in case.turns] for case in cases]),
            judge=next((each.card for each in judges if isinstance(each, RobertaJudge)), None),
            **{name: from_json(path.read_bytes()) for name, path in figures.items()},
        )

    @property
    def _settings(self) -> Settings:
        return scratch_settings(self.name, self.paper, self.scale)

    def _figure_path(self, name: str) -> Path:
        return self.folder / "figures" / f"{name}-{key_of(self._settings, self.scale.distance_pairs)}.json"

    def _published(self, row: Row) -> dict[str, float]:
        return dict(zip(self.paper.columns, row.entry.published.get(self.corpus, []), strict=False))

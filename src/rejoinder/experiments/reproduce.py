"""`reproduce`: train, answer and score what a paper's tables need, as far as it is not done already."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import from_json, to_json
from rich.console import Console

from rejoinder.arguments import PathLike, as_names, as_paths
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.document import as_html, as_markdown
from rejoinder.evaluation.judges import Judge, load_judge
from rejoinder.evaluation.judges.roberta import CARD, RobertaJudge
from rejoinder.evaluation.protocols.common import MetricOptions
from rejoinder.evaluation.protocols.word_vectors import load_vectors
from rejoinder.experiments import report
from rejoinder.experiments.answering import RunOutput, answer_run, is_trained, plan_key, read_output, train_run
from rejoinder.experiments.datasets import Dataset, prepare_dataset
from rejoinder.experiments.distances import posterior_distances
from rejoinder.experiments.labels import LabelResults, score_labels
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
from rejoinder.experiments.scoring import Scored, TableScorer, leads, row_result, with_samples, with_studies
from rejoinder.experiments.study import Study, study_run
from rejoinder.experiments.theory import check_theory
from rejoinder.experiments.train_judge import read_ratings, train_judge
from rejoinder.store.files import replacing
from rejoinder.training.interruption import TimeLimit, time_limit
from rejoinder.training.summary import progress_console

RESULTS, REPORT, MARKDOWN = "results.json", "report.html", "report.md"
_SURE_WORDS = ("the", "you", ".")


def reproduce(
    paper: str,
    out: PathLike,
    *,
    data: PathLike | None = None,
    corpus: str = "dailydialog",
    scale: PathLike = "laptop",
    only: str | Sequence[str] = (),
    minutes: float = math.inf,
    ratings: PathLike | Sequence[PathLike] | None = None,
    judge: PathLike | Sequence[PathLike] = (),
    vectors: PathLike | None = None,
    smoothing: str = MetricOptions.smoothing,
    bleu_order: int = MetricOptions.bleu_order,
    quiet: bool = False,
) -> Results:
    """Write results.json, report.html and report.md to `out`/PAPER-CORPUS-SCALE. Processes may share one `out`.

    If work is left after `minutes`, what is done is saved and TimeoutError is raised. The same call goes on from there.
    """
    if not minutes > 0:
        raise RejoinderError("--minutes must be above 0.")
    plan, sizes, wanted = load_paper(paper), load_scale(str(scale), corpus), as_names(only)
    choices = MetricOptions(smoothing, bleu_order, sizes.vectors if vectors is None else str(vectors))
    rows, folder = plan_rows(paper, plan, sizes), result_folder(paper, out, corpus, scale)
    runs = chosen(rows, wanted, [*FIGURES[paper], "judge", "report"])
    with time_limit(minutes) as limit:
        judges = [load_judge(name) for name in as_names(judge)]
        for path in as_paths(ratings):  # so that a mistake shows now, and not after hours
            read_ratings(path)
        if choices.vectors:
            load_vectors(choices.vectors, _SURE_WORDS)
        with _lock(folder / "data"):
            dataset = prepare_dataset(paper, corpus, Path(data) if data else None, folder / "data")
        experiment = _Experiment(paper, plan, sizes, corpus, dataset, folder, progress_console(quiet), limit)
        try:
            for run in runs:
                experiment.run(run)
            for name in FIGURES[paper]:
                if name in wanted or (not wanted and sizes.includes(paper, name)):
                    experiment.make_figure(name)
            own_judge = experiment.judge(as_paths(ratings) if not wanted or "judge" in wanted else [])
            experiment.stop_if_time_is_up()
        except KeyboardInterrupt:
            if not limit.is_up:
                raise
            done = sum(read_output(folder, run) is not None for run in runs)
            raise TimeoutError(f"Time is up, with {done} of {len(runs)} runs done. The same command goes on.") from None
    if own_judge and not any(isinstance(each, RobertaJudge) for each in judges):
        judges.append(RobertaJudge.load(own_judge))
    with _lock(folder / REPORT):
        results = experiment.results(rows, choices, judges)
        sections = list(report.sections(results, plan))
        texts = {
            RESULTS: results.model_dump_json(indent=1),
            REPORT: as_html(plan.title, sections),
            MARKDOWN: as_markdown(plan.title, sections),
        }
        for name, text in texts.items():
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
    limit: TimeLimit

    def run(self, run: Run) -> None:
        """A run that another process is working on is left to it."""
        with suppress(Timeout), _lock(run.model_folder(self.folder), timeout=0):
            if not read_output(self.folder, run):
                self.stop_if_time_is_up()
                self.console.print(f"\n{run.row.name}, seed {run.seed}")
                if not is_trained(self.folder, run):
                    train_run(run, self.dataset, self.folder, self.console.quiet)
                answer_run(self.name, run, self.dataset, self.folder, self.limit)
            has_own_model = run.row.run == run.row.name and is_trained(self.folder, run)
            if has_own_model and not self._study_path(run).exists():
                self._keep(self._study_path(run), lambda: study_run(run, self.dataset, self.folder))

    def stop_if_time_is_up(self) -> None:
        if self.limit.is_up:
            raise KeyboardInterrupt

    def judge(self, ratings: Sequence[Path]) -> Path | None:
        """The folder of the experiment's own judge, which is trained first if ratings are given."""
        folder = self.folder / f"judge-{key_of(self.scale.judge.model_dump())}"
        with _lock(folder):
            if ratings and not (folder / CARD).exists():
                self.stop_if_time_is_up()
                train_judge([self.dataset.path("train")], ratings, folder, self.scale.judge, self.console)
        return folder if (folder / CARD).exists() else None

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
                self._keep(path, makers[name])

    def _keep(self, path: Path, make: Callable[[], object]) -> None:
        self.stop_if_time_is_up()
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(to_json(make()))
        self.limit.note_work()

    def results(self, rows: list[Row], choices: MetricOptions, judges: Sequence[Judge]) -> Results:
        self.console.print("\nScoring.")
        found = {run.name: read_output(self.folder, run) for row in rows for run in row.runs}
        # Seeds are compared in pairs, so a row has those up to the first that is missing.
        finished = {row.name: list(takewhile(bool, (found[run.name] for run in row.runs))) for row in rows}
        outputs = {name: list(filter(None, own)) for name, own in finished.items() if own}
        done = [row for row in rows if row.name in outputs]
        studies = {row.name: self._studies(row.runs[: len(outputs[row.name])]) for row in done}
        scored, chance = dict[str, Scored](), dict[str, RowResult]()
        for contexts, group in groupby(done, key=lambda row: row.effort.contexts):
            bench = TableScorer(
                self.name, self.dataset, contexts, choices, judges, self.scale.judged, self.folder / "ratings"
            )
            own, baselines = bench.score({row.name: outputs[row.name] for row in group})
            people = {"truth": self.paper.people.get(self.corpus, {})}
            chance |= {f"{name}@{contexts}": row_result(s, None, people.get(name)) for name, s in baselines.items()}
            scored |= own
        first = next(iter(scored.values()), None)
        figures = {name: path for name in FIGURES[self.name] if (path := self._figure_path(name)).exists()}
        return Results(
            paper=self.name,
            scale=self.scale.description,
            data=self.dataset.about,
            rows={row.name: self._row_result(row, scored[row.name], studies[row.name]) for row in done},
            chance=chance,
            missing=[name for row in rows for name in _missing(row, found)],
            leads=[
                lead
                for pair in self.paper.comparisons
                if scored.keys() >= set(pair)
                for lead in leads(self.name, *pair, scored)
            ],
            signatures={name: column.signature for name, column in first.paper[0].items()} if first else {},
            vectors=Path(choices.vectors).name,
            labels=self._labels([row for row in done if row.effort == self.scale.effort], studies, outputs),
            judge=next((each.card for each in judges if isinstance(each, RobertaJudge)), None),
            **{name: from_json(path.read_bytes()) for name, path in figures.items()},
        )

    def _row_result(self, row: Row, scored: Scored, studies: list[Study]) -> RowResult:
        result = with_studies(row_result(scored, row, self._published(row)), studies)
        return with_samples(result, self.dataset.cases("clean", row.effort.contexts), scored.outputs[0].suggestions)

    def _labels(
        self, rows: list[Row], studies: Mapping[str, list[Study]], outputs: Mapping[str, list[RunOutput]]
    ) -> LabelResults | None:
        """Each seed has its own codes, so it is scored apart."""
        labelled, suggestions = {}, {}
        for row in rows:
            for run, study, output in zip(row.runs, studies[row.name], outputs[row.name], strict=False):
                if study.labels:
                    name = run.name if row.seeds > 1 else row.name
                    labelled[name] = study.labels
                    suggestions[name] = output.suggestions
        questions = self.dataset.test_questions(self.scale.effort.contexts)
        return score_labels(self.dataset.questions, questions, labelled, suggestions) if labelled else None

    def _studies(self, runs: list[Run]) -> list[Study]:
        paths = takewhile(Path.exists, map(self._study_path, runs))
        return [Study.model_validate_json(path.read_bytes()) for path in paths]

    def _study_path(self, run: Run) -> Path:
        return self.folder / "studies" / f"{run.name}-{plan_key(run.row)}.json"

    @property
    def _settings(self) -> Settings:
        return scratch_settings(self.name, self.paper, self.scale)

    def _figure_path(self, name: str) -> Path:
        return self.folder / "figures" / f"{name}-{key_of(self._settings, self.scale.distance_pairs)}.json"

    def _published(self, row: Row) -> dict[str, float]:
        return dict(zip(self.paper.columns, row.entry.published.get(self.corpus, []), strict=False))

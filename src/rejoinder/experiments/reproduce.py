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
from rejoinder.evaluation.judges.roberta import CARD_FILE, RobertaJudge
from rejoinder.evaluation.protocols.common import MetricOptions
from rejoinder.evaluation.protocols.scorer import protocol_named
from rejoinder.evaluation.protocols.word_vectors import load_vectors
from rejoinder.experiments.datasets import Dataset, prepare_dataset
from rejoinder.experiments.distances import posterior_distances
from rejoinder.experiments.judge_training import read_ratings, train_judge
from rejoinder.experiments.labels import LabelResults, score_labels
from rejoinder.experiments.negatives import mined_negatives
from rejoinder.experiments.plan import (
    FIGURES,
    Paper,
    PlannedRow,
    PlannedRun,
    Scale,
    key_of,
    load_paper,
    load_scale,
    plan_rows,
    scratch_settings,
    select_runs,
)
from rejoinder.experiments.report import result_sections
from rejoinder.experiments.results import Results, RowResult
from rejoinder.experiments.runs import RunOutput, answer_run, is_trained, read_output, train_run
from rejoinder.experiments.scoring import ScoredRow, TableScorer, basic_result, method_leads, row_result
from rejoinder.experiments.study import Study, study_run
from rejoinder.experiments.theory import check_theory
from rejoinder.store.files import replacing
from rejoinder.training.interruption import TimeLimit, time_limit
from rejoinder.training.summary import progress_console

RESULTS_FILE = "results.json"
HTML_FILE = "report.html"
MARKDOWN_FILE = "report.md"

_COMMON_WORDS = ("the", "you", ".")  # which any source of word vectors has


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
    paper_plan = load_paper(paper)
    scale_plan = load_scale(str(scale), corpus)
    options = MetricOptions(smoothing, bleu_order, scale_plan.vectors if vectors is None else str(vectors))
    rows = plan_rows(paper, paper_plan, scale_plan)
    wanted = as_names(only)
    runs = select_runs(rows, wanted, [*FIGURES[paper], "judge", "report"])
    if wanted:
        figures = [name for name in FIGURES[paper] if name in wanted]
    else:
        figures = [name for name in FIGURES[paper] if scale_plan.includes(paper, name)]
    trains_judge = not wanted or "judge" in wanted
    folder = result_folder(paper, out, corpus, scale)

    with time_limit(minutes) as limit:
        # These are read first, so that a mistake shows now and not after hours.
        judges = [load_judge(name) for name in as_names(judge)]
        for path in as_paths(ratings):
            read_ratings(path)
        if options.vectors:
            load_vectors(options.vectors, _COMMON_WORDS)

        with _lock(folder / "data"):
            dataset = prepare_dataset(paper, corpus, Path(data) if data else None, folder / "data")
        experiment = _Experiment(paper, paper_plan, scale_plan, corpus, dataset, folder, progress_console(quiet), limit)
        try:
            for run in runs:
                experiment.complete_run(run)
            for name in figures:
                experiment.complete_figure(name)
            judge_folder = experiment.own_judge(as_paths(ratings) if trains_judge else [])
            experiment.stop_if_time_is_up()
        except KeyboardInterrupt:
            if not limit.is_up:
                raise
            done = [run for run in runs if read_output(folder, run)]
            message = f"Time is up, with {len(done)} of {len(runs)} runs done. The same command goes on."
            raise TimeoutError(message) from None

    if judge_folder and not any(isinstance(each, RobertaJudge) for each in judges):
        judges.append(RobertaJudge.load(judge_folder))
    with _lock(folder / HTML_FILE):
        results = experiment.results(rows, options, judges)
        _write_reports(results, paper_plan, folder)
    return results


def result_folder(paper: str, out: PathLike, corpus: str, scale: PathLike) -> Path:
    return Path(out) / f"{paper}-{Path(corpus).name}-{Path(scale).stem}"


def _lock(path: Path, timeout: float = -1) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"), timeout=timeout)


def _write_reports(results: Results, paper: Paper, folder: Path) -> None:
    sections = list(result_sections(results, paper))
    texts = {
        RESULTS_FILE: results.model_dump_json(indent=1),
        HTML_FILE: as_html(paper.title, sections),
        MARKDOWN_FILE: as_markdown(paper.title, sections),
    }
    for name, text in texts.items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


@dataclass(frozen=True)
class _Experiment:
    """One paper on one corpus at one scale, with the folder in which its work is stored."""

    paper_name: str
    paper: Paper
    scale: Scale
    corpus: str
    dataset: Dataset
    folder: Path
    console: Console
    limit: TimeLimit

    def complete_run(self, run: PlannedRun) -> None:
        """Train, answer and study, as far as needed. A run that another process is working on is left to it."""
        with suppress(Timeout), _lock(run.model_folder(self.folder), timeout=0):
            if not read_output(self.folder, run):
                self.stop_if_time_is_up()
                self.console.print(f"\n{run.row.name}, seed {run.seed}")
                if not is_trained(self.folder, run):
                    train_run(run, self.dataset, self.folder, self.console.quiet)
                answer_run(self.paper_name, run, self.dataset, self.folder, self.limit)
            if run.row.has_own_model and is_trained(self.folder, run) and not self._study_path(run).exists():
                self._store(self._study_path(run), lambda: study_run(run, self.dataset, self.folder))

    def complete_figure(self, name: str) -> None:
        settings = scratch_settings(self.paper_name, self.paper, self.scale)
        path = self._figure_path(name)
        makers: dict[str, Callable[[], object]] = {
            "theory": check_theory,
            "distances": lambda: posterior_distances(
                self.dataset, settings, self.scale.distance_pairs, path.with_suffix(""), self.console
            ),
            "negatives": lambda: mined_negatives(self.dataset, settings, self.folder / "matchers", self.console),
        }
        with suppress(Timeout), _lock(path, timeout=0):
            if not path.exists():
                self.console.print(f"\nFigure: {name}")
                self._store(path, makers[name])

    def own_judge(self, ratings: Sequence[Path]) -> Path | None:
        """The folder of the experiment's own judge, which is trained first if ratings are given."""
        folder = self.folder / f"judge-{key_of(self.scale.judge.model_dump())}"
        with _lock(folder):
            if ratings and not (folder / CARD_FILE).exists():
                self.stop_if_time_is_up()
                train_judge([self.dataset.path("train")], ratings, folder, self.scale.judge, self.console)
        return folder if (folder / CARD_FILE).exists() else None

    def stop_if_time_is_up(self) -> None:
        if self.limit.is_up:
            raise KeyboardInterrupt

    def results(self, rows: list[PlannedRow], options: MetricOptions, judges: Sequence[Judge]) -> Results:
        """Score whatever is stored."""
        self.console.print("\nScoring.")
        outputs, missing = self._read_outputs(rows)
        done = [row for row in rows if row.name in outputs]
        studies = {row.name: self._read_studies(row.runs[: len(outputs[row.name])]) for row in done}
        scored, chance = self._score(done, outputs, options, judges)
        leads = []
        for method, baseline in self.paper.comparisons:
            if method in scored and baseline in scored:
                leads += method_leads(protocol_named(self.paper_name), method, baseline, scored)
        columns = scored[done[0].name].paper[0] if done else {}
        return Results(
            paper=self.paper_name,
            scale=self.scale.description,
            data=self.dataset.about,
            rows={
                row.name: row_result(row, scored[row.name], studies[row.name], self.dataset, self._published(row))
                for row in done
            },
            chance=chance,
            missing=missing,
            leads=leads,
            signatures={name: column.signature for name, column in columns.items()},
            vectors=Path(options.vectors).name,
            labels=self._score_labels([row for row in done if row.effort == self.scale.effort], studies, outputs),
            judge=next((judge.card for judge in judges if isinstance(judge, RobertaJudge)), None),
            **self._read_figures(),
        )

    def _score(
        self,
        rows: list[PlannedRow],
        outputs: Mapping[str, list[RunOutput]],
        options: MetricOptions,
        judges: Sequence[Judge],
    ) -> tuple[dict[str, ScoredRow], dict[str, RowResult]]:
        """The rows' columns, and the results of the chance rows for each number of contexts."""
        scored: dict[str, ScoredRow] = {}
        chance = {}
        for contexts, group in groupby(rows, key=lambda row: row.effort.contexts):
            scorer = TableScorer(
                protocol=protocol_named(self.paper_name),
                dataset=self.dataset,
                contexts=contexts,
                options=options,
                judges=judges,
                judged_contexts=self.scale.judged,
                ratings_folder=self.folder / "ratings",
            )
            scored_rows, chance_rows = scorer.score(list(group), outputs)
            scored |= scored_rows
            for name, chance_row in chance_rows.items():
                published = self.paper.people.get(self.corpus, {}) if name == "truth" else {}
                chance[f"{name}@{contexts}"] = basic_result(chance_row, published)
        return scored, chance

    def _score_labels(
        self, rows: list[PlannedRow], studies: Mapping[str, list[Study]], outputs: Mapping[str, list[RunOutput]]
    ) -> LabelResults | None:
        """Each seed has its own codes, so it is scored apart."""
        label_studies = {}
        suggestions = {}
        for row in rows:
            for run, study, output in zip(row.runs, studies[row.name], outputs[row.name], strict=False):
                if study.labels:
                    name = run.name if row.seeds > 1 else row.name
                    label_studies[name] = study.labels
                    suggestions[name] = output.suggestions
        if not label_studies:
            return None
        questions = self.dataset.test_questions(self.scale.effort.contexts)
        return score_labels(self.dataset.questions, questions, label_studies, suggestions)

    def _published(self, row: PlannedRow) -> dict[str, float]:
        return dict(zip(self.paper.columns, row.entry.published.get(self.corpus, []), strict=False))

    def _store(self, path: Path, make: Callable[[], object]) -> None:
        self.stop_if_time_is_up()
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(to_json(make()))
        self.limit.note_work()

    def _read_outputs(self, rows: list[PlannedRow]) -> tuple[dict[str, list[RunOutput]], list[str]]:
        """The outputs by row, and the names of the missing runs, or of their row if it has no run at all.

        Seeds are compared in pairs, so a row has the outputs up to the first one that is missing.
        """
        outputs: dict[str, list[RunOutput]] = {}
        missing = []
        for row in rows:
            missing_runs = []
            for run in row.runs:
                output = read_output(self.folder, run)
                if output is None:
                    missing_runs.append(run.name)
                elif not missing_runs:
                    outputs.setdefault(row.name, []).append(output)
            missing += [row.name] if len(missing_runs) == row.seeds else missing_runs
        return outputs, missing

    def _read_studies(self, runs: list[PlannedRun]) -> list[Study]:
        paths = takewhile(Path.exists, map(self._study_path, runs))
        return [Study.model_validate_json(path.read_bytes()) for path in paths]

    def _read_figures(self) -> dict[str, Any]:
        paths = {name: self._figure_path(name) for name in FIGURES[self.paper_name]}
        return {name: from_json(path.read_bytes()) for name, path in paths.items() if path.exists()}

    def _study_path(self, run: PlannedRun) -> Path:
        return self.folder / "studies" / f"{run.name}-{run.row.output_key}.json"

    def _figure_path(self, name: str) -> Path:
        settings = scratch_settings(self.paper_name, self.paper, self.scale)
        return self.folder / "figures" / f"{name}-{key_of(settings, self.scale.distance_pairs)}.json"

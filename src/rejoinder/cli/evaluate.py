import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rejoinder.cli.options import Count, Data, Json, Method, ReplyAs, Seed, Settings, parse_settings
from rejoinder.cli.terminal import numbered, quoted
from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rejoinder.evaluation.report import Report

_COLUMNS = ("match", "sameness", "distinct_1", "distinct_2", "words")


def evaluate(
    data: Data,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder made by `train`.")] = None,
    replies: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another system's answers, as `reply --json` prints them.")
    ] = None,
    write_contexts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write out the contexts that --replies must answer.")
    ] = None,
    train: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The training data, if it has moved or with --replies.")
    ] = None,
    reply_as: ReplyAs = None,
    n: Count = 3,
    method: Method = "default",
    limit: Annotated[int, typer.Option(min=0, help="The most contexts to score; 0 for all.")] = 1000,
    seed: Seed = 0,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Measure replies on held-out conversations, beside what simple tricks achieve."""
    from rejoinder.evaluation import run

    if write_contexts:
        if model or replies:
            raise RejoinderError("--write-contexts goes without --model and --replies.")
        count = run.write_contexts(data, write_contexts, train or (), reply_as or (), limit)
        print(f"Wrote {count:,} contexts.", file=sys.stderr)
        return
    report = run.evaluate(
        data,
        model,
        replies=replies,
        train=train,
        reply_as=reply_as or (),
        n=n,
        method=method,
        limit=limit,
        seed=seed,
        settings=parse_settings(settings),
    )
    print(json.dumps(asdict(report)) if as_json else _as_text(report))


def _as_text(report: "Report") -> str:
    lines = []
    for sample in report.samples:
        lines += [
            quoted(sample.context[-2:]),
            numbered(sample.replies),
            f"  really said {quoted([sample.reference])}",
            "",
        ]
    lines += [f"{report.contexts:,} contexts, with 95% intervals. Higher match and lower sameness are better."]
    lines += [" " * 8 + "".join(f"{column.replace('_', '-'):>13}" for column in _COLUMNS) + "  replies"]
    for name, scores in report.scores.items():
        cells = (f"{e.value:.1f} ± {e.high - e.value:.1f}" for e in (getattr(scores, column) for column in _COLUMNS))
        lines.append(f"{name:8}" + "".join(f"{cell:>13}" for cell in cells) + f"{scores.replies:9.1f}")
    if report.likelihood:
        found, count = report.likelihood.perplexity, report.likelihood.replies
        lines += ["", f"Perplexity {found.value:.1f} ({found.low:.1f} to {found.high:.1f}) on {count} replies."]
    return "\n".join([*lines, "", *report.verdicts])

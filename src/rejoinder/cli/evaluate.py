"""The `evaluate` command."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rejoinder
from rejoinder.cli.options import (
    Approved,
    BleuOrder,
    Columns,
    Data,
    Dates,
    Encoding,
    Json,
    Judges,
    Limit,
    Method,
    Protocol,
    ReplyAs,
    Seed,
    Settings,
    Smoothing,
    Train,
    Vectors,
    given,
    parse_columns,
    parse_settings,
    read_replies,
)
from rejoinder.cli.terminal import numbered, printable, quoted
from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rejoinder.evaluation.report import Report


def evaluate(
    data: Data,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder made by `train`.")] = None,
    replies: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another system's answers, as `reply --json` prints them.")
    ] = None,
    write_contexts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write out the contexts that --replies must answer.")
    ] = None,
    protocol: Protocol = "default",
    train: Train = None,
    reply_as: ReplyAs = None,
    columns: Columns = None,
    dates: Dates = None,
    encoding: Encoding = None,
    approved: Approved = None,
    n: Annotated[int | None, typer.Option("-n", min=1, help="Replies per context: 3, or as in the paper.")] = None,
    method: Method = "default",
    limit: Limit = 1000,
    typed: Annotated[
        int | None,
        typer.Option(min=0, help="Replies to type for keystrokes saved; 0 for none. By default, a quick sample."),
    ] = None,
    seed: Seed = 0,
    settings: Settings = None,
    judge: Judges = None,
    vectors: Vectors = None,
    smoothing: Smoothing = None,
    bleu_order: BleuOrder = None,
    as_json: Json = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write the report as a page.")] = None,
) -> None:
    """Measure replies on held-out conversations, beside what simple tricks achieve."""
    from rejoinder.evaluation.cases import write_cases
    from rejoinder.evaluation.eval_set import EvalSet
    from rejoinder.evaluation.protocols.scorer import protocol_named
    from rejoinder.readers.intake import Intake

    if write_contexts:
        if model or replies:
            raise RejoinderError("--write-contexts goes without --model and --replies.")
        intake = Intake(parse_columns(columns), dates, encoding)
        eval_set = EvalSet.set_up(data, (), train or (), reply_as or (), protocol_named(protocol), limit, intake)
        write_cases(eval_set.cases, eval_set.repliers, write_contexts)
        print(f"Wrote {len(eval_set.cases):,} contexts.", file=sys.stderr)
        return
    if report and (report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir()):
        raise RejoinderError(f"--report {report}: name an .html file in a folder that exists.")
    result = rejoinder.evaluate(
        data,
        model,
        replies=replies,
        train=train,
        reply_as=reply_as or (),
        n=n,
        method=method,
        limit=limit,
        typed=typed,
        seed=seed,
        settings=parse_settings(settings),
        columns=parse_columns(columns),
        dates=dates,
        encoding=encoding,
        approved=read_replies(approved),
        protocol=protocol,
        **given(judge=judge, vectors=vectors, smoothing=smoothing, bleu_order=bleu_order),
    )
    print(json.dumps(asdict(result)) if as_json else _as_text(result))
    if report:
        report.write_text(_as_page(result), encoding="utf-8", errors="replace")


def _as_text(report: "Report") -> str:
    from rejoinder.evaluation.document import Table
    from rejoinder.evaluation.layout import report_sections

    blocks = [
        f"{quoted(sample.context[-2:])}\n{numbered(sample.replies)}\n  really said {quoted([sample.reference])}"
        for sample in report.samples
    ]
    for section in report_sections(report):
        parts = [part.as_text() if isinstance(part, Table) else str(part) for part in section.parts]
        blocks.append(printable("\n".join(parts)))
    return "\n\n".join(blocks)


def _as_page(report: "Report") -> str:
    from rejoinder.evaluation.document import as_html
    from rejoinder.evaluation.layout import report_sections, samples_section

    return as_html("Evaluation of replies", [*report_sections(report), samples_section(report)])

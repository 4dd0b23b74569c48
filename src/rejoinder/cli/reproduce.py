"""The `reproduce` and `prepare` commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import rejoinder
from rejoinder.cli.options import BleuOrder, Judges, Smoothing, Vectors, given
from rejoinder.cli.terminal import printable, resumable

_TRY_AGAIN = 75  # EX_TEMPFAIL

Paper = Annotated[str, typer.Argument(metavar="sun|dai")]
Corpus = Annotated[str, typer.Option(help="dailydialog, star, circa, personachat or opensubtitles.")]
CorpusFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The corpus's files, in place of a download.")]


def reproduce(
    paper: Paper,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the models, results and report go.")],
    corpus: Corpus = "dailydialog",
    data: CorpusFolder = None,
    scale: Annotated[str, typer.Option(metavar="laptop|gpu|paper|FILE.toml", help="Sizes and budgets.")] = "laptop",
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run just this row, ROW-seedN or figure; `report` runs none. Repeatable."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Stop after about this long, with status 75 if work is left.")
    ] = None,
    ratings: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="People's ratings, to train a judge on. Repeatable.")
    ] = None,
    judge: Judges = None,
    vectors: Vectors = None,
    smoothing: Smoothing = None,
    bleu_order: BleuOrder = None,
) -> None:
    """Train and score a paper's tables and figures. Repeating the command resumes it."""
    from rejoinder.experiments.report import leads_table
    from rejoinder.experiments.reproduce import HTML_FILE, result_folder

    options = given(
        only=only,
        minutes=minutes,
        ratings=ratings,
        judge=judge,
        vectors=vectors,
        smoothing=smoothing,
        bleu_order=bleu_order,
    )
    with resumable():
        try:
            results = rejoinder.reproduce(paper, out, corpus=corpus, data=data, scale=scale, **options)
        except TimeoutError as stop:
            print(stop, file=sys.stderr)
            raise typer.Exit(_TRY_AGAIN) from None
    if results.leads:
        print(leads_table(results).as_text())
    if results.missing:
        print(f"Not run yet: {', '.join(results.missing)}.", file=sys.stderr)
    print(printable(str(result_folder(paper, out, corpus, scale) / HTML_FILE)))


def prepare(
    paper: Paper,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For train, valid, test and clean .jsonl files.")],
    corpus: Corpus = "dailydialog",
    data: CorpusFolder = None,
) -> None:
    """Fetch a corpus and prepare it as a paper does."""
    from rejoinder.experiments.datasets import prepare_dataset
    from rejoinder.experiments.plan import load_paper

    load_paper(paper)  # which refuses an unknown name
    print(prepare_dataset(paper, corpus, data, out).about)

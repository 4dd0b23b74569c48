"""The `train-judge` command."""

from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.options import Data, Json, Seed, given
from rejoinder.cli.terminal import printable, resumable


def train_judge(
    data: Data,
    ratings: Annotated[list[Path], typer.Option(metavar="FILE", help="Replies that people rated. Repeatable.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The judge's folder.")],
    base: Annotated[str | None, typer.Option(metavar="HUB_NAME|DIR", help="RoBERTa-base unless given.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0.001, max=1e6, help="For both stages. 30 unless given.")] = None,
    turns: Annotated[int | None, typer.Option(min=1, max=10, help="Of context. 5 unless given.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a judge that rates replies: on the dialogues in DATA, then on people's ratings."""
    from rejoinder.evaluation.document import with_margin
    from rejoinder.experiments import judge_training
    from rejoinder.training.summary import progress_console

    settings = judge_training.JudgeSettings(**given(base=base, minutes=minutes, turns=turns, seed=seed))
    with resumable():
        card = judge_training.train_judge(data, ratings, out, settings, progress_console(quiet=False))
    if as_json:
        print(card.model_dump_json())
        return
    for name, agreement in card.agreement.items():
        correlations = f"Spearman {with_margin(agreement.spearman)}, Pearson {agreement.pearson:.3f}"
        print(printable(f"{name}: {correlations}, on {agreement.replies} held-out replies."))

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
    from rejoinder.experiments import train_judge as judge
    from rejoinder.training.summary import progress_console

    settings = judge.JudgeSettings(**given(base=base, minutes=minutes, turns=turns, seed=seed))
    with resumable():
        card = judge.train_judge(data, ratings, out, settings, progress_console(quiet=False))
    lines = (
        f"{name}: Spearman {with_margin(a.spearman)}, Pearson {a.pearson:.3f}, on {a.replies} held-out replies."
        for name, a in card.agreement.items()
    )
    print(card.model_dump_json() if as_json else printable("\n".join(lines)))

"""python -m benchmarks COMMAND

Each command imports only what it needs.
"""

from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.options import Settings, parse_settings

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Data = Annotated[Path, typer.Argument(help="Conversations in the native format.")]
Starts = Annotated[int, typer.Option(min=1, help="How many new processes to time.")]
Base = Annotated[str | None, typer.Option(metavar="HUB_NAME|DIR", help="The base model, if not the recipe's own.")]


@app.command()
def answering(data: Data, models: list[Path], rounds: int = 20, context_tokens: int = 100, starts: Starts = 5) -> None:
    """Time an answer beside transformers, and CTranslate2 and llama.cpp if installed. Then start-up and memory."""
    from benchmarks.answering import against_peers
    from benchmarks.start_up import start_up

    for model in models:
        against_peers(model, data, rounds, context_tokens)
        start_up(model, starts)


@app.command()
def chat(data: Data, models: list[str], rounds: int = 20, starts: Starts = 3, base: Base = None) -> None:
    """Time models with acts, such as `default` and `large`, beside transformers. Then start-up and memory."""
    from benchmarks.chat import against_transformers
    from benchmarks.start_up import start_up

    for model in models:
        against_transformers(model, data, rounds, base)
        start_up(Path(model), starts)


@app.command()
def support(data: Data, models: list[Path], replies: int = 40) -> None:
    """Time models with a memory: whole replies, and completions beside phrase lookup."""
    from benchmarks.support import against_phrase_lookup

    for model in models:
        against_phrase_lookup(model, data, replies)


@app.command()
def features(data: Data, models: list[str], rounds: int = 9, large: int = 1000) -> None:
    """Time each way of asking through Python, HTTP and the command line, on small inputs and on large ones."""
    from benchmarks.features import answering_features

    for model in models:
        answering_features(model, data, rounds, large)


@app.command()
def commands(data: Data) -> None:
    """Time the commands that read a whole log, on a hundred conversations and on all."""
    from benchmarks.features import file_features

    file_features(data)


@app.command()
def neighbours(data: Data, model: Path, count: int = 200) -> None:
    """Count how often rounding makes a reply depend on its batch."""
    from benchmarks.answering import batch_dependence

    batch_dependence(model, data, count)


@app.command()
def training(data: Data, rounds: int = 8, base: Base = None, settings: Settings = None) -> None:
    """Time a step beside a plain transformers loop, and self-separation beside the literal pass."""
    from benchmarks.training import against_a_plain_loop, self_separation

    overrides = parse_settings(settings)
    against_a_plain_loop(data, rounds, overrides | {"backbone.base": base} if base else overrides)
    self_separation(data, rounds, overrides)


@app.command()
def scaling(data: Data, smallest: int = 100_000, largest: int = 1_000_000, settings: Settings = None) -> None:
    """Measure the time and memory of preparing corpora of two numbers of turns."""
    from benchmarks.scaling import growth

    growth(data, sorted({smallest, largest}), parse_settings(settings))


@app.command()
def serving(data: Data, model: Path, clients: int = 32, seconds: float = 30) -> None:
    """Measure the server's waits, errors and memory under concurrent clients."""
    from benchmarks.serving import under_load

    under_load(model, data, clients, seconds)


if __name__ == "__main__":
    app()

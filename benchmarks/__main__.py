"""python -m benchmarks COMMAND"""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
Data = Annotated[Path, typer.Argument(help="Conversations in the native format.")]


@app.command()
def answering(data: Data, models: list[Path], rounds: int = 20) -> None:
    """Beside transformers, CTranslate2 and, if it is installed, llama.cpp. Then start-up and memory."""
    from benchmarks.answering import against_peers, start_up

    for model in models:
        against_peers(model, data, rounds)
        start_up(model)


@app.command()
def chat(data: Data, models: list[str], rounds: int = 20) -> None:
    """Models with acts, such as `default` and `large`, beside transformers. Then start-up and memory."""
    from benchmarks.answering import start_up
    from benchmarks.chat import against_transformers

    for model in models:
        against_transformers(model, data, rounds)
        start_up(Path(model), rounds=3)


@app.command()
def support(data: Data, models: list[Path], replies: int = 40) -> None:
    """Models with a memory: whole replies, and completions beside phrase lookup."""
    from benchmarks.support import against_phrase_lookup

    for model in models:
        against_phrase_lookup(model, data, replies)


@app.command()
def neighbours(data: Data, model: Path, count: int = 200) -> None:
    """How often rounding makes a reply depend on its batch."""
    from benchmarks import answering

    answering.neighbours(model, data, count)


@app.command()
def training(data: Data, rounds: int = 8) -> None:
    """Beside a plain transformers loop, and self-separation beside the literal pass."""
    from benchmarks.training import against_a_plain_loop, self_separation

    against_a_plain_loop(data, rounds)
    self_separation(data, rounds)


@app.command()
def scaling(data: Data, smallest: int = 100_000, largest: int = 1_000_000) -> None:
    """Time and memory for two numbers of turns."""
    from benchmarks.scaling import growth

    growth(data, [smallest, largest])


@app.command()
def serving(data: Data, model: Path, clients: int = 32, seconds: float = 30) -> None:
    """Waits, errors and memory under concurrent clients."""
    from benchmarks.serving import under_load

    under_load(model, data, clients, seconds)


if __name__ == "__main__":
    app()

"""What a run shows and logs as it goes."""

import io
import json
import math
from collections import Counter
from pathlib import Path
from typing import Self

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from torch import Tensor

from rejoinder.model.base import Losses
from rejoinder.model.batch import Batch
from rejoinder.model.losses import contrastive_loss

# The figures on the terminal, with their formats. The log has all of them.
_SHOWN = {"perplexity": ".1f", "kl": ".1f", "matching": ".2f", "error": ".3f"}
_MAX_SHOWN_PERPLEXITY = 1e5
_MAX_NATS_PER_TOKEN = 50  # so that a perplexity never overflows


class Tally:
    """Loss terms and code use, summed over some batches. They stay on the device until they are asked for."""

    def __init__(self) -> None:
        self.replies = 0
        self.tokens = 0
        self.totals: dict[str, Tensor] = {}
        self.codes: list[Tensor] = []
        self.nlls: list[Tensor] = []
        self.chance_losses: list[Tensor] = []  # the contrastive loss of guessing among each batch's replies

    def add(self, losses: Losses, batch: Batch) -> None:
        self.replies += len(batch.rows)
        self.tokens += batch.reply_tokens
        for name, values in losses.terms.items():
            self.totals[name] = self.totals.get(name, 0) + values.detach().sum()
        if losses.codes is not None:
            self.codes.append(losses.codes)
        if losses.nll is not None:
            self.nlls.append(losses.nll.detach().sum())
        if "contrastive" in losses.terms:
            guesses = torch.zeros(len(batch.rows), len(batch.all_replies.ids), device=batch.rows.device)
            self.chance_losses.append(contrastive_loss(guesses, batch).sum())

    def loss(self, weights: dict[str, float]) -> float:
        """Give the weighted loss per token."""
        return sum(weights[name] * total.item() for name, total in self.totals.items()) / self.tokens

    @property
    def perplexity(self) -> float:
        """It is 0 for a model that gives no likelihood, such as a matcher."""
        nll = float(sum(self.nlls))
        return math.exp(min(nll / self.tokens, _MAX_NATS_PER_TOKEN)) if nll else 0.0

    def figures(self) -> dict[str, float]:
        """The loss terms are in nats per reply."""
        figures = {name: total.item() / self.replies for name, total in self.totals.items()}
        figures["tokens_per_reply"] = self.tokens / self.replies
        if self.chance_losses:
            figures["contrastive_chance"] = float(sum(self.chance_losses)) / self.replies
        uses = Counter(code for part in self.codes for code in part.tolist())
        if uses:
            entropy = -sum(count / self.replies * math.log(count / self.replies) for count in uses.values())
            figures["codes_used"] = len(uses)
            figures["effective_codes"] = math.exp(entropy)
        perplexity = self.perplexity
        if perplexity:
            figures["perplexity"] = perplexity
        return figures


class Monitor:
    """A progress bar on a terminal, a line per validation anywhere, and a log of JSON lines."""

    def __init__(self, log: Path | None, log_bytes: int, console: Console) -> None:
        """`log_bytes` is the log's length at the checkpoint. Later lines are cut, since their steps are taken again."""
        self.console = console
        self.log = log.open("ab") if log else io.BytesIO()
        self.log.truncate(min(log_bytes, self.log.tell()))
        self.log.seek(0, io.SEEK_END)
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
        self.bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.task = self.bar.add_task("", total=1.0)
        self.status = ""

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.stop()
        self.log.close()

    def show(self, step: int, seconds: float, progress: float) -> None:
        left = round(seconds * (1 - progress) / progress) if progress else 0
        self.status = f"step {step:,}, {left // 60}:{left % 60:02} left"
        self.bar.update(self.task, completed=progress, description=self.status)

    def record(self, split: str, step: int, seconds: float, figures: dict[str, float]) -> None:
        rounded = {name: round(value, 4) if math.isfinite(value) else None for name, value in figures.items()}
        line = json.dumps({"split": split, "step": step, "seconds": round(seconds, 1)} | rounded)
        self.log.write(f"{line}\n".encode())
        self.log.flush()
        if split == "valid":
            self.console.print(f"{self.status}: validation {format_figures(figures)}")


def format_figures(figures: dict[str, float]) -> str:
    """A perplexity is charged the whole KL, and is absurd until that is trained down. It is left out meanwhile."""
    shown = {name: figures[name] for name in _SHOWN if name in figures}
    if "kl" in shown and shown.get("perplexity", 0) > _MAX_SHOWN_PERPLEXITY:
        del shown["perplexity"]
    return ", ".join(f"{name} {value:{_SHOWN[name]}}" for name, value in shown.items())

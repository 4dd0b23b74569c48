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
_LARGEST_SHOWN = 1e5  # a perplexity is charged the whole KL, and is absurd while that is not yet trained down


class Tally:
    """Loss terms and code use, summed over some batches. They stay on the device until they are asked for."""

    def __init__(self) -> None:
        self.totals: dict[str, Tensor] = {}
        self.codes, self.nlls = list[Tensor](), list[Tensor]()
        self.replies = self.tokens = 0
        self.chance_losses = list[Tensor]()  # of guessing among the batch's replies, for the contrastive loss

    def add(self, losses: Losses, batch: Batch) -> None:
        for name, values in losses.terms.items():
            self.totals[name] = self.totals.get(name, 0) + values.detach().sum()
        self.codes += [] if losses.codes is None else [losses.codes]
        self.nlls += [] if losses.nll is None else [losses.nll.detach().sum()]
        self.replies += len(values)
        self.tokens += batch.reply_tokens
        if "contrastive" in losses.terms:
            guesses = torch.zeros(len(batch.rows), len(batch.whole_replies.ids), device=batch.rows.device)
            self.chance_losses.append(contrastive_loss(guesses, batch).sum())

    def loss(self, weights: dict[str, float]) -> float:
        return sum(weights[name] * total.item() for name, total in self.totals.items()) / self.tokens

    def figures(self) -> dict[str, float]:
        """Terms are in nats per reply."""
        figures = {name: total.item() / self.replies for name, total in self.totals.items()}
        figures["tokens_per_reply"] = self.tokens / self.replies
        if self.chance_losses:
            figures["contrastive_chance"] = float(sum(self.chance_losses)) / self.replies
        if codes := Counter(code for part in self.codes for code in part.tolist()):
            entropy = -sum(n / self.replies * math.log(n / self.replies) for n in codes.values())
            figures |= {"codes_used": len(codes), "effective_codes": math.exp(entropy)}
        nll = float(sum(self.nlls))
        return figures | ({"perplexity": math.exp(min(nll / self.tokens, 50))} if nll else {})


class Monitor:
    """A progress bar on a terminal, a line per validation anywhere, and a log of JSON lines."""

    def __init__(self, log: Path | None, log_bytes: int, console: Console) -> None:
        self.console, self.log = console, log.open("ab") if log else io.BytesIO()
        self.log.truncate(min(log_bytes, self.log.tell()))  # steps after the checkpoint will be taken again
        self.log.seek(0, 2)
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
        self.log.write(
            f"{json.dumps({'split': split, 'step': step, 'seconds': round(seconds, 1)} | rounded)}\n".encode()
        )
        self.log.flush()
        if split == "valid":
            shown = [
                f"{name} {figures[name]:{form}}"
                for name, form in _SHOWN.items()
                if name in figures and not ("kl" in figures and name == "perplexity" and figures[name] > _LARGEST_SHOWN)
            ]
            self.console.print(f"{self.status}: validation {', '.join(shown)}")

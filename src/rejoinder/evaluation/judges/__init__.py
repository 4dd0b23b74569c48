"""Learned judges, which rate a reply from its context alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from rejoinder.extras import needing_extra


class Judge(Protocol):
    signature: str
    identity: str  # differs between any two judges

    def rate(self, pairs: Sequence[tuple[Sequence[str], str]]) -> dict[str, list[float]]:
        """One or more named ratings for each context and reply."""


def load_judge(name: str) -> Judge:
    """`name` is `dialogrpt`, `dialogrpt:PREFIX` for its five models under other names, or a `train-judge` folder."""
    with needing_extra("A judge"):
        from rejoinder.evaluation.judges.dialogrpt import HUB_PREFIX, DialogRpt
        from rejoinder.evaluation.judges.roberta import RobertaJudge

    kind, _, prefix = name.partition(":")
    return DialogRpt(prefix or HUB_PREFIX) if kind == "dialogrpt" else RobertaJudge.load(Path(name))

"""The time that a model with a memory takes for whole replies and for completions, the latter beside phrase lookup."""

import time
from pathlib import Path

import numpy as np

from rejoinder import Responder
from rejoinder.evaluation.baselines import KnownReplies, PhraseLookup
from rejoinder.evaluation.cases import make_cases
from rejoinder.evaluation.eval_set import recorded_training_data
from rejoinder.evaluation.keystrokes import completions_of, type_reply
from rejoinder.readers import read_dialogues
from rejoinder.suggest.types import Request


def against_phrase_lookup(model: Path, data: Path, replies: int) -> None:
    """The peer neither scrubs, screens nor filters. The two type each reply in turn."""
    responder = Responder.load(model)
    config = responder.model.config
    cases = make_cases(read_dialogues([data]), config.repliers, replies)
    peer = PhraseLookup(KnownReplies(recorded_training_data(model, config.run, [])))
    responder.suggest("Hello", prefix="Hi ")  # some parts are made on first use
    answer_waits: list[float] = []
    completion_waits: list[float] = []
    lookup_waits: list[float] = []
    for case in cases:
        began = time.perf_counter()
        next(responder.answer([case], Request()))
        answer_waits.append(time.perf_counter() - began)
        completion_waits += type_reply(case, completions_of(responder)).waits
        lookup_waits += type_reply(case, peer).waits
    print(f"\n| {model.name} | median ms | 90th percentile |\n|---|---|---|")
    rows = {"Three whole replies": answer_waits, "A completion": completion_waits, "Phrase lookup": lookup_waits}
    for name, waits in rows.items():
        median, slow = 1000 * np.quantile(waits, [0.5, 0.9])
        print(f"| {name} | {median:.1f} | {slow:.1f} |")

"""The `compare` command."""

import json
from dataclasses import asdict

import rejoinder
from rejoinder.cli.options import (
    BleuOrder,
    Data,
    First,
    Json,
    Judges,
    Limit,
    Protocol,
    ReplyAs,
    Second,
    Seed,
    Smoothing,
    Train,
    Vectors,
    given,
)
from rejoinder.cli.terminal import printable


def compare(
    data: Data,
    first: First,
    second: Second,
    protocol: Protocol = "default",
    train: Train = None,
    reply_as: ReplyAs = None,
    limit: Limit = 1000,
    seed: Seed = 0,
    judge: Judges = None,
    vectors: Vectors = None,
    smoothing: Smoothing = None,
    bleu_order: BleuOrder = None,
    as_json: Json = False,
) -> None:
    """Test whether one system beats another, with a paired bootstrap."""
    from rejoinder.evaluation.layout import comparison_text

    comparison = rejoinder.compare(
        data,
        first,
        second,
        train=train,
        reply_as=reply_as or (),
        limit=limit,
        seed=seed,
        protocol=protocol,
        **given(judge=judge, vectors=vectors, smoothing=smoothing, bleu_order=bleu_order),
    )
    print(json.dumps(asdict(comparison)) if as_json else printable(comparison_text(comparison)))

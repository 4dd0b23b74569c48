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
    from rejoinder.evaluation.document import Table, figure, with_margin
    from rejoinder.evaluation.layout import label, signature_table

    options = given(
        train=train, reply_as=reply_as, judge=judge, vectors=vectors, smoothing=smoothing, bleu_order=bleu_order
    )
    found = rejoinder.compare(data, first, second, protocol=protocol, limit=limit, seed=seed, **options)
    if as_json:
        print(json.dumps(asdict(found)))
        return
    rows = [
        [label(name), figure(each.first), figure(each.second), with_margin(each.lead, signed=True), f"{each.p:.3f}"]
        for name, each in found.figures.items()
    ]
    tables = (
        Table(["", "first", "second", "lead", "p"], rows),
        signature_table({name: each.signature for name, each in found.figures.items()}),
    )
    intro = f"{found.contexts:,} contexts. Leads have 95% intervals; p is not corrected for the number of figures."
    print(printable("\n\n".join([intro, *(table.as_text() for table in tables), *found.notes])))

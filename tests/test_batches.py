"""Batches of pairs hold every pair once, with little padding, and lengths do not give a reply's context away."""

import random

import numpy as np
import pytest
import torch

from rejoinder.model.batch import HOST
from rejoinder.training.batches import PairBatches
from rejoinder.training.examples import Example, Span

PAIRS, TOKENS = 6000, 1024


@pytest.mark.parametrize("seed", range(2))
def test_an_epoch_of_pairs(seed):
    rng = random.Random(seed)
    lengths = [(rng.randint(3, 48), rng.randint(2, 40)) for _ in range(PAIRS)]
    examples = [
        Example([5] * (context + reply), [Span(context, context + reply, number)])
        for number, (context, reply) in enumerate(lengths)
    ]
    pairs = PairBatches(examples, torch.zeros(PAIRS, dtype=torch.long), TOKENS, seed)
    batches = pairs.sample(pairs.per_epoch * TOKENS, HOST)
    assert sorted(number for batch in batches for number in batch.numbers.tolist()) == list(range(PAIRS))

    sizes = [batch.contexts.ids.numel() + batch.replies.ids.numel() for batch in batches]
    assert max(sizes) <= TOKENS
    assert sum(map(sum, lengths)) > 0.85 * sum(sizes)

    contexts = torch.cat([batch.starts - batch.starts.float().mean() for batch in batches])
    replies = torch.cat([batch.replies.lengths - batch.replies.lengths.float().mean() for batch in batches])
    assert abs(np.corrcoef(contexts, replies)[0, 1]) < 0.1

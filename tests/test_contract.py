"""What holds for the network of every recipe. Decoding a token at a time is checked against the training pass."""

import pytest
import torch
from toys import CPU, NETWORKS, batch_of, random_system

from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.padded import Padded

PAIRS = [([0, 5, 6, 1, 7, 8, 9, 1], [8, 9, 1]), ([0, 9, 1], [10, 11, 12, 13, 1]), ([0, 20, 21, 1], [30, 1])]
SYSTEMS = [(name, {}) for name in NETWORKS] + [("cvae", {"backbone.decoder_reads_context": True})]
every_system = pytest.mark.parametrize(("recipe", "settings"), SYSTEMS)


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def decoded(system, pairs, code, noise):
    """Returns each reply's log-probability under z from the prior. Rows leave the batch as their replies end."""
    replies = [reply for _, reply in pairs]
    state = system.read(Padded.of([context for context, _ in pairs], CPU))
    state.begin(torch.arange(len(pairs)), torch.full((len(pairs),), code), noise.expand(len(pairs), -1))
    live = list(range(len(pairs)))  # the pair in each row
    totals = [0.0] * len(pairs)
    for step in range(max(map(len, replies))):
        log_probs, _ = state.log_probs()
        for row, pair in enumerate(live):
            totals[pair] += log_probs[row, replies[pair][step]].item()
        rows = [row for row, pair in enumerate(live) if step + 1 < len(replies[pair])]
        live = [live[row] for row in rows]
        if live:
            state.advance(torch.tensor(rows), torch.tensor([replies[pair][step] for pair in live]))
    return torch.tensor(totals)


@every_system
def test_cached_decoding_in_a_batch_equals_scoring_each_whole_reply(recipe, settings, monkeypatch):
    """So a token's probability depends on no later token, no padding and no neighbour."""
    system = random_system(recipe, settings)
    noise = torch.randn(1, system.noise_size)
    code = min(system.code_count - 1, 2)
    monkeypatch.setattr(Gaussian, "sample", lambda self, noise: noise + 0 * self.mean)  # the same z on both sides
    whole = [system.evidence(batch_of([pair]), noise).log_likelihood[0, code] for pair in PAIRS]
    torch.testing.assert_close(decoded(system, PAIRS, code, noise), torch.stack(whole), atol=1e-3, rtol=1e-4)


@every_system
def test_a_prior_draw_does_not_depend_on_the_batch(recipe, settings):
    system = random_system(recipe, settings)
    noise = torch.randn(1, system.noise_size)
    code = min(system.code_count - 1, 2)
    alone = torch.cat([decoded(system, [pair], code, noise) for pair in PAIRS])
    torch.testing.assert_close(decoded(system, PAIRS, code, noise), alone, atol=1e-3, rtol=1e-4)
    if system.noise_size:
        assert not torch.allclose(decoded(system, PAIRS, code, -noise), alone)


@every_system
def test_losses_do_not_depend_on_padding(recipe, settings, monkeypatch):
    system = random_system(recipe, settings)
    monkeypatch.setattr(Gaussian, "sample", lambda self, noise=None: self.mean)
    together = system(batch_of(PAIRS)).terms
    alone = [system(batch_of([pair])).terms for pair in PAIRS]
    about_the_batch = {"contrastive", "selection", "relaxed_kl", "code_usage"}
    if recipe == "ivae":
        about_the_batch.add("kl")
    assert "reply" in together
    for name in together.keys() - about_the_batch:
        torch.testing.assert_close(together[name], torch.cat([terms[name] for terms in alone]), atol=1e-3, rtol=1e-4)

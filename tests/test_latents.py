"""The latents and the losses of CHVT and of the everyday system."""

import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from toys import CPU, TOY, batch_of, random_system

from rejoinder import Responder
from rejoinder.experiments.plan import load_paper
from rejoinder.model.latents.gaussian import Gaussian, TokenGaussians
from rejoinder.model.losses import Contrast, relaxed_kl
from rejoinder.model.padded import Padded
from rejoinder.recipes.loading import load_recipe
from rejoinder.suggest.types import Request
from rejoinder.training.optimisers import orthogonalise
from rejoinder.training.schedule import loss_weights
from rejoinder.training.trainer import Stepper

PAIRS = [([0, 5, 6, 7, 3], [8, 9, 1]), ([0, 9, 3], [10, 11, 12, 13, 1]), ([0, 20, 21, 3], [30, 1])]


@pytest.mark.parametrize("seed", range(5))
def test_gaussian_maths_agrees_with_torch(seed):
    torch.manual_seed(seed)
    q, p = (Gaussian(torch.randn(4, 6), torch.randn(4, 6)) for _ in range(2))
    q_normal, p_normal = (Normal(g.mean, (g.log_variance / 2).exp()) for g in (q, p))
    z = q.sample()
    torch.testing.assert_close(q.kl(p), kl_divergence(q_normal, p_normal).sum(-1))
    torch.testing.assert_close(q.log_ratio(p, z), (q_normal.log_prob(z) - p_normal.log_prob(z)).sum(-1))
    torch.testing.assert_close(q.sample(torch.ones(4, 6)), q_normal.mean + q_normal.stddev)


def test_additive_mixing_averages_means_and_multiplies_variances_over_context_tokens_only():
    torch.manual_seed(0)
    gaussians = TokenGaussians(4, first_gain=1.0)
    states = torch.randn(2, 7, 4)
    contexts = Padded.of([[1] * 3, [1] * 5], CPU)
    means, log_variances = gaussians.recognition_network(states[0, :3]).chunk(2, dim=-1)
    mixed = gaussians.posterior(states, contexts)
    torch.testing.assert_close(mixed.mean[0], means.mean(0))
    torch.testing.assert_close(mixed.log_variance[0].exp(), (log_variances.exp() ** (1 / 3)).prod(0))


def test_only_the_code_with_the_least_loss_is_trained():
    system = random_system("chvt", {"latent.gaussian": False})
    pair = batch_of(PAIRS[:1])
    each = -system.evidence(pair, torch.zeros(1, 0)).log_likelihood[0]
    losses = system(pair)
    losses.terms["reply"].sum().backward()
    torch.testing.assert_close(losses.terms["reply"][0], each.min())
    assert system.codes.weight.grad.any(1).nonzero().tolist() == [[each.argmin()]] == [losses.codes.tolist()]


def test_dropout_does_not_pick_the_winners():
    system = random_system("chvt", {"latent.gaussian": False, "backbone.dropout": 0.5}).train()
    memory = torch.randn(3, 4, 32)
    replies = batch_of(PAIRS).replies
    first, second = (system.nll_per_code(replies, memory, torch.ones(3, 4).bool()) for _ in range(2))
    assert torch.equal(first, second) and system.backbone.training


def test_chvt_with_one_zero_code_is_a_plain_cvae():
    hybrid = random_system("chvt", {"latent.codes": 1})
    plain = random_system("chvt", {"latent.codes": 0})
    torch.nn.init.zeros_(hybrid.codes.weight)
    plain.load_state_dict(hybrid.state_dict(), strict=False)
    terms = []
    for system in (hybrid, plain):
        torch.manual_seed(1)
        terms.append(system(batch_of(PAIRS)).terms)
    assert terms[0].keys() == {"reply", "kl"}  # and no bag-of-words loss
    torch.testing.assert_close(*terms)


def test_the_papers_protocol_ranks_chvt_by_the_inner_product_of_encodings():
    system = random_system("chvt")
    context, reply = (Padded.of([ids], CPU) for ids in PAIRS[0])
    expected = system.backbone.encode(context)[0].mean(0) @ system.backbone.encode(reply)[0].mean(0)
    torch.testing.assert_close(system.read(context).fit(system.encode_replies(reply))[0, 0], expected)
    (entry,) = (entry for entry in load_paper("sun").entries if entry.name == "chvt")
    assert entry.paper_reply == {"reply.choice": "fit", "reply.z_temperature": 1}


def test_the_relaxed_kl_forgives_eta_over_n():
    posterior = Gaussian(torch.tensor([[1.0, 0.0], [3.0, 0.0]], requires_grad=True), torch.full((2, 2), math.log(4)))
    relaxed = relaxed_kl(torch.tensor([5.0, 0.1]), posterior, replies_per_context=4)
    torch.testing.assert_close(relaxed, torch.tensor([5 - math.log(1 + 3 * (2 / 2) ** 2) / 2, 0.0]))
    assert not relaxed.requires_grad


def test_the_kl_is_annealed_and_the_relaxed_one_takes_its_place():
    plain = load_recipe("chvt-rkl", {"loss.relaxed_kl_replies": 0}).loss
    relaxed = load_recipe("chvt-rkl").loss
    assert [loss_weights(plain, progress)["kl"] for progress in (0, 0.25, 1)] == [0, 0.25, 1]
    assert (loss_weights(relaxed, 0.25)["kl"], loss_weights(relaxed, 0.25)["relaxed_kl"]) == (0, 0.25)


@pytest.mark.parametrize("allowance", [0.5, 1e4])
def test_nats_within_the_allowance_cost_a_tenth(allowance):
    recipe = load_recipe("chvt", TOY | {"loss.kl_allowance": allowance})
    terms = Stepper(random_system("chvt"), recipe).forward(batch_of(PAIRS)).terms
    weights = loss_weights(recipe.loss, 1)
    charged = sum(weights[name] * terms[name] for name in ("kl", "excess_kl"))
    assert 0.5 < terms["kl"].min() <= terms["kl"].max() < 1e4
    torch.testing.assert_close(charged, terms["kl"] - 0.9 * terms["kl"].clamp(max=allowance))


def test_settings_from_nothing_hold_only_without_a_base_and_yield_to_given_ones(tmp_path):
    assert (load_recipe("chvt").latent.scale, load_recipe("bart-hlv").latent.scale) == (0.1, 0.01)
    assert load_recipe("bart-hlv", {"backbone.base": ""}).latent.scale == 0.1
    assert load_recipe("chvt", {"latent.scale": 0.5}).latent.scale == 0.5
    (tmp_path / "own.toml").write_text('extends = "chvt"\n[latent]\nscale = 0.3')
    assert load_recipe(tmp_path / "own.toml").latent.scale == 0.3


@pytest.mark.parametrize("recipe", ["tiny", "transformer", "chvt", "gvt", "tcvae", "plato", "cvae", "rnn-cvae"])
def test_padding_and_neighbours_do_not_change_a_replys_loss(recipe, monkeypatch):
    system = random_system(recipe)
    monkeypatch.setattr(Gaussian, "sample", lambda self, noise=None: self.mean)
    alone = torch.cat([system(batch_of([pair])).nll for pair in PAIRS])
    torch.testing.assert_close(system(batch_of(PAIRS)).nll, alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("recipe", "settings"), [("tiny", {"latent.gaussian": True}), ("chvt", {})])
def test_the_posterior_sees_the_reply_and_the_code_prior_does_not(recipe, settings):
    system = random_system(recipe, settings)
    first, second = (
        system.evidence(batch_of([([0, 5, 3], reply)]), torch.zeros(1, system.noise_size)) for reply in ([8, 1], [9, 1])
    )
    assert not torch.isclose(first.kl, second.kl)
    torch.testing.assert_close(first.code_log_prior, second.code_log_prior)


def test_a_copy_of_the_right_reply_is_no_negative():
    torch.manual_seed(0)
    contrast = Contrast(4, 4)
    contexts = torch.randn(3, 4)
    vectors = torch.randn(3, 4)
    scores = contrast(contexts, vectors)
    loss = contrast.loss(contexts, vectors, batch_of([([0], reply) for reply in ([5, 1], [5, 1], [6, 1])]))
    torch.testing.assert_close(loss[0], -scores[0, [0, 2]].log_softmax(0)[0])
    torch.testing.assert_close(loss[2], -scores[2].log_softmax(0)[2])


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_evens_out_singular_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(matrix := torch.randn(shape) * 100, full_matrices=False)
    values = (left.T @ orthogonalise(matrix) @ right.T).diagonal()
    assert values.min() > 0.6 and values.max() < 1.25


def test_at_a_z_temperature_of_0_the_seed_no_longer_matters(trained):
    def replies(temperature):
        responder = Responder.load(trained("cvae"), {"reply.z_temperature": temperature})
        dialogue = responder.with_sides(["My lamp arrived broken."])
        return {text for seed in range(3) for text in next(responder.sample([dialogue], Request(4, seed)))}

    assert len(replies(0)) == 1 < len(replies(30))

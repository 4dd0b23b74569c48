"""The defining properties of Dai et al.'s CVAE and of each of the papers' baselines."""

import math

import pytest
import torch
from torch.nn.functional import cross_entropy
from toys import CPU, TOY, batch_of, random_system, train_toy

from rejoinder import RejoinderError, Responder
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.model.backbones import seq2seq
from rejoinder.model.backbones.hierarchical import split_turns
from rejoinder.model.backbones.injection import InjectedDecoder
from rejoinder.model.losses import Critic
from rejoinder.model.padded import Padded
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.store.folder import load_model
from rejoinder.store.network import round_to_fp16
from rejoinder.suggest.candidates import Job
from rejoinder.suggest.types import Request
from rejoinder.training.adapters import adapt
from rejoinder.training.base_model import load_base
from rejoinder.training.examples import make_examples
from rejoinder.training.optimisers import build_optimisers
from rejoinder.training.schedule import loss_weights

CONTEXT = [0, 5, 6, 1, 7, 1]
REPLY = [8, 9, 10, 1]
OTHER = [8, 9, 20, 1]
PAIR = batch_of([(CONTEXT, REPLY)])
OTHER_PAIR = batch_of([(CONTEXT, OTHER)])
TWO = batch_of([(CONTEXT, REPLY), ([0, 30, 1], [31, 32, 1])])


def reached(system, loss):
    """The names of the weights that a loss gives a gradient to."""
    system.zero_grad()
    loss.sum().backward(retain_graph=True)
    return {name for name, weight in system.named_parameters() if weight.grad is not None and weight.grad.any()}


def parts(names):
    return {name.split(".")[0] for name in names}


@pytest.mark.parametrize("recipe", ["cvae", "rnn-cvae", "gvt", "tcvae"])
def test_the_posterior_sees_the_reply_and_the_prior_does_not(recipe):
    first, second = map(random_system(recipe).encode, (PAIR, OTHER_PAIR))
    assert torch.equal(first.prior.mean, second.prior.mean)
    assert not torch.allclose(first.posterior.mean, second.posterior.mean)


def test_contexts_are_cut_into_their_turns():
    turns, layout = split_turns(Padded.of([CONTEXT, [0, 9, 1, 3]], CPU), end=1)
    assert [row[:n].tolist() for row, n in zip(*turns, strict=True)] == [[5, 6, 1], [7, 1], [9, 1], [3]]
    assert layout.ids.tolist() == [[0, 1], [2, 3]]


def test_cvae_gives_each_layer_one_slot_whose_key_is_its_value():
    backbone = random_system("cvae").backbone
    z = torch.randn(1, 32)
    decoder = backbone.decoder(PAIR.contexts, None, z)
    slots = [(keys[:, :, 0], values[:, :, 0]) for keys, values in decoder.past.values()]
    assert [keys.shape[2] for keys, _ in decoder.past.values()] == [2, 2]  # the slot and the start token
    assert all(torch.equal(*slot) for slot in slots) and not torch.equal(slots[0][0], slots[1][0])
    decoder.logits()[0, 5].backward()
    assert backbone.memory.weight.grad.view(2, -1).any(1).all()


@pytest.mark.parametrize("reads", [False, True])
def test_cvaes_decoder_reads_the_context_only_if_told_to(reads):
    backbone = random_system("cvae", {"backbone.decoder_reads_context": reads}).backbone
    z = torch.randn(1, 32)
    first, second = (backbone.nll(Padded.of([c], CPU), None, z, PAIR.replies) for c in (CONTEXT, [0, 40, 1]))
    assert torch.equal(first, second) != reads


def test_the_contrastive_loss_is_on_the_priors_latent_and_counts_mined_negatives():
    system = random_system("cvae-cl")
    assert parts(reached(system, system(TWO).terms["contrastive"])) == {"backbone", "prior", "predictor"}
    mined = Padded.of([[40, 1], [41, 1], [42, 1], [43, 1]], CPU)
    torch.manual_seed(1)
    losses = system(TWO._replace(negatives=mined)).terms["contrastive"]
    torch.manual_seed(1)
    encoded = system.encode(TWO)
    encoded.posterior.sample()
    predicted = system.predictor(encoded.prior.sample())[1] / 32**0.5
    scores = torch.cat([encoded.states[1], system.backbone.encode_turns(mined)[2:]]) @ predicted
    torch.testing.assert_close(losses[1], -scores.log_softmax(0)[1])
    assert load_recipe("cvae-cl").loss.contrastive == 0.5 and "contrastive" not in random_system("cvae")(TWO).terms


def test_a_threshold_frees_each_unit_of_a_cvaes_z():
    optimus = {"loss.kl_delay": 0.25, "loss.kl_anneal": 0.25, "loss.kl_threshold": 0.1, "loss.kl_allowance": 0}
    loss = load_recipe("cvae", optimus).loss
    system = random_system("cvae", optimus)
    assert [loss_weights(loss, share)["free_bits_kl"] for share in (0.2, 0.375, 0.6)] == [0, 0.5, 1]
    prior, posterior, _ = system.encode(PAIR)
    expected = sum(max(kl - 0.1, 0) for kl in posterior.kl_per_unit(prior)[0].tolist())
    assert system(PAIR).terms["free_bits_kl"].item() == pytest.approx(expected) and loss_weights(loss, 1)["kl"] == 0


def test_gpt2_ends_each_turn_with_one_token_and_learns_the_reply_and_its_end(trained):
    model = load_model(trained("gpt2"))
    dialogue = Dialogue((Turn("user", "Hi", False), Turn("assistant", "Yes")))
    (example,) = make_examples([dialogue], model.tokenizer, model.config.recipe.backbone)
    context = [model.tokenizer.marks.start, *model.tokenizer.encode("Hi")]
    reply = model.tokenizer.encode("Yes")
    assert example.tokens == context + reply and Responder(model).context(dialogue.turns[:1]) == context
    logits = model.system.backbone.network(input_ids=torch.tensor([example.tokens])).logits[0, len(context) - 1 : -1]
    expected = cross_entropy(logits, torch.tensor(reply), reduction="sum")
    torch.testing.assert_close(model.system(batch_of([(context, reply)])).terms["reply"][0], expected)


def test_rnn_cvae_has_no_transformer_and_its_bag_of_words_ignores_order():
    system = random_system("rnn-cvae")
    vector = torch.randn(1, 64 + 200)
    assert not any("attention" in name for name, _ in system.named_modules())
    in_order, shuffled, other = (system.bag_of_words(vector, Padded.of([r], CPU)) for r in (REPLY, REPLY[::-1], OTHER))
    assert torch.allclose(in_order, shuffled) and not torch.allclose(in_order, other)


def test_a_trained_critic_finds_the_kl():
    torch.manual_seed(0)
    critic = Critic(1, 0)
    nothing = torch.zeros(4000, 0)
    optimiser = torch.optim.Adam(critic.parameters(), 3e-3)
    for _ in range(200):
        optimiser.zero_grad()
        critic.loss(torch.randn(500, 1) + 1, torch.randn(500, 1), nothing[:500]).backward()
        optimiser.step()
    assert critic(torch.randn(4000, 1) + 1, torch.randn(4000, 1), nothing).mean().item() == pytest.approx(0.5, abs=0.08)


def test_ivaes_critic_and_samplers_each_learn_from_their_own_loss():
    system = random_system("ivae")
    optimiser = torch.optim.Adam(system.critic.parameters(), 1e-3)
    for _ in range(20):  # until the estimate is positive, it moves nothing
        system.zero_grad()
        system(TWO).critic().backward()
        optimiser.step()
    losses = system(TWO)
    assert parts(reached(system, losses.critic())) == {"critic"}
    assert parts(reached(system, losses.terms["kl"])) == {"prior", "posterior"}
    optimisers = build_optimisers(system, load_recipe("ivae").training)
    *main, adversary = ({w for group in optimiser.param_groups for w in group["params"]} for optimiser in optimisers)
    assert adversary == set(system.critic.parameters()) == set(system.parameters()).difference(*main)


def test_gvt_adds_z_to_the_start_token_only_and_anneals_by_tanh():
    system = random_system("gvt")
    loss = load_recipe("gvt").loss
    first, second = (system.inputs(PAIR.replies, torch.randn(1, 32))[0] for _ in range(2))
    assert (first != second).any(1).tolist() == [True, False, False, False]
    assert [loss_weights(loss, share)["kl"] for share in (0.25, 0.5)] == pytest.approx([math.tanh(-1.5) + 1, 1])


def test_svt_has_a_latent_per_position_whose_posterior_alone_looks_ahead():
    first, second = map(random_system("svt").encode, (PAIR, OTHER_PAIR))
    differs = [(a.mean != b.mean).view(4, 32).any(1).tolist() for a, b in zip(first[:2], second[:2], strict=True)]
    assert differs == [[False, False, False, True], [True] * 4]


@pytest.mark.parametrize("way", ["input", "attention", "output", None])
def test_each_of_tcvaes_injections_works_alone(way):
    system = random_system("tcvae", {f"latent.into_{each}": each == way for each in ("input", "attention", "output")})
    decoder = InjectedDecoder(system.stack, system.prompt(Padded.of([CONTEXT] * 2, CPU), torch.randn(2, 32)))
    shifts = [decoder.logits().diff(dim=0)]
    decoder.advance(torch.arange(2), torch.tensor([8, 8]))
    shifts.append(decoder.logits().diff(dim=0))
    assert (shifts[0].abs().max() > 1e-4) == (way is not None)
    assert torch.allclose(*shifts, atol=1e-4) == (way in ("output", None))


def test_platos_context_sees_the_reply_only_when_recognising():
    system = random_system("plato")
    code = torch.randn(1, 32)
    pairs = (PAIR, OTHER_PAIR)
    before = len(CONTEXT) + 1
    writing = [system.stack.read(system.prompt(p.contexts, code), p.replies)[0][:, :before] for p in pairs]
    recognising = [system.read_all(p.contexts, p.replies)[:, :before] for p in pairs]
    assert torch.allclose(*writing, atol=1e-5) and not torch.allclose(*recognising, atol=1e-3)
    other_context = system.stack.read(system.prompt(Padded.of([[*CONTEXT[:-2], 9, 1]], CPU), code))[0]
    assert not torch.allclose(writing[0][:, 0], other_context[:, 0], atol=1e-3)  # the latent's place sees ahead
    assert system.train()(TWO).terms.keys() == {"reply", "bag_of_words", "selection", "code_usage"}
    assert "recogniser" in parts(reached(system, system(TWO).terms["reply"]))  # through the Gumbel-softmax


@pytest.mark.parametrize(("first_logit", "expected"), [(0, 0), (100, math.log(20))])
def test_platos_code_usage_is_the_kl_of_a_batchs_codes_from_uniform(first_logit, expected):
    system = random_system("plato")
    with torch.no_grad():
        system.recogniser.weight.zero_()
        system.recogniser.bias.zero_()
        system.recogniser.bias[0] = first_logit
    assert system(TWO).terms["code_usage"].tolist() == pytest.approx([expected] * 2, abs=1e-5)


def test_plato_answers_with_what_its_selector_likes_best(trained):
    responder = Responder.load(trained("plato"))
    turns = (Turn("user", "Where is my lamp?"),)
    (pool,) = responder._generator.propose([Job(responder.context(turns), responder.settings, 0, raw=True)])
    best = max(pool.candidates, key=lambda candidate: candidate.fit)
    assert len(pool.candidates) == 20 and next(responder.sample([Dialogue(turns)], Request(1))) == [best.text]
    system = responder.model.system
    context = Padded.of([responder.context(turns)], CPU)
    fit = system.read(context).fit_to(0, PAIR.replies, None)
    torch.testing.assert_close(fit, system.select(context, PAIR.replies))


def test_plato_hlv_adds_one_z_to_each_code():
    hybrid = random_system("plato-hlv")
    plain = random_system("plato")
    noise = torch.randn(1, 32)
    state = hybrid.state_dict()
    z = hybrid.gaussians.posterior(hybrid.read_all(PAIR.contexts, PAIR.replies)[:, 1:], PAIR.contexts).sample(noise)
    plain.load_state_dict(state | {"codes.weight": state["codes.weight"] + z}, strict=False)
    torch.testing.assert_close(hybrid.evidence(PAIR, noise).log_likelihood, plain.evidence(PAIR, noise).log_likelihood)


@pytest.mark.parametrize("kind", ["bart", "t5"])
def test_bart_hlv_is_the_stock_model_on_a_shifted_memory(make_base, kind):
    recipe = load_recipe("bart-hlv", TOY | {"backbone.base": str(make_base(kind)), "latent.gaussian": False})
    networks, tokenizer = load_base(recipe.backbone)
    system = build_system(recipe, networks, tokenizer).eval()
    stock = networks.main
    memory = stock.get_encoder()(torch.tensor([CONTEXT])).last_hidden_state + 0.01 * system.codes.weight[3]
    inputs = torch.tensor([{"bart": [1, 0], "t5": [0]}[kind] + REPLY[:-1]])
    logits = stock(encoder_outputs=(memory,), decoder_input_ids=inputs).logits[0, -len(REPLY) :]
    expected = -cross_entropy(logits, PAIR.replies.ids[0], reduction="sum")
    torch.testing.assert_close(system.evidence(PAIR, torch.zeros(1, 0)).log_likelihood[0, 3], expected)


@pytest.mark.parametrize(
    ("recipe", "kind", "extra"),
    [
        ("bart-hlv", "t5", {}),
        ("bart", "t5", {"tie_word_embeddings": False}),
        ("plato-hlv", "bert", {}),
        ("tcvae", "gpt2", {}),
        ("cvae-cl", "llama", {}),
    ],
)
def test_other_bases_train_and_load_as_they_were_saved(tmp_path, log, make_base, stand_ins, recipe, kind, extra):
    settings = stand_ins(recipe) | {"backbone.base": str(make_base(kind, **extra)), "backbone.frozen_share": 0.5}
    train_toy(log, tmp_path, recipe, settings)
    stock = load_base(load_recipe(recipe, TOY | settings).backbone)[0].main
    round_to_fp16(stock)  # as training does before it saves a model with a base
    base = stock.state_dict()
    system = load_model(tmp_path).system
    ours = next(network for network in system.networks() if network.state_dict().keys() == base.keys()).state_dict()
    changed = [name for name, weight in base.items() if not torch.equal(weight, ours[name])]
    assert changed and not any(
        ".0." in name.split("layer.")[0] or "embed" in name or "lm_head" in name for name in changed
    )


def test_the_bag_of_words_loss_is_a_setting_of_chvt():
    assert "bag_of_words" in random_system("chvt", {"loss.bag_of_words": 1})(TWO).terms


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("gvt", {"latent.codes": 4}, "latent.codes does not go"),
        ("plato", {"latent.codes": 0}, "needs latent.codes"),
        ("tiny", {"latent.form": "implicit"}, "does not go with a causal"),
        ("tiny", {"loss.hard_negatives": 2}, "hard_negatives does not go"),
        ("gcl", {"latent.codes": 2}, "exact likelihoods"),
        ("rnn-cvae", {"backbone.base": "x"}, "cannot start from a base"),
    ],
)
def test_a_setting_that_a_system_would_ignore_is_refused(recipe, settings, message):
    with pytest.raises(RejoinderError, match=message):
        load_recipe(recipe, settings)


@pytest.mark.parametrize("adapted", [False, True])
def test_scoring_all_codes_with_shared_keys_equals_a_pass_for_each(adapted, monkeypatch):
    system = random_system("chvt")
    if adapted:
        adapt(system.networks(), BackboneSettings(frozen_share=0))
    for weight in system.eval().parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    monkeypatch.setattr(seq2seq, "_TOKENS_AT_ONCE", 7 * system.code_count)
    batch = batch_of([([0, *range(5, 7 + n)], [*range(20, 20 + 3 * n % 5), 1]) for n in range(6)])
    memory = system.backbone.encode(batch.contexts)
    mask = batch.contexts.mask
    each = [system.backbone.nll(batch.replies, memory + system.scale * code, mask) for code in system.codes.weight]
    torch.testing.assert_close(system.nll_per_code(batch.replies, memory, mask), torch.stack(each, dim=1))

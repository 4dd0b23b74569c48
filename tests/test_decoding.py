"""The cached, batched decoders against loops that run the whole model afresh for every token."""

import random

import numpy as np
import pytest
import torch
from toys import CPU, batch_of, random_system
from transformers import AutoModelForCausalLM

from rejoinder.engine.torch_engine import TorchEngine
from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder
from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.suggest.beams import beam_search
from rejoinder.suggest.decoding import DecodeSpec, GenerationConfig, decode, top_k
from rejoinder.training.base_model import load_base

CONTEXTS = [[0, 5, 6, 7, 8, 9, 3], [0, 9, 3], [0, 11, 12, 13, 3]]
END = 1
# With few tokens allowed, replies end at different steps.
CONFIG = GenerationConfig(END, banned=np.array([0, 2, 3, *range(9, 260)]), max_tokens=6, temperature=2.0, top_k=4)
SYSTEMS = [("tiny", {}), ("pretrained", {"latent.gaussian": True}), ("transformer", {}), ("chvt", {})]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def next_token(system, spec, written):
    """Log-probabilities under the spec's latent, and those by which candidates are compared."""
    context = torch.tensor([CONTEXTS[spec.context_index]])
    network = system.backbone.network
    if network.config.is_encoder_decoder:
        memory = network.get_encoder()(context).last_hidden_state
        if system.gaussians:
            mean, log_variance = system.gaussians.prior_network(memory[0]).mean(0).chunk(2)
            z = mean + (log_variance / 2).exp() * torch.tensor(spec.noise)
            memory = memory + system.scale * (z + system.codes.weight[spec.code])
        logits = network(encoder_outputs=(memory,), decoder_input_ids=torch.tensor([[0, *written]])).logits
        return (logits[0, -1].log_softmax(0),) * 2
    states = network.model(torch.tensor([CONTEXTS[spec.context_index] + written])).last_hidden_state[0]
    steered = states[-1]
    if spec.code != NO_CODE:
        wordings = system.kinds.wordings
        z = wordings and wordings.prior(states[context.shape[1] - 1]).sample(torch.tensor(spec.noise))
        steered = system.kinds.steering(steered, torch.tensor(spec.code), z)
    return tuple(
        with_copies(system, state, states, CONTEXTS[spec.context_index], written) for state in (steered, states[-1])
    )


def with_copies(system, state, states, context, written):
    weights, pointer = system.backbone.network.lm_head(state).exp(), system.backbone.pointer
    if pointer:
        query, bias, bonus = pointer.query(state).split([64, 1, 1])
        for place in range(1, len(context)):
            embedding = pointer.embedding_norm(system.backbone.embed(torch.tensor(context[place])))
            score = query @ pointer.key(torch.cat([states[place - 1], embedding])) / 8 + bias - 4
            continues = context[place - 1] == (context + written)[-1]
            if continues:
                score = score + bonus + 3
            weights[context[place]] += score.exp().item()
    return (weights / weights.sum()).log()


def allowed(log_probs, written):
    tokens = [4, 5, 6, 7, 8, END] if written else [4, 5, 6, 7, 8]
    return sorted(((log_probs[token].item(), token) for token in tokens), reverse=True)


def plain_decode(system, spec):
    written = []
    total = 0.0
    while len(written) < CONFIG.max_tokens and END not in written:
        steered, plain = next_token(system, spec, written)
        options = allowed(steered, written)[: CONFIG.top_k]
        token = spec.forced[len(written)] if spec.forced else options[0][1]
        if spec.uniforms:
            bounds = (torch.tensor([score for score, _ in options]) / CONFIG.temperature).softmax(0).cumsum(0)
            token = options[int((bounds < spec.uniforms[len(written)]).sum())][1]
        written.append(token)
        total += plain[token].item()
    return written, total


def plain_beams(system, spec, width):
    live, done = [(0.0, [])], []
    while live:
        grown = [
            (score + gain, [*written, token])
            for score, written in live
            for gain, token in allowed(next_token(system, spec, written)[0], written)
        ]
        best = sorted(grown, reverse=True)[: width - len(done)]
        done += [beam for beam in best if beam[1][-1] == END or len(beam[1]) == CONFIG.max_tokens]
        live = [beam for beam in best if beam not in done]
    return sorted(written for _, written in done)


def spec_for(system, index, code=NO_CODE, **rest):
    if system.needs_code:
        code = max(code, 0)
    elif not system.code_count:
        code = NO_CODE
    return DecodeSpec(index, torch.randn(system.noise_size).numpy(), code, **rest)


@pytest.mark.parametrize(("recipe", "settings"), SYSTEMS)
def test_batched_decoding_equals_the_plain_loop(recipe, settings):
    system = random_system(recipe, settings)
    rng = random.Random(0)
    specs = []
    for index in range(len(CONTEXTS)):
        specs += [spec_for(system, index, code) for code in range(index + 1)]
        specs += [spec_for(system, index, uniforms=[rng.random() for _ in range(6)]) for _ in range(3)]
        specs.append(spec_for(system, index, forced=[6 + index] * (index + 1) + [END]))
    hypotheses = decode(TorchEngine(system).read(CONTEXTS), specs, CONFIG)
    assert len({len(hypothesis.tokens) for hypothesis in hypotheses}) > 2
    for spec, hypothesis in zip(specs, hypotheses, strict=True):
        tokens, log_prob = plain_decode(system, spec)
        assert (hypothesis.tokens, hypothesis.log_prob) == (tokens, pytest.approx(log_prob, abs=1e-3))


@pytest.mark.parametrize(("recipe", "settings"), SYSTEMS)
def test_batched_beams_equal_the_plain_loop(recipe, settings):
    system = random_system(recipe, settings)
    specs = [spec_for(system, index) for index in range(len(CONTEXTS))]
    hypotheses = beam_search(TorchEngine(system).read(CONTEXTS), specs, CONFIG, width=4, diversity=0)
    for spec in specs:
        written = sorted(hypothesis.tokens for hypothesis in hypotheses if hypothesis.spec is spec)
        assert written == plain_beams(system, spec, 4)


def test_diverse_beams_start_with_the_greedy_reply_and_then_avoid_its_tokens():
    system = random_system("tiny")
    spec = spec_for(system, 0)
    hypotheses = beam_search(TorchEngine(system).read(CONTEXTS), [spec], CONFIG, width=4, diversity=100)
    assert plain_decode(system, spec)[0] in [hypothesis.tokens for hypothesis in hypotheses]
    assert len({hypothesis.tokens[0] for hypothesis in hypotheses}) == 4


def test_scoring_every_code_at_once_equals_the_plain_loop():
    system, reply = random_system("tiny", {"latent.codes": 11}), [7, 8, END]
    pair = batch_of([(CONTEXTS[0], reply)], code=10)
    plain = [
        sum(next_token(system, spec_for(system, 0, code), reply[:step])[0][token] for step, token in enumerate(reply))
        for code in range(11)
    ]
    torch.testing.assert_close(system.evidence(pair, torch.zeros(1, 0)).log_likelihood[0], torch.stack(plain))
    torch.testing.assert_close(system(pair).terms["coded_reply"][0], -plain[10])


@pytest.mark.parametrize("model_type", ["llama", "gpt2", "qwen2"])
def test_shared_attention_equals_the_stock_models(make_base, model_type):
    stock = AutoModelForCausalLM.from_pretrained(make_base(model_type))
    backbone = CausalBackbone(load_base(BackboneSettings(base=str(make_base(model_type))))[0].main)
    decoder, context_indices = CausalDecoder(backbone, Padded.of(CONTEXTS, CPU)), [0, 0, 1, 2]
    decoder.begin(torch.tensor(context_indices))
    decoder.advance(torch.arange(4), torch.tensor([20, 21, 22, 23]))
    decoder.advance(torch.tensor([1, 1, 3]), torch.tensor([30, 31, 32]))
    rows = [[*CONTEXTS[0], 21, 30], [*CONTEXTS[0], 21, 31], [*CONTEXTS[2], 23, 32]]
    expected = torch.stack([stock(torch.tensor([row])).logits[0, -1] for row in rows])
    torch.testing.assert_close(backbone.logits(decoder.states), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("size", "count"), [(5, 40), (300, 1), (5000, 40), (5000, 2000)])
def test_the_top_k_tokens_are_those_of_a_full_sort(size, count):
    probs = np.random.default_rng(size).random((4, size), np.float32)
    probs[0, :-3] = 0
    probs[1] = np.sort(probs[1])
    best, ids = top_k(probs, count)
    np.testing.assert_allclose(np.exp(best), np.sort(probs)[:, ::-1][:, :count], rtol=1e-5)
    assert all(len(set(row)) == len(row) for row in ids.tolist())

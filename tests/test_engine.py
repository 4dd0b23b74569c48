"""The fast engine against the plain one, which is its oracle."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np
import pytest
import torch
from toys import train_toy

from rejoinder import Responder
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.engine import load_engine, onnx_engine, onnx_llama
from rejoinder.engine.onnx_engine import OnnxEngine
from rejoinder.engine.onnx_layers import Layers, rotate
from rejoinder.engine.torch_engine import TorchEngine
from rejoinder.store.folder import load_model
from rejoinder.store.network import weights_of
from rejoinder.store.weights import matmul_fp64
from rejoinder.suggest.types import Request, texts_of

CONTEXTS = [[0, 5, 6, 7, 8, 9, 3], [0, 9, 3], [0, 11, 12, 13, 12, 3], [0, 20, 3]]
# Rows to keep and their tokens: some repeat, some coincide, and contexts drop out until one is left.
STEPS = [([0, 1, 2, 3, 4], [6, 6, 9, 12, 30]), ([1, 1, 0, 3, 4], [7, 8, 7, 13, 31]), ([1, 3], [9, 12]), ([1], [3])]


def distributions(state):
    table, steered, plain, _ = state.next_tokens()
    return [table[steered], table[plain]]


def decoded(engine):
    """Returns the distributions of the next token before and after each of the steps."""
    state = engine.read(CONTEXTS)
    codes = np.array([-1, 1, 0, -1, 1]) if engine.code_count else np.full(5, -1)
    tables = []
    for _ in range(2):  # beams begin again on the same state
        state.begin(np.array([0, 0, 1, 2, 3]), codes, np.zeros((5, 0), np.float32))
        tables += distributions(state)
        for rows, tokens in STEPS:
            state.advance(np.array(rows), np.array(tokens))
            tables += distributions(state)
    return tables


def other_outputs(engine):
    state = engine.read(CONTEXTS)
    vectors, codes = engine.encode_replies([[5, 6, 7, 1], [1], [9, 1]])
    uniforms = engine.rng(2**63 + 5).uniform(70)
    return [state.code_prior, vectors, np.array(codes), state.fit(2, vectors), np.array(uniforms)]


@pytest.fixture(
    params=[
        ("tiny", None, {}),
        ("tiny", None, {"latent.codes": 0}),
        ("tiny", None, {"backbone.width": 36, "backbone.heads": 3}),  # whose heads are padded
        ("pretrained", "llama", {}),
        ("pretrained", "qwen2", {}),
    ],
    scope="module",
)
def disturbed(request, tmp_path_factory, log, make_base):
    """A model with every weight disturbed, so that none is idle as it is early in training."""
    recipe, model_type, settings = request.param
    folder = tmp_path_factory.mktemp("model")
    base = make_base(model_type) if model_type else None
    train_toy(log, folder, recipe, settings | {"training.steps": 1}, base=base)
    loaded = load_model(folder)
    torch.manual_seed(0)
    for weight in loaded.system.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return replace(loaded, weight=weights_of(loaded.system))


def test_the_graphs_compute_what_torch_does(disturbed):
    fast = OnnxEngine(disturbed, quantised=False)
    plain = TorchEngine(disturbed.system)
    for outputs in (decoded, other_outputs):
        for actual, expected in zip(outputs(fast), outputs(plain), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-5)


def test_8_bits_change_the_distributions_only_a_little(disturbed):
    for actual, expected in zip(decoded(OnnxEngine(disturbed)), decoded(TorchEngine(disturbed.system)), strict=True):
        total_variation = abs(actual - expected).sum(1).max() / 2
        assert 0 < total_variation < 0.1


def test_a_tree_in_one_pass_is_what_torch_writes_step_by_step(disturbed, monkeypatch):
    """The later trees reuse keys and values: after more typing, after a deletion, and after nothing."""

    def two_passes(tree):
        fork = tree.add(0, [7, 8])
        first = tree.next_tokens([0, fork, tree.add(0, [7, 9, 10]), tree.add(0, [11])])
        return np.vstack([first, tree.next_tokens([tree.add(fork, [12, 5]), fork])])

    fast = OnnxEngine(disturbed, quantised=False)
    plain = TorchEngine(disturbed.system)
    monkeypatch.setattr(onnx_engine, "_NODES_AT_ONCE", 4)
    for written in ([], [5, 6], [5, 6, 7, 8], [5, 9], [5, 9], [], [6]):
        actual = two_passes(fast.tree(CONTEXTS[0], written))
        expected = two_passes(plain.tree(CONTEXTS[0], written))
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-5)


def test_a_keystroke_runs_only_the_new_tokens(trained, monkeypatch):
    engine = OnnxEngine(load_model(trained()))
    counts = []
    engine.tree(CONTEXTS[0], [5, 6, 7]).next_tokens([0])
    embed = engine.embed
    monkeypatch.setattr(engine, "embed", lambda tokens: counts.append(len(tokens)) or embed(tokens))
    engine.tree(CONTEXTS[0], [5, 6, 7, 8]).next_tokens([0])
    assert counts == [1]


def assert_close_and_alike_alone(program, rows, weight):
    (together,) = program({"rows": rows})
    exact = rows @ weight.T
    assert (abs(together - exact).max(1) <= 0.03 * abs(exact).max(1)).all()
    for row, in_batch in zip(rows, together, strict=True):
        (alone,) = program({"rows": row[None]})
        np.testing.assert_array_equal(alone[0], in_batch)


@pytest.mark.parametrize("product", [Layers.large_matmul, Layers.huge_matmul])
@pytest.mark.parametrize("size", [15, 48, 200])
def test_a_product_is_close_cannot_overflow_and_ignores_other_rows(size, product):
    rng = np.random.default_rng(size)
    layers = Layers({}.get, quantised=True)
    weight = np.float32([*rng.normal(size=(300, size)), np.ones(size), np.zeros(size)])
    rows = np.float32([*rng.normal(size=(5, size)), np.ones(size), np.zeros(size), 1e6 * rng.normal(size=size)])
    program = layers.graph.compile([product(layers, layers.graph.input("rows"), weight)])
    assert_close_and_alike_alone(program, rows, weight)


@pytest.mark.parametrize("size", [15, 48, 576])
def test_rotated_rows_with_outliers_need_only_one_fixed_scale(size):
    rng = np.random.default_rng(size)
    layers = Layers({}.get, quantised=True)
    weight = rotate(np.float32([*rng.normal(size=(300, size)), np.ones(size), np.zeros(size)]))
    with_outliers = rng.normal(size=(4, size)) + 100 * np.eye(size)[rng.choice(size, 4)]
    rows = rotate(np.float32([*with_outliers, np.ones(size)]))
    rows /= np.sqrt((rows**2).mean(1, keepdims=True))
    program = layers.graph.compile(layers.normed_matmuls(layers.graph.input("rows"), [weight]))
    assert_close_and_alike_alone(program, rows, weight)


@pytest.mark.parametrize("width", [6, 64, 576, 896])
def test_the_rotation_is_orthogonal_and_spreads_every_channel(width):
    rotation = rotate(np.eye(width, dtype=np.float32))
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(width), atol=1e-5)
    assert abs(rotation).max() <= 1.001 * np.sqrt(2 / width)


def test_neither_a_caches_growth_nor_its_unused_room_changes_the_distributions(disturbed, monkeypatch):
    engine = OnnxEngine(disturbed)
    roomy = decoded(engine)
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.full(shape, np.nan, dtype))
    monkeypatch.setattr(onnx_engine, "_USUAL_WRITTEN", 1)
    monkeypatch.setattr(onnx_llama, "_CAPACITY_STEP", 1)
    for actual, expected in zip(decoded(engine), roomy, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_weights_are_prepared_with_sums_that_do_not_depend_on_their_order():
    """In fp32, 2 ** 25 + 1 is 2 ** 25. So however a product in fp32 orders its sums, some of these rows give 0."""
    rows = np.float32(list(permutations([2**25, 1, -(2**25)])))
    np.testing.assert_array_equal(matmul_fp64(rows, np.ones((3, 2), np.float32)), np.ones((6, 2)))


@pytest.mark.parametrize(
    ("recipe", "engine"), [("tiny", OnnxEngine), ("pretrained", OnnxEngine), ("chvt", TorchEngine)]
)
def test_only_the_everyday_recipes_run_on_the_fast_engine(trained, recipe, engine):
    model = load_model(trained(recipe))
    assert isinstance(load_engine(model, "fast"), engine)
    if engine is OnnxEngine:
        assert model.config.recipe.reply.engine == "fast"


def replies_of_both_engines(folder, settings):
    conversations = [turns[:1] for turns in helpdesk_log(20, seed=3)]
    by_engine = []
    for engine in ("fast", "plain"):
        responder = Responder.load(folder, settings | {"reply.engine": engine})
        replies = texts_of(responder.suggest_many(conversations, always=True))
        assert all(replies)
        by_engine.append(replies)
    return by_engine


@pytest.mark.parametrize("recipe", ["tiny", "pretrained"])
def test_the_fast_engine_answers_as_the_plain_one_does(trained, recipe):
    fast, plain = replies_of_both_engines(trained(recipe), {})
    assert sum(ours[0] in theirs for ours, theirs in zip(fast, plain, strict=True)) >= 18  # a toy has near ties


@pytest.mark.parametrize("recipe", ["tiny", "pretrained"])
def test_in_fp32_the_fast_engine_writes_the_very_replies_of_the_plain_one(trained, recipe, monkeypatch):
    """Without the memory every reply is the network's own. In 8 bits, a toy's many near ties would change them."""
    monkeypatch.setattr(onnx_engine, "OnnxEngine", partial(OnnxEngine, quantised=False))
    fast, plain = replies_of_both_engines(trained(recipe), {"reply.memory": False})
    assert fast == plain


def test_different_requests_can_share_a_batch(trained):
    responder = Responder.load(trained())
    dialogues = [responder.with_sides(turns[:1]) for turns in helpdesk_log(6, seed=3)]
    requests = [
        Request(seed=4),
        Request(n=5, method="beams"),
        Request(prefix="Of c"),
        Request(like="Could you tell me more?"),
        Request(approved=["Yes.", "Take your time."]),
        Request(method="diverse-beams"),
    ]
    questions = [responder.begin([dialogue], request)[0] for dialogue, request in zip(dialogues, requests, strict=True)]
    alone = [responder.finish([question])[0] for question in questions]
    assert all(alone) and texts_of(responder.finish(questions)) == texts_of(alone)


def test_a_reply_needs_neither_torch_nor_transformers(trained):
    script = """
import sys, rejoinder
assert rejoinder.Responder.load(sys.argv[1]).suggest("My lamp arrived broken.", always=True)
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script, trained()], capture_output=True, check=True, text=True)
    assert {"torch", "transformers", "sklearn", "scipy", "onnxruntime"} & set(done.stdout.split()) == {"onnxruntime"}


def test_batches_on_several_threads_give_the_replies_of_one(trained, monkeypatch):
    conversations = [turns[:1] for turns in helpdesk_log(12, seed=3)]
    alone = list(map(Responder.load(trained()).suggest, conversations))
    monkeypatch.setattr(onnx_engine, "_usual_threads", lambda _: 2)
    responder = Responder.load(trained())
    assert all(alone)
    assert texts_of(responder.suggest_many(conversations)) == texts_of(alone)
    assert responder.workers == 2 and not responder._generator.engine.cores.users

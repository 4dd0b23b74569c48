"""The fast engine against the plain one, which is its oracle."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from toys import train_toy

from rejoinder import Responder
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.engine import load_engine, onnx_engine, onnx_graph
from rejoinder.engine.onnx_engine import OnnxEngine
from rejoinder.engine.onnx_graph import Graph
from rejoinder.engine.torch_engine import TorchEngine
from rejoinder.store.folder import load_model
from rejoinder.store.network import weights_of
from rejoinder.store.weights import matmul_fp64
from rejoinder.suggest.types import Request, texts_of

CONTEXTS = [[0, 5, 6, 7, 8, 9, 3], [0, 9, 3], [0, 11, 12, 13, 12, 3], [0, 20, 3]]
# Rows to keep and their tokens: some repeat, some coincide, and contexts drop out until one is left.
STEPS = [([0, 1, 2, 3, 4], [6, 6, 9, 12, 30]), ([1, 1, 0, 3, 4], [7, 8, 7, 13, 31]), ([1, 3], [9, 12]), ([1], [3])]


def distributions(reading):
    table, steered, plain, _ = reading.next_tokens()
    return table[steered], table[plain]


def everything(engine):
    reading, codes = engine.read(CONTEXTS), np.array([-1, 1, 0, -1, 1]) if engine.code_count else np.full(5, -1)
    found = [reading.code_prior]
    for _ in range(2):  # beams begin again on the same reading
        reading.begin(np.array([0, 0, 1, 2, 3]), codes, np.zeros((5, 0), np.float32))
        found += distributions(reading)
        for rows, tokens in STEPS:
            reading.advance(np.array(rows), np.array(tokens))
            found += distributions(reading)
    vectors, kinds = engine.encode_replies([[5, 6, 7, 1], [1], [9, 1]])
    return [*found, vectors, np.array(kinds), reading.fit(2, vectors), np.array(engine.rng(2**63 + 5).uniform(70))]


@pytest.fixture(
    params=[
        ("tiny", None, {}),
        ("tiny", None, {"latent.codes": 0}),
        *(("pretrained", k, {}) for k in ("llama", "qwen2")),
    ],
    scope="module",
)
def disturbed(request, tmp_path_factory, log, make_base):
    """With every weight disturbed, so that none is idle as it is early in training."""
    (recipe, kind, settings), folder = request.param, tmp_path_factory.mktemp("model")
    train_toy(log, folder, recipe, settings | {"training.steps": 1}, base=kind and make_base(kind))
    loaded = load_model(folder)
    torch.manual_seed(0)
    for weight in loaded.system.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return replace(loaded, weight=weights_of(loaded.system))


def test_the_graphs_compute_what_torch_does(disturbed):
    model = disturbed
    plain = everything(TorchEngine(model.system))
    for found, expected in zip(everything(OnnxEngine(model, rounded=False)), plain, strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-5)
    for found, expected in list(zip(everything(OnnxEngine(model)), plain, strict=True))[1:-4]:
        assert 0 < abs(found - expected).sum(1).max() / 2 < 0.1  # total variation


def test_a_tree_in_one_pass_is_what_torch_writes_step_by_step(disturbed, monkeypatch):
    """The later trees reuse keys and values: after more typing, after a deletion, and after nothing."""
    engines = OnnxEngine(disturbed, rounded=False), TorchEngine(disturbed.system)
    monkeypatch.setattr(onnx_engine, "_NODES_AT_ONCE", 4)
    for written in ([], [5, 6], [5, 6, 7, 8], [5, 9], [5, 9], [], [6]):
        found = []
        for tree in (engine.tree(CONTEXTS[0], written) for engine in engines):
            fork = tree.add(0, [7, 8])
            first = tree.next_tokens([0, fork, tree.add(0, [7, 9, 10]), tree.add(0, [11])])
            found.append(np.vstack([first, tree.next_tokens([tree.add(fork, [12, 5]), fork])]))
        np.testing.assert_allclose(*found, rtol=2e-3, atol=1e-5)


def test_a_keystroke_runs_only_the_new_tokens(trained, monkeypatch):
    engine, counts = OnnxEngine(load_model(trained())), []
    engine.tree(CONTEXTS[0], [5, 6, 7]).next_tokens([0])
    embed = engine.embed
    monkeypatch.setattr(engine, "embed", lambda tokens: counts.append(len(tokens)) or embed(tokens))
    engine.tree(CONTEXTS[0], [5, 6, 7, 8]).next_tokens([0])
    assert counts == [1]


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("size", [15, 48, 128])
def test_a_product_is_close_cannot_overflow_and_ignores_other_rows(size, rotated):
    rng, graph = np.random.default_rng(size), Graph()
    weight = np.float32([*rng.normal(size=(300, size)), np.ones(size), np.zeros(size)])
    rows = np.float32([*rng.normal(size=(5, size)), np.ones(size), np.zeros(size), 1e6 * rng.normal(size=size)])
    program = graph.compile([onnx_graph.product(graph, graph.input("rows"), weight, rotated)])
    (together,), exact = program({"rows": rows}), rows @ weight.T
    assert (abs(together - exact).max(1) <= 0.03 * abs(exact).max(1)).all()
    assert all((program({"rows": row[None]})[0][0] == found).all() for row, found in zip(rows, together, strict=True))


def test_rounded_weights_do_not_depend_on_the_order_of_a_sum():
    rng = np.random.default_rng(0)
    left, right, order = np.float32(rng.normal(size=(300, 64))), onnx_graph.hadamard(64), rng.permutation(64)
    np.testing.assert_array_equal(right @ right, np.eye(64))
    np.testing.assert_array_equal(matmul_fp64(left, right), matmul_fp64(left[:, order], right[order]))
    assert (left @ right != left[:, order] @ right[order]).any()


def test_the_everyday_recipes_are_fast_by_default_and_answer_as_the_plain_engine_does(trained):
    conversations = [turns[:1] for turns in helpdesk_log(20, seed=3)]
    for recipe in ("tiny", "pretrained"):
        assert isinstance(load_engine(load_model(trained(recipe)), "fast"), OnnxEngine)
    rounded, plain = (
        texts_of(Responder.load(trained(), {"reply.engine": engine}).suggest_many(conversations))
        for engine in ("fast", "plain")
    )
    assert sum(ours[0] in theirs for ours, theirs in zip(rounded, plain, strict=True)) >= 18  # a toy has near ties
    assert isinstance(load_engine(load_model(trained("chvt")), "fast"), TorchEngine)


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
    script = "import sys, rejoinder; rejoinder.Responder.load(sys.argv[1]).suggest('Hi'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, trained()], capture_output=True, check=True, text=True)
    assert {"torch", "transformers", "sklearn", "scipy", "onnxruntime"} & set(done.stdout.split()) == {"onnxruntime"}


def test_batches_on_several_threads_give_the_replies_of_one(trained, monkeypatch):
    conversations = [turns[:1] for turns in helpdesk_log(12, seed=3)]
    alone = list(map(Responder.load(trained()).suggest, conversations))
    monkeypatch.setattr(onnx_engine, "_usual_threads", lambda _: 2)
    responder = Responder.load(trained())
    assert texts_of(responder.suggest_many(conversations)) == texts_of(alone)
    assert responder.workers == 2 and not responder._generator.engine.cores.users

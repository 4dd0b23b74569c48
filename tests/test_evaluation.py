import csv
import json
import math
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.distributions import Normal
from toys import messages, train_toy, write_answers, write_log

from rejoinder import RejoinderError, compare, evaluate
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.evaluation import baselines, metrics
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.cases import make_cases
from rejoinder.evaluation.likelihood import log_marginal
from rejoinder.evaluation.metrics import mean_over_cases
from rejoinder.evaluation.protocols.default import default_columns
from rejoinder.model.base import Evidence
from rejoinder.recipes.settings import Recipe
from rejoinder.text.words import likeness, overlap


def test_figures_worked_out_by_hand():
    shared = (2 * 3 / 8) / 6 + (2 * 2 / 6) / 3 + (2 * 1 / 4) / 2
    assert overlap("A b, c d!", "a b c e") == pytest.approx(shared)
    answers = [["a b c d", "a b c e", "x"], []]
    references = [["a b c e", "y"], ["a"]]
    assert metrics.matches(answers, references).tolist() == pytest.approx([50, 0])
    values = {name: column.measure.value for name, column in default_columns(answers, references).items()}
    assert values == pytest.approx(
        {
            "match": 25,
            "specific": 25 - 100 * (2 / 5) / 6 / 2,  # the first answer also has one word of the second reference
            "sameness": 100 * 2 * shared / 3,
            "distinct_1": 100 * 6 / 9,
            "distinct_2": 100 * 4 / 6,
            "words": 3,
        }
    )


def test_likeness_is_symmetric_bounded_and_one_for_equal_texts():
    rng = random.Random(0)
    for _ in range(300):
        first, second = (" ".join(rng.choices(["a", "b", "да", "好", "😀"], k=rng.randint(1, 6))) for _ in range(2))
        assert 0 <= likeness(first, second) == likeness(second, first) <= 1 == likeness(first, first)


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    hits = 0
    for _ in range(400):
        counts = rng.integers(1, 10, size=100)
        estimate = Measure.ratio(counts * rng.normal(2, 1, size=100), counts).estimate()
        hits += estimate.low <= 2 <= estimate.high
    assert 0.91 <= hits / 400 <= 0.98


def test_importance_weighting_is_exact_for_a_linear_gaussian_model_with_its_true_posterior():
    torch.manual_seed(0)
    x, posterior = torch.tensor(1.3), Normal(0.65, 0.5**0.5)
    z = posterior.sample((8,))
    log_ratio = Normal(0, 1).log_prob(z) - posterior.log_prob(z)
    evidence = Evidence(Normal(z, 1).log_prob(x)[:, None].expand(8, 2), torch.tensor([0.3, 0.7]).log(), log_ratio, x)
    torch.testing.assert_close(log_marginal(evidence), Normal(0, 2**0.5).log_prob(x))


@pytest.mark.parametrize(
    ("recipe", "settings"), [("tiny", {}), ("tiny", {"latent.gaussian": True}), ("chvt", {"loss.kl": 0.1})], ids=str
)
def test_perplexity_cannot_beat_the_entropy_of_random_replies(tmp_path, recipe, settings):
    """The latent can name the reply, so a figure that was told the latent would come out near 1."""
    colours = ["red", "green", "blue", "black", "white", "pink", "grey", "brown"]
    log = write_log(tmp_path / "log", [messages("Pick one.", colour) for colour in colours * 25])
    settings = settings | {"training.steps": 150, "latent.codes": 8, "privacy.scrub": False}
    train_toy(log, tmp_path / "model", recipe, settings, valid=log)
    found = evaluate(
        write_log(tmp_path / "test", [messages("Pick one.", colour) for colour in colours]), tmp_path / "model", typed=0
    ).likelihood
    assert math.log(8) - 0.02 <= found.nats_per_reply.value <= 2 * math.log(8)
    assert found.perplexity.value == pytest.approx(math.exp(found.nats_per_reply.value / 2))  # a word and the end token
    assert found.code_information + (found.kl or 0) > 1


def test_baselines():
    known = [
        Dialogue((Turn("user", ask), Turn("assistant", reply))) for ask, reply in [("red hat", "A"), ("big dog", "B")]
    ]
    case = Dialogue((Turn("user", "hello"), Turn("user", "a dog")))
    assert baselines.lookup(known, [case], 3) == [["B", "A"]]
    assert baselines.parrot([case], 1) == [["a dog"]]
    assert baselines.swapped([["a"], ["b"], ["c"]]) == [["b"], ["c"], ["a"]]
    assert baselines.fixed_set(["one two three"] * 6 + ["four five six"] * 3 + ["seven"], 2) == [
        "one two three",
        "four five six",
    ]


def chat(*texts):
    return Dialogue(tuple(Turn(("user", "assistant")[i % 2], text, learn=i % 2 == 1) for i, text in enumerate(texts)))


def test_lookup_passes_over_a_second_wording_for_another_kind_of_reply():
    replies = ["It is on its way now"] * 3 + ["It is on its way"] * 2 + ["What is the order number?"]
    found = baselines.lookup([chat("Where is it?", reply) for reply in replies], [chat("Where is it?")], 2)
    assert found == [["It is on its way now", "What is the order number?"]]


def test_lookup_knows_the_depth_and_the_turn_before():
    known = [chat("ok", "Welcome", "hat", "Size?", "ok", "Ordered"), chat("hi", "Hello", "no", "Else?", "ok", "Bye")]
    cases = [chat("ok"), chat("zz"), chat("a", "b", "c", "Size?", "ok"), chat("a", "b", "c", "Else?", "ok")]
    assert baselines.lookup(known, cases, 1) == [["Welcome"], ["Welcome"], ["Ordered"], ["Bye"]]
    assert baselines.lookup([chat("?", "...")], [chat("")], 3) == [["..."]]
    assert baselines.lookup([], cases[:1], 3) == [[]]


def test_a_report_leaves_out_training_conversations_and_speaks_plainly(trained, log):
    report = evaluate(log, trained())
    assert list(report.scores) == ["system", "fixed", "parrot", "swapped", "lookup"]
    assert 40 <= report.contexts <= 80 and len(report.samples) == 5
    verdicts = " ".join(report.verdicts)
    assert "beats repeating the last turns" in verdicts and "codes are in use" in verdicts and "left out" in verdicts
    typing = report.keystrokes
    assert 5 <= typing.replies <= 15 and "Too few replies were typed" in verdicts
    assert typing.saved["system"].value > 10 and typing.saved["lookup"].value > 50
    assert 0 < typing.median_wait_ms <= typing.p90_wait_ms


def test_typing_is_shown_on_the_page_and_can_be_turned_off(tmp_path, trained, log, command):
    common = ("evaluate", log, "--model", trained(), "--limit=3")
    text = command(*common, "--typed=2", "--report", tmp_path / "page.html").out
    for shown in (text, (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert "typed 2 of the true replies" in shown and "keystrokes saved" in shown and "90th percentile" in shown
    assert json.loads(command(*common, "--typed=0", "--json").out)["keystrokes"] is None
    assert "--typed goes with --model and the default" in command(*common, "--typed=2", "--protocol=sun").err
    with pytest.raises(RejoinderError, match="whole number"):
        evaluate(log, trained(), typed=-1)


def test_a_model_without_a_network_has_no_likelihood_and_no_papers_protocol(trained, log, monkeypatch):
    folder = trained()
    monkeypatch.setattr(Recipe, "has_network", False)
    assert evaluate(log, folder, limit=3, typed=0).likelihood is None
    with pytest.raises(RejoinderError, match="--protocol dai measures what a network writes"):
        evaluate(log, folder, protocol="dai")
    with pytest.raises(RejoinderError, match="--protocol sun measures what a network writes"):
        compare(log, folder, folder, protocol="sun")


def test_comparing_and_typing_import_no_heavy_library(trained, log):
    program = """
import sys
from rejoinder import Responder, compare, evaluate
from rejoinder.evaluation.layout import report_sections
from rejoinder.recipes.settings import Recipe

log, folder = sys.argv[1:]
responder = Responder.load(folder)
Responder.load, Recipe.has_network = lambda *_, **__: responder, False
assert compare(log, folder, folder, limit=2) and report_sections(evaluate(log, folder, limit=2, typed=1))
assert not {"torch", "transformers", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, log, trained()], check=True)


def test_moved_training_data_is_split_as_it_was_and_lookup_never_sees_the_answers(tmp_path, trained, log):
    moved = shutil.copy(log, tmp_path / "moved")
    assert evaluate(log, trained(), train=moved, limit=5, typed=1) == evaluate(log, trained(), limit=5, typed=1)
    leaky = evaluate(log, replies=write_answers(tmp_path / "answers", [["Hi"]] * 5), train=log, limit=5)
    assert "lookup" not in leaky.scores and "used in training" in leaky.verdicts[-1]


def test_training_conversations_are_left_out_even_if_their_file_has_grown_or_gone(tmp_path):
    conversations, new = helpdesk_log(60, seed=0), [messages("Do you sell hats?", "Only caps.")]
    log, model = write_log(tmp_path / "log", conversations), tmp_path / "model"
    train_toy(log, model)
    held_out = evaluate(log, model, typed=0).contexts
    grown = evaluate(write_log(log, conversations + new), model, typed=0)
    assert grown.contexts == held_out + 1 and "lookup" in grown.scores
    gone = evaluate(log.rename(tmp_path / "moved"), model, typed=0)
    assert gone.contexts == held_out + 1 and "lookup" not in gone.scores


def test_an_idle_latent_is_called_idle(tmp_path, log):
    train_toy(log, tmp_path, settings={"loss.coded_reply": 0})
    assert "codes are not in use" in " ".join(evaluate(log, tmp_path, limit=10, typed=0).verdicts)


def test_another_systems_answers_are_scored_on_the_contexts_written_out(tmp_path, command):
    log = write_log(tmp_path / "log", helpdesk_log(40, seed=3))
    assert command("evaluate", log, "--write-contexts", tmp_path / "contexts").status == 0
    right = [json.loads(line)["references"] for line in (tmp_path / "contexts").read_text().splitlines()]
    perfect = evaluate(log, replies=write_answers(tmp_path / "perfect", right))
    assert perfect.scores["system"].match.value > 90
    assert [verdict.startswith("It beats") for verdict in perfect.verdicts[:3]] == [True] * 3
    assert evaluate(tmp_path / "contexts", replies=tmp_path / "perfect") == perfect
    useless = evaluate(log, replies=write_answers(tmp_path / "useless", [["zzz"]] * len(right)))
    assert "is worse than giving the same fixed" in useless.verdicts[0]
    assert "cannot be told apart from its own replies" in useless.verdicts[2]
    with pytest.raises(RejoinderError, match="has 3 answers for 80 contexts"):
        evaluate(log, replies=write_answers(tmp_path / "short", right[:3]))
    assert "already exists" in command("evaluate", log, "--write-contexts", log).err


def test_a_file_is_read_as_it_was_for_training(tmp_path, log):
    rows = [(n, i, m["role"], m["content"]) for n, t in enumerate(helpdesk_log(60, 0)) for i, m in enumerate(t)]
    with (path := tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("ticket", "nr", "speaker", "text"), *reversed(rows)])
    train_toy(path, tmp_path / "model", columns={"turn": "nr"})
    assert "used in training are left out" in " ".join(evaluate(path, tmp_path / "model", typed=0).verdicts)
    assert evaluate(log, tmp_path / "model", limit=3, typed=0).contexts == 3


def test_turns_of_one_conversation_do_not_narrow_an_interval():
    def margin(turns_each):
        dialogues = [Dialogue((Turn("user", "Hi"), Turn("assistant", "Hello")) * turns_each)] * 10
        cases = make_cases(dialogues, ["assistant"], limit=0)
        return mean_over_cases(np.arange(10.0).repeat(turns_each), cases).margin

    assert margin(8) == pytest.approx(margin(1))
    assert margin(1) == pytest.approx(1.96 * np.std(range(10)) / 10**0.5, rel=0.05)


def test_the_turns_of_a_single_conversation_still_give_an_interval():
    cases = make_cases([Dialogue((Turn("user", "Hi"), Turn("assistant", "Hello")) * 10)], ["assistant"], limit=0)
    assert mean_over_cases(np.arange(10.0), cases).margin > 1


@pytest.mark.parametrize(
    ("protocol", "baseline", "column"),
    [("default", "parrot", "match"), ("sun", "echo", "bleu_1"), ("dai", "echo", "bleu_f1")],
)
def test_evaluate_and_compare_give_the_same_intervals(tmp_path, protocol, baseline, column):
    log = helpdesk_log(40, seed=3)
    data = write_log(tmp_path / "log", log)
    places = [(turns, index) for turns in log for index, turn in enumerate(turns) if turn["role"] == "assistant"]
    rng = random.Random(0)
    system = write_answers(tmp_path / "system", [[rng.choice(log)[index]["content"]] for _, index in places])
    last_turns = write_answers(tmp_path / "last", [[turns[index - 1]["content"]] for turns, index in places])
    options = {"protocol": protocol} if protocol == "default" else {"protocol": protocol, "vectors": ""}

    report = evaluate(data, replies=system, n=1, **options)
    figures = compare(data, system, last_turns, **options).figures
    assert figures[column].lead == report.leads[baseline] and figures[column].lead.margin > 0
    assert {name: figure.first for name, figure in figures.items()} == {
        name: report.scores["system"][name].value for name in report.signatures
    }
    if protocol != "dai":  # under which an empty reply has its end token right
        silent = write_answers(tmp_path / "silent", [[]] * len(places))
        assert compare(data, system, silent, **options).figures[column].lead == report.scores["system"][column]

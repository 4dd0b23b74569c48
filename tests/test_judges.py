"""Learned judges, with small random models in place of the real ones."""

import json
import random
from types import SimpleNamespace

import pytest
import torch
from scipy.stats import spearmanr
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rejoinder import RejoinderError
from rejoinder.evaluation.judges import load_judge
from rejoinder.evaluation.judges.dialogrpt import RANKERS, ensemble
from rejoinder.experiments.judge_training import (
    JudgeSettings,
    Rated,
    _split_ratings,
    agreement,
    read_ratings,
    train_judge,
)
from rejoinder.training.summary import progress_console


def test_the_dialogrpt_formula():
    ratings = dict(zip(RANKERS, (0.5, 0.25, 0.2, 0.6, 1.0), strict=True))
    assert ensemble(ratings) == pytest.approx(0.8 * (0.5 + 0.12 - 0.1) / 0.98)


def test_dialogrpt_loads_five_rankers_and_scores_the_last_token_as_the_stock_model_does(tmp_path, make_base):
    tokenizer, expected = AutoTokenizer.from_pretrained(make_base("gpt2")), {}
    for seed, name in enumerate(RANKERS):
        torch.manual_seed(seed)
        ranker = AutoModelForSequenceClassification.from_pretrained(make_base("gpt2"), num_labels=1)
        ranker.save_pretrained(tmp_path / f"rpt-{name}")
        tokenizer.save_pretrained(tmp_path / f"rpt-{name}")
        expected[name] = ranker(**tokenizer("Hi<|end|>Hello<|end|>Yes", return_tensors="pt")).logits.sigmoid().item()
    found = load_judge(f"dialogrpt:{tmp_path}/rpt-").rate([(["Hi", "Hello"], "Yes"), (["A longer one " * 5], "")])
    assert found["width"][0] == pytest.approx(expected["width"], abs=1e-5)
    assert found["dialogrpt"][0] == pytest.approx(ensemble(expected), abs=1e-5)


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    """Made-up ratings: apologies are rated low."""
    rng, path = random.Random(0), tmp_path_factory.mktemp("ratings") / "rated.jsonl"
    lines = (
        {"context": [f"order {number}"], "response": reply, "overall": rating + rng.random()}
        for number in range(60)
        for reply, rating in (("sorry no", 1), ("yes sure", 4))
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_no_context_is_on_both_sides_of_the_split(ratings):
    train, valid, test = ({pair.context for pair in part} for part in _split_ratings(read_ratings(ratings), ratings))
    assert [len(train), len(valid), len(test), len(train | valid | test)] == [42, 6, 12, 60]


def test_more_ratings_of_the_same_contexts_do_not_narrow_the_interval_of_agreement():
    rng = random.Random(0)
    rated = [Rated((f"order {number}",), str(number + rng.gauss(0, 15)), 1 + number / 10) for number in range(40)]
    judge = SimpleNamespace(rate=lambda pairs: {"rating": [float(reply) for _, reply in pairs]})
    once = agreement(judge, rated).spearman
    assert once.value == pytest.approx(spearmanr([float(pair.reply) for pair in rated], range(40)).statistic)
    assert 0 < once.low < once.value < once.high < 1
    assert agreement(judge, rated * 3).spearman.margin == pytest.approx(once.margin)


def test_a_judge_learns_ratings_and_rates_for_evaluate(
    command, tmp_path, log, ratings, make_base, vectors_file, trained
):
    settings = JudgeSettings(base=str(make_base("roberta")), learning_rate=3e-3, steps=40)
    card = train_judge([log], [ratings], tmp_path / "judge", settings, progress_console(quiet=True))
    assert card.agreement["rated.jsonl"].spearman.value > 0.6 and str(tmp_path.parent) not in card.model_dump_json()
    assert len(list((tmp_path / "judge").glob("training/*/*/finished.json"))) == 2
    low, high = load_judge(str(tmp_path / "judge")).rate([(["order"], "Sorry no"), (["order"], "Yes sure")])["rating"]
    assert 1 < low < 2.5 < 3.5 < high < 5
    options = "--protocol", "sun", "--vectors", vectors_file, "--judge", tmp_path / "judge", "--limit", 4, "--json"
    assert "rating" in json.loads(command("evaluate", log, "--model", trained(), *options).out)["scores"]["truth"]
    assert "already holds" in command("train-judge", log, "--ratings", ratings, "--out", tmp_path / "judge").err


def test_files_of_ratings(tmp_path):
    path = tmp_path / "ratings"
    path.write_text(json.dumps([{"Context": "a|||b", "Response": "c", "HumanScores": "[1, 4]"}], indent=2))
    assert read_ratings(path) == [Rated(("a", "b"), "c", 2.5)]
    for bad in (
        "[1]",
        '{"context": [], "response": "c", "overall": 2}',
        '{"context": "a", "response": "c", "overall": 9}',
    ):
        path.write_text(bad)
        with pytest.raises(RejoinderError, match="a rating from 1 to 5"):
            read_ratings(path)

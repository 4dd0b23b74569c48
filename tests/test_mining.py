"""The matcher, hard negatives and group-wise contrastive learning."""

import math
import random

import pytest
import torch
from safetensors.torch import load_file
from toys import CPU, TOY, batch_of, messages, random_system, train_toy, write_log

from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.model.constants import NO_CODE
from rejoinder.model.losses import groupwise_loss
from rejoinder.model.matcher import Matcher
from rejoinder.readers.corpus import load_corpus
from rejoinder.recipes.loading import load_recipe
from rejoinder.training.batches import Batches
from rejoinder.training.contrast import GroupContrast
from rejoinder.training.examples import Example, Span
from rejoinder.training.negatives import PairTable, common_words
from rejoinder.training.stages import Stages
from rejoinder.training.summary import progress_console
from rejoinder.training.trainer import Stepper


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    """A miner and its recall, on conversations whose reply names the thing that was asked about."""
    folder, rng = tmp_path_factory.mktemp("mining"), random.Random(0)
    things = [f"thing{number}" for number in range(30)]
    log = [messages(f"about {thing} {rng.random():.2f}", f"{rng.choice('abcd')} {thing}") for thing in things * 20]
    corpus = load_corpus([write_log(folder / "log", log[:500])], [write_log(folder / "valid", log[500:])], (), 0)
    recipe = load_recipe("cvae-cl", TOY | {"stages.matcher_steps": 150, "stages.pool": 12})
    return Stages(corpus, recipe, progress_console(quiet=True), folder).miner()


def test_a_turn_below_the_threshold_reaches_matching_as_zeros():
    torch.manual_seed(0)
    matcher = Matcher(50, 8, 4)
    turns = matcher.words(torch.randint(1, 50, (16, 3, 4)))
    weights = (matcher.selector(turns) / turns)[:, :, 0, 0]
    matcher.selector.merge.bias.data += math.log(0.3 / 0.7) - weights.median() - 1e-4
    kept = matcher.selector(turns).flatten(2).any(2)
    assert torch.equal(kept, weights > weights.median()) and 0 < kept.sum() < kept.numel()


def test_the_matcher_learns_and_its_negatives_are_hard_but_never_right(mined):
    miner, recall = mined
    numbers = torch.arange(100)
    negatives = miner.hard_negatives(numbers, 3)
    hard, easy = (miner.scores(numbers, each).sigmoid().mean() for each in (negatives, torch.randint(500, (100, 3))))
    assert recall > 0.5 and hard > easy + 0.3
    assert not (miner.table.replies(negatives) == miner.table.replies(numbers)[:, None]).all(-1).any()


def test_a_group_swaps_one_side_of_a_pair_and_is_weighted_by_the_matcher(mined):
    miner, numbers = mined[0], torch.arange(40)
    group = miner.groups(numbers, 6)
    own_context, own_reply = group.contexts == numbers[:, None], group.replies == numbers[:, None]
    assert (own_context ^ own_reply).all() and 0.35 < own_context.float().mean() < 0.65
    expected = 2 * miner.scores(group.contexts.flatten(), group.replies.view(-1, 1)).sigmoid() - 1
    torch.testing.assert_close(group.weights.flatten(), expected[:, 0], atol=1e-4, rtol=0)
    assert group.weights.min() < -0.5 < 0.5 < group.weights.max()


def test_bm25_by_hand():
    dialogues = [Dialogue((Turn("a", "tea tea milk"), Turn("b", "tea"), Turn("a", "bread")))]
    table = PairTable(dialogues, common_words(dialogues), turns=2, length=4)
    rarity, damping = math.log(1 + 2.5 / 2.5), 1.2 * (0.25 + 0.75 * 3 / 1.25)  # four rows, the empty one included
    found = table.search(torch.tensor([2]), torch.tensor([1, 3]))
    assert found.tolist() == [[pytest.approx(rarity * 2 * 2.2 / (2 + damping)), 0]]
    assert table.context_rows(torch.arange(2)).tolist() == [[0, 1], [1, 2]]


def test_the_groupwise_loss():
    weights, gain = torch.tensor([1, 0.5, 0, -0.5, -1]), torch.zeros(5, requires_grad=True)
    loss = groupwise_loss(gain, weights)
    loss.sum().backward()
    torch.testing.assert_close(loss, torch.full((5,), math.log(2)))
    assert torch.equal(-gain.grad.sign(), weights.sign())
    far = torch.tensor([-200.0, 3, 3, 3, 200])
    expected = [200, *(-math.log(0.5 + s * (1 / (1 + math.exp(-3)) - 0.5)) for s in (0.5, 0, -0.5)), 200]
    assert groupwise_loss(far, weights).tolist() == pytest.approx(expected)


def test_gcl_starts_level_with_its_reference_and_never_changes_it(mined):
    examples = [Example([0, 5 + n % 50, 1, 60 + n % 40, 1], [Span(3, 5, n)]) for n in range(500)]
    batches = Batches(examples, torch.full((500,), NO_CODE), 40, seed=0)
    training = GroupContrast(random_system("gcl", {"backbone.dropout": 0}), mined[0], batches).train()
    loss = training(next(batches.endless(0, CPU))).terms["groupwise"]
    torch.testing.assert_close(loss, torch.full((8,), math.log(2)))
    loss.sum().backward()
    assert all(weight.grad is None for weight in training.reference.parameters())
    torch.optim.SGD(training.system.parameters(), 1e-2).step()
    assert training.eval()(batch_of([([0, 5, 1], [60, 1])])).terms["groupwise"].item() != pytest.approx(math.log(2))


@pytest.mark.parametrize(("recipe", "stop_at"), [("gcl", 3), ("gcl", 9), ("gcl", 15), ("cvae-cl", 9), ("ivae", 3)])
def test_a_run_stopped_in_any_stage_resumes_to_the_same_weights(tmp_path, log, monkeypatch, recipe, stop_at):
    settings, updates, update = {"backbone.base": "", "training.checkpoint_seconds": 0}, [], Stepper.update
    train_toy(log, tmp_path / "whole", recipe, settings)

    def stopping(*arguments):
        updates.append(None)
        if len(updates) == stop_at:
            raise KeyboardInterrupt
        update(*arguments)

    monkeypatch.setattr(Stepper, "update", stopping)
    with pytest.raises(KeyboardInterrupt):
        train_toy(log, tmp_path / "broken", recipe, settings)
    train_toy(log, tmp_path / "broken", recipe, settings)
    whole, broken = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(whole, broken, atol=0, rtol=0)

"""Overlaps between texts, and the greedy choice of a set that covers them."""

import random

import numpy as np
import pytest

from rejoinder.text.set_choice import greedy_cover, overlap_matrix
from rejoinder.text.words import overlap


@pytest.mark.parametrize(("rows", "columns"), [(150, 20), (1, 1), (0, 3), (3, 0)])
def test_the_matrix_holds_the_overlap_of_each_pair(rows, columns):
    rng = random.Random(0)
    vocabulary = ["a", "B", "c,", "да", "好", "😀", "?"]
    texts, others = (
        [" ".join(rng.choices(vocabulary, k=rng.randint(0, 9))) for _ in range(count)] for count in (rows, columns)
    )
    expected = np.array([[overlap(text, other) for other in others] for text in texts]).reshape(rows, columns)
    np.testing.assert_allclose(overlap_matrix(texts, others), expected, atol=1e-12)


def test_texts_without_words_overlap_nothing():
    assert overlap_matrix(["", "?"], ["!"]).tolist() == [[0], [0]]


def test_a_second_wording_gives_way_to_what_is_not_yet_covered():
    overlaps = np.array([[0.9, 0.8, 0], [1, 0.9, 0], [0, 0, 1], [0, 0, 1]])
    order, gains = zip(*greedy_cover(overlaps, np.array([0.5, 0.3, 0.2])), strict=True)
    assert order == (1, 2, 0, 3) and gains == pytest.approx((0.77, 0.2, 0, 0))
    assert not list(greedy_cover(np.zeros((0, 0)), np.zeros(0)))


def test_gains_never_rise_and_add_up_to_what_is_covered():
    rng = np.random.default_rng(0)
    overlaps, weights = rng.random((12, 30)), rng.random(30)
    order, gains = zip(*greedy_cover(overlaps, weights), strict=True)
    assert sorted(order) == list(range(12)) and list(gains) == sorted(gains, reverse=True)
    assert sum(gains[:3]) == pytest.approx(overlaps[list(order[:3])].max(0) @ weights)

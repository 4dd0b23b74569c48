"""Fitting the matrix that takes a conversation's terms to its vector, from a log or from an earlier fit and a log."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rejoinder.retrieval.contexts import Stage, as_vectors
from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.words import NGRAM_WEIGHTS

_SIZE = 112  # of each half of a context's vector
_RIDGE, _RIDGE_STEPS = 2.0, 12


def fit_projection(contexts: sparse.csr_array, replies: sparse.csr_array) -> np.ndarray:
    """The contexts' main axes, and a ridge regression onto the replies' main axes."""
    return np.hstack([_main_axes(contexts), _ridge(contexts, _targets(replies))])


def refit_projection(earlier: Memory, contexts: sparse.csr_array, replies: sparse.csr_array) -> np.ndarray:
    """The same for further exchanges beside those of a memory that has the same terms and phrases.

    Its own contexts are gone. A few rows with their spread along their main axes stand in for them, as in an
    incremental SVD (Brand 2002). The regression goes on from its weights, and those rows hold it in place.
    """
    is_whole = earlier.stages != Stage.FOLLOW_UP
    axes, weights = np.hsplit(earlier.projection.astype(np.float32), 2)
    subjects, predictions = np.hsplit(earlier.vectors[is_whole].astype(np.float32), 2)
    stand_ins = np.linalg.qr(subjects, mode="r") @ axes.T
    rows = sparse.vstack([sparse.csr_array(stand_ins), contexts], format="csr")

    said = reply_matrix(earlier.phrases.ngrams(earlier.mentions), earlier.ngram_counts, replies.shape[1])
    every = _targets(sparse.vstack([said[earlier.replies[is_whole]], replies], format="csr"))
    old_targets, new_targets = np.vsplit(every, [len(predictions)])
    # The replies' axes are turned to agree with the earlier ones (Procrustes), so that stored predictions still hold.
    left, _, right = np.linalg.svd(old_targets.T @ predictions)
    errors = np.vstack([np.zeros((len(stand_ins), _SIZE), np.float32), new_targets @ left @ right - contexts @ weights])
    return np.hstack([_main_axes(rows), weights + _ridge(rows, errors)])


def vectors_under(projection: np.ndarray, earlier: Memory) -> np.ndarray:
    """A memory's vectors, along the axes of a projection that was refitted from its own."""
    subjects, predictions = np.hsplit(earlier.vectors.astype(np.float32), 2)
    old_axes, new_axes = (each[:, :_SIZE].astype(np.float32) for each in (earlier.projection, projection))
    return as_vectors(np.hstack([subjects @ (old_axes.T @ new_axes), predictions]))


def reply_matrix(ngrams: Sequence[Ragged], counts: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each text, such that the product of two is about their overlap."""
    parts = [
        sparse.csr_array(
            (np.sqrt(weight / counts[of_size.owners(), size]), of_size.values, of_size.starts),
            shape=(len(of_size), width),
            dtype=np.float32,
        )
        for size, (weight, of_size) in enumerate(zip(NGRAM_WEIGHTS, ngrams, strict=True))
    ]
    return sum(parts[1:], parts[0])


def _targets(replies: sparse.csr_array) -> np.ndarray:
    along_axes = replies @ _main_axes(replies)
    return along_axes - along_axes.mean(0)


def _main_axes(rows: sparse.csr_array) -> np.ndarray:
    """The first right singular vectors, by a randomised SVD (Halko et al. 2011). Zeros fill up a lower rank."""
    sketch = np.random.default_rng(0).standard_normal((rows.shape[0], _SIZE + 16), np.float32)
    for _ in range(2):
        sketch = np.linalg.qr(rows @ (rows.T @ sketch))[0]
    reduced = rows.T @ sketch
    squares, turns = np.linalg.eigh(reduced.T @ reduced)
    main = (-squares).argsort()[:_SIZE]
    main = main[squares[main] > 1e-4]
    axes = np.zeros((rows.shape[1], _SIZE), np.float32)
    axes[:, : len(main)] = reduced @ turns[:, main] / np.sqrt(squares[main])
    return axes


def _ridge(inputs: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """By conjugate gradients, for all the targets at once."""
    residual = inputs.T @ targets
    weights, direction, error = np.zeros_like(residual), residual.copy(), (residual**2).sum(0)
    for _ in range(_RIDGE_STEPS):
        response = inputs.T @ (inputs @ direction) + _RIDGE * direction
        step = error / np.maximum((direction * response).sum(0), 1e-20)
        weights += step * direction
        residual -= step * response
        error, earlier = (residual**2).sum(0), error
        direction = residual + error / np.maximum(earlier, 1e-20) * direction
    return weights

"""Fitting the matrix that takes a conversation's terms to its vector, from a log or from an earlier fit and a log."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rejoinder.retrieval.contexts import as_vectors
from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.words import NGRAM_WEIGHTS

_HALF_SIZE = 112  # of a context's vector
_OVERSAMPLING = 16  # further columns in the sketch of a randomised SVD
_POWER_ITERATIONS = 2
_RIDGE_PENALTY = 2.0
_RIDGE_STEPS = 12


def fit_projection(contexts: sparse.csr_array, replies: sparse.csr_array) -> np.ndarray:
    """The first half holds the contexts' principal axes, and the second a ridge regression onto the replies' axes."""
    return np.hstack([_principal_axes(contexts), _ridge_regression(contexts, _targets(replies))])


def refit_projection(earlier: Memory, contexts: sparse.csr_array, replies: sparse.csr_array) -> np.ndarray:
    """Fit a projection to further exchanges and to those of a memory that has the same terms and phrases.

    The memory's own contexts are gone. A few rows with their spread along their principal axes stand in for them, as
    in an incremental SVD (Brand 2002). The regression goes on from its weights, and those rows hold it in place.
    """
    is_whole = earlier.is_whole_reply
    axes, weights = np.hsplit(earlier.projection.astype(np.float32), 2)
    subjects, predictions = np.hsplit(earlier.vectors[is_whole].astype(np.float32), 2)
    stand_ins = np.linalg.qr(subjects, mode="r") @ axes.T
    rows = sparse.vstack([sparse.csr_array(stand_ins), contexts], format="csr")

    earlier_texts = reply_matrix(earlier.phrases.ngrams(earlier.mentions), earlier.ngram_counts, replies.shape[1])
    targets = _targets(sparse.vstack([earlier_texts[earlier.replies[is_whole]], replies], format="csr"))
    old_targets, new_targets = np.vsplit(targets, [len(predictions)])
    # The replies' axes are turned to agree with the earlier ones (Procrustes), so that stored predictions still hold.
    left, _, right = np.linalg.svd(old_targets.T @ predictions)
    new_errors = new_targets @ left @ right - contexts @ weights
    errors = np.vstack([np.zeros((len(stand_ins), _HALF_SIZE), np.float32), new_errors])
    return np.hstack([_principal_axes(rows), weights + _ridge_regression(rows, errors)])


def vectors_under(projection: np.ndarray, earlier: Memory) -> np.ndarray:
    """A memory's vectors, along the axes of a projection that was refitted from its own."""
    subjects, predictions = np.hsplit(earlier.vectors.astype(np.float32), 2)
    old_axes = earlier.projection[:, :_HALF_SIZE].astype(np.float32)
    new_axes = projection[:, :_HALF_SIZE].astype(np.float32)
    return as_vectors(np.hstack([subjects @ (old_axes.T @ new_axes), predictions]))


def reply_matrix(ngrams: Sequence[Ragged], counts: np.ndarray, phrase_count: int) -> sparse.csr_array:
    """A row for each text, such that the dot product of two rows is about their texts' overlap."""
    parts = []
    for size, (weight, of_size) in enumerate(zip(NGRAM_WEIGHTS, ngrams, strict=True)):
        values = np.sqrt(weight / counts[of_size.row_indices(), size])
        shape = (len(of_size), phrase_count)
        parts.append(sparse.csr_array((values, of_size.values, of_size.starts), shape=shape, dtype=np.float32))
    return sum(parts[1:], start=parts[0])


def _targets(replies: sparse.csr_array) -> np.ndarray:
    """The replies' centred coordinates along their principal axes."""
    coordinates = replies @ _principal_axes(replies)
    return coordinates - coordinates.mean(0)


def _principal_axes(rows: sparse.csr_array) -> np.ndarray:
    """The first right singular vectors, by a randomised SVD (Halko et al. 2011). Zeros fill up a lower rank."""
    sketch = np.random.default_rng(0).standard_normal((rows.shape[0], _HALF_SIZE + _OVERSAMPLING), np.float32)
    for _ in range(_POWER_ITERATIONS):
        sketch = np.linalg.qr(rows @ (rows.T @ sketch))[0]
    reduced = rows.T @ sketch
    eigenvalues, eigenvectors = np.linalg.eigh(reduced.T @ reduced)
    largest = (-eigenvalues).argsort()[:_HALF_SIZE]
    largest = largest[eigenvalues[largest] > 1e-4]
    axes = np.zeros((rows.shape[1], _HALF_SIZE), np.float32)
    axes[:, : len(largest)] = reduced @ eigenvectors[:, largest] / np.sqrt(eigenvalues[largest])
    return axes


def _ridge_regression(inputs: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Solve for the weights of all the targets at once, by conjugate gradients."""
    residual = inputs.T @ targets
    weights = np.zeros_like(residual)
    direction = residual.copy()
    error = (residual**2).sum(0)
    for _ in range(_RIDGE_STEPS):
        response = inputs.T @ (inputs @ direction) + _RIDGE_PENALTY * direction
        step = error / np.maximum((direction * response).sum(0), 1e-20)
        weights += step * direction
        residual -= step * response
        previous_error = error
        error = (residual**2).sum(0)
        direction = residual + error / np.maximum(previous_error, 1e-20) * direction
    return weights

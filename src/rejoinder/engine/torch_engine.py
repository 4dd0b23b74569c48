"""Any system as it was trained: on torch, in fp32, on a GPU if there is one. The fast engine is tested against it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rejoinder.engine.base import NextTokens, Texts, Trie
from rejoinder.model.base import System
from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded


class TorchEngine:
    workers = 1

    def __init__(self, system: System) -> None:
        self.system = system
        self.code_count = system.code_count
        self.noise_size = system.noise_size
        intents = system.intents()
        self.intents: list[int] = [] if intents is None else intents.tolist()

    def read(self, contexts: Texts) -> "TorchDecodingState":
        return TorchDecodingState(self.system, contexts)

    def tree(self, context: Sequence[int], written: Sequence[int] = ()) -> "_Tree":
        return _Tree(self.read([context]), self.noise_size, written)

    @torch.inference_mode()
    def encode_replies(self, replies: Texts) -> tuple[np.ndarray, list[int]]:
        vectors = self.system.encode_replies(Padded.of(replies, self.system.device))
        codes = self.system.recognise(vectors)
        if codes is None:
            return _array(vectors), [NO_CODE] * len(replies)
        return _array(vectors), codes.tolist()

    def rng(self, seed: int) -> "_Rng":
        return _Rng(self.system, seed)


class _Rng:
    def __init__(self, system: System, seed: int) -> None:
        self.system = system
        self.generator = torch.Generator().manual_seed(seed)

    def uniform(self, count: int) -> list[float]:
        return torch.rand(count, generator=self.generator).tolist()

    def latent(self) -> np.ndarray:
        return torch.randn(self.system.noise_size, generator=self.generator).numpy()

    def code(self) -> int:
        if not self.system.needs_code:
            return NO_CODE
        return int(torch.randint(self.system.code_count, (), generator=self.generator))


class TorchDecodingState:
    """Converts between NumPy and the system's own decoding state, `inner`."""

    @torch.inference_mode()
    def __init__(self, system: System, contexts: Texts) -> None:
        self.device = system.device
        self.inner = system.read(Padded.of(contexts, self.device))
        log_prior = self.inner.code_log_prior
        self.code_prior = np.zeros((len(contexts), 0)) if log_prior is None else _array(log_prior.exp())

    @torch.inference_mode()
    def begin(self, context_index: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        self.inner.begin(self._tensor(context_index), self._tensor(codes), self._tensor(noise))

    @torch.inference_mode()
    def next_tokens(self) -> NextTokens:
        steered, plain = self.inner.log_probs()
        fit_so_far = self.inner.fit_so_far()
        fit = None if fit_so_far is None else _array(fit_so_far)
        rows = np.arange(len(steered))
        if plain is steered:
            return NextTokens(_array(steered.exp()), rows, rows.copy(), fit)
        return NextTokens(_array(torch.cat([steered, plain]).exp()), rows, len(rows) + rows, fit)

    @torch.inference_mode()
    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        self.inner.advance(self._tensor(rows), self._tensor(tokens))

    @torch.inference_mode()
    def fit(self, context_index: int, reply_vectors: np.ndarray, replies: Texts = ()) -> np.ndarray:
        vectors = self._tensor(reply_vectors)
        if replies:
            return _array(self.inner.fit_to(context_index, Padded.of(replies, self.device), vectors))
        return _array(self.inner.fit(vectors)[context_index])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device).contiguous()


class _Tree:
    """Every call decodes the paths to its nodes anew, a token at a time."""

    def __init__(self, state: TorchDecodingState, noise_size: int, written: Sequence[int]) -> None:
        self._state = state
        self._noise_size = noise_size
        self._trie = Trie(0)
        self._root = self._trie.add(0, written)

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        return self._trie.add(self._root + parent, tokens) - self._root

    def next_tokens(self, nodes: Sequence[int]) -> np.ndarray:
        paths = [tuple(self._trie.path(self._root + node)) for node in nodes]
        self._state.begin(np.zeros(1, np.int64), np.full(1, NO_CODE), np.zeros((1, self._noise_size), np.float32))
        probs_after: dict[tuple[int, ...], np.ndarray] = {}
        prefixes: list[tuple[int, ...]] = [()]  # what each row has written
        while prefixes:
            next_tokens = self._state.next_tokens()
            probs_after.update(zip(prefixes, next_tokens.table[next_tokens.plain], strict=True))
            depth = len(prefixes[0])
            longer = sorted({path[: depth + 1] for path in paths if len(path) > depth})
            if longer:
                rows = np.array([prefixes.index(prefix[:-1]) for prefix in longer])
                self._state.advance(rows, np.array([prefix[-1] for prefix in longer]))
            prefixes = longer
        return np.stack([probs_after[path] for path in paths])


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()

"""Any system as it was trained: on torch, in fp32, on a GPU if there is one. The fast engine is tested against it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rejoinder.engine.base import NextTokens, Texts, Trie
from rejoinder.model.base import System
from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


class TorchEngine:
    workers = 1

    def __init__(self, system: System) -> None:
        self.system, self.code_count, self.noise_size = system, system.code_count, system.noise_size
        self.intents: list[int] = [] if (intents := system.intents()) is None else intents.tolist()

    def read(self, contexts: Texts) -> "TorchDecodingState":
        return TorchDecodingState(self.system, contexts)

    def tree(self, context: Sequence[int], written: Sequence[int] = ()) -> "_Tree":
        return _Tree(self.read([context]), self.noise_size, written)

    @torch.inference_mode()
    def encode_replies(self, replies: Texts) -> tuple[np.ndarray, list[int]]:
        vectors = self.system.encode_replies(Padded.of(replies, self.system.device))
        codes = self.system.recognise(vectors)
        return _array(vectors), [NO_CODE] * len(replies) if codes is None else codes.tolist()

    def rng(self, seed: int) -> "_Rng":
        return _Rng(self.system, seed)


class _Rng:
    def __init__(self, system: System, seed: int) -> None:
        self.system, self.generator = system, torch.Generator().manual_seed(seed)

    def uniform(self, count: int) -> list[float]:
        return torch.rand(count, generator=self.generator).tolist()

    def latent(self) -> np.ndarray:
        return torch.randn(self.system.noise_size, generator=self.generator).numpy()

    def code(self) -> int:
        if not self.system.needs_code:
            return NO_CODE
        return int(torch.randint(self.system.code_count, (), generator=self.generator))


class TorchDecodingState:
    @torch.inference_mode()
    def __init__(self, system: System, contexts: Texts) -> None:
        self.device = system.device
        self.inner = system.read(Padded.of(contexts, self.device))
        log_prior = self.inner.code_log_prior
        self.code_prior = np.zeros((len(contexts), 0)) if log_prior is None else _array(log_prior.exp())

    @torch.inference_mode()
    def begin(self, owners: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        self.inner.begin(*map(self._tensor, (owners, codes, noise)))

    @torch.inference_mode()
    def next_tokens(self) -> NextTokens:
        steered, plain = self.inner.log_probs()
        table, rows = steered if plain is steered else torch.cat([steered, plain]), np.arange(len(plain))
        fit = None if (found := self.inner.fit_so_far()) is None else _array(found)
        return NextTokens(_array(table.exp()), rows, len(table) - len(rows) + rows, fit)

    @torch.inference_mode()
    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        self.inner.advance(self._tensor(rows), self._tensor(tokens))

    @torch.inference_mode()
    def fit(self, owner: int, reply_vectors: np.ndarray, replies: Texts = ()) -> np.ndarray:
        vectors = self._tensor(reply_vectors)
        if replies:
            return _array(self.inner.fit_to(owner, Padded.of(replies, self.device), vectors))
        return _array(self.inner.fit(vectors)[owner])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device).contiguous()


class _Tree:
    """It writes each node's tokens anew, a step at a time."""

    def __init__(self, reading: TorchDecodingState, noise_size: int, written: Sequence[int]) -> None:
        self._reading, self._noise_size, self._trie = reading, noise_size, Trie(0)
        self._root = self._trie.add(0, written)

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        return self._trie.add(self._root + parent, tokens) - self._root

    def next_tokens(self, nodes: Sequence[int]) -> np.ndarray:
        paths = [tuple(self._trie.path(self._root + node)) for node in nodes]
        live: list[tuple[int, ...]] = [()]
        self._reading.begin(np.zeros(1, np.int64), np.full(1, NO_CODE), np.zeros((1, self._noise_size), np.float32))
        found = dict[tuple[int, ...], np.ndarray]()
        while live:
            next_tokens = self._reading.next_tokens()
            found |= dict(zip(live, next_tokens.table[next_tokens.plain], strict=True))
            longer = sorted({path[: len(live[0]) + 1] for path in paths if len(path) > len(live[0])})
            if longer:
                rows = np.array([live.index(path[:-1]) for path in longer])
                self._reading.advance(rows, np.array([path[-1] for path in longer]))
            live = longer
        return np.stack([found[path] for path in paths])

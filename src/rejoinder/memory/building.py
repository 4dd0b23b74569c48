"""Making a `Memory` from scrubbed conversations, in time linear in their length."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rejoinder.corpus.customers import FOR_A_TERM, Customers, customers_sharing
from rejoinder.corpus.dialogue import Dialogue, Turn, reply_count
from rejoinder.corpus.words import NGRAM_WEIGHTS
from rejoinder.memory.contexts import RECENT_TURNS, Terms, as_vectors, features, stage_of
from rejoinder.memory.drafts import CommonSentences, Draft
from rejoinder.memory.languages import languages_of_a_log
from rejoinder.memory.memory import Memory, ngram_counts
from rejoinder.memory.phrases import Phrases
from rejoinder.memory.ragged import Ragged
from rejoinder.memory.text import Boundaries, is_list_item, joined

MOST_EXCHANGES = 50_000  # of a larger log, a random sample of its customers is kept
_MOST_TERMS = 60_000
_LONGEST_REPLY = 4000  # characters that are read of one
_SIZE = 112  # of each half of a context's vector
_RIDGE, _RIDGE_STEPS = 2.0, 12


class _Exchange(NamedTuple):
    customer: int
    conversation: int
    turns: Sequence[Turn]
    side: str  # that replies
    reply: str


def build_memory(dialogues: Sequence[Dialogue]) -> Memory:
    exchanges = list(_exchanges(dialogues))
    whole = len(exchanges)
    replies, customers = [each.reply for each in exchanges], [each.customer for each in exchanges]
    phrases = Phrases.compile(replies, customers)
    boundaries = Boundaries.learn(replies)
    parts = {reply: boundaries.sentences(reply) for reply in replies}
    common = CommonSentences([parts[reply] for reply in replies], customers)
    for exchange in exchanges[:whole]:
        own = parts[exchange.reply]
        # A log joins an agent's messages in a row into one reply, so its second half shows what may follow its first.
        if cuts := [cut for cut in range(1, len(own)) if own[cut] in common and not is_list_item(own[cut])]:
            cut = cuts[len(cuts) // 2]
            turns = [*exchange.turns, Turn(exchange.side, joined(own[:cut]))]
            exchanges.append(exchange._replace(turns=turns, reply=joined(own[cut:])))
            parts.setdefault(exchanges[-1].reply, own[cut:])

    draft_ids: dict[Draft, int] = defaultdict(lambda: len(draft_ids))
    drafts_of = {reply: [draft_ids[draft] for draft in common.drafts(own)] for reply, own in parts.items()}
    texts = [*map(common.text, draft_ids), *drafts_of]
    places = {reply: len(draft_ids) + place for place, reply in enumerate(drafts_of)}
    reply_places = np.array([places[each.reply] for each in exchanges], np.int32)
    mentions, counts = phrases.mentions(texts), np.array(list(map(ngram_counts, texts)), np.int32)

    found = [features(each.turns, each.side) for each in exchanges]
    terms = _common_terms(found[:whole], customers)
    contexts = _matrix([terms.weighted(each) for each in found], len(terms.known))
    said = _reply_matrix(phrases.ngrams(mentions), counts, len(phrases.links))[reply_places[:whole]]
    projection = _projection(contexts[:whole], said)
    languages, language_places = np.unique(_languages(exchanges, whole), return_inverse=True)
    # Shuffled, so that among equally similar exchanges the start of the log is not favoured.
    order = np.random.default_rng(0).permutation(len(exchanges))
    return Memory(
        sentences=common.texts,
        languages=languages.tolist(),
        phrases=phrases,
        terms=terms,
        projection=projection.astype(np.float16),
        vectors=as_vectors(contexts @ projection)[order].astype(np.float16),
        stages=np.array([stage_of(each.turns, each.side) for each in exchanges], np.int8)[order],
        spoken=language_places[order].astype(np.int16),
        replies=reply_places[order],
        mentions=mentions,
        ngram_counts=counts,
        drafts_of=Ragged.of([*[()] * len(draft_ids), *drafts_of.values()]),
        drafts=Ragged.of(list(draft_ids)),
        aptness=np.array(list(map(common.aptness, draft_ids)), np.float32),
    )


def _exchanges(dialogues: Sequence[Dialogue]) -> Iterator[_Exchange]:
    groups = Customers(dialogues).groups
    if reply_count(dialogues) > MOST_EXCHANGES:
        groups = random.Random(0).sample(groups, len(groups))
    count = 0
    for customer, group in enumerate(groups):
        for conversation in group:
            dialogue = dialogues[conversation]
            for index in dialogue.reply_indices():
                turn, earlier = dialogue.turns[index], dialogue.turns[max(index - RECENT_TURNS, 0) : index]
                yield _Exchange(customer, conversation, earlier, turn.speaker, turn.text[:_LONGEST_REPLY])
                if (count := count + 1) == MOST_EXCHANGES:
                    return


def _languages(exchanges: Sequence[_Exchange], whole: int) -> list[str]:
    """Of each one's conversation, by its replies. Those after the first `whole` repeat parts of others."""
    said = defaultdict[int, list[str]](list)
    for each in exchanges[:whole]:
        said[each.conversation].append(each.reply)
    found = dict(zip(said, languages_of_a_log(["\n".join(replies) for replies in said.values()]), strict=True))
    return [found[each.conversation] for each in exchanges]


def _common_terms(found: Sequence[np.ndarray], customers: Sequence[int]) -> Terms:
    every = np.concatenate(found)
    distinct, sharing = customers_sharing(every, np.repeat(customers, list(map(len, found))))
    uses = np.bincount(distinct.searchsorted(every))
    commonest = np.sort((-sharing).argsort(kind="stable")[:_MOST_TERMS])
    kept = commonest[sharing[commonest] >= FOR_A_TERM]
    return Terms(distinct[kept], (1 + np.log(len(found) / uses[kept])).astype(np.float32))


def _matrix(rows: Sequence[tuple[np.ndarray, np.ndarray]], width: int) -> sparse.csr_array:
    columns, values = zip(*rows, strict=True)
    layout = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    return sparse.csr_array(layout, shape=(len(rows), width), dtype=np.float32)


def _reply_matrix(ngrams: Sequence[Ragged], counts: np.ndarray, width: int) -> sparse.csr_array:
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


def _projection(contexts: sparse.csr_array, replies: sparse.csr_array) -> np.ndarray:
    """From terms to vectors: the contexts' main axes, and a ridge regression onto the replies' main axes."""
    targets = replies @ _main_axes(replies)
    return np.hstack([_main_axes(contexts), _ridge(contexts, targets - targets.mean(0))])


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

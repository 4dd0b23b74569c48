"""Making a `Memory` from scrubbed conversations, in time linear in their length."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rejoinder.dialogues.customers import FOR_A_TERM, Customers, customers_sharing
from rejoinder.dialogues.dialogue import Dialogue, Turn, reply_count
from rejoinder.retrieval.contexts import RECENT_TURNS, Terms, as_vectors, features, stage_of
from rejoinder.retrieval.drafts import CommonSentences, Draft
from rejoinder.retrieval.memory import Memory, ngram_counts
from rejoinder.retrieval.merging import expressed_in, joined_memories, languages_of, merged_phrases, merged_terms
from rejoinder.retrieval.ordering import in_neutral_order
from rejoinder.retrieval.phrases import Phrases
from rejoinder.retrieval.projection import fit_projection, refit_projection, reply_matrix
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.language import languages_of_a_log
from rejoinder.text.sentences import Boundaries, is_list_item, joined

MAX_EXCHANGES = 50_000  # of a larger log, a random sample of its customers is kept
_MAX_TERMS = 60_000
_LONGEST_REPLY = 4000  # characters that are read of one


class _Exchange(NamedTuple):
    customer: int
    conversation: int
    turns: Sequence[Turn]
    side: str  # that replies
    reply: str


def build_memory(dialogues: Sequence[Dialogue], earlier: Memory | None = None) -> Memory:
    """It also holds all that the `earlier` memory does."""
    exchanges = list(_exchanges(dialogues))
    whole = len(exchanges)
    replies, customers = [each.reply for each in exchanges], [each.customer for each in exchanges]
    phrases = Phrases.compile(replies, customers)
    known = earlier.sentences if earlier else []
    boundaries = Boundaries.learn([*known, *replies])
    parts = {reply: boundaries.sentences(reply) for reply in replies}
    common = CommonSentences([parts[reply] for reply in replies], customers, known)
    for exchange in exchanges[:whole]:
        own = parts[exchange.reply]
        # A log joins an agent's messages in a row into one reply, so its second half shows what may follow its first.
        if cuts := [cut for cut in range(1, len(own)) if own[cut] in common and not is_list_item(own[cut])]:
            cut = cuts[len(cuts) // 2]
            turns = [*exchange.turns, Turn(exchange.side, joined(own[:cut]))]
            exchanges.append(exchange._replace(turns=turns, reply=joined(own[cut:])))
            parts.setdefault(exchanges[-1].reply, own[cut:])

    found = [features(each.turns, each.side) for each in exchanges]
    terms = _common_terms(found[:whole], customers)
    if earlier:
        phrases = merged_phrases(earlier.phrases, phrases, replies)
        terms = merged_terms(earlier, terms, found[:whole], _MAX_TERMS)
        earlier = expressed_in(earlier, phrases, terms)

    draft_ids: dict[Draft, int] = defaultdict(lambda: len(draft_ids))
    drafts_of = {reply: [draft_ids[draft] for draft in common.drafts(own)] for reply, own in parts.items()}
    texts = [*map(common.text, draft_ids), *drafts_of]
    places = {reply: len(draft_ids) + place for place, reply in enumerate(drafts_of)}
    reply_places = np.array([places[each.reply] for each in exchanges], np.int32)
    mentions, counts = phrases.mentions(texts), np.array(list(map(ngram_counts, texts)), np.int32)

    contexts = _matrix([terms.weighted(each) for each in found], len(terms.known))
    said = reply_matrix(phrases.ngrams(mentions), counts, len(phrases.links))[reply_places[:whole]]
    if earlier:
        projection = refit_projection(earlier, contexts[:whole], said)
    else:
        projection = fit_projection(contexts[:whole], said)
    spoken = _languages(exchanges, whole, languages_of(earlier) if earlier else [])
    languages, language_places = np.unique(spoken, return_inverse=True)
    memory = Memory(
        sentences=common.texts,
        languages=languages.tolist(),
        phrases=phrases,
        terms=terms,
        projection=projection.astype(np.float16),
        vectors=as_vectors(contexts @ projection).astype(np.float16),
        stages=np.array([stage_of(each.turns, each.side) for each in exchanges], np.int8),
        spoken=language_places.astype(np.int16),
        replies=reply_places,
        mentions=mentions,
        ngram_counts=counts,
        drafts_of=Ragged.of([*[()] * len(draft_ids), *drafts_of.values()]),
        drafts=Ragged.of(list(draft_ids)),
        aptness=np.array(list(map(common.aptness, draft_ids)), np.float32),
    )
    return in_neutral_order(joined_memories(earlier, memory, MAX_EXCHANGES) if earlier else memory)


def _exchanges(dialogues: Sequence[Dialogue]) -> Iterator[_Exchange]:
    groups = Customers(dialogues).groups
    if reply_count(dialogues) > MAX_EXCHANGES:
        groups = random.Random(0).sample(groups, len(groups))
    count = 0
    for customer, group in enumerate(groups):
        for conversation in group:
            dialogue = dialogues[conversation]
            for index in dialogue.reply_indices():
                turn, earlier = dialogue.turns[index], dialogue.turns[max(index - RECENT_TURNS, 0) : index]
                yield _Exchange(customer, conversation, earlier, turn.speaker, turn.text[:_LONGEST_REPLY])
                if (count := count + 1) == MAX_EXCHANGES:
                    return


def _languages(exchanges: Sequence[_Exchange], whole: int, known: Sequence[str]) -> list[str]:
    """Of each one's conversation, by its replies. Those after the first `whole` repeat parts of others."""
    said = defaultdict[int, list[str]](list)
    for each in exchanges[:whole]:
        said[each.conversation].append(each.reply)
    texts = ["\n".join(replies) for replies in said.values()]
    found = dict(zip(said, languages_of_a_log(texts, known), strict=True))
    return [found[each.conversation] for each in exchanges]


def _common_terms(found: Sequence[np.ndarray], customers: Sequence[int]) -> Terms:
    every = np.concatenate(found)
    distinct, sharing = customers_sharing(every, np.repeat(customers, list(map(len, found))))
    uses = np.bincount(distinct.searchsorted(every))
    commonest = np.sort((-sharing).argsort(kind="stable")[:_MAX_TERMS])
    kept = commonest[sharing[commonest] >= FOR_A_TERM]
    return Terms.used(distinct[kept], uses[kept], len(found))


def _matrix(rows: Sequence[tuple[np.ndarray, np.ndarray]], width: int) -> sparse.csr_array:
    columns, values = zip(*rows, strict=True)
    layout = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    return sparse.csr_array(layout, shape=(len(rows), width), dtype=np.float32)

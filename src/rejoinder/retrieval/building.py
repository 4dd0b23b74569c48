"""Making a `Memory` from scrubbed conversations, in time linear in their length."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rejoinder.dialogues.customers import FOR_A_TERM, Customers, customers_sharing
from rejoinder.dialogues.dialogue import Dialogue, Turn, reply_count
from rejoinder.retrieval.contexts import RECENT_TURNS, Terms, as_vectors, features, stage_of
from rejoinder.retrieval.drafts import CommonSentences, Draft
from rejoinder.retrieval.memory import Memory, ngram_counts
from rejoinder.retrieval.merging import expressed_in, languages_of, merged_memories, merged_phrases, merged_terms
from rejoinder.retrieval.ordering import in_neutral_order
from rejoinder.retrieval.phrases import Phrases
from rejoinder.retrieval.projection import fit_projection, refit_projection, reply_matrix
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.language import conversation_languages
from rejoinder.text.sentences import Boundaries, is_list_item, joined

MAX_EXCHANGES = 50_000  # of a larger log, a random sample of its customers is kept
_MAX_TERMS = 60_000
_MAX_REPLY_LENGTH = 4000  # characters that are read of a reply


class _Exchange(NamedTuple):
    customer: int
    conversation: int
    turns: Sequence[Turn]  # before the reply
    side: str  # that replies
    reply: str


def build_memory(dialogues: Sequence[Dialogue], earlier: Memory | None = None) -> Memory:
    """The memory of these conversations, merged with the `earlier` one if there is one."""
    logged = list(islice(_exchanges(dialogues), MAX_EXCHANGES))
    replies = [exchange.reply for exchange in logged]
    customers = [exchange.customer for exchange in logged]

    # Find the common sentences. Only the logged exchanges count towards what is common, and not their follow-ups.
    known_sentences = earlier.sentences if earlier else []
    boundaries = Boundaries.learn([*known_sentences, *replies])
    sentences_of = {reply: boundaries.sentences(reply) for reply in replies}
    common = CommonSentences([sentences_of[reply] for reply in replies], customers, known_sentences)
    exchanges = list(logged)
    for follow_up, sentences in _follow_ups(logged, sentences_of, common):
        exchanges.append(follow_up)
        sentences_of.setdefault(follow_up.reply, sentences)

    # Find the common phrases of the replies, and the common terms of the contexts.
    phrases = Phrases.compile(replies, customers)
    context_features = [features(exchange.turns, exchange.side) for exchange in exchanges]
    logged_features = context_features[: len(logged)]
    terms = _common_terms(logged_features, customers)
    if earlier:
        phrases = merged_phrases(earlier.phrases, phrases, replies)
        terms = merged_terms(earlier, terms, logged_features, _MAX_TERMS)
        earlier = expressed_in(earlier, phrases, terms)

    # List the texts, which are the drafts and then the different replies.
    drafts, drafts_of_replies = _number_drafts(sentences_of.values(), common)
    texts = [*map(common.text, drafts), *sentences_of]
    text_indices = {reply: index for index, reply in enumerate(sentences_of, start=len(drafts))}
    reply_indices = np.array([text_indices[exchange.reply] for exchange in exchanges], np.int32)
    mentions = phrases.mentions(texts)
    counts = np.array([ngram_counts(text) for text in texts], np.int32)

    # Fit the projection from a context's terms to its vector.
    contexts = _context_matrix(context_features, terms)
    logged_contexts = contexts[: len(logged)]
    logged_replies = reply_matrix(phrases.ngrams(mentions), counts, len(phrases.links))[reply_indices[: len(logged)]]
    if earlier:
        projection = refit_projection(earlier, logged_contexts, logged_replies)
    else:
        projection = fit_projection(logged_contexts, logged_replies)

    language_by_conversation = _languages(logged, languages_of(earlier) if earlier else [])
    exchange_languages = [language_by_conversation[exchange.conversation] for exchange in exchanges]
    languages, language_indices = np.unique(exchange_languages, return_inverse=True)
    memory = Memory(
        sentences=common.texts,
        languages=languages.tolist(),
        phrases=phrases,
        terms=terms,
        projection=projection.astype(np.float16),
        vectors=as_vectors(contexts @ projection).astype(np.float16),
        stages=np.array([stage_of(exchange.turns, exchange.side) for exchange in exchanges], np.int8),
        spoken=language_indices.astype(np.int16),
        replies=reply_indices,
        mentions=mentions,
        ngram_counts=counts,
        drafts_of=Ragged.of([[] for _ in drafts] + drafts_of_replies),
        drafts=Ragged.of(drafts),
    )
    if earlier:
        memory = merged_memories(earlier, memory, MAX_EXCHANGES)
    return in_neutral_order(memory)


def _exchanges(dialogues: Sequence[Dialogue]) -> Iterator[_Exchange]:
    """Each reply with its context, one customer after another. The customers of too large a log are shuffled."""
    groups = Customers(dialogues).groups
    if reply_count(dialogues) > MAX_EXCHANGES:
        groups = random.Random(0).sample(groups, len(groups))
    for customer, group in enumerate(groups):
        for conversation in group:
            dialogue = dialogues[conversation]
            for index in dialogue.reply_indices():
                reply = dialogue.turns[index]
                context = dialogue.turns[max(index - RECENT_TURNS, 0) : index]
                yield _Exchange(customer, conversation, context, reply.speaker, reply.text[:_MAX_REPLY_LENGTH])


def _follow_ups(
    exchanges: Sequence[_Exchange], sentences_of: Mapping[str, list[str]], common: CommonSentences
) -> Iterator[tuple[_Exchange, list[str]]]:
    """Exchanges whose reply is the second half of a logged one, each with that half's sentences.

    A log joins an agent's messages in a row into one reply, so its second half shows what may follow its first.
    """
    for exchange in exchanges:
        sentences = sentences_of[exchange.reply]
        cuts = [
            cut for cut in range(1, len(sentences)) if sentences[cut] in common and not is_list_item(sentences[cut])
        ]
        if cuts:
            middle = cuts[len(cuts) // 2]
            turns = [*exchange.turns, Turn(exchange.side, joined(sentences[:middle]))]
            yield exchange._replace(turns=turns, reply=joined(sentences[middle:])), sentences[middle:]


def _number_drafts(replies: Iterable[Sequence[str]], common: CommonSentences) -> tuple[list[Draft], list[list[int]]]:
    """The different drafts of some replies, and the indices of each reply's own among them."""
    indices: dict[Draft, int] = {}
    drafts_of_replies = []
    for sentences in replies:
        drafts_of_replies.append([indices.setdefault(draft, len(indices)) for draft in common.drafts(sentences)])
    return list(indices), drafts_of_replies


def _languages(exchanges: Sequence[_Exchange], known: Sequence[str]) -> dict[int, str]:
    """The language of each conversation, judged by its replies."""
    replies_by_conversation = defaultdict[int, list[str]](list)
    for exchange in exchanges:
        replies_by_conversation[exchange.conversation].append(exchange.reply)
    texts = ["\n".join(replies) for replies in replies_by_conversation.values()]
    return dict(zip(replies_by_conversation, conversation_languages(texts, known), strict=True))


def _common_terms(context_features: Sequence[np.ndarray], customers: Sequence[int]) -> Terms:
    all_features = np.concatenate(context_features)
    customer_of_feature = np.repeat(customers, [len(each) for each in context_features])
    distinct, customer_counts = customers_sharing(all_features, customer_of_feature)
    context_counts = np.bincount(distinct.searchsorted(all_features))
    commonest = np.sort((-customer_counts).argsort(kind="stable")[:_MAX_TERMS])
    kept = commonest[customer_counts[commonest] >= FOR_A_TERM]
    return Terms.from_counts(distinct[kept], context_counts[kept], len(context_features))


def _context_matrix(context_features: Sequence[np.ndarray], terms: Terms) -> sparse.csr_array:
    """A row of TF-IDF for each context."""
    columns, values = zip(*map(terms.tf_idf, context_features), strict=True)
    row_starts = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array(
        (np.concatenate(values), np.concatenate(columns), row_starts),
        shape=(len(context_features), len(terms.known)),
        dtype=np.float32,
    )

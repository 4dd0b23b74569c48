"""Adding a further log to a memory whose own log may be gone.

Nothing tells whether a customer of the one log is also in the other, so their customers are never added up. Text is
kept if it was common enough in the earlier log, or is in the further one by itself.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TypeVar

import numpy as np

from rejoinder.retrieval.contexts import Terms
from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.phrases import NONE, Phrases
from rejoinder.retrieval.projection import vectors_under
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.language import UNKNOWN, language_of

_LANGUAGE_DRAFTS = 20  # the most used ones, which show a memory's language

_Row = TypeVar("_Row")


def merged_phrases(earlier: Phrases, later: Phrases, replies: Sequence[str]) -> Phrases:
    """The union of two tries. `later` was compiled from the replies, whose uses of earlier phrases count too."""
    words = sorted({*earlier.words, *later.words})
    earlier_ids = _merged_word_ids(earlier, words)
    later_ids = _merged_word_ids(later, words)
    links = np.arange(len(words))
    for earlier_level, later_level in zip_longest(earlier.by_length[1:], later.by_length[1:], fillvalue=slice(0, 0)):
        earlier_links = _merged_links(earlier, earlier_level, earlier_ids, len(words))
        later_links = _merged_links(later, later_level, later_ids, len(words))
        links = np.concatenate([links, np.union1d(earlier_links, later_links)])
        earlier_ids[earlier_level] = links.searchsorted(earlier_links)
        later_ids[later_level] = links.searchsorted(later_links)

    suffixes = np.full(len(links), NONE, np.int32)
    for trie, ids in ((earlier, earlier_ids), (later, later_ids)):
        longer = slice(len(trie.words), None)
        suffixes[ids[longer]] = ids[trie.suffixes[longer]]

    # A phrase is spelled as in the trie that uses it more.
    uses = np.zeros(len(links), np.int32)
    uses[earlier_ids] = earlier.uses
    spelt = np.zeros(len(links), np.int32)
    spelt[earlier_ids] = earlier.spelt
    is_more_used = later.uses > uses[later_ids]
    spelt[later_ids[is_more_used]] = len(earlier.spellings) + later.spelt[is_more_used]

    merged = Phrases(words, earlier.spellings + later.spellings, links, suffixes, uses, spelt)
    mentioned = merged.mentions(replies).values
    later_uses = merged.uses_in(mentioned, np.ones(len(mentioned))).astype(np.int32)
    return replace(merged, uses=uses + later_uses)


def _merged_word_ids(trie: Phrases, merged_words: list[str]) -> np.ndarray:
    """An array for the id of each phrase in a merged trie. Only the entries of single words are filled in."""
    word_ids = {word: index for index, word in enumerate(merged_words)}
    ids = np.zeros(len(trie.links), np.int64)
    ids[: len(trie.words)] = [word_ids[word] for word in trie.words]
    return ids


def _merged_links(trie: Phrases, level: slice, merged_ids: np.ndarray, word_count: int) -> np.ndarray:
    """The links that the phrases of one length have in a merged trie, from the ids there of all shorter phrases."""
    return (merged_ids[trie.parents(level)] + 1) * word_count + merged_ids[trie.last_words[level]]


def merged_terms(earlier: Memory, later: Terms, context_features: Sequence[np.ndarray], max_terms: int) -> Terms:
    """The union of a memory's terms and those of further contexts. Beyond `max_terms`, the rarest are dropped."""
    known = np.union1d(earlier.terms.known, later.known)
    all_features = np.concatenate(context_features)
    known_features = all_features[np.isin(all_features, known)]
    counts = np.bincount(known.searchsorted(known_features), minlength=len(known)).astype(float)
    # The earlier counts are not stored, but follow from the rarities.
    earlier_counts = max(earlier.reply_count, 1) * np.exp(1 - earlier.terms.rarities)
    counts[known.searchsorted(earlier.terms.known)] += earlier_counts
    kept = np.sort((-counts).argsort(kind="stable")[:max_terms])
    return Terms.from_counts(known[kept], counts[kept], earlier.reply_count + len(context_features))


def expressed_in(memory: Memory, phrases: Phrases, terms: Terms) -> Memory:
    """The memory, renumbered for phrases and terms that were merged from its own."""
    ids = _merged_word_ids(memory.phrases, phrases.words)
    for level in memory.phrases.by_length[1:]:
        ids[level] = phrases.links.searchsorted(_merged_links(memory.phrases, level, ids, len(phrases.words)))
    _, old_rows, new_rows = np.intersect1d(memory.terms.known, terms.known, return_indices=True)
    projection = np.zeros((len(terms.known), memory.projection.shape[1]), np.float16)
    projection[new_rows] = memory.projection[old_rows]
    mentions = memory.mentions.renumbered(ids)
    return replace(memory, phrases=phrases, terms=terms, projection=projection, mentions=mentions)


def languages_of(memory: Memory) -> list[str]:
    """A memory's languages by name. One with a single language does not store the name, so its drafts must show it."""
    if memory.languages != [UNKNOWN]:
        return memory.languages
    most_used = (-np.bincount(memory.drafts_of.values)).argsort(kind="stable")[:_LANGUAGE_DRAFTS]
    return [language_of(" ".join(map(memory.draft_text, most_used.tolist())))]


def merged_memories(earlier: Memory, later: Memory, max_replies: int) -> Memory:
    """A memory with the exchanges of both. `later` was fitted from `earlier`, and its sentences begin with that one's.

    Beyond `max_replies`, a random sample of the earlier exchanges is kept.
    """
    room = max(max_replies - later.reply_count, max_replies / 2)
    is_kept = np.random.default_rng(0).random(len(earlier.replies)) < room / max(earlier.reply_count, 1)

    earlier_languages = earlier.languages if later.languages == [UNKNOWN] else languages_of(earlier)
    exchange_languages = np.concatenate(
        [np.array(earlier_languages)[earlier.spoken[is_kept]], np.array(later.languages)[later.spoken]]
    )
    languages, language_indices = np.unique(exchange_languages, return_inverse=True)

    earlier_draft_count = len(earlier.drafts)
    later_draft_count = len(later.drafts)

    def drafts_first(old: list[_Row], new: list[_Row]) -> list[_Row]:
        """Join two lists with a row for each text, so that all drafts again come before all replies."""
        drafts = old[:earlier_draft_count] + new[:later_draft_count]
        return drafts + old[earlier_draft_count:] + new[later_draft_count:]

    earlier_vectors = vectors_under(later.projection, earlier)[is_kept].astype(np.float16)
    later_drafts_of = later.drafts_of.renumbered(earlier_draft_count + np.arange(later_draft_count))
    return replace(
        later,
        languages=languages.tolist(),
        vectors=np.vstack([earlier_vectors, later.vectors]),
        stages=np.concatenate([earlier.stages[is_kept], later.stages]),
        spoken=language_indices.astype(np.int16),
        replies=np.concatenate([earlier.replies[is_kept] + later_draft_count, later.replies + len(earlier.mentions)]),
        mentions=Ragged.of(drafts_first(earlier.mentions.rows(), later.mentions.rows())),
        ngram_counts=np.array(drafts_first(earlier.ngram_counts.tolist(), later.ngram_counts.tolist()), np.int32),
        drafts_of=Ragged.of(drafts_first(earlier.drafts_of.rows(), later_drafts_of.rows())),
        drafts=Ragged.of(earlier.drafts.rows() + later.drafts.rows()),
    )

"""Adding a further log to a memory whose own log may be gone.

Nothing tells whether a customer of the one log is also in the other, so their customers are never added up. Text is
kept if it was common enough in the earlier log, or is in the further one by itself.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rejoinder.retrieval.contexts import Terms
from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.phrases import NONE, Phrases
from rejoinder.retrieval.projection import vectors_under
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.language import UNKNOWN, language_of

_TELLING_DRAFTS = 20  # the most used ones, which show a memory's language


def merged_phrases(earlier: Phrases, later: Phrases, replies: Sequence[str]) -> Phrases:
    """`later` was compiled from these replies. Their uses of earlier phrases count too."""
    words = sorted({*earlier.words, *later.words})
    tries = earlier, later
    places = [_word_places(trie, words) for trie in tries]
    links = np.arange(len(words))
    for length in range(1, max(len(trie.by_length) for trie in tries)):
        parts = [trie.by_length[length] if length < len(trie.by_length) else slice(0) for trie in tries]
        found = [_links(*each, len(words)) for each in zip(tries, parts, places, strict=True)]
        links = np.concatenate([links, np.union1d(*found)])
        for own_places, part, own_links in zip(places, parts, found, strict=True):
            own_places[part] = links.searchsorted(own_links)

    old, new = places
    suffixes = np.full(len(links), NONE, np.int32)
    for trie, own_places in zip(tries, places, strict=True):
        longer = slice(len(trie.words), None)
        suffixes[own_places[longer]] = own_places[trie.suffixes[longer]]
    uses, spelt = np.zeros((2, len(links)), np.int32)
    uses[old], spelt[old] = earlier.uses, earlier.spelt
    is_more_used = later.uses > uses[new]
    spelt[new[is_more_used]] = len(earlier.spellings) + later.spelt[is_more_used]
    merged = Phrases(words, earlier.spellings + later.spellings, links, suffixes, uses, spelt)
    mentioned = merged.mentions(replies).values
    return replace(merged, uses=uses + merged.uses_in(mentioned, np.ones(len(mentioned))).astype(np.int32))


def _word_places(trie: Phrases, words: list[str]) -> np.ndarray:
    """An entry for each phrase, of which only those of single words are filled in."""
    numbers = {word: number for number, word in enumerate(words)}
    places = np.zeros(len(trie.links), np.int64)
    places[: len(trie.words)] = [numbers[word] for word in trie.words]
    return places


def _links(trie: Phrases, part: slice, places: np.ndarray, word_count: int) -> np.ndarray:
    """What some phrases' links become in a larger trie, where all shorter phrases have these places."""
    return (places[trie.links[part] // len(trie.words) - 1] + 1) * word_count + places[trie.last_words[part]]


def merged_terms(earlier: Memory, later: Terms, found: Sequence[np.ndarray], most: int) -> Terms:
    """`later` was compiled from the `found` features. Beyond `most`, the rarest terms are dropped."""
    known, every = np.union1d(earlier.terms.known, later.known), np.concatenate(found)
    uses = np.bincount(known.searchsorted(every[np.isin(every, known)]), minlength=len(known)).astype(float)
    earlier_count = earlier.reply_count
    uses[known.searchsorted(earlier.terms.known)] += max(earlier_count, 1) * np.exp(1 - earlier.terms.rarities)
    kept = np.sort((-uses).argsort(kind="stable")[:most])
    return Terms.used(known[kept], uses[kept], earlier_count + len(found))


def expressed_in(memory: Memory, phrases: Phrases, terms: Terms) -> Memory:
    """With phrases and terms that were merged from its own."""
    places = _word_places(memory.phrases, phrases.words)
    for part in memory.phrases.by_length[1:]:
        places[part] = phrases.links.searchsorted(_links(memory.phrases, part, places, len(phrases.words)))
    _, old_rows, new_rows = np.intersect1d(memory.terms.known, terms.known, return_indices=True)
    projection = np.zeros((len(terms.known), memory.projection.shape[1]), np.float16)
    projection[new_rows] = memory.projection[old_rows]
    return replace(
        memory, phrases=phrases, terms=terms, projection=projection, mentions=memory.mentions.renumbered(places)
    )


def languages_of(memory: Memory) -> list[str]:
    """Those of its list, but by name also where it has only one."""
    if memory.languages != [UNKNOWN]:
        return memory.languages
    most_used = (-np.bincount(memory.drafts_of.values)).argsort(kind="stable")[:_TELLING_DRAFTS]
    return [language_of(" ".join(map(memory.draft_text, most_used.tolist())))]


def joined_memories(earlier: Memory, later: Memory, most_replies: int) -> Memory:
    """The exchanges of both. `later` was fitted from `earlier`, and its sentences begin with that one's.

    Beyond `most_replies`, a random sample of the earlier exchanges is kept.
    """
    share = max(most_replies - later.reply_count, most_replies / 2) / max(earlier.reply_count, 1)
    kept = np.random.default_rng(0).random(len(earlier.replies)) < share
    old_languages = earlier.languages if later.languages == [UNKNOWN] else languages_of(earlier)
    names = np.concatenate([np.array(old_languages)[earlier.spoken[kept]], np.array(later.languages)[later.spoken]])
    languages, spoken = np.unique(names, return_inverse=True)

    old_drafts, new_drafts = len(earlier.drafts), len(later.drafts)

    def drafts_first(old: list[tuple[int, ...]], new: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        return old[:old_drafts] + new[:new_drafts] + old[old_drafts:] + new[new_drafts:]

    counts = (list(map(tuple, each.ngram_counts.tolist())) for each in (earlier, later))
    new_drafts_of = later.drafts_of.renumbered(old_drafts + np.arange(new_drafts))
    return replace(
        later,
        languages=languages.tolist(),
        vectors=np.vstack([vectors_under(later.projection, earlier)[kept].astype(np.float16), later.vectors]),
        stages=np.concatenate([earlier.stages[kept], later.stages]),
        spoken=spoken.astype(np.int16),
        replies=np.concatenate([earlier.replies[kept] + new_drafts, later.replies + len(earlier.mentions)]),
        mentions=Ragged.of(drafts_first(earlier.mentions.lists(), later.mentions.lists())),
        ngram_counts=np.array(drafts_first(*counts), np.int32),
        drafts_of=Ragged.of(drafts_first(earlier.drafts_of.lists(), new_drafts_of.lists())),
        drafts=Ragged.of(earlier.drafts.lists() + later.drafts.lists()),
        aptness=np.concatenate([earlier.aptness, later.aptness]),
    )

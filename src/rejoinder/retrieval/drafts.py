"""The sentences that several customers were sent, and the runs of them that make a reply of their own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from rejoinder.dialogues.customers import FOR_A_SENTENCE, common
from rejoinder.text.placeholders import PLACEHOLDER, has_gap
from rejoinder.text.sentences import ends_sentence, is_list_item, is_question, joined, sentence_key

Draft = tuple[int, ...]  # its sentences

_RARE = -1
_MAX_SENTENCES = 12  # of a draft that stops short of its reply's end
_LIST_REACH = 2  # sentences ahead in which an item shows that a list goes on
_USUAL_SEQUEL = 0.25  # the share of a question's uses in which a sentence must follow it, to be offered after it
_OPENING_WEIGHT = 0.1  # the power of the share of a sentence's uses that are at the beginning of a reply
_BLANK_COST = 0.02  # of a draft's worth, since somebody has to fill it in


class CommonSentences:
    def __init__(self, replies: Sequence[Sequence[str]], customers: Sequence[int], known: Sequence[str] = ()) -> None:
        """From the sentences of each reply, and the customer that it was sent to.

        The `known` sentences were common in an earlier log. They come first, in their order.
        """
        spelt = Counter(sentence for reply in replies for sentence in reply if not has_gap(sentence))
        keys = {sentence: sentence_key(sentence) for sentence in spelt}
        held = defaultdict[int, list[str]](list)
        for reply, customer in zip(replies, customers, strict=True):
            held[customer] += (keys[sentence] for sentence in reply if sentence in keys)
        shared = common(held.values(), FOR_A_SENTENCE)
        usual = {sentence_key(sentence): sentence for sentence in known}
        for sentence, _ in spelt.most_common():
            if keys[sentence] in shared:
                usual.setdefault(keys[sentence], sentence)
        places = {key: place for place, key in enumerate(usual)}
        self.texts = list(usual.values())  # each in its usual spelling
        self._places = {sentence: places[key] for sentence, key in keys.items() if key in places}

        self._uses, self._early_uses, self._pairs = Counter[int](), Counter[int](), Counter[tuple[int, int]]()
        for said in map(self._numbered, replies):
            self._uses.update(said)
            self._early_uses.update(said[:2])
            self._pairs.update(pairwise(said))

    def __contains__(self, sentence: str) -> bool:
        return sentence in self._places

    def drafts(self, reply: Sequence[str]) -> list[Draft]:
        """The beginnings of each unbroken run of common sentences.

        A log joins an agent's messages in a row. What follows a question there is mostly a later message, such as
        "Are you still there?", so a question breaks a run. No draft begins or ends in the middle of a list.
        """
        found, run = list[Draft](), list[int]()
        for place, sentence in enumerate(self._numbered(reply)):
            if sentence == _RARE or (run and not self._may_follow(run[-1], sentence)):
                run = []
            if sentence == _RARE or sentence in run or (place and not run and is_list_item(reply[place])):
                continue
            run.append(sentence)
            rest = reply[place + 1 : place + 1 + _LIST_REACH]
            can_stop = ends_sentence(self.texts[sentence]) and not any(map(is_list_item, rest))
            if not rest or (can_stop and len(run) <= _MAX_SENTENCES):
                found.append(tuple(run))
        return list(dict.fromkeys(found))

    def text(self, draft: Draft) -> str:
        return joined(self.texts[sentence] for sentence in draft)

    def aptness(self, draft: Draft) -> float:
        """Up to 1. It is lower for one that begins in the middle of things, or has blanks."""
        early = (self._early_uses[draft[0]] + 0.5) / (self._uses[draft[0]] + 0.5)
        return float(early**_OPENING_WEIGHT * (1 - _BLANK_COST) ** len(PLACEHOLDER.findall(self.text(draft))))

    def _numbered(self, reply: Iterable[str]) -> list[int]:
        return [self._places.get(sentence, _RARE) for sentence in reply]

    def _may_follow(self, first: int, second: int) -> bool:
        return not is_question(self.texts[first]) or self._pairs[first, second] >= _USUAL_SEQUEL * self._uses[first]

"""The sentences that several customers were sent, and the runs of them that make a reply of their own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from rejoinder.dialogues.customers import FOR_A_SENTENCE, common
from rejoinder.text.placeholders import has_gap
from rejoinder.text.sentences import ends_sentence, is_list_item, is_question, joined, sentence_key

Draft = tuple[int, ...]  # the ids of its sentences

_RARE = -1  # the id of any sentence that is not common
_MAX_SENTENCES = 12  # of a draft that stops short of its reply's end
_LIST_REACH = 2  # sentences ahead in which an item shows that a list goes on
_USUAL_SEQUEL = 0.25  # the share of a question's uses in which a sentence must follow it, to be offered after it


class CommonSentences:
    """The sentences that enough customers were sent. A sentence's id is its index among the `texts`."""

    def __init__(self, replies: Sequence[Sequence[str]], customers: Sequence[int], known: Sequence[str] = ()) -> None:
        """`replies` holds the sentences of each reply, and `customers` the one that it was sent to.

        The `known` sentences were common in an earlier log. They come first, in their order.
        """
        spelling_counts = Counter(sentence for reply in replies for sentence in reply if not has_gap(sentence))
        keys = {sentence: sentence_key(sentence) for sentence in spelling_counts}
        keys_by_customer = defaultdict[int, list[str]](list)
        for reply, customer in zip(replies, customers, strict=True):
            keys_by_customer[customer].extend(keys[sentence] for sentence in reply if sentence in keys)
        common_keys = common(keys_by_customer.values(), FOR_A_SENTENCE)

        usual_spellings = {sentence_key(sentence): sentence for sentence in known}
        for sentence, _ in spelling_counts.most_common():
            if keys[sentence] in common_keys:
                usual_spellings.setdefault(keys[sentence], sentence)
        self.texts = list(usual_spellings.values())
        id_by_key = {key: index for index, key in enumerate(usual_spellings)}
        self._ids = {sentence: id_by_key[key] for sentence, key in keys.items() if key in id_by_key}

        self._counts = Counter[int]()
        self._pair_counts = Counter[tuple[int, int]]()
        for reply in replies:
            ids = self._ids_of(reply)
            self._counts.update(ids)
            self._pair_counts.update(pairwise(ids))

    def __contains__(self, sentence: str) -> bool:
        return sentence in self._ids

    def drafts(self, reply: Sequence[str]) -> list[Draft]:
        """The beginnings of each unbroken run of common sentences in a reply.

        A log joins an agent's messages in a row. What follows a question there is mostly a later message, such as
        "Are you still there?", so a question breaks a run. No draft begins or ends in the middle of a list.
        """
        drafts: list[Draft] = []
        run: list[int] = []
        for position, sentence in enumerate(self._ids_of(reply)):
            if sentence == _RARE:
                run = []
                continue
            if run and not self._may_follow(run[-1], sentence):
                run = []
            would_begin_in_a_list = position > 0 and not run and is_list_item(reply[position])
            if sentence in run or would_begin_in_a_list:
                continue
            run.append(sentence)
            following = reply[position + 1 : position + 1 + _LIST_REACH]
            can_stop = ends_sentence(self.texts[sentence]) and not any(map(is_list_item, following))
            if not following or (can_stop and len(run) <= _MAX_SENTENCES):
                drafts.append(tuple(run))
        return list(dict.fromkeys(drafts))

    def text(self, draft: Draft) -> str:
        return joined(self.texts[sentence] for sentence in draft)

    def _ids_of(self, reply: Iterable[str]) -> list[int]:
        return [self._ids.get(sentence, _RARE) for sentence in reply]

    def _may_follow(self, first: int, second: int) -> bool:
        if not is_question(self.texts[first]):
            return True
        return self._pair_counts[first, second] >= _USUAL_SEQUEL * self._counts[first]

"""`Responder`: a loaded model that answers conversations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Self

from rejoinder.corpus.acts import ACTS, act_code
from rejoinder.corpus.dialogue import Dialogue, Turn
from rejoinder.corpus.loading import PathLike
from rejoinder.corpus.privacy.scrubbing import KeepList
from rejoinder.corpus.speakers import take_sides
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ACT_OVERLAP
from rejoinder.recipes.loading import changed, is_everyday
from rejoinder.recipes.settings import ReplySettings
from rejoinder.safety.screening import Verdict, screen
from rejoinder.store.bundled import find_model
from rejoinder.store.folder import Model
from rejoinder.suggest import answers
from rejoinder.suggest.act_candidates import ActProposer
from rejoinder.suggest.act_choice import choose_acts, choose_completions, choose_listed, choose_wordings, sendable
from rejoinder.suggest.answers import Answer, Request
from rejoinder.suggest.approved import SHORTLIST, Approved
from rejoinder.suggest.candidates import Job, Proposer
from rejoinder.suggest.choice import Suggestion, choose, choose_like, different, ranked
from rejoinder.suggest.conversation import Conversation, as_dialogue
from rejoinder.suggest.familiarity import strangeness
from rejoinder.suggest.filters import apply_filters, reply_filters
from rejoinder.suggest.methods import reply_settings
from rejoinder.suggest.offence import Offence
from rejoinder.suggest.pool import Pool
from rejoinder.suggest.question import Question
from rejoinder.suggest.situation import Situation

__all__ = ["Answer", "Conversation", "Responder", "Suggestion"]

_SORTED_TOGETHER = 256  # conversations
_FOR_A_PERSON = {Verdict.CRISIS: answers.CRISIS, Verdict.TOO_LONG: answers.TOO_LONG}  # no request lifts these


class Responder:
    def __init__(
        self,
        model: Model,
        settings: Mapping[str, object] | None = None,
        approved: Iterable[str] | None = None,
        block: Iterable[str] | None = None,
    ) -> None:
        if fixed := [key for key in settings or {} if not key.startswith("reply.")]:
            raise RejoinderError(f"Bad setting {fixed[0]}: only reply.* settings can change after training.")
        self.model = model
        self.settings = changed(model.config.recipe, settings or {}).reply
        has_acts = model.config.recipe.has_acts
        self._proposer = (ActProposer if has_acts else Proposer)(model, self.settings)
        self._act_overlap = model.weight(ACT_OVERLAP) if has_acts else None
        self._keep = KeepList(model.config.recipe.privacy.keep)
        self._offence = Offence(self.settings.polite, (*self.settings.blocked, *answers.as_texts(block or (), "block")))
        self._is_everyday = is_everyday(model.config.recipe)
        self.workers = self._proposer.engine.workers  # the threads that may as well call it at the same time
        self.approve(approved)

    @classmethod
    def load(
        cls,
        folder: PathLike | None = None,
        settings: Mapping[str, object] | None = None,
        *,
        approved: Iterable[str] | None = None,
        block: Iterable[str] | None = None,
    ) -> Self:
        """Without a folder, the bundled model. "large" names the larger one, unless a folder has that name.

        `settings` changes how it answers, as in `{"reply.samples": 8}`. `block` lists words to withhold.
        """
        return cls(find_model(folder), settings, approved, block)

    def approve(self, replies: Iterable[str] | None) -> None:
        """From now on suggest only these replies, or with None any."""
        self._approved = None if replies is None else self._approval(replies)

    def suggest(self, conversation: Conversation, n: int = 3, **options: Any) -> Answer:
        """At most n different replies, best first. The options are the fields of `Request`.

        A conversation is a list of `{"role", "content"}` messages, or of texts that alternate between the two sides
        and end with the one to answer.
        """
        return next(self.suggest_many([conversation], n, **options))

    def suggest_many(self, conversations: Sequence[Conversation], n: int = 3, **options: Any) -> Iterator[Answer]:
        """What `suggest` gives for each conversation, in order, but faster."""
        request, several = Request(n, **options), len(conversations) > 1
        places = (f"Conversation {number + 1}" if several else "The conversation" for number in count())
        return self.answer(list(map(self.with_sides, conversations, places)), request)

    def with_sides(self, conversation: Conversation, place: str = "The conversation") -> Dialogue:
        dialogue = take_sides(as_dialogue(conversation, place), self.model.config.repliers)
        if not dialogue.turns:
            raise RejoinderError(f"{place} has no message to answer.")
        return dialogue

    def answer(self, dialogues: Sequence[Dialogue], request: Request) -> Iterator[Answer]:
        """The same for turns that already have their sides."""
        for offset in range(0, len(dialogues), _SORTED_TOGETHER):
            yield from self.finish(self.begin(dialogues[offset : offset + _SORTED_TOGETHER], request))

    def begin(self, dialogues: Sequence[Dialogue], request: Request) -> list[Question]:
        """All that can go wrong with a request. Questions of different requests can then be finished together."""
        if request.act and not self._proposer.acts:
            raise RejoinderError("This model has no named acts. The bundled ones and those of the recipe `chat` do.")
        approved = self._approved if request.approved is None else self._approval(request.approved)
        wanted = 2 * (request.n + len(request.others))  # so that dropping repeats still leaves n
        settings = reply_settings(self.settings, request.method, wanted)
        if approved:
            only_stock = {"codes": 0, "samples": 0, "beams": 0, "stock": max(SHORTLIST, wanted), "choice": "set"}
            settings = settings.model_copy(update=only_stock)
        stock, questions = approved.beginning(request.prefix) if approved else None, []
        for dialogue in dialogues:
            situation = self.situation(dialogue, *request.reply)
            job = Job(self.context(situation.turns), settings, request.seed, raw=bool(approved), stock=stock)
            if request.prefix and not approved:
                job = replace(job, prefix=situation.reply)
            if request.like and not approved:
                job = replace(job, like=situation.reply)
            if request.act:
                job = replace(job, act=act_code(request.act))
            if settings.precedents and not request.prefix:
                guesses = self.model.precedents.guess(situation.turns).items()
                job = replace(job, guesses={text: share for text, share in guesses if not stock or text in stock.texts})
            verdict = screen(dialogue.turns) if self._is_everyday else Verdict.ORDINARY
            silence = _FOR_A_PERSON.get(verdict)
            if not silence and not request.insists and not self.is_familiar(situation):
                silence = answers.UNFAMILIAR
            questions.append(Question(request, dialogue.turns, situation, job, approved, verdict, silence))
        return questions

    def finish(self, questions: Sequence[Question]) -> list[Answer]:
        pools = iter(self._proposer.propose([question.job for question in questions if not question.silence]))
        return [
            Answer.silent(question.silence) if question.silence else self._answer(question, next(pools))
            for question in questions
        ]

    def sample(self, dialogues: Sequence[Dialogue], request: Request) -> Iterator[list[str]]:
        """Exactly n replies each, as the papers measure them: the model's raw output, with repeats and without guards.

        A pool that is too small, as with fewer than n codes, is topped up from further seeds.
        """
        n, settings = request.n, reply_settings(self.settings, request.method, request.n)
        for offset in range(0, len(dialogues), _SORTED_TOGETHER):
            situations = [self.situation(dialogue) for dialogue in dialogues[offset : offset + _SORTED_TOGETHER]]
            jobs = [Job(self.context(each.turns), settings, request.seed, raw=True) for each in situations]
            for each, job, pool in zip(situations, jobs, self._proposer.propose(jobs), strict=True):
                found = choose(pool, each.said, self.model.phrasebook, n, settings) if settings.choice == "set" else []
                found += [other for other in ranked(pool, settings) if other.text not in {s.text for s in found}]
                for further in range(1, n):
                    if len(found) < n:
                        found += ranked(self._proposer.propose([replace(job, seed=job.seed + further)])[0], settings)
                yield [each.fill(suggestion.text) for suggestion in found[:n]]

    def situation(self, dialogue: Dialogue, reply: str = "", unfinished: str = "") -> Situation:
        return Situation(self.model, self._keep, dialogue, reply, unfinished)

    def is_familiar(self, situation: Situation) -> bool:
        if (limits := self.model.config.calibration) is None:
            return True
        return strangeness(situation.worded, self.model.lexicon.known, limits.unknown_rate) <= limits.most_strangeness

    def context(self, turns: Sequence[Turn]) -> list[int]:
        """The tokens that the model reads for a situation's turns."""
        limits = self.model.config.recipe.backbone
        return self.model.tokenizer.context(turns, limits.context_tokens, limits.context_turns)

    def _approval(self, replies: Iterable[str]) -> Approved:
        usable = answers.as_texts(replies, "approved")
        if withheld := next((text for text in usable if self._offence.found_in(text, is_approved=True)), None):
            raise RejoinderError(
                f"The approved reply {withheld[:200]!r} has a blocked or offensive word. "
                "Take it off the list, or see reply.blocked and reply.polite."
            )
        return Approved(usable, self.model, self._proposer, self._keep)

    def _answer(self, question: Question, pool: Pool) -> Answer:
        request, settings = question.request, question.job.settings
        typed, shown = question.shown(pool.candidates)
        kept, emptied_by = apply_filters(reply_filters(question, pool, self._offence, self._is_everyday), typed, shown)
        pool = replace(pool, candidates=kept)
        if not (chosen := self._choose(question, pool)):
            return Answer(reason=emptied_by or answers.NO_REPLY)
        confidence = self._confidence(chosen, pool, settings) if request.is_plain and not question.approved else None
        if confidence is not None and confidence < settings.least_confidence and not request.always:
            return Answer(reason=answers.UNSURE, confidence=confidence)
        return Answer([replace(each, text=typed + each.text) for each in chosen], confidence, kinds=pool.kinds(typed))

    def _choose(self, question: Question, pool: Pool) -> list[Suggestion]:
        request, situation, settings = question.request, question.situation, question.job.settings
        if self._act_overlap is None:
            if request.like:
                return choose_like(pool, request.like, self._proposer.code_of(situation.reply), request.n)
            return choose(pool, situation.said, self.model.phrasebook, request.n, settings)
        if question.approved:
            act = request.act or (request.like and ACTS[self._proposer.code_of(situation.reply)])
            return choose_listed(pool, request.n, act, request.like)
        if request.prefix:
            return choose_completions(pool, request.n)
        if request.act or request.like:
            return choose_wordings(pool, request.n, settings.least_fit, request.like)
        if settings.choice == "acts":
            return choose_acts(pool, self._act_overlap, request.n, settings.least_fit)
        return different(ranked(pool, settings), request.n)

    def _confidence(self, chosen: list[Suggestion], pool: Pool, settings: ReplySettings) -> float | None:
        if settings.choice == "acts":
            shown = {suggestion.text for suggestion in chosen}
            return max(sendable(candidate) for candidate in pool.candidates if candidate.text in shown)
        if settings.choice != "set" or not (line := self.model.config.calibration):
            return None
        expected = sum(suggestion.score for suggestion in chosen)
        return min(max(line.intercept + line.slope * expected, 0.0), 1.0)

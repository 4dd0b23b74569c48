"""`Responder`: a loaded model that answers conversations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Self

from rejoinder.arguments import PathLike
from rejoinder.dialogues.acts import ACTS, act_code
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ACT_OVERLAP
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.readers.macros import Macro, as_macros
from rejoinder.recipes.loading import is_everyday, with_overrides
from rejoinder.safety.screening import Verdict, screen
from rejoinder.store.bundled import find_model
from rejoinder.store.folder import Model
from rejoinder.suggest import types as answers
from rejoinder.suggest.acts import (
    ActCandidateGenerator,
    choose_acts,
    choose_completions,
    choose_listed,
    choose_wordings,
    sendable,
)
from rejoinder.suggest.approved import SHORTLIST, Approved
from rejoinder.suggest.candidates import CandidateGenerator, Job, Stock, reply_settings
from rejoinder.suggest.familiarity import Topics, ood_score
from rejoinder.suggest.filters import Filter, Gate, apply_filters, reply_filters
from rejoinder.suggest.macros import WORTH_SHOWING, MacroIndex
from rejoinder.suggest.offence import ProfanityFilter
from rejoinder.suggest.question import Question
from rejoinder.suggest.recall import Recall
from rejoinder.suggest.selection import choose, choose_like, different, ranked
from rejoinder.suggest.sentence_encoder import sentence_encoder
from rejoinder.suggest.situation import Conversation, ScrubbedContext, sided_dialogue
from rejoinder.suggest.types import Answer, Pool, Request, Suggestion
from rejoinder.text.small_talk import substance

__all__ = ["Answer", "Conversation", "Responder", "Suggestion"]

_SORTED_TOGETHER = 256  # conversations
_LONGEST_SMALL_TALK = 50  # characters
_FOR_A_PERSON = {Verdict.CRISIS: answers.CRISIS, Verdict.TOO_LONG: answers.TOO_LONG}  # no request lifts these


class Responder:
    def __init__(
        self,
        model: Model,
        settings: Mapping[str, object] | None = None,
        approved: Iterable[str | Macro] | None = None,
        block: Iterable[str] | None = None,
        macros: Iterable[str | Macro] | None = None,
    ) -> None:
        if fixed := [key for key in settings or {} if not key.startswith("reply.")]:
            raise RejoinderError(f"Bad setting {fixed[0]}: only reply.* settings can change after training.")
        self.model, recipe = model, model.config.recipe
        self.settings = with_overrides(recipe, settings or {}).reply
        if self.settings.memory and not model.memory:
            raise RejoinderError("Bad setting reply.memory: this model was trained without one.")
        self._generator = (
            (ActCandidateGenerator if recipe.has_acts else CandidateGenerator)(model, self.settings)
            if recipe.has_network
            else None
        )
        engine = self._generator.engine if self._generator else None
        self._recall = Recall(model, model.memory, engine) if model.memory and self.settings.memory else None
        self._act_overlap = model.weight(ACT_OVERLAP) if recipe.has_acts else None
        self._topics = Topics.from_arrays(model.topics) if model.topics else None
        self._keep = KeepList(recipe.privacy.keep)
        self._offence = ProfanityFilter(
            self.settings.polite, (*self.settings.blocked, *answers.as_texts(block or (), "block"))
        )
        self._is_everyday = is_everyday(recipe)
        self.workers = engine.workers if engine else 1  # the threads that may as well call it at the same time
        self._macros = None if macros is None else MacroIndex(self._usable(macros, "macros"))
        self.approve(approved)

    @classmethod
    def load(
        cls,
        folder: PathLike | None = None,
        settings: Mapping[str, object] | None = None,
        *,
        approved: Iterable[str | Macro] | None = None,
        block: Iterable[str] | None = None,
        macros: Iterable[str | Macro] | None = None,
    ) -> Self:
        """Without a folder, the bundled model. "large" names the larger one, unless a folder has that name.

        `settings` changes how it answers, as in `{"reply.samples": 8}`. `block` lists words to withhold. One of
        `macros` leads the suggestions when it answers the customer, and with `approved` nothing else is suggested.
        """
        return cls(find_model(folder), settings, approved, block, macros)

    def approve(self, replies: Iterable[str | Macro] | None) -> None:
        """From now on suggest only these replies, or with None any."""
        self._approved = None if replies is None else self.approval(replies)

    def approval(self, replies: Iterable[str | Macro] | Approved) -> Approved:
        """A list made ready, which can be given as `approved` any number of times at no further cost."""
        if isinstance(replies, Approved):
            return replies
        return Approved(
            self._usable(replies, "approved"), self.model, self._generator, self._keep, self.settings.memory
        )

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
        return sided_dialogue(conversation, self.model.config.repliers, place)

    def answer(self, dialogues: Sequence[Dialogue], request: Request) -> Iterator[Answer]:
        """The same for turns that already have their sides."""
        for offset in range(0, len(dialogues), _SORTED_TOGETHER):
            yield from self.finish(self.begin(dialogues[offset : offset + _SORTED_TOGETHER], request))

    def begin(self, dialogues: Sequence[Dialogue], request: Request) -> list[Question]:
        """All that can go wrong with a request. Questions of different requests can then be finished together."""
        if request.act and self._act_overlap is None:
            raise RejoinderError("This model has no named acts. The bundled ones and those of the recipe `chat` do.")
        approved = self._approved if request.approved is None else self.approval(request.approved)
        wanted = 2 * (request.n + len(request.others))  # so that dropping repeats still leaves n
        settings = reply_settings(self.settings, request.method, wanted)
        if request.memory_alone:
            settings = settings.model_copy(update={"scoring": False, "writing": False, "typing_share": 0.0})
        if approved:
            only_stock = {"codes": 0, "samples": 0, "beams": 0, "stock": max(SHORTLIST, wanted), "choice": "set"}
            settings = settings.model_copy(update=only_stock)
        writes = self._generator and (not settings.memory or (settings.writing and not (approved or request.prefix)))
        stock, questions = approved.stock(request.prefix) if approved and writes else None, []
        for dialogue in dialogues:
            situation = self.situation(dialogue, *request.reply)
            verdict = screen(dialogue.turns) if self._is_everyday else Verdict.ORDINARY
            question = Question(request, dialogue.turns, situation, settings, approved, verdict)
            if silence := self._silence(question):
                question = replace(question, silence=silence)
            elif writes:
                question = replace(question, job=self._job(question, stock))
            questions.append(question)
        return questions

    def finish(self, questions: Sequence[Question]) -> list[Answer]:
        jobs = [question.job for question in questions if question.job]
        pools = iter(self._generator.propose(jobs) if self._generator and jobs else ())
        found = (self._answer(question, next(pools) if question.job else Pool()) for question in questions)
        return list(map(self._with_macros, questions, found))

    def sample(self, dialogues: Sequence[Dialogue], request: Request) -> Iterator[list[str]]:
        """Exactly n replies each, as the papers measure them: the model's raw output, with repeats and without guards.

        A pool that is too small, as with fewer than n codes, is topped up from further seeds.
        """
        assert self._generator, "the papers' protocols are refused for a model without a network"
        n, settings = request.n, reply_settings(self.settings, request.method, request.n)
        for offset in range(0, len(dialogues), _SORTED_TOGETHER):
            situations = [self.situation(dialogue) for dialogue in dialogues[offset : offset + _SORTED_TOGETHER]]
            jobs = [Job(self.context(each.turns), settings, request.seed, raw=True) for each in situations]
            for each, job, pool in zip(situations, jobs, self._generator.propose(jobs), strict=True):
                found = choose(pool, each.said, self.model.phrasebook, n, settings) if settings.choice == "set" else []
                found += [other for other in ranked(pool, settings) if other.text not in {s.text for s in found}]
                for further in range(1, n):
                    if len(found) < n:
                        found += ranked(self._generator.propose([replace(job, seed=job.seed + further)])[0], settings)
                yield [each.fill(suggestion.text) for suggestion in found[:n]]

    def situation(self, dialogue: Dialogue, reply: str = "", unfinished: str = "") -> ScrubbedContext:
        return ScrubbedContext(self.model, self._keep, dialogue, reply, unfinished)

    def is_familiar(self, situation: ScrubbedContext) -> bool:
        if (limits := self.model.config.calibration) is None:
            return True
        if ood_score(situation.worded, self.model.lexicon.known, limits.unknown_rate) > limits.most_strangeness:
            last = situation.said[-1]
            return len(last) <= _LONGEST_SMALL_TALK and not substance(last)  # a greeting or thanks suits any log
        encoder = self._topics and sentence_encoder()
        return not (self._topics and encoder) or self._topics.is_familiar(situation.worded, encoder)

    def context(self, turns: Sequence[Turn]) -> list[int]:
        return self.model.context(turns)

    def _usable(self, replies: Iterable[str | Macro], name: str) -> list[Macro]:
        listed = as_macros(replies, name)
        if withheld := next(
            (each.text for each in listed if self._offence.found_in(each.text, is_approved=True)), None
        ):
            raise RejoinderError(
                f"The {'approved reply' if name == 'approved' else 'macro'} {withheld[:200]!r} has a blocked or "
                "offensive word. Take it off the list, or see reply.blocked and reply.polite."
            )
        return listed

    def _silence(self, question: Question) -> str | None:
        if reason := _FOR_A_PERSON.get(question.verdict):
            return reason
        if not question.settings.memory and not self._generator:
            return answers.NO_NETWORK
        if question.request.forces_answer or self.is_familiar(question.situation):
            return None
        is_answerable = question.approved and question.approved.chances(question.situation).max() >= WORTH_SHOWING
        return None if is_answerable else answers.UNFAMILIAR

    def _job(self, question: Question, stock: Stock | None) -> Job:
        request, situation, settings = question.request, question.situation, question.settings
        job = Job(self.context(situation.turns), settings, request.seed, raw=bool(question.approved), stock=stock)
        if request.prefix and not question.approved:
            job = replace(job, prefix=situation.reply)
        if request.like and not question.approved:
            job = replace(job, like=situation.reply)
        if request.act:
            job = replace(job, act=act_code(request.act))
        if settings.precedents and not request.prefix:
            guesses = self.model.precedents.guess(situation.turns).items()
            job = replace(job, guesses={text: share for text, share in guesses if not stock or text in stock.texts})
        return job

    def _answer(self, question: Question, pool: Pool) -> Answer:
        """`pool` holds what the network wrote, if it was asked to."""
        if question.silence:
            return Answer.silent(question.silence)
        request, settings = question.request, question.settings
        filters = reply_filters(question, pool, self._offence, self._is_everyday, bool(question.approved))
        if self._recall and settings.memory:
            answer = self._recall.answer(question, pool.candidates, Gate(question, filters))
        else:
            answer = self._written_answer(question, pool, filters)
        if question.approved:
            answer[:] = (replace(each, saved=True) for each in answer)
        if not answer or not request.is_plain or question.approved:
            return Answer(answer, None, answer.reason, answer.kinds)
        if settings.choice == "set" and (line := self.model.config.calibration):
            expected = sum(suggestion.score for suggestion in answer)
            answer.confidence = min(max(line.intercept + line.slope * expected, 0.0), 1.0)
        if answer.confidence is not None and answer.confidence < settings.least_confidence and not request.always:
            return Answer(reason=answers.UNSURE, confidence=answer.confidence)
        return answer

    def _written_answer(self, question: Question, pool: Pool, filters: list[Filter]) -> Answer:
        typed, approved = question.typed, question.approved
        if approved:
            shown = approved.shown(pool.candidates, question.situation, question.request.prefix)
        else:
            shown = question.shown(pool.candidates)
        kept, emptied_by = apply_filters(filters, typed, shown)
        pool = replace(pool, candidates=kept)
        if not (chosen := self._choose(question, pool)):
            return Answer(reason=emptied_by or answers.NO_REPLY)
        answer = Answer([replace(each, text=typed + each.text) for each in chosen], kinds=pool.kinds(typed))
        if question.settings.choice == "acts":
            texts = {suggestion.text for suggestion in chosen}
            answer.confidence = max(sendable(candidate) for candidate in kept if candidate.text in texts)
        return answer

    def _with_macros(self, question: Question, answer: Answer) -> Answer:
        """Macros that answer the customer go first, also where the model has nothing to say."""
        request = question.request
        if not self._macros or question.approved or question.verdict in _FOR_A_PERSON or request.like or request.act:
            return answer
        filters = reply_filters(question, Pool(), self._offence, self._is_everyday, is_approved=True)
        top = answer[0].score if answer else 0.0
        offered = (
            Suggestion(question.situation.fill(text), top + chance, saved=True)
            for text, chance in self._macros.offers(question.situation.worded, request.prefix)
        )
        passed = [each for each in offered if not any(rule.drops(each.text) for rule in filters)]
        if not passed:
            return answer
        leading = passed[: max(request.n - 1, 1)]
        return Answer(different([*leading, *answer], request.n), answer.confidence, kinds=answer.kinds)

    def _choose(self, question: Question, pool: Pool) -> list[Suggestion]:
        request, situation, settings = question.request, question.situation, question.settings
        assert self._generator
        if self._act_overlap is None:
            if request.like:
                return choose_like(pool, request.like, self._generator.code_of(situation.reply), request.n)
            return choose(pool, situation.said, self.model.phrasebook, request.n, settings)
        if question.approved:
            act = request.act or (request.like and ACTS[self._generator.code_of(situation.reply)])
            return choose_listed(pool, request.n, act, request.like)
        if request.prefix:
            return choose_completions(pool, request.n)
        if request.act or request.like:
            return choose_wordings(pool, request.n, settings.least_fit, request.like)
        if settings.choice == "acts":
            return choose_acts(pool, self._act_overlap, request.n, settings.least_fit)
        return different(ranked(pool, settings), request.n)

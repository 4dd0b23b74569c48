"""`Responder`: a loaded model that answers conversations, in four steps: prepare, generate, filter and select."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

from rejoinder.arguments import PathLike
from rejoinder.dialogues.acts import act_code
from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ACT_OVERLAP
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.readers.macros import Macro, as_macros
from rejoinder.recipes.loading import is_everyday, with_overrides
from rejoinder.recipes.settings import ReplySettings
from rejoinder.safety.gender import GivenGenders
from rejoinder.safety.screening import Verdict, screen
from rejoinder.store.bundled import find_model
from rejoinder.store.folder import Model
from rejoinder.suggest.acts import (
    ActCandidateGenerator,
    calls_for_sympathy,
    choose_acts,
    choose_completions,
    choose_listed,
    choose_wordings,
    sendable,
)
from rejoinder.suggest.approved import SHORTLIST, Approved
from rejoinder.suggest.candidates import CandidateGenerator, Job, Stock, method_settings
from rejoinder.suggest.familiarity import Topics, ood_score
from rejoinder.suggest.filters import FilterContext, Stage, apply_filters, filter_and_fill
from rejoinder.suggest.macros import WORTH_SHOWING, MacroIndex
from rejoinder.suggest.offence import ProfanityFilter
from rejoinder.suggest.question import Question
from rejoinder.suggest.recall import Recall
from rejoinder.suggest.selection import choose, choose_like, first_different, ranked
from rejoinder.suggest.sentence_encoder import sentence_encoder
from rejoinder.suggest.situation import Conversation, ScrubbedContext, sided_dialogue
from rejoinder.suggest.types import (
    CRISIS,
    NO_NETWORK,
    NO_REPLY,
    TOO_LONG,
    UNFAMILIAR,
    UNSURE,
    Answer,
    Candidate,
    Pool,
    Request,
    Suggestion,
    as_texts,
)
from rejoinder.text.small_talk import substance

_CHUNK = 256  # conversations that are sorted into batches together
_LONGEST_SMALL_TALK = 50  # characters
_FOR_A_PERSON = {Verdict.CRISIS: CRISIS, Verdict.TOO_LONG: TOO_LONG}  # no request lifts these silences


class Responder:
    """Suggests replies to conversations. Make one with `Responder.load`, and call `suggest`."""

    def __init__(
        self,
        model: Model,
        settings: Mapping[str, object] | None = None,
        approved: Iterable[str | Macro] | None = None,
        block: Iterable[str] | None = None,
        macros: Iterable[str | Macro] | None = None,
    ) -> None:
        recipe = model.config.recipe
        self.model = model
        self.settings = _overridden_settings(model, settings or {})

        self._generator: CandidateGenerator | None = None
        if recipe.has_network:
            generator_class = ActCandidateGenerator if recipe.has_acts else CandidateGenerator
            self._generator = generator_class(model, self.settings)
        engine = self._generator.engine if self._generator else None
        self.workers = engine.workers if engine else 1  # how many threads can usefully call it at the same time
        self._recall = Recall(model, model.memory, engine) if model.memory and self.settings.memory else None
        self._act_overlap = model.weight(ACT_OVERLAP) if recipe.has_acts else None

        self._topics = Topics.from_arrays(model.topics) if model.topics else None
        self._keep = KeepList(recipe.privacy.keep)
        self._is_everyday = is_everyday(recipe)
        blocked = [*self.settings.blocked, *as_texts(block or (), "block")]
        self._profanity = ProfanityFilter(self.settings.polite, blocked)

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
        """Load a model.

        Args:
            folder: A model's folder, or None for the bundled model. "large" names the larger bundled one, unless a
                folder has that name.
            settings: Changes to how it answers, as in `{"reply.samples": 8}`.
            approved: The only replies to suggest.
            block: Words and phrases for which a reply is withheld.
            macros: Saved replies, which lead the suggestions when they answer the customer.
        """
        return cls(find_model(folder), settings, approved, block, macros)

    def suggest(
        self,
        conversation: Conversation,
        n: int = 3,
        *,
        seed: int = 0,
        method: str = "default",
        always: bool = False,
        prefix: str = "",
        others: Sequence[str] = (),
        like: str = "",
        act: str | None = None,
        approved: Sequence[str | Macro] | Approved | None = None,
        memory_alone: bool = False,
    ) -> Answer:
        """Suggest different replies to a conversation, best first.

        Args:
            conversation: A list of `{"role", "content"}` messages, or of texts that alternate between the two sides
                and end with the one to answer.
            n: The most replies to suggest, from 1 to 32.
            seed: The seed of any sampling.
            method: "default" for the model's own way of answering, or a baseline: "beams", "diverse-beams", "sampling"
                or "sampling-set".
            always: Whether to answer however unsure the model is. A crisis still gets no suggestion.
            prefix: What the agent has begun to type. Every reply completes it.
            others: Up to 64 replies not to suggest again.
            like: A reply that the suggestions should resemble. It cannot be given with `prefix`.
            act: The only act to suggest, such as "decline". The model must have acts.
            approved: The only replies to suggest in this call. `approval` prepares a long list once for many calls.
            memory_alone: Whether a model with a memory answers without its network, which is much faster.

        Returns:
            The suggestions. If there are none, the answer's `reason` says why.

        Raises:
            RejoinderError: The conversation or an option is not valid.
        """
        request = Request(n, seed, method, always, prefix, others, like, act, approved, memory_alone)
        return next(self.answer([self.with_sides(conversation)], request))

    def suggest_many(
        self,
        conversations: Sequence[Conversation],
        n: int = 3,
        *,
        seed: int = 0,
        method: str = "default",
        always: bool = False,
        prefix: str = "",
        others: Sequence[str] = (),
        like: str = "",
        act: str | None = None,
        approved: Sequence[str | Macro] | Approved | None = None,
        memory_alone: bool = False,
    ) -> Iterator[Answer]:
        """Yield what `suggest` gives for each conversation, in order. Batching them makes this faster.

        The options are those of `suggest`, and apply to every conversation.
        """
        request = Request(n, seed, method, always, prefix, others, like, act, approved, memory_alone)
        if len(conversations) > 1:
            dialogues = [self.with_sides(each, f"Conversation {i}") for i, each in enumerate(conversations, start=1)]
        else:
            dialogues = [self.with_sides(each) for each in conversations]
        return self.answer(dialogues, request)

    def approve(self, replies: Iterable[str | Macro] | None) -> None:
        """From now on suggest only these replies. None lifts the restriction."""
        self._approved = None if replies is None else self.approval(replies)

    def approval(self, replies: Iterable[str | Macro] | Approved) -> Approved:
        """Prepare a list, which can then be given as `approved` any number of times at no further cost."""
        if isinstance(replies, Approved):
            return replies
        usable = self._usable(replies, "approved")
        return Approved(usable, self.model, self._generator, self._keep, self.settings.memory)

    def _usable(self, replies: Iterable[str | Macro], name: str) -> list[Macro]:
        """The replies as macros. A list is refused if one of its replies would always be withheld."""
        macros = as_macros(replies, name)
        for macro in macros:
            if self._profanity.found_in(macro.text, is_approved=True):
                raise RejoinderError(
                    f"The {'approved reply' if name == 'approved' else 'macro'} {macro.text[:200]!r} has a blocked or "
                    "offensive word. Take it off the list, or see reply.blocked and reply.polite."
                )
        return macros

    # The four steps together. The server calls `begin` and `finish` itself, to batch different requests.

    def answer(self, dialogues: Sequence[Dialogue], request: Request) -> Iterator[Answer]:
        """Yield an answer to each dialogue. The turns must have their sides, as `with_sides` gives them."""
        for chunk in _chunks(dialogues):
            yield from self.finish(self.begin(chunk, request))

    def begin(self, dialogues: Sequence[Dialogue], request: Request) -> list[Question]:
        """Prepare a question for each dialogue. A bad request fails here, so that it cannot fail a batch later."""
        if request.act and self._act_overlap is None:
            raise RejoinderError("This model has no named acts. The bundled ones and those of the recipe `chat` do.")
        approved = self._approved if request.approved is None else self.approval(request.approved)
        settings = self._settings_for(request, approved)
        writes = self._network_writes(request, settings, approved)
        stock = approved.stock(request.prefix) if approved and writes else None
        questions = []
        for dialogue in dialogues:
            situation = self.situation(dialogue, request.like or request.typed_words, request.unfinished_word)
            verdict = screen(dialogue.turns) if self._is_everyday else Verdict.ORDINARY
            question = Question(request, dialogue.turns, situation, settings, approved, verdict)
            if silence := self._reason_for_silence(question):
                question = replace(question, silence=silence)
            elif writes:
                question = replace(question, job=self._job(question, stock))
            questions.append(question)
        return questions

    def finish(self, questions: Sequence[Question]) -> list[Answer]:
        """Generate, filter and select for each question. They may come from different requests."""
        answers = []
        for question, pool in zip(questions, self._generate(questions), strict=True):
            if question.silence:
                answer = Answer.silent(question.silence)
            else:
                answer = self._with_confidence(question, self._filter_and_select(question, pool))
            answers.append(self._with_macros(question, answer))
        return answers

    # 1. Prepare

    def with_sides(self, conversation: Conversation, place: str = "The conversation") -> Dialogue:
        """The conversation, cleaned, with each turn on its side. `place` names it in an error."""
        return sided_dialogue(conversation, self.model.config.repliers, place)

    def situation(self, dialogue: Dialogue, reply: str = "", unfinished: str = "") -> ScrubbedContext:
        """The dialogue, and any reply that the agent has begun, as the model may read them."""
        return ScrubbedContext(self.model, self._keep, dialogue, reply, unfinished)

    def context(self, turns: Sequence[Turn]) -> list[int]:
        """The tokens that the network reads of scrubbed turns."""
        return self.model.context(turns)

    def is_familiar(self, situation: ScrubbedContext) -> bool:
        """Whether the conversation is like those that the model learned, first by its words and then by its subject."""
        calibration = self.model.config.calibration
        if calibration is None:
            return True
        score = ood_score(situation.with_rare_words, self.model.lexicon.known, calibration.unknown_rate)
        if score > calibration.most_strangeness:
            last = situation.said[-1]
            return len(last) <= _LONGEST_SMALL_TALK and not substance(last)  # a greeting or thanks suits any log
        if self._topics is None:
            return True
        encoder = sentence_encoder()
        return encoder is None or self._topics.is_familiar(situation.with_rare_words, encoder)

    def _settings_for(self, request: Request, approved: Approved | None) -> ReplySettings:
        wanted = 2 * (request.n + len(request.others))  # so that dropping repeats still leaves n
        settings = method_settings(self.settings, request.method, wanted)
        if request.memory_alone:
            settings = settings.model_copy(update={"scoring": False, "writing": False, "typing_share": 0.0})
        if approved:
            only_stock = {"codes": 0, "samples": 0, "beams": 0, "stock": max(SHORTLIST, wanted), "choice": "set"}
            settings = settings.model_copy(update=only_stock)
        return settings

    def _network_writes(self, request: Request, settings: ReplySettings, approved: Approved | None) -> bool:
        """Beside a memory, the network writes neither completions nor for an approved list."""
        if self._generator is None:
            return False
        if not settings.memory:
            return True
        return settings.writing and not approved and not request.prefix

    def _reason_for_silence(self, question: Question) -> str | None:
        if question.verdict in _FOR_A_PERSON:
            return _FOR_A_PERSON[question.verdict]
        if not question.settings.memory and not self._generator:
            return NO_NETWORK
        if question.request.forces_answer or self.is_familiar(question.situation):
            return None
        if question.approved and question.approved.chances(question.situation).max() >= WORTH_SHOWING:
            return None
        return UNFAMILIAR

    def _job(self, question: Question, stock: Stock | None) -> Job:
        request = question.request
        situation = question.situation
        is_listed = question.approved is not None
        guesses = dict[str, float]()
        if question.settings.precedents and not request.prefix:
            for text, probability in self.model.precedents.guess(situation.turns).items():
                if stock is None or text in stock.texts:
                    guesses[text] = probability
        return Job(
            self.context(situation.turns),
            question.settings,
            request.seed,
            raw=is_listed,
            prefix=situation.reply if request.prefix and not is_listed else "",
            like=situation.reply if request.like and not is_listed else "",
            act=act_code(request.act) if request.act else None,
            stock=stock,
            guesses=guesses,
        )

    # 2. Generate

    def _generate(self, questions: Sequence[Question]) -> list[Pool]:
        """The network's pool for each question. That of a question without a job is empty."""
        jobs = [question.job for question in questions if question.job]
        pools = iter(self._generator.propose(jobs) if self._generator and jobs else ())
        return [next(pools) if question.job else Pool() for question in questions]

    # 3. Filter

    def _filter_and_select(self, question: Question, pool: Pool) -> Answer:
        context = self._filter_context(question, pool, is_saved=question.approved is not None)
        if self._recall and question.settings.memory:
            # The memory adds hundreds of candidates of its own, and so filters only those that it is about to select.
            answer = self._recall.answer(question, pool.candidates, context)
        else:
            candidates, reason = filter_and_fill(pool.candidates, context, question.shown)
            if not candidates:
                return Answer(reason=reason or NO_REPLY)
            answer = self._select(question, replace(pool, candidates=candidates), context)
        if question.approved:
            answer[:] = [replace(suggestion, saved=True) for suggestion in answer]
        return answer

    def _filter_context(self, question: Question, pool: Pool, is_saved: bool) -> FilterContext:
        """`is_saved` says that the candidates are the team's own replies, which are whole and may name a gender."""
        request = question.request
        is_completion = bool(request.prefix) and not is_saved
        genders = None
        if self._is_everyday and not is_saved:
            genders = GivenGenders.in_turns([*question.turns, Turn(ASSISTANT, request.prefix or request.like)])
        return FilterContext(
            is_saved=is_saved,
            is_scrubbed=self.model.config.recipe.privacy.scrub,
            scrubbed_prefix=question.situation.reply if is_completion else "",
            typed=request.typed_words if is_completion else "",
            unfinished=request.unfinished_word if is_completion else "",
            profanity=self._profanity,
            is_bad_news=question.verdict is Verdict.BAD_NEWS or calls_for_sympathy(pool),
            genders=genders,
            others=request.others,
            example=request.like,
            code=self._listed_act(question),
        )

    def _listed_act(self, question: Question) -> int | None:
        """The code of the only act that is wanted of an approved list, if there is one."""
        if not (question.approved and isinstance(self._generator, ActCandidateGenerator)):
            return None
        if question.request.act:
            return act_code(question.request.act)
        return self._generator.code_of(question.situation.reply) if question.request.like else None

    # 4. Select

    def _select(self, question: Question, pool: Pool, context: FilterContext) -> Answer:
        """The answer from a network's filtered pool."""
        eligible = apply_filters(Stage.SELECTING, pool.candidates, context).candidates
        chosen = self._choose(question, replace(pool, candidates=eligible))
        if not chosen:
            return Answer(reason=NO_REPLY)
        confidence = None
        if question.settings.choice == "acts":
            texts = {suggestion.text for suggestion in chosen}
            confidence = max(sendable(candidate) for candidate in eligible if candidate.text in texts)
        whole = [replace(suggestion, text=context.typed + suggestion.text) for suggestion in chosen]
        return Answer(whole, confidence, kinds=pool.kinds(context.typed))

    def _choose(self, question: Question, pool: Pool) -> list[Suggestion]:
        assert self._generator
        request = question.request
        settings = question.settings
        if self._act_overlap is None:
            if request.like:
                return choose_like(pool, request.like, self._generator.code_of(question.situation.reply), request.n)
            return choose(pool, question.situation.said, self.model.phrasebook, request.n, settings)
        if question.approved:
            return choose_listed(pool, request.n)
        if request.prefix:
            return choose_completions(pool, request.n)
        if request.act or request.like:
            return choose_wordings(pool, request.n, settings.least_fit)
        if settings.choice == "acts":
            return choose_acts(pool, self._act_overlap, request.n, settings.least_fit)
        return first_different(ranked(pool, settings), request.n)

    def _with_confidence(self, question: Question, answer: Answer) -> Answer:
        """Only a plain request's answer has a confidence. If that is too low, the model keeps quiet."""
        settings = question.settings
        if not answer or not question.request.is_plain or question.approved:
            return Answer(answer, None, answer.reason, answer.kinds)
        confidence = answer.confidence
        calibration = self.model.config.calibration
        if calibration and settings.choice == "set":
            expected_overlap = sum(suggestion.score for suggestion in answer)
            confidence = min(max(calibration.intercept + calibration.slope * expected_overlap, 0.0), 1.0)
        if confidence is not None and confidence < settings.least_confidence and not question.request.always:
            return Answer(reason=UNSURE, confidence=confidence)
        return Answer(answer, confidence, kinds=answer.kinds)

    def _with_macros(self, question: Question, answer: Answer) -> Answer:
        """Macros that answer the customer go first, even where the model has nothing to say."""
        request = question.request
        if not self._macros or question.approved or question.verdict in _FOR_A_PERSON or request.like or request.act:
            return answer
        context = self._filter_context(question, Pool(), is_saved=True)
        best_score = answer[0].score if answer else 0.0
        offered = []
        for text, probability in self._macros.offers(question.situation.with_rare_words, request.prefix):
            filled = question.situation.fill(text)
            if apply_filters(Stage.FILLED, [Candidate(filled)], context).candidates:
                offered.append(Suggestion(filled, best_score + probability, saved=True))
        if not offered:
            return answer
        leading = offered[: max(request.n - 1, 1)]  # the last of several places is left to the model
        return Answer(first_different([*leading, *answer], request.n), answer.confidence, kinds=answer.kinds)

    # Raw replies, for the papers' protocols

    def sample(self, dialogues: Sequence[Dialogue], request: Request) -> Iterator[list[str]]:
        """Yield exactly n replies to each dialogue, as the papers measure them: raw, and with any repeats."""
        assert self._generator, "the papers' protocols are refused for a model without a network"
        settings = method_settings(self.settings, request.method, request.n)
        for chunk in _chunks(dialogues):
            situations = [self.situation(dialogue) for dialogue in chunk]
            jobs = [Job(self.context(situation.turns), settings, request.seed, raw=True) for situation in situations]
            for situation, job, pool in zip(situations, jobs, self._generator.propose(jobs), strict=True):
                yield [situation.fill(each.text) for each in self._raw_replies(situation, job, pool, request.n)]

    def _raw_replies(self, situation: ScrubbedContext, job: Job, pool: Pool, n: int) -> list[Suggestion]:
        """A pool that is too small, as with fewer than n codes, is topped up from further seeds."""
        assert self._generator
        replies = list[Suggestion]()
        if job.settings.choice == "set":
            replies += choose(pool, situation.said, self.model.phrasebook, n, job.settings)
        chosen = {suggestion.text for suggestion in replies}
        replies += [suggestion for suggestion in ranked(pool, job.settings) if suggestion.text not in chosen]
        for seed in range(job.seed + 1, job.seed + n):
            if len(replies) >= n:
                break
            (further,) = self._generator.propose([replace(job, seed=seed)])
            replies += ranked(further, job.settings)
        return replies[:n]


def _overridden_settings(model: Model, overrides: Mapping[str, object]) -> ReplySettings:
    for key in overrides:
        if not key.startswith("reply."):
            raise RejoinderError(f"Bad setting {key}: only reply.* settings can change after training.")
    settings = with_overrides(model.config.recipe, overrides).reply
    if settings.memory and not model.memory:
        raise RejoinderError("Bad setting reply.memory: this model was trained without one.")
    return settings


def _chunks(dialogues: Sequence[Dialogue]) -> list[Sequence[Dialogue]]:
    return [dialogues[start : start + _CHUNK] for start in range(0, len(dialogues), _CHUNK)]

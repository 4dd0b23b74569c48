"""`Question`: a request about one conversation, checked and ready to be answered."""

from dataclasses import dataclass, replace

from rejoinder.dialogues.dialogue import Turn
from rejoinder.recipes.settings import ReplySettings
from rejoinder.safety.screening import Verdict
from rejoinder.suggest.approved import Approved
from rejoinder.suggest.candidates import Job
from rejoinder.suggest.situation import ScrubbedContext
from rejoinder.suggest.types import Candidate, Request


@dataclass(frozen=True)
class Question:
    request: Request
    turns: tuple[Turn, ...]  # as they were written
    situation: ScrubbedContext  # the same turns as the model may read them
    settings: ReplySettings  # the model's own, adjusted to the request
    approved: Approved | None
    verdict: Verdict
    silence: str | None = None  # the reason to suggest nothing, where that is known before generating
    job: Job | None = None  # what the network is to write, if anything

    def shown(self, candidates: list[Candidate]) -> list[Candidate]:
        """The candidates as the agent would see them, with blanks and values filled in.

        A completion leaves out the whole words that the agent has typed, and is filtered and chosen without them.
        """
        situation = self.situation
        if self.approved:
            if self.settings.memory:  # the memory's candidates have the list's own spelling already
                return [replace(candidate, text=situation.fill(candidate.text)) for candidate in candidates]
            return self.approved.shown(candidates, situation, self.request.prefix)
        if not self.request.prefix:
            return situation.shown(candidates, self.settings.slots)
        completions = situation.shown(candidates, self.settings.slots, start=len(situation.reply))
        unfinished = self.request.unfinished_word
        return [replace(completion, text=unfinished + completion.text) for completion in completions]

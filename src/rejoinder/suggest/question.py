"""A request about one conversation, checked and ready to be answered."""

from dataclasses import dataclass, replace

from rejoinder.dialogues.dialogue import Turn
from rejoinder.recipes.settings import ReplySettings
from rejoinder.safety.screening import Verdict
from rejoinder.suggest.approved import Approved
from rejoinder.suggest.candidates import Job
from rejoinder.suggest.situation import ScrubbedContext
from rejoinder.suggest.types import Candidate, Request, whole_words


@dataclass(frozen=True)
class Question:
    request: Request
    turns: tuple[Turn, ...]  # as they were written
    situation: ScrubbedContext
    settings: ReplySettings
    approved: Approved | None
    verdict: Verdict
    silence: str | None = None  # the reason why the model is to suggest nothing, where that is known before it writes
    job: Job | None = None  # what the network is to write, if anything

    @property
    def typed(self) -> str:
        """The agent's words that all replies begin with. Candidates are shown, filtered and chosen without them."""
        return "" if self.approved else whole_words(self.request.prefix)

    def shown(self, candidates: list[Candidate]) -> list[Candidate]:
        """The model's texts as the agent may see them."""
        situation, prefix, slots = self.situation, self.request.prefix, self.settings.slots
        if not prefix:
            return situation.shown(candidates, slots)
        going_on = [candidate for candidate in candidates if candidate.text.startswith(situation.reply)]
        rests = situation.shown(going_on, slots, start=len(situation.reply))
        return [replace(c, text=prefix[len(self.typed) :] + c.text) for c in rests if c.text.strip()]

"""A request about one conversation, checked and ready for the model."""

from dataclasses import dataclass, replace

from rejoinder.corpus.dialogue import Turn
from rejoinder.safety.screening import Verdict
from rejoinder.suggest.answers import Request, whole_words
from rejoinder.suggest.approved import Approved
from rejoinder.suggest.candidates import Job
from rejoinder.suggest.pool import Candidate
from rejoinder.suggest.situation import Situation


@dataclass(frozen=True)
class Question:
    request: Request
    turns: tuple[Turn, ...]  # as they were written
    situation: Situation
    job: Job
    approved: Approved | None
    verdict: Verdict
    silence: str | None  # the reason for suggesting nothing, where that is known before the model writes

    def shown(self, candidates: list[Candidate]) -> tuple[str, list[Candidate]]:
        """The typed words that all replies share, and the rest of each. Choice looks only at the rest."""
        situation, prefix, slots = self.situation, self.request.prefix, self.job.settings.slots
        if self.approved:
            return "", self.approved.shown(candidates, situation, prefix)
        if not prefix:
            return "", situation.shown(candidates, slots)
        begun, typed = situation.reply, whole_words(prefix)
        going_on = [candidate for candidate in candidates if candidate.text.startswith(begun)]
        rests = situation.shown(going_on, slots, start=len(begun))
        return typed, [replace(c, text=prefix[len(typed) :] + c.text) for c in rests if c.text.strip()]

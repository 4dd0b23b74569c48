"""A run that has its folder: from a scrubbed corpus to a saved model."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import reply_count
from rejoinder.extras import needing_extra
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.recipes.settings import Recipe
from rejoinder.store.config import TrainingSummary, holds_model
from rejoinder.store.folder import Model, save_model
from rejoinder.store.run_record import RunRecord, fingerprint, write_fingerprints
from rejoinder.training.alone import Alone
from rejoinder.training.calibration import with_calibration
from rejoinder.training.earlier import Earlier
from rejoinder.training.instant import instant_model
from rejoinder.training.limits import with_fitted_limits
from rejoinder.training.output_folder import claim
from rejoinder.training.summary import with_diagnosis

if TYPE_CHECKING:
    from rejoinder.model.base import System
    from rejoinder.training.team import Team

_FITS_LIMITS_SINCE = 5  # the format version. A run that began earlier goes on with the limits that it had
_ENOUGH_TO_CALIBRATE = 100  # held-out replies. With fewer, a model that is carried on keeps its calibration


@dataclass
class Run:
    folder: Path
    corpus: Corpus  # unscrubbed
    learned: Corpus
    lexicon: Lexicon
    recipe: Recipe
    console: Console
    began: float
    forgotten: int  # the length of the list of those who were left out
    answers_early: bool  # from the memory, while the network is trained
    earlier: Earlier | None = None
    everything: Corpus | None = None  # scrubbed, if the run was also given all that `earlier` has learned
    instant: Model | None = None

    def without_network(self, record: RunRecord, overwrite: bool) -> TrainingSummary:
        return self._finish(self._instant_model(claim(self.folder, record, overwrite)), None)

    def with_network(self, record: RunRecord, overwrite: bool, starter: Path, matchers: list[Path]) -> TrainingSummary:
        from rejoinder.training.network import train_network

        team, recipe = team_for(self.recipe), self.recipe
        if recipe.reply.memory and record.format_version >= _FITS_LIMITS_SINCE and not self.earlier:
            recipe = with_fitted_limits(recipe, self.learned.train)
        model, system = train_network(
            self.folder,
            self.learned,
            self.lexicon,
            recipe,
            record,
            overwrite=overwrite,
            starter=starter,
            matchers=matchers,
            spent=time.monotonic() - self.began,
            console=self.console,
            once_claimed=lambda claimed: team.from_leader(lambda: self._remember(claimed)),
            earlier=self.earlier,
        )
        if self.instant:
            model = replace(model, memory=self.instant.memory, topics=self.instant.topics)
        return team.from_leader(lambda: self._finish(model, system))

    def _instant_model(self, record: RunRecord) -> Model:
        corpus, earlier = self.learned, self.earlier.model if self.earlier else None
        if earlier and self.everything:  # a memory of it all finds the text that two logs share only between them
            corpus, earlier = self.everything, replace(earlier, memory=None)
        return instant_model(corpus, self.lexicon, self.recipe, record.name, self.began, earlier)

    def _remember(self, record: RunRecord) -> None:
        """Make the memory, and offer it at once, unless an earlier model is still answering from the folder."""
        if not self.recipe.reply.memory:
            return
        self.instant = self._instant_model(record)
        if self.answers_early and not holds_model(self.folder):
            self._finish(self.instant, None)
            self.console.print(f"{self.folder} answers already, from the memory alone, while the network is trained.")

    def _finish(self, model: Model, system: "System | None") -> TrainingSummary:
        earlier = self.earlier
        if earlier:
            model = earlier.succeeded_by(model, self.corpus)
        has_calibration = model.config.calibration and reply_count(self.corpus.valid) < _ENOUGH_TO_CALIBRATE
        if model.config.recipe.training.checked_replies and not has_calibration:
            model = with_calibration(model, self.corpus, chooses_mixture=model.config.calibration is None)
        if system:
            model = with_diagnosis(model, system, self.corpus)
        model.config.forgotten = self.forgotten
        write_fingerprints(
            self.folder, [*map(fingerprint, self.corpus.train), *(earlier.fingerprints if earlier else ())]
        )
        save_model(model, system, self.folder)
        return model.config.summary


def team_for(recipe: Recipe) -> "Team | Alone":
    if not recipe.has_network:
        return Alone()
    with needing_extra("Training a network", otherwise="The recipe `instant` works without: add --recipe instant."):
        from rejoinder.training.team import the_team

    return the_team()

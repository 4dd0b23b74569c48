"""`train`: from data files to a model folder."""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from rejoinder.corpus.loading import Corpus, PathLike, as_names, as_paths, load_corpus
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.speakers import pseudonym
from rejoinder.errors import RejoinderError
from rejoinder.recipes.loading import CHAT_RECIPE, DEFAULT_RECIPE, built_in_part, load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.store.bundled import STARTER
from rejoinder.store.config import TrainingSummary, holds_model, is_finished
from rejoinder.store.fingerprints import write_fingerprints
from rejoinder.store.folder import Model, save_model
from rejoinder.store.former_split import with_recorded_split
from rejoinder.store.run_record import RunRecord, read_run_record
from rejoinder.training.alone import Alone
from rejoinder.training.calibration import with_calibration
from rejoinder.training.console import progress_console
from rejoinder.training.identity import learned_nothing_hidden, recipe_of, run_identity
from rejoinder.training.instant import instant_model
from rejoinder.training.limits import with_fitted_limits
from rejoinder.training.output_folder import claim, locked, may_go_on, run_to_resume
from rejoinder.training.scrubbing import as_learned, rarity_advice
from rejoinder.training.summary import closing_words, with_diagnosis

if TYPE_CHECKING:
    from rejoinder.model.interface import System
    from rejoinder.training.team import Team

_FITS_LIMITS_SINCE = 5  # the format version. A run that began earlier goes on with the limits that it had


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    valid: PathLike | None = None,
    recipe: str | Path | None = None,
    base: PathLike | None = None,
    reply_as: str | Sequence[str] = (),
    minutes: float | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    keep: Sequence[str] | None = None,
    block: Sequence[str] | None = None,
    matchers: PathLike | None = None,
    starter: PathLike = STARTER,
) -> TrainingSummary:
    """Train a model into the folder `out`, or resume the same run there.

    Without a `recipe`, it is `chat` for open chat in English and `pretrained` for anything else. `instant` takes
    seconds, and needs no torch.
    `settings` changes the recipe, as in `{"latent.codes": 32}`. Progress goes to standard error unless `quiet`.
    `keep` lists values not to scrub, and `block` words that no suggestion may hold.
    Runs that name the same `matchers` folder train a matcher for mining negatives only once.
    `starter` is the packed model that `training.from_starter` begins from.
    """
    shortcuts = {
        "backbone.base": base and str(base),
        "training.minutes": minutes,
        "privacy.keep": keep,
        "reply.blocked": block,
    }
    changes = {**(settings or {}), **{key: value for key, value in shortcuts.items() if value is not None}}
    name = DEFAULT_RECIPE if recipe is None else recipe
    chosen = load_recipe(name, changes)
    if not 0 <= seed < 2**32:
        raise RejoinderError(f"The seed must be from 0 to {2**32 - 1}.")
    began, folder = time.monotonic(), Path(out)
    speakers = as_names(reply_as)
    team = _team_for(chosen)
    console, intake = progress_console(quiet or not team.leads), Intake(dict(columns or {}), dates, encoding)
    corpus = load_corpus(as_paths(data), as_paths(valid), speakers, seed, intake)
    for note in sorted(intake.notes):
        console.print(note)
    if recipe is None and not _is_settled(folder, chosen, changes, seed) and _is_open_chat(corpus):
        console.print(f"This is open chat, so the recipe is {CHAT_RECIPE}. For support, --recipe {DEFAULT_RECIPE}.")
        name, chosen = CHAT_RECIPE, load_recipe(CHAT_RECIPE, changes)
    digest = corpus.digest()
    record = RunRecord(
        identity=run_identity(chosen, digest, seed),
        attempt=f"-{secrets.token_hex(4)}",
        corpus_digest=digest,
        data=[path.resolve() for path in as_paths(data)],
        valid=[path.resolve() for path in as_paths(valid)],
        reply_as=list(map(pseudonym, speakers)),
        seed=seed,
        columns=dict(intake.columns),
        dates=dates,
        encoding=encoding,
        built_in=built_in_part(name),
    )
    with team.together(), ExitStack() as lock:
        if team.largest(record.identity != team.from_leader(lambda: record.identity))[0]:
            raise RejoinderError("The processes of this run do not all have the same data, recipe and seed.")
        old = team.from_leader(lambda: read_run_record(folder))
        as_begun = old and recipe_of(old, name, changes, seed)
        if old and as_begun and (former := _split_to_go_on_with(folder, as_begun, old, record, corpus, overwrite)):
            chosen, corpus = as_begun, former
            record = old.model_copy(update={"data": record.data, "valid": record.valid})
        learned, lexicon = as_learned(corpus, chosen, record.format_version)
        record.learned_digest = learned.digest()
        earlier = team.from_leader(lambda: run_to_resume(folder, record, overwrite))  # before leaving even a lock file
        if chosen.has_network:
            from rejoinder.training.base_model import base_revisions

            revisions = earlier and earlier.revisions
            record.revisions = revisions or team.from_leader(lambda: base_revisions(chosen.backbone))
        team.from_leader(lambda: lock.enter_context(locked(folder)))
        if advice := rarity_advice(learned):
            console.print(advice)
        run = _Run(folder, corpus, learned, lexicon, chosen, console, began)
        if chosen.has_network:
            summary = run.with_network(record, overwrite, Path(starter), as_paths(matchers))
        else:
            summary = run.without_network(record, overwrite)
    console.print(closing_words(summary, chosen, folder))
    return summary


@dataclass
class _Run:
    folder: Path
    corpus: Corpus  # unscrubbed
    learned: Corpus
    lexicon: Lexicon
    recipe: Recipe
    console: Console
    began: float
    instant: Model | None = None

    def without_network(self, record: RunRecord, overwrite: bool) -> TrainingSummary:
        record = claim(self.folder, record, overwrite)
        return self._finish(instant_model(self.learned, self.lexicon, self.recipe, record.name, self.began), None)

    def with_network(self, record: RunRecord, overwrite: bool, starter: Path, matchers: list[Path]) -> TrainingSummary:
        from rejoinder.training.network import train_network

        team, recipe = _team_for(self.recipe), self.recipe
        if recipe.reply.memory and record.format_version >= _FITS_LIMITS_SINCE:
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
        )
        if self.instant:
            model = replace(model, memory=self.instant.memory, topics=self.instant.topics)
        return team.from_leader(lambda: self._finish(model, system))

    def _remember(self, record: RunRecord) -> None:
        """Make the memory, and offer it at once, unless an earlier model is still answering from the folder."""
        if not self.recipe.reply.memory:
            return
        self.instant = instant_model(self.learned, self.lexicon, self.recipe, record.name, self.began)
        if not holds_model(self.folder):
            self._finish(self.instant, None)
            self.console.print(f"{self.folder} answers already, from the memory alone, while the network is trained.")

    def _finish(self, model: Model, system: "System | None") -> TrainingSummary:
        if model.config.recipe.training.checked_replies:
            model = with_calibration(model, self.corpus)
        if system:
            model = with_diagnosis(model, system, self.corpus)
        write_fingerprints(self.folder, self.corpus.train)
        save_model(model, system, self.folder)
        return model.config.summary


def _is_open_chat(corpus: Corpus) -> bool:
    from rejoinder.training.open_chat import is_open_chat

    return is_open_chat(corpus)


def _is_settled(folder: Path, default: Recipe, changes: Mapping[str, object], seed: int) -> bool:
    """Whether the default recipe holds for any log: its network was changed, or the folder has a run of it."""
    if any(key.startswith(("backbone.", "latent.", "loss.", "training.from_starter")) for key in changes):
        return True
    earlier = _team_for(default).from_leader(lambda: read_run_record(folder))
    return earlier is not None and recipe_of(earlier, DEFAULT_RECIPE, changes, seed) is not None


def _split_to_go_on_with(
    folder: Path, recipe: Recipe, old: RunRecord, now: RunRecord, corpus: Corpus, overwrite: bool
) -> Corpus | None:
    """The corpus as the folder's run of this recipe split it, if it had the same data and it is safe to go on."""
    team = _team_for(recipe)
    if old.format_version > now.format_version or old.intake() != now.intake():
        return None
    if team.from_leader(lambda: (overwrite and is_finished(folder, old.name)) or not may_go_on(folder, old, overwrite)):
        return None
    if not (former := with_recorded_split(corpus, old, now.data)):
        return None
    if not old.learned_digest and not team.from_leader(
        lambda: learned_nothing_hidden(folder, old, former, as_learned(former, recipe, old.format_version)[0])
    ):
        return None
    return former


def _team_for(recipe: Recipe) -> "Team | Alone":
    if not recipe.has_network:
        return Alone()
    from rejoinder.training.team import the_team

    return the_team()

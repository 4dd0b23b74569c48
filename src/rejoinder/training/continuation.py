"""`train --from`: the model that a run carries on from, and what that settles for the run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, filterfalse
from pathlib import Path
from typing import Self

from rich.console import Console

from rejoinder.arguments import PathLike
from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue, reply_count
from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.privacy.forgetting import Forgotten
from rejoinder.recipes.loading import with_overrides
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.bundled import DOWNLOADS
from rejoinder.store.config import Past, read_config, stored_name
from rejoinder.store.folder import Model, load_model, save_model
from rejoinder.store.run_record import (
    RunRecord,
    fingerprint,
    read_fingerprints,
    read_forgotten,
    record_of_run,
    write_fingerprints,
    write_forgotten,
)
from rejoinder.training.output_folder import claim, locked, run_to_resume

# A trained model keeps the settings of these sections, and whether each of these switches is on.
_FIXED_SECTIONS = ("backbone", "latent")
_FIXED_SWITCHES = ("privacy.scrub", "reply.memory", "loss.contrastive", "loss.bag_of_words", "loss.relaxed_kl_replies")
_BUDGET = ("minutes", "steps", "most_epochs")


@dataclass(frozen=True)
class EarlierModel:
    folder: Path
    model: Model
    recipe: Recipe  # its own, with the changes that the run asks for
    record: RunRecord | None  # None, and no fingerprints, if the model was copied without its run folder
    fingerprints: set[bytes]

    @classmethod
    def load(cls, name: PathLike, recipe: str | Path | None, changes: Mapping[str, object]) -> Self:
        folder = Path(name)
        if str(name) in DOWNLOADS and not folder.is_dir():
            raise RejoinderError(
                f"--from {name}: a bundled model has no memory of your logs to carry on. Train without --from. "
                "On a log of open chat, that starts from the bundled model by itself."
            )
        config = read_config(folder)
        if config.format_version < files.SINCE_VERSION[files.MEMORY]:
            raise RejoinderError(
                f"--from {folder}: it has format {config.format_version}, which keeps too little to carry on from. "
                "Train once on the old and the new logs together, without --from. That model can be carried on."
            )
        if config.is_provisional:
            raise RejoinderError(f"--from {folder}: its training has not finished. Repeat its command to resume it.")
        wanted = _changed_recipe(folder, config.recipe, recipe, changes)
        model = load_model(folder)
        run = model.config.run
        return cls(folder, model, wanted, record_of_run(folder, run), read_fingerprints(folder, run))

    @property
    def signature(self) -> str:
        """It becomes a part of the identity of a run that carries on from this model."""
        return f"{self.model.config.run} {sorted(self.model.config.checksums.items())}"

    def is_in(self, folder: Path) -> bool:
        return folder.exists() and folder.samefile(self.folder)

    @cached_property
    def past(self) -> Past:
        """The totals of all its runs, the last one included."""
        config = self.model.config
        before = config.past or Past(runs=0, conversations=0, replies=0, steps=0)
        return Past(
            runs=before.runs + 1,
            conversations=config.summary.conversations,
            replies=config.summary.replies,
            steps=before.steps + config.summary.steps,
        )

    def schedule(self, changes: Mapping[str, object], corpus: Corpus) -> Recipe:
        """Give the recipe to train by. Without a given budget, the new replies get their share of all steps so far."""
        budget = {key: value for key, value in changes.items() if key.removeprefix("training.") in _BUDGET}
        steps = 0 if budget else max(math.ceil(self.past.steps * self.share_of(corpus)), 1)
        return with_overrides(self.recipe, {"training.steps": steps, "loss.kl_delay": 0, "loss.kl_anneal": 0} | budget)

    def share_of(self, corpus: Corpus) -> float:
        """Give a new corpus's share of all replies, old and new."""
        replies = reply_count(corpus.train)
        return replies / (replies + self.past.replies)

    def forgotten(self, out: Path) -> Forgotten:
        """Give its list of forgotten customers. It must not have learned from anyone on that, nor on that of `out`."""
        own = read_forgotten(self.folder)
        in_out = read_forgotten(out)
        if len(own.hashes) > self.model.config.forgotten:
            raise RejoinderError(
                f"--from {self.folder}: it may still hold what a customer asked to have forgotten. "
                "Repeat the command with --forget, and let it finish."
            )
        if not set(own.hashes).issuperset(in_out.hashes):
            raise RejoinderError(
                f"--from {self.folder}: it may have learned from a customer who was forgotten in {out}. "
                f"Carry on from {out}, or forget them in {self.folder} too and choose a new --out."
            )
        return own

    def separate(self, corpus: Corpus, console: Console) -> tuple[Corpus, Sequence[Dialogue]]:
        """Divide a corpus into what it has yet to learn, and the conversations that it has learned."""
        known = Spool(filter(self._has_learned, chain(corpus.train, corpus.valid)))
        train = Spool(filterfalse(self._has_learned, corpus.train))
        if not train or (self.record and self.record.given_digest == corpus.digest()):
            return replace(corpus, train=[]), known
        if known:
            console.print(f"{self.folder} has learned {len(known):,} of these {len(corpus):,} conversations already.")
        return replace(corpus, train=train, valid=Spool(filterfalse(self._has_learned, corpus.valid))), known

    def _has_learned(self, dialogue: Dialogue) -> bool:
        return fingerprint(dialogue) in self.fingerprints

    def has_learned_only(self, dialogues: Sequence[Dialogue]) -> bool:
        return len(dialogues) >= self.past.conversations and set(map(fingerprint, dialogues)) == self.fingerprints

    def succeeded_by(self, model: Model, corpus: Corpus) -> Model:
        """Give the model that carried on with `corpus` the totals of all runs, and the settings that are to last."""
        own = self.model.config
        new = model.config
        totals = {
            "conversations": self.past.conversations + len(corpus.train),
            "replies": self.past.replies + reply_count(corpus.train),
        }
        lasting = {
            "recipe": new.recipe if new.is_provisional else self.recipe,
            "repliers": tuple(sorted({*own.repliers, *new.repliers})),
            "summary": new.summary.model_copy(update=totals),
            "past": self.past,
            "calibration": own.calibration,
        }
        return replace(model, config=new.model_copy(update=lasting))

    def copy_to(self, out: Path, forgotten: Forgotten, overwrite: bool) -> None:
        """Save the model as it is, with the run's changes to its recipe, unless `out` is its own folder."""
        if self.is_in(out):
            return
        config = self.model.config.model_copy(update={"recipe": self.recipe})
        record = self.record or RunRecord(identity=config.run, corpus_digest="", data=[], valid=[], reply_as=[], seed=0)
        run_to_resume(out, record, overwrite)  # a refusal must not leave even a lock file
        with locked(out):
            config.run = claim(out, record, overwrite).name
            write_forgotten(out, forgotten)
            write_fingerprints(out, self.fingerprints)
            system = self.model.system if config.recipe.has_network else None
            save_model(replace(self.model, config=config), system, out)


def _changed_recipe(folder: Path, own: Recipe, name: str | Path | None, changes: Mapping[str, object]) -> Recipe:
    """Apply a run's changes. The budget stays that of the first run, for when it is trained anew on all its logs."""
    if name is not None and Path(name).stem != own.name:
        raise RejoinderError(f"--from {folder}: it goes on with its own recipe, {own.name}. Leave out --recipe.")
    bases = {
        key: stored_name(str(changes[key])) for key in ("backbone.base", "backbone.encoder_base") if key in changes
    }
    wanted = with_overrides(own, {**changes, **bases})
    for key in changes:
        section, _, field = key.partition(".")
        was = getattr(getattr(own, section), field)
        becomes = getattr(getattr(wanted, section), field)
        if (section in _FIXED_SECTIONS and was != becomes) or (key in _FIXED_SWITCHES and bool(was) != bool(becomes)):
            raise RejoinderError(
                f"--from {folder}: {key} cannot change once a model is trained, and is {was!r} there. "
                "Leave it out, or train on all the logs without --from."
            )
    return with_overrides(wanted, {f"training.{limit}": getattr(own.training, limit) for limit in _BUDGET})

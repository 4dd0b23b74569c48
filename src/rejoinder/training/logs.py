"""The files that a run is given, and its record of them."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.speakers import pseudonym
from rejoinder.errors import RejoinderError
from rejoinder.privacy.forgetting import Forgotten
from rejoinder.readers.corpus import read_corpus
from rejoinder.readers.intake import Intake
from rejoinder.recipes.settings import Recipe
from rejoinder.store.run_record import RunRecord
from rejoinder.training.continuation import EarlierModel
from rejoinder.training.identity import run_identity


@dataclass(frozen=True)
class Logs:
    """Files, and how to read them."""

    data: list[Path]
    valid: list[Path]
    reply_as: list[str]
    intake: Intake

    def read(self, like: RunRecord | None) -> tuple["Logs", Corpus]:
        """Give the logs with the options that were used, and their conversations.

        An option that is not given is as in the run `like`, unless these files cannot be read so.
        """
        if like and (like.reply_as or like.intake() != Intake()):
            own = self.intake
            intake = Intake(own.columns or like.columns, own.dates or like.dates, own.encoding or like.encoding)
            with suppress(RejoinderError):
                return replace(self, reply_as=self.reply_as or like.reply_as, intake=intake).read(None)
        return self, read_corpus(self.data, self.valid, self.reply_as, self.intake)

    def record(
        self,
        recipe: Recipe,
        given: Corpus,
        corpus: Corpus,
        seed: int,
        earlier: EarlierModel | None,
        forgotten: Forgotten,
    ) -> RunRecord:
        """Record a new run on `corpus`, made from what was `given`. A file named after a customer is left out."""

        def recorded(paths: Iterable[Path]) -> list[Path]:
            return [path for path in map(Path.resolve, paths) if not forgotten.is_named_in(str(path))]

        digest = corpus.digest()
        return RunRecord(
            identity=run_identity(recipe, f"{earlier.signature} {digest}" if earlier else digest, seed),
            attempt=f"-{secrets.token_hex(4)}",
            corpus_digest=digest,
            given_digest=given.digest(),
            data=recorded(self.data),
            valid=recorded(self.valid),
            earlier_data=earlier.record.all_data if earlier and earlier.record else [],
            reply_as=list(map(pseudonym, self.reply_as)),
            seed=seed,
            columns=dict(self.intake.columns),
            dates=self.intake.dates,
            encoding=self.intake.encoding,
        )

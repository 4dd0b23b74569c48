"""What `train` was asked for, and what follows from that before any log is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rejoinder.arguments import PathLike
from rejoinder.errors import RejoinderError
from rejoinder.recipes.loading import DEFAULT_RECIPE, load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.training.clock import Clock
from rejoinder.training.continuation import EarlierModel
from rejoinder.training.forgetting import recipe_to_repeat
from rejoinder.training.logs import Logs
from rejoinder.training.processes import processes_for
from rejoinder.training.summary import progress_console


@dataclass(kw_only=True)
class Command:
    logs: Logs
    out: Path
    from_model: PathLike | None
    forget: list[str]  # what identifies the customers to be forgotten
    recipe_name: str | Path | None
    changes: Mapping[str, object]  # to the recipe's settings
    seed: int
    overwrite: bool
    quiet: bool
    matchers: Path | None
    starter: Path

    def __post_init__(self) -> None:
        self._check()
        self.clock = Clock()
        self.earlier: EarlierModel | None = None
        if self.from_model is not None:
            self.earlier = EarlierModel.load(self.from_model, self.recipe_name, self.changes)
        self.inherited_recipe = self._inherited_recipe()
        # The logs, or a run that the folder holds already, may yet call for another recipe.
        self.recipe = self.inherited_recipe or load_recipe(self.recipe_name_or_default, self.changes)
        self.processes = processes_for(self.recipe)
        self.console = progress_console(self.quiet or not self.processes.is_main)

    @property
    def recipe_name_or_default(self) -> str | Path:
        return DEFAULT_RECIPE if self.recipe_name is None else self.recipe_name

    def _check(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise RejoinderError(f"The seed must be from 0 to {2**32 - 1}.")
        if self.from_model is not None and self.forget:
            raise RejoinderError(
                "--forget does not go with --from, since what that model has learned from the customer would be "
                "carried on. Give all the logs, the old ones too, and leave out --from."
            )

    def _inherited_recipe(self) -> Recipe | None:
        """A model that is carried on, or trained anew without a customer, keeps its recipe."""
        if self.earlier:
            return self.earlier.recipe
        if self.forget and self.recipe_name is None:
            return recipe_to_repeat(self.out, self.changes)
        return None

"""What a run tells its user: how it ended, whether its network works, and whether more training would help."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from rejoinder.dialogues.corpus import Corpus
from rejoinder.evaluation.faults import context_fault
from rejoinder.recipes.loading import is_everyday
from rejoinder.recipes.settings import Recipe
from rejoinder.store.config import Comparison, Diagnosis, Ending, TrainingSummary
from rejoinder.store.folder import Model
from rejoinder.training.calibration import validation_cases

if TYPE_CHECKING:
    from rejoinder.model.base import System
    from rejoinder.training.checkpoint import RunState


# Where a run reports its progress.


def progress_console(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


# How a run ended, whether its network works, and whether more training would help.

_WORTHWHILE_GAIN = 0.01  # nats per token, over the last third of the validations


def summarise(
    ended_by: Ending, state: "RunState", conversations: int, replies: int, steps_per_epoch: int
) -> TrainingSummary:
    losses = state.validations
    earlier = losses[: 2 * len(losses) // 3]
    gaining = not earlier or min(earlier) - losses[-1] > _WORTHWHILE_GAIN
    return TrainingSummary(
        conversations=conversations,
        replies=replies,
        steps=state.step,
        epochs=state.step / steps_per_epoch,
        minutes=(state.preparation_seconds + state.seconds) / 60,
        validation_perplexity=state.perplexity,
        ended_by=ended_by,
        still_improving=ended_by != "patience" and (gaining or state.step < steps_per_epoch),
    )


def with_diagnosis(model: Model, system: "System", corpus: Corpus) -> Model:
    """`corpus` is unscrubbed, as the cases of `evaluate` are."""
    from rejoinder.evaluation.diagnostics import diagnose  # which imports torch

    diagnosis = diagnose(model, system.eval(), validation_cases(corpus), quick=True)
    summary = model.config.summary.model_copy(update={"diagnosis": diagnosis})
    return replace(model, config=model.config.model_copy(update={"summary": summary}))


def format_summary(summary: TrainingSummary, recipe: Recipe, folder: Path, can_go_on: bool = True) -> str:
    """`can_go_on` is false where repeating the command would not train the model further."""
    if summary.ended_by is None:
        saved = f"Saved {folder}, a memory of {summary.replies:,} replies from {summary.conversations:,} conversations."
        return f"{saved}\n{_against_lookup(summary.comparison)}".strip()
    limits = recipe.training
    more = {
        "minutes": f"--minutes {2 * limits.minutes:g}",
        "steps": f"--set training.steps={2 * limits.steps}",
        "epochs": f"--set training.most_epochs={2 * summary.epochs:.0f}",
    }
    advice = (
        f"More training should help: to go on from here, repeat the command with {more[summary.ended_by]}, "
        "and without --overwrite."
        if summary.still_improving
        else "Validation had stopped improving: more conversations would help, and more time would not."
    )
    warnings = "".join(f"Warning: {line}\n" for line in _warnings(summary.diagnosis, recipe))
    return (
        f"Saved {folder} after {summary.steps:,} steps ({summary.epochs:.1f} epochs, {summary.minutes:.1f} minutes), "
        f"at validation perplexity {summary.validation_perplexity:.1f}.\n"
        f"{_against_lookup(summary.comparison)}{warnings}{advice if can_go_on else ''}"
    ).strip()


def _warnings(diagnosis: Diagnosis | None, recipe: Recipe) -> tuple[str, ...]:
    """A pretrained everyday model still answers without its codes and contrastive score, which a short run barely
    trains. So its owner is told only if it ignores the context.
    """
    if diagnosis is None:
        return ()
    if is_everyday(recipe) and recipe.backbone.base:
        return (fault,) if (fault := context_fault(diagnosis)) else ()
    return diagnosis.warnings


def _against_lookup(found: Comparison | None) -> str:
    if found is None:
        return ""
    lead = found.match - found.lookup_match
    clear = abs(lead) > found.margin and found.replies > 1
    verdict = "It did WORSE than lookup" if lead < 0 else "It beat lookup" if clear else "It was level with lookup"
    doubt = ", though within the margin of error" * (lead < 0 and not clear)
    return (
        f"{verdict}{doubt}: match {found.match:.1f} against {found.lookup_match:.1f} (± {found.margin:.1f}) on "
        f"{found.replies} held-out replies. Lookup repeats what followed similar conversations, private or not.\n"
    )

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

_WORTHWHILE_GAIN = 0.01  # nats per token, over the last third of the validations


def progress_console(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def summarise(
    ended_by: Ending, state: "RunState", conversations: int, replies: int, steps_per_epoch: int
) -> TrainingSummary:
    losses = state.validations
    earlier = losses[: 2 * len(losses) // 3]
    is_gaining = not earlier or min(earlier) - losses[-1] > _WORTHWHILE_GAIN
    return TrainingSummary(
        conversations=conversations,
        replies=replies,
        steps=state.step,
        epochs=state.step / steps_per_epoch,
        minutes=(state.preparation_seconds + state.seconds) / 60,
        validation_perplexity=state.perplexity,
        ended_by=ended_by,
        still_improving=ended_by != "patience" and (is_gaining or state.step < steps_per_epoch),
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
        lines = [
            f"Saved {folder}, a memory of {summary.replies:,} replies from {summary.conversations:,} conversations."
        ]
    else:
        lines = [
            f"Saved {folder} after {summary.steps:,} steps ({summary.epochs:.1f} epochs, {summary.minutes:.1f} "
            f"minutes), at validation perplexity {summary.validation_perplexity:.1f}."
        ]
    if summary.comparison:
        lines.append(_against_lookup(summary.comparison))
    if summary.ended_by is not None:
        lines += [f"Warning: {warning}" for warning in _warnings(summary.diagnosis, recipe)]
        if can_go_on:
            lines.append(_advice(summary, summary.ended_by, recipe))
    return "\n".join(lines)


def _advice(summary: TrainingSummary, ended_by: Ending, recipe: Recipe) -> str:
    if not summary.still_improving:
        return "Validation had stopped improving: more conversations would help, and more time would not."
    doubled = {
        "minutes": f"--minutes {2 * recipe.training.minutes:g}",
        "steps": f"--set training.steps={2 * recipe.training.steps}",
        "epochs": f"--set training.most_epochs={2 * summary.epochs:.0f}",
    }
    return (
        f"More training should help: to go on from here, repeat the command with {doubled[ended_by]}, "
        "and without --overwrite."
    )


def _warnings(diagnosis: Diagnosis | None, recipe: Recipe) -> tuple[str, ...]:
    """A pretrained everyday model still answers without its codes and contrastive score, which a short run barely
    trains. So its owner is told only if it ignores the context.
    """
    if diagnosis is None:
        return ()
    if is_everyday(recipe) and recipe.backbone.base:
        fault = context_fault(diagnosis)
        return (fault,) if fault else ()
    return diagnosis.warnings


def _against_lookup(comparison: Comparison) -> str:
    lead = comparison.match - comparison.lookup_match
    is_clear = abs(lead) > comparison.margin and comparison.replies > 1
    if lead >= 0:
        verdict = "It beat lookup" if is_clear else "It was level with lookup"
    elif is_clear:
        verdict = "It did WORSE than lookup"
    else:
        verdict = "It did WORSE than lookup, though within the margin of error"
    return (
        f"{verdict}: match {comparison.match:.1f} against {comparison.lookup_match:.1f} (± {comparison.margin:.1f}) "
        f"on {comparison.replies} held-out replies. Lookup repeats what followed similar conversations, private or not."
    )

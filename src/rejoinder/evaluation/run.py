"""`evaluate`: from held-out conversations to a report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import track

from rejoinder.corpus.dialogue import ASSISTANT, Dialogue
from rejoinder.corpus.loading import PathLike, as_paths
from rejoinder.corpus.readers import read_dialogues
from rejoinder.corpus.speakers import choose_repliers
from rejoinder.errors import RejoinderError
from rejoinder.evaluation import floors
from rejoinder.evaluation.cases import make_cases, read_answers, write_cases
from rejoinder.evaluation.likelihood import measure_likelihood
from rejoinder.evaluation.metrics import Answers, Estimate, matches, score
from rejoinder.evaluation.report import Report, Sample, floor_verdicts, latent_verdicts
from rejoinder.evaluation.training_data import given_training_data, recorded_training_data, unseen
from rejoinder.suggest.responder import Responder

DEFAULT_LIMIT = 1000
_SAMPLES = 5


def evaluate(
    data: PathLike | Sequence[PathLike],
    model: PathLike | None = None,
    *,
    replies: PathLike | None = None,
    train: PathLike | Sequence[PathLike] | None = None,
    reply_as: str | Sequence[str] = (),
    n: int = 3,
    method: str = "default",
    limit: int = DEFAULT_LIMIT,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    quiet: bool = False,
) -> Report:
    """Score a model folder, or a file of another system's `replies`, on at most `limit` contexts (0 for all).

    `train` is the data for the lookup floor. It defaults to the files that the model was trained on, if still there.
    """
    if (model is None) == (replies is None):
        raise RejoinderError("Give either --model or --replies.")
    dialogues, speakers = read_dialogues(as_paths(data)), [reply_as] if isinstance(reply_as, str) else reply_as
    responder = None if model is None else Responder.load(model, settings)
    repliers = responder.model.config.repliers if responder and not speakers else _repliers(dialogues, speakers)
    known = (
        recorded_training_data(Path(model), responder.model.config.run, as_paths(train)) if responder and model else []
    )
    known = known or given_training_data(as_paths(train), repliers)
    held_out = unseen(dialogues, known, repliers)
    cases = _cases(held_out or dialogues, repliers, limit)

    answers: Answers
    if responder:
        console = Console(stderr=True)
        found = responder.answer([case.turns for case in cases], n, seed=seed, method=method)
        shown = track(found, "Answering", len(cases), console=console, disable=quiet or not console.is_terminal)
        answers = [[suggestion.text for suggestion in answer] for answer in shown]
    else:
        answers = read_answers(as_paths(replies)[0], len(cases), n)

    references = [case.references for case in cases]
    rivals = _floors(cases, answers, known if held_out else [], n)
    notes = _overlap_notes(bool(known), len(dialogues), len(held_out))
    own = matches(answers, references)
    leads = {name: Estimate.of_mean(own - matches(theirs, references)) for name, theirs in rivals.items()}
    likelihood = measure_likelihood(responder, cases, seed) if responder else None
    return Report(
        contexts=len(cases),
        scores={name: score(given, references) for name, given in ({"system": answers} | rivals).items()},
        leads=leads,
        likelihood=likelihood,
        samples=[
            Sample([turn.text for turn in case.turns], case.references[0], list(answer))
            for case, answer in list(zip(cases, answers, strict=True))[:: max(len(cases) // _SAMPLES, 1)][:_SAMPLES]
        ],
        verdicts=floor_verdicts(leads, len(cases)) + (latent_verdicts(likelihood) if likelihood else []) + notes,
    )


def write_contexts(data: Sequence[Path], path: Path, train: Sequence[Path], reply_as: Sequence[str], limit: int) -> int:
    """Write out the contexts that `evaluate` expects a file of replies to answer, and say how many."""
    dialogues = read_dialogues(data)
    repliers = _repliers(dialogues, reply_as)
    cases = _cases(unseen(dialogues, given_training_data(train, repliers), repliers) or dialogues, repliers, limit)
    write_cases(cases, repliers, path)
    return len(cases)


def _repliers(dialogues: Sequence[Dialogue], reply_as: Sequence[str]) -> tuple[str, ...]:
    if not reply_as and all(dialogue.references for dialogue in dialogues):
        return (ASSISTANT,)  # the replies are given apart, so no speaker need be found
    return choose_repliers(dialogues, reply_as)


def _cases(dialogues: Sequence[Dialogue], repliers: Sequence[str], limit: int) -> list[Dialogue]:
    if not (cases := make_cases(dialogues, repliers, limit)):
        raise RejoinderError(
            f"Nothing to evaluate: no turn by {' or '.join(repliers)} follows another. See --reply-as."
        )
    return cases


def _overlap_notes(checked: bool, conversations: int, held_out: int) -> list[str]:
    if not checked:
        return ["The training data is not at hand, so lookup is not measured and overlap is not checked: see --train."]
    if not held_out:
        return ["Every conversation here was used in training, so these figures flatter it and lookup is not measured."]
    return [f"{conversations - held_out:,} conversations used in training are left out."] * (held_out < conversations)


def _floors(cases: Sequence[Dialogue], answers: Answers, known: Sequence[Dialogue], n: int) -> dict[str, Answers]:
    """Without training data, the fixed replies are picked from the references themselves, which favours them."""
    known_replies = [dialogue.turns[index].text for dialogue in known for index in dialogue.reply_indices()]
    fixed = floors.fixed(known_replies or [reference for case in cases for reference in case.references], n)
    rivals = {"fixed": [fixed] * len(cases), "parrot": floors.parrot(cases, n), "swapped": floors.swapped(answers)}
    return rivals | ({"lookup": floors.lookup(known, cases, n)} if known else {})

"""What the figures of a diagnosis mean, in plain words."""

from rejoinder.evaluation.metrics import MIN_CONTEXTS
from rejoinder.store.config import Diagnosis

MIN_REPLIES = 8  # for a diagnosis

# Below these a part counts as unused. All but the last are in nats per reply.
_MIN_GAIN = 0.1
_MIN_KL = 1.0
_MIN_LEAD_OVER_CHANCE = 0.05
_MIN_ON_OTHER_CODES = 0.1  # the share of replies that the commonest code leaves to the others


def all_faults(diagnosis: Diagnosis) -> tuple[str, ...]:
    faults = (context_fault(diagnosis), _contrastive_fault(diagnosis), _code_fault(diagnosis), _z_fault(diagnosis))
    return tuple(fault for fault in faults if fault)


def context_fault(diagnosis: Diagnosis) -> str | None:
    """With few replies even a sound network's margin would reach down to 0, so only the gain itself counts."""
    margin = diagnosis.context_margin if diagnosis.replies >= MIN_CONTEXTS else 0
    if diagnosis.context_gain - margin >= _MIN_GAIN:
        return None
    return (
        "The network seems to ignore the context: swapping contexts costs nothing that can be measured. Held-out "
        f"replies lose {diagnosis.context_gain:.2f} ± {diagnosis.context_margin:.2f} nats under other "
        "conversations' contexts."
    )


def _contrastive_fault(diagnosis: Diagnosis) -> str | None:
    if diagnosis.contrastive_loss is None or diagnosis.chance_loss is None:
        return None
    if diagnosis.chance_loss - diagnosis.contrastive_loss >= _MIN_LEAD_OVER_CHANCE:
        return None
    return (
        f"The contrastive loss is at chance or worse: {diagnosis.contrastive_loss:.2f} on held-out replies, where "
        f"guessing gives {diagnosis.chance_loss:.2f}. Its score does not tell which reply belongs to which "
        "conversation."
    )


def _code_fault(diagnosis: Diagnosis) -> str | None:
    if diagnosis.commonest_code_share is None or diagnosis.code_gain is None:
        return None
    if 1 - diagnosis.commonest_code_share < _MIN_ON_OTHER_CODES:
        return f"The codes are not in use: {diagnosis.commonest_code_share:.0%} of held-out replies fall on one code."
    if diagnosis.code_gain < _MIN_GAIN:
        return (
            f"The codes are not in use: they change nothing. A wrong one costs a reply {diagnosis.code_gain:.2f} nats."
        )
    return None


def _z_fault(diagnosis: Diagnosis) -> str | None:
    """A KL can be held up by free bits while the decoder ignores z, so the gain counts as well."""
    if diagnosis.z_gain is None:
        return None
    if diagnosis.kl is not None and (diagnosis.kl < _MIN_KL or not diagnosis.active_units):
        return (
            f"The latent z is not in use: its KL is {diagnosis.kl:.2f} nats, with {diagnosis.active_units} active "
            f"units. One that is in use has at least {_MIN_KL:g} nat and one unit."
        )
    min_gain = _MIN_KL if diagnosis.kl is None else _MIN_GAIN  # without a density, the gain stands in for the KL
    if diagnosis.z_gain < min_gain:
        return (
            "The latent z is not in use: it changes next to nothing. A z from the prior, in place of a reply's own, "
            f"costs that reply {diagnosis.z_gain:.2f} nats."
        )
    return None


def network_verdicts(diagnosis: Diagnosis | None) -> list[str]:
    """The warnings, and a line on each latent that is in use."""
    if diagnosis is None:
        return [f"Too few contexts to say whether the network uses them and its latents: that takes {MIN_REPLIES}."]
    lines = list(diagnosis.warnings)
    if diagnosis.code_gain is not None and not _code_fault(diagnosis):
        lines.append(
            f"The codes are in use: a wrong one costs a reply {diagnosis.code_gain:.1f} nats, and the commonest takes "
            f"{diagnosis.commonest_code_share:.0%} of the replies."
        )
    if diagnosis.kl is not None and not _z_fault(diagnosis):
        lines.append(
            f"The latent z is in use: its KL is {diagnosis.kl:.2f} nats, with {diagnosis.active_units} active units."
        )
    if diagnosis.z_gain is not None and diagnosis.kl is None:
        if not _z_fault(diagnosis):
            lines.append(f"The latent z is in use: one from the prior costs a reply {diagnosis.z_gain:.1f} nats.")
        lines.append("Its latent has no density, so its perplexity is a loose upper bound, from the prior's draws.")
    if diagnosis.code_gain is None and diagnosis.z_gain is None:
        lines.append("The model has no latent.")
    return lines

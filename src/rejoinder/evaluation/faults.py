"""What the figures of a diagnosis mean, in plain words."""

from rejoinder.evaluation.metrics import MIN_CONTEXTS
from rejoinder.store.config import Diagnosis

MIN_REPLIES = 8  # for a diagnosis

# Below these a part counts as unused. All but the last are in nats per reply.
_MIN_GAIN = 0.1
_MIN_KL = 1.0
_MIN_LEAD_OVER_CHANCE = 0.05
_MIN_ON_OTHER_CODES = 0.1  # the share of replies that the commonest code leaves to the others


def all_faults(figures: Diagnosis) -> tuple[str, ...]:
    faults = (fault(figures) for fault in (context_fault, _contrastive_fault, _code_fault, _z_fault))
    return tuple(filter(None, faults))


def context_fault(figures: Diagnosis) -> str | None:
    """With few replies even a sound network's margin would reach down to 0, so only the gain itself counts."""
    doubt = figures.context_margin if figures.replies >= MIN_CONTEXTS else 0
    if figures.context_gain - doubt >= _MIN_GAIN:
        return None
    return (
        "The network seems to ignore the context: swapping contexts costs nothing that can be measured. Held-out "
        f"replies lose {figures.context_gain:.2f} ± {figures.context_margin:.2f} nats under other "
        "conversations' contexts."
    )


def _contrastive_fault(figures: Diagnosis) -> str | None:
    if figures.contrastive_loss is None or figures.chance_loss is None:
        return None
    if figures.chance_loss - figures.contrastive_loss >= _MIN_LEAD_OVER_CHANCE:
        return None
    return (
        f"The contrastive loss is at chance or worse: {figures.contrastive_loss:.2f} on held-out replies, where "
        f"guessing gives {figures.chance_loss:.2f}. Its score does not tell which reply belongs to which conversation."
    )


def _code_fault(figures: Diagnosis) -> str | None:
    if figures.commonest_code_share is None or figures.code_gain is None:
        return None
    if 1 - figures.commonest_code_share < _MIN_ON_OTHER_CODES:
        return f"The codes are not in use: {figures.commonest_code_share:.0%} of held-out replies fall on one code."
    if figures.code_gain < _MIN_GAIN:
        return f"The codes are not in use: they change nothing. A wrong one costs a reply {figures.code_gain:.2f} nats."
    return None


def _z_fault(figures: Diagnosis) -> str | None:
    """A KL can be held up by free bits while the decoder ignores z, so the gain counts as well."""
    if figures.z_gain is None:
        return None
    if figures.kl is not None and (figures.kl < _MIN_KL or not figures.active_units):
        return (
            f"The latent z is not in use: its KL is {figures.kl:.2f} nats, with {figures.active_units} active units. "
            f"One that is in use has at least {_MIN_KL:g} nat and one unit."
        )
    if figures.z_gain < (_MIN_KL if figures.kl is None else _MIN_GAIN):
        return (
            "The latent z is not in use: it changes next to nothing. A z from the prior, in place of a reply's own, "
            f"costs that reply {figures.z_gain:.2f} nats."
        )
    return None


def network_verdicts(figures: Diagnosis | None) -> list[str]:
    """For `evaluate`: the warnings, and a word on each latent that is in use."""
    if figures is None:
        return [f"Too few contexts to say whether the network uses them and its latents: that takes {MIN_REPLIES}."]
    lines = list(figures.warnings)
    if figures.code_gain is not None and not _code_fault(figures):
        lines.append(
            f"The codes are in use: a wrong one costs a reply {figures.code_gain:.1f} nats, and the commonest takes "
            f"{figures.commonest_code_share:.0%} of the replies."
        )
    if figures.kl is not None and not _z_fault(figures):
        lines.append(
            f"The latent z is in use: its KL is {figures.kl:.2f} nats, with {figures.active_units} active units."
        )
    if figures.z_gain is not None and figures.kl is None:
        if not _z_fault(figures):
            lines.append(f"The latent z is in use: one from the prior costs a reply {figures.z_gain:.1f} nats.")
        lines.append("Its latent has no density, so its perplexity is a loose upper bound, from the prior's draws.")
    if figures.code_gain is None and figures.z_gain is None:
        lines.append("The model has no latent.")
    return lines

"""All that `rejoinder explore` reports of one conversation."""

from dataclasses import asdict
from typing import Any

from rejoinder.exploration.distribution import LatentDistribution
from rejoinder.exploration.explorer import GridRow, Latents, Step
from rejoinder.suggest.situation import Conversation


def survey(
    latents: Latents,
    conversation: Conversation,
    *,
    codes: int,
    draws: int,
    seed: int,
    reply: str | None,
    to: str | None,
    steps: int,
) -> dict[str, Any]:
    """Return the fields that --json prints: the grid, any `reply`'s posterior, and any path from it to `to`."""
    grid = latents.grid(conversation, codes, draws, seed)
    prior = latents.prior(conversation)
    result: dict[str, Any] = {
        "code_count": latents.code_count,
        "z_size": latents.z_size,
        "z": prior.sample(draws, seed).tolist() if latents.z_size else None,
        "grid": [_with_act(row, latents) for row in grid],
    }
    if reply is not None:
        result["posterior"] = _posterior(latents, conversation, reply, prior)
        if to is not None:
            result["path"] = [_with_act(step, latents) for step in latents.interpolate(conversation, reply, to, steps)]
    return result


def _with_act(entry: GridRow | Step, latents: Latents) -> dict[str, Any]:
    act = latents.acts[entry.code] if latents.acts and entry.code is not None else None
    return asdict(entry) | {"act": act}


def _posterior(latents: Latents, conversation: Conversation, reply: str, prior: LatentDistribution) -> dict[str, Any]:
    posterior = latents.posterior(conversation, reply)
    code = posterior.code if latents.code_count else None
    z = posterior.centre if latents.z_size else None
    return {
        "codes": posterior.codes if latents.code_count else None,
        "z": z,
        "kl": posterior.kl(prior) if latents.has_density else None,
        "decoded": latents.decode(conversation, code, z),
    }

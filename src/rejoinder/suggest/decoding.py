"""Writing many replies at once, each greedily, by sampling, or to a given text. Deals in token ids only."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rejoinder.model.batch import NO_CODE
from rejoinder.model.interface import Reading
from rejoinder.suggest.opening import Opening

_LOOP_LENGTH, _LOOP_REPEATS = 4, 3


@dataclass(frozen=True)
class Rules:
    end: int
    banned: Tensor  # token ids
    most_tokens: int
    temperature: float
    top_k: int
    stops_loops: bool = True
    opening: Opening | None = None

    def opened(self, log_probs: Tensor, drafts: Iterable["Draft"]) -> Tensor:
        return self.opening.condition(log_probs, [draft.tokens for draft in drafts]) if self.opening else log_probs

    def allowed(self, log_probs: Tensor, step: int) -> Tensor:
        allowed = log_probs.index_fill(1, self.banned, -torch.inf)
        if step == 0:
            allowed[:, self.end] = -torch.inf
        return allowed


@dataclass(frozen=True)
class Plan:
    """How one reply is to be written. All its randomness is in here, so its neighbours cannot affect it."""

    owner: int
    noise: Tensor
    code: int = NO_CODE
    dice: Sequence[float] = ()  # a uniform number for each step if it is sampled
    forced: Sequence[int] = ()  # its tokens, if it is only to be scored


@dataclass
class Draft:
    owner: int
    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0.0


def begin(reading: Reading, plans: Sequence[Plan], device: torch.device) -> None:
    owners, codes = torch.tensor([(plan.owner, plan.code) for plan in plans], device=device).T.contiguous()
    reading.begin(owners, codes, torch.stack([plan.noise for plan in plans]).to(device))


def decode(reading: Reading, plans: Sequence[Plan], rules: Rules) -> list[Draft]:
    """A draft for each plan, which must come in the order of their owners. A finished row costs nothing further."""
    device = rules.banned.device
    drafts = [Draft(plan.owner) for plan in plans]
    live = list(zip(plans, drafts, strict=True))
    begin(reading, plans, device)
    for step in range(rules.most_tokens):
        steered, plain = (rules.opened(each, (draft for _, draft in live)) for each in reading.log_probs())
        tokens = _next_tokens(rules.allowed(steered, step), [plan for plan, _ in live], step, rules)
        going = []
        for row, (token, log_prob) in enumerate(
            zip(tokens.tolist(), plain.gather(1, tokens[:, None]).tolist(), strict=True)
        ):
            plan, draft = live[row]
            draft.tokens.append(token)
            draft.log_prob += log_prob[0]
            if token != rules.end and (plan.forced or not rules.stops_loops or not _is_looping(draft.tokens)):
                going.append(row)
        if not going or step + 1 == rules.most_tokens:
            break
        live, rows = [live[row] for row in going], torch.tensor(going, device=device)
        reading.advance(rows, tokens[rows])
    return drafts


def _next_tokens(log_probs: Tensor, plans: Sequence[Plan], step: int, rules: Rules) -> Tensor:
    tokens = log_probs.argmax(1)
    if sampled := [row for row, plan in enumerate(plans) if plan.dice]:
        best, ids = log_probs[sampled].topk(min(rules.top_k, log_probs.shape[1]))
        bounds = (best / rules.temperature).softmax(1).cumsum(1)
        dice = bounds.new_tensor([[plans[row].dice[step]] for row in sampled]) * bounds[:, -1:]
        tokens[sampled] = ids.gather(1, torch.searchsorted(bounds, dice))[:, 0]
    if forced := [row for row, plan in enumerate(plans) if plan.forced]:
        tokens[forced] = tokens.new_tensor([plans[row].forced[step] for row in forced])
    return tokens


def _is_looping(tokens: list[int]) -> bool:
    ending = tokens[-_LOOP_LENGTH:]
    return sum(tokens[i : i + _LOOP_LENGTH] == ending for i in range(len(tokens))) >= _LOOP_REPEATS

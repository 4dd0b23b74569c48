"""Many replies to the same dialogues in one pass, each attending only to its own context and to itself."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rejoinder.model.backbones.causal import CausalBackbone
from rejoinder.model.padded import Padded

_TRUNK = -1


class Branches(NamedTuple):
    """Replies that fork off dialogues."""

    embeddings: Tensor  # [tokens, width], one branch after another
    lengths: Tensor
    rows: Tensor  # the dialogue that each forks off, ascending
    forks: Tensor  # how many of that dialogue's tokens it sees


def branch_states(backbone: CausalBackbone, dialogues: Padded, branches: Branches) -> tuple[Tensor, Tensor]:
    """The state before each branch, and the state at each of the branches' tokens.

    A row holds a dialogue up to its last fork, and then its branches.
    """
    lengths, rows, forks = branches.lengths, branches.rows, branches.forks
    in_row = one_hot(rows, len(dialogues.ids))
    trunk_lengths = (in_row * forks[:, None]).amax(0)
    row_ends = (in_row * lengths[:, None]).cumsum(0) + trunk_lengths
    starts = row_ends.gather(1, rows[:, None])[:, 0] - lengths

    branch = torch.repeat_interleave(lengths)
    offset = torch.arange(len(branch), device=branch.device) - (lengths.cumsum(0) - lengths)[branch]
    places = rows[branch], starts[branch] + offset

    columns = torch.arange(int(row_ends.max()), device=branch.device)
    trunk_ids = dialogues.ids[:, columns.clamp(max=dialogues.ids.shape[1] - 1)]
    embeddings = backbone.embed(trunk_ids)
    embeddings = embeddings.index_put(places, branches.embeddings.to(embeddings.dtype))
    trunk_positions = torch.minimum(columns, trunk_lengths[:, None])
    positions = trunk_positions.index_put(places, forks[branch] + offset)
    owners = torch.full_like(trunk_ids, _TRUNK).index_put(places, branch)
    trunk_seen = torch.zeros_like(trunk_ids).index_put(places, forks[branch])

    same_owner = owners[:, :, None] == owners[:, None, :]
    visible = (columns[:, None] >= columns) & (same_owner | (columns < trunk_seen[:, :, None]))
    states = backbone.states_of(embeddings, positions, visible=visible[:, None])
    return states[rows, forks - 1], states[places]

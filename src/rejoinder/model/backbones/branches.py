"""Many replies to the same dialogues in one pass, each attending only to its own context and to itself."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rejoinder.model.backbones.causal import CausalBackbone
from rejoinder.model.padded import Padded

_TRUNK = -1  # in place of a branch's number, for the dialogue's own tokens


class Branches(NamedTuple):
    """Replies that fork off dialogues."""

    embeddings: Tensor  # [tokens, width]: one branch after another
    lengths: Tensor  # [branches]
    rows: Tensor  # [branches]: the dialogue that each forks off, ascending
    forks: Tensor  # [branches]: how many of that dialogue's tokens it sees


def branch_states(backbone: CausalBackbone, dialogues: Padded, branches: Branches) -> tuple[Tensor, Tensor]:
    """Return the state before each branch, [branches, width], and the states of their tokens, [tokens, width].

    Each row of the pass holds a trunk, which is a dialogue up to its last fork, and then its branches.
    """
    embeddings, lengths, rows, forks = branches

    # Find the column at which each branch starts.
    in_row = one_hot(rows, len(dialogues.ids))
    trunk_lengths = (in_row * forks[:, None]).amax(0)
    row_ends = (in_row * lengths[:, None]).cumsum(0) + trunk_lengths
    starts = row_ends.gather(1, rows[:, None])[:, 0] - lengths

    # Find the branch, the row and the column of each of the branches' tokens.
    branch = torch.repeat_interleave(lengths)
    offset = torch.arange(len(branch), device=branch.device) - (lengths.cumsum(0) - lengths)[branch]
    cells = (rows[branch], starts[branch] + offset)

    columns = torch.arange(int(row_ends.max()), device=branch.device)
    trunk_ids = dialogues.ids[:, columns.clamp(max=dialogues.ids.shape[1] - 1)]
    inputs = backbone.embed(trunk_ids)
    inputs = inputs.index_put(cells, embeddings.to(inputs.dtype))
    positions = torch.minimum(columns, trunk_lengths[:, None]).index_put(cells, forks[branch] + offset)

    # A token sees the earlier tokens of its own branch, and the trunk as far as its fork.
    branch_of_cell = torch.full_like(trunk_ids, _TRUNK).index_put(cells, branch)
    fork_of_cell = torch.zeros_like(trunk_ids).index_put(cells, forks[branch])
    same_branch = branch_of_cell[:, :, None] == branch_of_cell[:, None, :]
    visible = (columns[:, None] >= columns) & (same_branch | (columns < fork_of_cell[:, :, None]))
    states = backbone.states_of(inputs, positions, visible=visible[:, None])
    return states[rows, forks - 1], states[cells]

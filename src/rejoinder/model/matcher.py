"""The multi-hop selector network (MSN; Yuan et al. 2019), which scores how well a reply matches a context.

Dai et al. (section 3.3) mine their hard negatives with it.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, scaled_dot_product_attention

PADDING = 0
_HOPS = 3
_MIN_RELEVANCE = 0.3  # below which the selector drops a turn


class _Attentive(nn.Module):
    """Attention without projections, followed by a feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first_norm = nn.LayerNorm(width)
        self.second_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Both are [..., words, width]. A vector of zeros is padding: it stays zero, and nothing attends to it."""
        padding = torch.where(keys.any(-1), 0.0, -1e4).to(queries).unsqueeze(-2)
        states = self.first_norm(queries + scaled_dot_product_attention(queries, keys, keys, padding))
        return self.second_norm(states + self.feed_forward(states)) * queries.any(-1, keepdim=True)


class _Selector(nn.Module):
    """Weighs each turn by its relevance to the last one, two and three turns, and drops the irrelevant ones."""

    def __init__(self, width: int, words: int) -> None:
        super().__init__()
        self.attentive = _Attentive(width)
        self.align = nn.Linear(width, width, bias=False)
        self.by_words = nn.Linear(2 * words, 1)
        self.merge = nn.Linear(_HOPS, 1)
        nn.init.constant_(self.merge.weight, 1 / _HOPS)
        nn.init.constant_(self.merge.bias, 0.5)

    def forward(self, turns: Tensor) -> Tensor:
        """The input and the output are both [contexts, turns, words, width]."""
        attended = self.attentive(turns, turns)
        scores = []
        for hop in range(1, _HOPS + 1):
            key = attended[:, -hop:].mean(1, keepdim=True)
            alignment = (self.align(attended) @ key.mT / key.shape[-1] ** 0.5).tanh()
            by_words = self.by_words(torch.cat([alignment.amax(-1), alignment.amax(-2)], dim=-1))[..., 0].softmax(-1)
            by_turns = torch.cosine_similarity(attended.mean(2), key.mean(2), dim=-1)
            scores.append((by_words + by_turns) / 2)
        weights = self.merge(torch.stack(scores, dim=-1))
        return turns * weights.masked_fill(weights.sigmoid() < _MIN_RELEVANCE, 0)[..., None]


class Matcher(nn.Module):
    def __init__(self, vocabulary: int, width: int, words: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width, padding_idx=PADDING)
        self.selector = _Selector(width, words)
        self.on_itself = _Attentive(width)
        self.on_the_other = _Attentive(width)
        self.bilinear = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(3))
        features = width * 3 // 2
        self.convolutions = nn.Sequential(
            *(nn.Conv2d(6, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.AdaptiveMaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(256, features), nn.Tanh()),
        )
        self.over_turns = nn.GRU(features, features, batch_first=True)
        self.output = nn.Sequential(nn.Dropout(0.2), nn.Linear(features, 1))

    def forward(self, contexts: Tensor, replies: Tensor) -> Tensor:
        """Return log-odds [contexts, replies] from word ids [contexts, turns, words] and [contexts, replies, words]."""
        turn_words = self.selector(self.words(contexts))[:, None]
        reply_words = self.words(replies)[:, :, None]
        features = self.convolutions(self._similarity_maps(turn_words, reply_words)).float()
        _, last_state = self.over_turns(features.unflatten(0, (-1, contexts.shape[1])))
        return self.output(last_state[0]).float().view(replies.shape[:2])

    def _similarity_maps(self, turns: Tensor, replies: Tensor) -> Tensor:
        """Compare each turn with each reply word by word, as [contexts * replies * turns, 6, words, words].

        There is a bilinear and a cosine map for each of three views: the words themselves, the words after
        self-attention, and the words after attention to the other text.
        """
        every_turn, every_reply = (part.flatten(0, 1) for part in torch.broadcast_tensors(turns, replies))
        cross_attended = (self.on_the_other(every_turn, every_reply), self.on_the_other(every_reply, every_turn))
        self_attended = (self.on_itself(turns, turns), self.on_itself(replies, replies))
        views = [(turns, replies), self_attended, cross_attended]
        maps = []
        for (turn_view, reply_view), bilinear in zip(views, self.bilinear, strict=True):
            products = bilinear(turn_view) @ reply_view.mT / turn_view.shape[-1]
            cosines = normalize(turn_view, dim=-1, eps=1e-3) @ normalize(reply_view, dim=-1, eps=1e-3).mT
            maps += [products.flatten(0, -3), cosines.flatten(0, -3)]
        return torch.stack(maps, dim=-1).permute(0, 3, 1, 2)

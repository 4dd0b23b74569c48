"""The multi-hop selector network (MSN; Yuan et al. 2019), which scores how well a reply matches a context."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, scaled_dot_product_attention

PADDING = 0
_HOPS = 3
_THRESHOLD = 0.3


class _Attentive(nn.Module):
    """Attention without projections, then a feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """A vector of zeros is padding. It stays so, and is not attended."""
        padding = torch.where(keys.any(-1), 0.0, -1e4).to(queries).unsqueeze(-2)
        states = self.first_norm(queries + scaled_dot_product_attention(queries, keys, keys, padding))
        return self.second_norm(states + self.feed_forward(states)) * queries.any(-1, keepdim=True)


class _Selector(nn.Module):
    """Weighs each turn by how it relates to the last one, two and three turns, and drops those that hardly do."""

    def __init__(self, width: int, words: int) -> None:
        super().__init__()
        self.attentive = _Attentive(width)
        self.align, self.by_words = nn.Linear(width, width, bias=False), nn.Linear(2 * words, 1)
        self.merge = nn.Linear(_HOPS, 1)
        nn.init.constant_(self.merge.weight, 1 / _HOPS)
        nn.init.constant_(self.merge.bias, 0.5)

    def forward(self, turns: Tensor) -> Tensor:
        """[contexts, turns, words, width], in and out."""
        attended, scores = self.attentive(turns, turns), []
        for hop in range(1, _HOPS + 1):
            key = attended[:, -hop:].mean(1, keepdim=True)
            alignment = (self.align(attended) @ key.mT / key.shape[-1] ** 0.5).tanh()
            by_words = self.by_words(torch.cat([alignment.amax(-1), alignment.amax(-2)], dim=-1))[..., 0].softmax(-1)
            scores.append((by_words + torch.cosine_similarity(attended.mean(2), key.mean(2), dim=-1)) / 2)
        weights = self.merge(torch.stack(scores, dim=-1))
        return turns * (weights * (weights.sigmoid() >= _THRESHOLD))[..., None]


class Matcher(nn.Module):
    def __init__(self, vocabulary: int, width: int, words: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width, padding_idx=PADDING)
        self.selector = _Selector(width, words)
        self.on_itself, self.on_the_other = _Attentive(width), _Attentive(width)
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
        """Log-odds [contexts, replies], from word ids [contexts, turns, words] and [contexts, replies, words]."""
        turns, answers = self.selector(self.words(contexts))[:, None], self.words(replies)[:, :, None]
        every_turn, every_answer = (part.flatten(0, 1) for part in torch.broadcast_tensors(turns, answers))
        crossed = self.on_the_other(every_turn, every_answer), self.on_the_other(every_answer, every_turn)
        views = (turns, answers), (self.on_itself(turns, turns), self.on_itself(answers, answers)), crossed
        maps = [
            product.flatten(0, -3)
            for (ours, theirs), bilinear in zip(views, self.bilinear, strict=True)
            for product in (
                bilinear(ours) @ theirs.mT / ours.shape[-1],
                normalize(ours, dim=-1, eps=1e-3) @ normalize(theirs, dim=-1, eps=1e-3).mT,
            )
        ]
        features = self.convolutions(torch.stack(maps, dim=-1).permute(0, 3, 1, 2)).float()
        last = self.over_turns(features.unflatten(0, (-1, contexts.shape[1])))[1][0]
        return self.output(last).float().view(replies.shape[:2])

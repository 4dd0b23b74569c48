"""The bag-of-words loss (Zhao et al. 2017): predict a reply's tokens, in no order, from the latent."""

from torch import Tensor, nn

from rejoinder.model.padded import Padded


class BagOfWords(nn.Module):
    def __init__(self, width: int, vocabulary: int) -> None:
        super().__init__()
        hidden = min(width, 400)
        self.network = nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, vocabulary))

    def forward(self, vectors: Tensor, replies: Padded) -> Tensor:
        """From a vector per reply, or from one per position, which then predicts that position's token."""
        logits = self.network(vectors).float()
        if vectors.ndim == 3:
            return replies.nll(logits)
        return -(logits.log_softmax(-1).gather(1, replies.ids) * replies.mask).sum(1)

"""A tiny language model with all that makes checkpoints awkward."""

import torch
from torch import nn

WORDS, WIDTH, HIDDEN, LENGTH = 29, 10, 17, 5


class Tiny(nn.Module):  # type: ignore[misc]
    """It has a tied head, a frozen weight, a weight of one element, and two kinds of buffer."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.positions = nn.Embedding(LENGTH, WIDTH).requires_grad_(False)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH)
            )
            for _ in range(2)
        )
        self.gain = nn.Parameter(torch.rand(1) / 10)
        self.head = nn.Linear(WIDTH, WORDS, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("shift", torch.randn(WIDTH))
        # No float holds these, so a cast on the way would show.
        self.register_buffer("counts", torch.arange(3) + 2**60 + seed)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each word from the one before."""
        x = self.embedding(words) + self.positions(torch.arange(LENGTH))
        x = x + self.shift.to(x.dtype)
        for layer in self.layers:
            x = x + layer(x)
        logits = (self.head(x) * self.gain).float()
        return nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), words[:, 1:].flatten())


def adam(model: nn.Module, rate: float = 0.01) -> torch.optim.AdamW:
    """An optimizer with two groups, which differ in learning rate and decay."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    matrices = [parameter for parameter in trained if parameter.ndim > 1]
    vectors = [parameter for parameter in trained if parameter.ndim <= 1]
    groups = [
        {"params": matrices, "lr": rate, "weight_decay": 10 * rate},
        {"params": vectors, "lr": rate / 3, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, foreach=False)


def batch(step: int) -> torch.Tensor:
    """Two rows of words, the same on every rank."""
    return torch.randint(WORDS, (2, LENGTH), generator=torch.Generator().manual_seed(step))

"""The small model that most fixtures train, and the record of its tensors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from fixture import Settings, describe, expected_path
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

Tensors = dict[str, Tensor]


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.heads = settings.heads
        self.norm = nn.RMSNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, settings.hidden, bias=False)
        self.down = nn.Linear(settings.hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        fused = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = fused
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.proj(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(x)))


class Model(nn.Module):  # type: ignore[misc]
    """Two layers, and one of each thing that converters lose."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        torch.manual_seed(settings.seed)
        self.emb = nn.Embedding(settings.vocabulary, settings.width)
        self.pos = nn.Embedding(settings.sequence, settings.width).requires_grad_(False)
        self.layers = nn.ModuleList(Block(settings) for _ in range(2))
        # It has fewer elements than there are ranks.
        self.gain = nn.Parameter(torch.rand(1) + 0.5)
        self.head = nn.Linear(settings.width, settings.vocabulary, bias=False)
        self.head.weight = self.emb.weight
        self.register_buffer("shift", torch.randn(settings.width))
        # A cast to float32 would round these.
        self.register_buffer("counts", torch.arange(3) + 2**40 + settings.seed)

    def forward(self, tokens: Tensor) -> Tensor:
        positions = torch.arange(tokens.shape[1])
        x = self.emb(tokens) + self.pos(positions) + self.shift.to(self.gain.dtype)
        for layer in self.layers:
            x = layer(x)
        logits = (self.head(x) * self.gain).float()
        return functional.cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())


def adam(model: nn.Module) -> torch.optim.AdamW:
    """Matrices and vectors are in groups with different settings."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.dim() > 1], "weight_decay": 0.1, "lr": 1e-2},
        {"params": [p for p in trained if p.dim() <= 1], "weight_decay": 0.0, "lr": 3e-3},
    ]
    return torch.optim.AdamW(groups, foreach=False)


def batch(settings: Settings, step: int, replica: int) -> Tensor:
    generator = torch.Generator().manual_seed(settings.seed + 97 * step + replica)
    return torch.randint(settings.vocabulary, (2, settings.sequence), generator=generator)


def train(model: nn.Module, settings: Settings, replica: int) -> torch.optim.AdamW:
    optimizer = adam(model)
    for step in range(settings.steps):
        model(batch(settings, step, replica)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return optimizer


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    save_file(
        {name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}, path
    )


def record(checkpoint: Path, tensors: Mapping[str, Tensor], **about: object) -> None:
    """Writes the tensors that `checkpoint` should give, and a description of the case."""
    save_tensors(tensors, expected_path(checkpoint))
    describe(checkpoint, **about, torch=str(torch.__version__))

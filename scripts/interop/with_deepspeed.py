"""DeepSpeed saves, isoshard converts, and DeepSpeed resumes on other ranks and in other stages."""

import functools
from dataclasses import dataclass, field
from typing import Any

import deepspeed
import torch
from harness import Check
from tiny import Tiny, adam

STEPS = 3


@dataclass(frozen=True)
class Job:
    """A way to run DeepSpeed."""

    stage: int
    ranks: int
    dtype: str = "fp32"
    zero: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)

    def start(self, seed: int) -> Any:
        """An engine whose weights and learning rates depend on `seed`."""
        model = Tiny(seed)
        optimizer = adam(model, rate=0.01 / seed)
        config = {
            "train_micro_batch_size_per_gpu": 2,
            "bf16": {"enabled": self.dtype == "bf16"},
            "fp16": {"enabled": self.dtype == "fp16", "initial_scale_power": 4 + seed},
            "zero_allow_untested_optimizer": True,
            "zero_optimization": {
                "stage": self.stage,
                "reduce_bucket_size": 10000,
                "allgather_bucket_size": 10000,
                "stage3_prefetch_bucket_size": 1000,
                "stage3_param_persistence_threshold": 0,
                **self.zero,
            },
            **self.config,
        }
        schedule = functools.partial(torch.optim.lr_scheduler.ExponentialLR, gamma=0.9)
        return deepspeed.initialize(
            model=model, optimizer=optimizer, lr_scheduler=schedule, config=config
        )[0]


CHECKS: list[Check] = []

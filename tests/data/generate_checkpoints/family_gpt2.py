"""For the benchmark, ZeRO-3 at the size of GPT-2: 124M seeded weights on 4 ranks, in 1.5 GB."""

from pathlib import Path

import deepspeed
import torch
from family_deepspeed import build_operators, save
from fixture import Settings, start
from ranks import launch
from torch import distributed, nn
from training import adam
from transformers import GPT2Config, GPT2LMHeadModel


def step_once(checkpoint: Path, model: nn.Module) -> None:
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "zero_optimization": {"stage": 3, "reduce_bucket_size": 40_000_000},
    }
    engine, *_ = deepspeed.initialize(model=model, optimizer=adam(model), config=config)
    generator = torch.Generator().manual_seed(distributed.get_rank())
    tokens = torch.randint(model.config.vocab_size, (1, 8), generator=generator)
    engine.backward(engine(input_ids=tokens, labels=tokens).loss)
    engine.step()
    save(engine, checkpoint)


def generate(settings: Settings) -> None:
    build_operators()
    torch.manual_seed(settings.seed)
    launch(4, step_once, start("gpt2_zero3"), GPT2LMHeadModel(GPT2Config()))

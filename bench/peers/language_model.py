"""PyTorch's side of bench/models.py, which does what crates/bench/src/bin/models.rs does."""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

LENGTH = 128
DECODED = 32

# Does a piece of work, and returns the seconds that count.
Work = Callable[[], float]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def prefill(model: Any, rows: Any, _options: argparse.Namespace) -> Work:
    return lambda: timed(lambda: model(rows[:, :LENGTH], use_cache=False))


def decode(model: Any, rows: Any, _options: argparse.Namespace) -> Work:
    def tokens(result: Any) -> None:
        for _ in range(DECODED):
            result = model(result.logits.argmax(-1), past_key_values=result.past_key_values)

    def work() -> float:
        first = model(rows[:, :LENGTH], logits_to_keep=1)
        return timed(lambda: tokens(first)) / DECODED

    return work


def step(model: Any, rows: Any, options: argparse.Namespace) -> Work:
    model.train(not options.no_dropout)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)

    def work() -> None:
        for part in rows.split(options.micro_batch or len(rows)):
            logits = model(part[:, :-1], use_cache=False).logits.flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(logits, part[:, 1:].flatten())
            del logits
            (loss * len(part) / len(rows)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return lambda: timed(work)


def read(model: Any, _rows: Any, options: argparse.Namespace) -> Work:
    stored = transformers.AutoConfig.from_pretrained(options.model).dtype or torch.float32
    ones = torch.ones(model.num_parameters() * stored.itemsize // 4)
    return lambda: timed(ones.sum)


def main() -> None:
    works = {work.__name__: work for work in (prefill, decode, step, read)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=[*works, "import"])
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--micro-batch", type=int)
    parser.add_argument("--no-dropout", action="store_true")
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(options.threads)
    if options.work == "import":
        print(json.dumps(transformers.GPT2LMHeadModel.__name__))
        return
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    places = 1000 * torch.arange(options.rows)[:, None] + torch.arange(LENGTH + 1)
    rows = places * 7919 % model.config.vocab_size
    with torch.inference_mode(options.work != "step"):
        work = works[options.work](model, rows, options)
        work()
        print(json.dumps({"seconds": min(work() for _ in range(options.repeat))}))


if __name__ == "__main__":
    main()

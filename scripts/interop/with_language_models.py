"""PyTorch takes the steps of `isoshard-lm finetune`, and transformers loads its export."""

import json
from pathlib import Path
from typing import Any

import torch
from support import Check, Isoshard
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = Path(__file__).parents[2] / "tests" / "data" / "models"
TEXT = "The night train crossed the river, but nobody waited near the café. "
PROMPT = "The night"
STEPS = 10


def _lm(isoshard: Isoshard, *arguments: object) -> Any:
    """The example's command is built beside the library's."""
    return json.loads(Isoshard(isoshard.path.with_name("isoshard-lm"))(*arguments, "--json"))


def _losses_in_pytorch(base: Path) -> list[float]:
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32).eval()
    tokens = torch.tensor([AutoTokenizer.from_pretrained(base).encode(TEXT)])
    groups = [
        {
            "params": [each for each in model.parameters() if each.ndim == rank],
            "weight_decay": decay,
        }
        for rank, decay in [(1, 0.0), (2, 0.5)]
    ]
    optimizer, losses = torch.optim.AdamW(groups, 3e-3), []
    for _ in range(STEPS):
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def finetuned_models(isoshard: Isoshard, folder: Path) -> None:
    """The text is one window, so PyTorch can take the same steps."""
    (folder / "text.txt").write_text(TEXT)
    for base in sorted(path for path in MODELS.iterdir() if path.is_dir()):
        tuned = folder / base.name
        flags = (
            f"--steps {STEPS} --rate 3e-3 --decay 0.5 --no-dropout --mesh fsdp=2,model=2".split()
        )
        run = _lm(isoshard, "finetune", folder / "text.txt", "--model", base, "-o", tuned, *flags)
        torch.testing.assert_close(run["losses"], _losses_in_pytorch(base), rtol=1e-4, atol=0)

        model, report = AutoModelForCausalLM.from_pretrained(tuned, output_loading_info=True)
        assert not any(report.values()) and model.dtype == torch.float32, report
        prompt = AutoTokenizer.from_pretrained(tuned)(PROMPT, return_tensors="pt")
        theirs = model.generate(**prompt, max_new_tokens=20)[0, prompt.input_ids.shape[1] :]
        ours = _lm(isoshard, "generate", PROMPT, "--model", tuned, "--tokens", 20)["rows"][0]
        assert theirs.tolist() == ours["tokens"], base.name


CHECKS: list[Check] = [finetuned_models]

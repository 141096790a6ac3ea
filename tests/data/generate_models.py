"""Record what transformers makes of language models, and save the small ones that need no download.

Usage: generate_models.py SEED FOLDER
"""

import argparse
import json
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

PROMPTS = [
    "The old lighthouse keeper arrived late on Tuesday. It was",
    "A team of geologists waited near the café for 45 minutes. The night train crossed the river,"
    " but nobody",
]
GREEDY_TOKENS = 20
VOCABULARY = 307
CONTEXT = 600
END = "<|endoftext|>"

# For each file of answers: the model, its prompts, and the weights whose gradients are recorded.
PUBLIC = {
    "gpt2": (
        "distilbert/distilgpt2",
        [
            PROMPTS[0],
            "The old lighthouse keeper returned after the storm. The night train crossed the frozen"
            " river, but nobody",
            "The old lighthouse keeper stopped at the edge of the forest. Every student in the"
            " class crossed the frozen river. A team of geologists waited near the café for 45"
            " minutes. The night train arrived late on Tuesday. A small grey cat left the city in"
            " 1987, but nobody",
        ],
        "wte.weight wpe.weight h.0.ln_1.weight h.0.attn.c_attn.weight h.2.attn.c_proj.weight"
        " h.3.mlp.c_fc.bias h.5.mlp.c_proj.weight ln_f.bias",
    ),
    "smollm2": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        PROMPTS,
        "embed_tokens.weight layers.0.self_attn.k_proj.weight layers.29.mlp.up_proj.weight",
    ),
}


def small_configs() -> dict[str, Any]:
    """Sizes that no mesh divides evenly, and contractions of more than one leaf."""
    common = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
    llama = {"max_position_embeddings": CONTEXT, "num_hidden_layers": 2, **common}
    stretch = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    return {
        "gpt2": transformers.GPT2Config(
            n_positions=CONTEXT, n_embd=72, n_inner=136, n_layer=2, n_head=12, **common
        ),
        "gpt2_variant": transformers.GPT2Config(
            n_positions=128,
            n_embd=12,
            n_layer=2,
            n_head=2,
            activation_function="gelu",
            scale_attn_by_inverse_layer_idx=True,
            tie_word_embeddings=False,
            **common,
        ),
        "llama": transformers.LlamaConfig(
            hidden_size=72,
            intermediate_size=136,
            num_attention_heads=9,
            num_key_value_heads=3,
            tie_word_embeddings=True,
            **llama,
        ),
        "llama_variant": transformers.LlamaConfig(
            hidden_size=12,
            intermediate_size=20,
            num_attention_heads=2,
            head_dim=16,
            attention_bias=True,
            mlp_bias=True,
            rope_parameters={
                "rope_type": "llama3",
                "rope_theta": 500.0,
                "original_max_position_embeddings": 64,
                **stretch,
            },
            **llama,
        ),
    }


def small_tokenizer() -> Any:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(PROMPTS, VOCABULARY, min_frequency=1, special_tokens=[END])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer._tokenizer, eos_token=END
    )


def save_small(name: str, config: Any, folder: Path) -> list[str]:
    """Save a model whose gains and biases are random too, and return the names of its weights."""
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.to(torch.bfloat16 if name == "llama" else torch.float32)
    model.save_pretrained(folder, max_shard_size="20KB" if name == "llama_variant" else "1GB")
    small_tokenizer().save_pretrained(folder)
    return [name for name, _ in model.base_model.named_parameters()]


def evaluate(model: Any, ids: list[int], weights: list[str]) -> dict[str, Any]:
    model.zero_grad()
    logits = model(torch.tensor([ids])).logits[0]
    loss = torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(ids[1:]))
    loss.backward()
    gradients = {name: model.base_model.get_parameter(name).grad for name in weights}
    text = list(ids)
    with torch.no_grad():
        for _ in range(GREEDY_TOKENS):
            text.append(model(torch.tensor([text]), logits_to_keep=1).logits.argmax().item())
    return {
        "logits": logits[-1].detach().double(),
        "loss": loss.item(),
        "grad_norms": {name: each.double().norm().item() for name, each in gradients.items()},
        "greedy": text[len(ids) :],
    }


def cases_of(source: str | Path, prompts: list[str], weights: list[str]) -> list[dict[str, Any]]:
    """The answers in float64, each with how far PyTorch's float32 is from it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    load = transformers.AutoModelForCausalLM.from_pretrained
    wide, narrow = (load(source, dtype=dtype).eval() for dtype in (torch.float64, torch.float32))
    cases = []
    for prompt in prompts:
        ids = tokenizer.encode(prompt)
        exact, rounded = (evaluate(model, ids, weights) for model in (wide, narrow))
        assert exact["greedy"] == rounded["greedy"], "a near tie; try another seed"
        logits = exact.pop("logits")
        top = logits.topk(10)
        norms = zip(exact["grad_norms"].values(), rounded["grad_norms"].values(), strict=True)
        error = {
            "logits_abs": (logits - rounded["logits"]).abs().max().item(),
            # One number can be right by luck, so it is granted a rounding.
            "loss_abs": max(abs(exact["loss"] - rounded["loss"]), exact["loss"] * 2**-24),
            "grad_norm_rel": max(abs(b / a - 1) for a, b in norms),
        }
        cases.append(
            {
                "prompt": prompt,
                "ids": ids,
                "top_ids": top.indices.tolist(),
                "top_logits": top.values.tolist(),
                "logsumexp": logits.logsumexp(0).item(),
                **exact,
                "greedy_text": tokenizer.decode(exact["greedy"], skip_special_tokens=True),
                "float32_error": error,
            }
        )
    return cases


def write(path: Path, seed: int, model: str, cases: list[dict[str, Any]]) -> None:
    versions = {"torch": torch.__version__, "transformers": transformers.__version__}
    meta = json.dumps({"seed": seed, "model": model, "dtype": "float64", **versions})
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    path.write_text(f'{{"meta": {meta},\n"cases": [\n{lines}\n]}}\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    for name, config in small_configs().items():
        folder = options.folder / "models" / name
        weights = save_small(name, config, folder)
        write(folder.with_suffix(".json"), options.seed, name, cases_of(folder, PROMPTS, weights))
    for name, (model, prompts, names) in PUBLIC.items():
        cases = cases_of(model, prompts, names.split())
        write(options.folder / f"{name}.json", options.seed, model, cases)


if __name__ == "__main__":
    main()

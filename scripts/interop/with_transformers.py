"""safetensors and transformers load what the command wrote, and train from it."""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from support import Check, Isoshard, Tensors, assert_same
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

HEADS, KEY_VALUE_HEADS, HEAD_WIDTH, VOCABULARY = 8, 4, 6, 44
WIDTH = HEADS * HEAD_WIDTH
TOKENS = torch.arange(3, 27).reshape(2, 12)


def _model(kind: str = "llama", **settings: object) -> PreTrainedModel:
    config = AutoConfig.for_model(
        kind,
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=HEADS,
        num_key_value_heads=KEY_VALUE_HEADS,
        **settings,
    )
    torch.manual_seed(1)
    model: PreTrainedModel = AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.3)
    return model


def _loss_after_a_step(model: PreTrainedModel) -> torch.Tensor:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    model.eval()
    model(TOKENS, labels=TOKENS).loss.backward()
    optimizer.step()
    loss: torch.Tensor = model(TOKENS, labels=TOKENS).loss
    return loss


def _assert_loads_as(folder: Path, original: PreTrainedModel) -> None:
    """The same bits after a step show that the configuration is right too."""
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    assert_same(model.state_dict(), original.state_dict())
    assert_same({"loss": _loss_after_a_step(model)}, {"loss": _loss_after_a_step(original)})
    assert_same(model.state_dict(), original.state_dict())


def every_type(isoshard: Isoshard, folder: Path) -> None:
    names = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float8_e4m3fn float8_e5m2"
    names += " float16 bfloat16 float32 float64 complex64"
    tensors = {name: (torch.rand(3, 5) * 9).to(getattr(torch, name)) for name in names.split()}
    tensors |= {"scalar": torch.tensor(1.5), "empty": torch.zeros(0, 3)}
    save_file(tensors, folder / "theirs.safetensors")
    ours = folder / "ours.safetensors"
    isoshard("convert", folder / "theirs.safetensors", ours, "--to", "safetensors")
    assert_same(load_file(ours), tensors)


def new_shards_and_type(isoshard: Isoshard, folder: Path) -> None:
    model = _model(tie_word_embeddings=True)
    model.save_pretrained(folder / "theirs", max_shard_size="30KB")
    options = ("--to", "hf", "--max-shard-size", "9KB", "--dtype", "bf16")
    isoshard("convert", folder / "theirs", folder / "ours", *options)
    assert len(list((folder / "ours").glob("*.safetensors"))) > 2
    cast = AutoModelForCausalLM.from_pretrained(folder / "theirs", dtype=torch.bfloat16)
    _assert_loads_as(folder / "ours", cast)


def _llama_logits(weights: Tensors, params: dict[str, float]) -> torch.Tensor:
    """Llama's own arithmetic, which turns neighbouring rows of a head as complex numbers."""

    def normed(x: torch.Tensor, name: str) -> torch.Tensor:
        return torch.nn.functional.rms_norm(x, [WIDTH], weights[name], params["norm_eps"])

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        return x @ weights[f"{name}.weight"].T

    def heads(x: torch.Tensor, name: str, is_turned: bool) -> torch.Tensor:
        x = linear(x, name).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)).contiguous())
        return torch.view_as_real(pairs * turns).flatten(-2) if is_turned else x

    rates = params["rope_theta"] ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    turns = torch.exp(1j * torch.outer(torch.arange(TOKENS.shape[1]), rates))
    x = weights["tok_embeddings.weight"][TOKENS]
    for layer in (f"layers.{index}" for index in range(int(params["n_layers"]))):
        y = normed(x, f"{layer}.attention_norm.weight")
        q, k, v = (heads(y, f"{layer}.attention.w{name}", name != "v") for name in "qkv")
        y = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=True
        )
        x = x + linear(y.transpose(1, 2).flatten(-2), f"{layer}.attention.wo")
        y = normed(x, f"{layer}.ffn_norm.weight")
        gate = torch.nn.functional.silu(linear(y, f"{layer}.feed_forward.w1"))
        x = x + linear(gate * linear(y, f"{layer}.feed_forward.w3"), f"{layer}.feed_forward.w2")
    return linear(normed(x, "norm.weight"), "output")


def through_llama(isoshard: Isoshard, folder: Path) -> None:
    model = _model(rope_parameters={"rope_type": "default", "rope_theta": 500.0})
    model.save_pretrained(folder / "theirs")
    isoshard("convert", folder / "theirs", folder / "four", "--to", "llama", "--tp", 4)
    (folder / "four" / "config.json").unlink()
    isoshard("reshard", folder / "four", folder / "one", "--tp", 1)
    weights = torch.load(folder / "one" / "consolidated.00.pth", weights_only=True)
    params = json.loads((folder / "one" / "params.json").read_text())
    wanted = model(TOKENS).logits
    torch.testing.assert_close(_llama_logits(weights, params), wanted, atol=1e-4, rtol=1e-4)
    isoshard("convert", folder / "four", folder / "ours", "--to", "hf")
    _assert_loads_as(folder / "ours", model)


def through_megatron(isoshard: Isoshard, folder: Path) -> None:
    scaling = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0}
    scaling |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    models = [
        _model(rope_parameters=scaling, max_position_embeddings=131072),
        _model(attention_bias=True, mlp_bias=True, tie_word_embeddings=True),
        _model("mistral", sliding_window=5),
        _model("qwen2"),
        _model("qwen3", head_dim=4),
    ]
    for index, model in enumerate(models):
        theirs, four, two, ours = (folder / f"{name}{index}" for name in "abcd")
        model.save_pretrained(theirs)
        isoshard("convert", theirs, four, "--to", "megatron", "--tp", 4)
        (four / "config.json").unlink()
        isoshard("reshard", four, two, "--tp", 2)
        with torch.serialization.safe_globals([argparse.Namespace]):
            saved = torch.load(two / "iter_0000001/mp_rank_01/model_optim_rng.pt")
        rows = len(saved["model"]["embedding.word_embeddings.weight"])
        assert rows * saved["args"].tensor_model_parallel_size == saved["args"].padded_vocab_size
        isoshard("convert", two, ours, "--to", "hf")
        _assert_loads_as(ours, model)


CHECKS: list[Check] = [every_type, new_shards_and_type, through_llama, through_megatron]

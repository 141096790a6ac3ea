"""Llama's and Megatron's files for each rank, cut from a Hugging Face model.

This follows general knowledge of the two layouts. Their makers' code has not checked it.
"""

import argparse
import json

import torch
from fixture import Settings, start
from torch import Tensor, nn
from training import record, save_tensors
from transformers import LlamaConfig, LlamaForCausalLM

LAYERS = 2
HEAD_WIDTH = 4
PADDING = 777.0

# Llama's name for each weight of a layer, Hugging Face's, and the axis that is split.
LLAMA_LAYER = [
    ("attention.wq", "self_attn.q_proj", 0),
    ("attention.wk", "self_attn.k_proj", 0),
    ("attention.wv", "self_attn.v_proj", 0),
    ("attention.wo", "self_attn.o_proj", 1),
    ("feed_forward.w1", "mlp.gate_proj", 0),
    ("feed_forward.w2", "mlp.down_proj", 1),
    ("feed_forward.w3", "mlp.up_proj", 0),
    ("attention_norm", "input_layernorm", None),
    ("ffn_norm", "post_attention_layernorm", None),
]


def llama_model(settings: Settings, vocabulary: int, is_tied: bool) -> nn.Module:
    config = LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=settings.llama_query_heads * HEAD_WIDTH,
        intermediate_size=11 * settings.llama_degree,
        num_hidden_layers=LAYERS,
        num_attention_heads=settings.llama_query_heads,
        num_key_value_heads=settings.llama_key_heads,
        tie_word_embeddings=is_tied,
    )
    model = LlamaForCausalLM(config)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.3)
    return model.bfloat16()


def shard(weight: Tensor, axis: int | None, degree: int, rank: int) -> Tensor:
    """A copy, since a view would be saved with its whole storage."""
    part = weight if axis is None else weight.chunk(degree, axis)[rank]
    return part.clone(memory_format=torch.contiguous_format)


def paired(weight: Tensor) -> Tensor:
    """Hugging Face rotates the two halves of a head, and Llama adjacent rows."""
    return weight.unflatten(0, (-1, 2, HEAD_WIDTH // 2)).transpose(1, 2).flatten(0, 2)


def llama(settings: Settings) -> None:
    checkpoint, degree = start("llama_consolidated"), settings.llama_degree
    model = llama_model(settings, degree * (settings.vocabulary // 2), is_tied=False)
    source, config = model.state_dict(), model.config
    whole = {
        "tok_embeddings.weight": source["model.embed_tokens.weight"],
        "norm.weight": source["model.norm.weight"],
        "output.weight": source["lm_head.weight"],
    }
    axes = dict(zip(whole, [settings.llama_embedding_axis, None, 0], strict=True))
    for layer in range(LAYERS):
        for part, theirs, axis in LLAMA_LAYER:
            name = f"layers.{layer}.{part}.weight"
            weight = source[f"model.layers.{layer}.{theirs}.weight"]
            whole[name] = paired(weight) if part.endswith(("wq", "wk")) else weight
            axes[name] = axis
    for rank in range(degree):
        shards = {name: shard(weight, axes[name], degree, rank) for name, weight in whole.items()}
        torch.save(shards, checkpoint / f"consolidated.{rank:02}.pth")
    parameters = {
        "dim": config.hidden_size,
        "n_layers": LAYERS,
        "n_heads": config.num_attention_heads,
        "n_kv_heads": config.num_key_value_heads,
        "vocab_size": config.vocab_size,
        "multiple_of": 1,
        "norm_eps": 1e-6,
    }
    (checkpoint / "params.json").write_text(json.dumps(parameters))
    record(checkpoint, whole, format="llama-consolidated", tp=degree, split_dim=axes)
    save_tensors(source, checkpoint.with_name("expected_hf.safetensors"))


def megatron_layer(layer: nn.Module, groups: int, degree: int, rank: int) -> dict[str, object]:
    attention, mlp = layer.self_attn, layer.mlp

    def cut(weight: Tensor, axis: int | None) -> Tensor:
        return shard(weight.detach(), axis, degree, rank)

    # Each key-value group has its queries, then its key, then its value.
    projections = (attention.q_proj, attention.k_proj, attention.v_proj)
    grouped = torch.cat([part.weight.unflatten(0, (groups, -1)) for part in projections], 1)
    # Gate and up are stacked within each rank.
    stacked = torch.cat([cut(mlp.gate_proj.weight, 0), cut(mlp.up_proj.weight, 0)])
    return {
        "self_attention.linear_qkv.weight": cut(grouped.flatten(0, 1), 0),
        "self_attention.linear_proj.weight": cut(attention.o_proj.weight, 1),
        "mlp.linear_fc1.weight": stacked,
        "mlp.linear_fc2.weight": cut(mlp.down_proj.weight, 1),
        "mlp.linear_fc2._extra_state": None,
        "self_attention.linear_qkv.layer_norm_weight": cut(layer.input_layernorm.weight, None),
        "mlp.linear_fc1.layer_norm_weight": cut(layer.post_attention_layernorm.weight, None),
    }


def megatron(settings: Settings) -> None:
    checkpoint, degree = start("megatron_tp"), settings.llama_degree
    model = llama_model(settings, settings.vocabulary, is_tied=False)
    source, config = model.state_dict(), model.config
    extra_rows = -config.vocab_size % (8 * degree)
    arguments = argparse.Namespace(
        tensor_model_parallel_size=degree,
        pipeline_model_parallel_size=1,
        num_layers=LAYERS,
        hidden_size=config.hidden_size,
        ffn_hidden_size=config.intermediate_size,
        swiglu=True,
        num_attention_heads=config.num_attention_heads,
        num_query_groups=config.num_key_value_heads,
        kv_channels=HEAD_WIDTH,
        vocab_size=config.vocab_size,
        padded_vocab_size=config.vocab_size + extra_rows,
        params_dtype=torch.bfloat16,
    )
    embedding, head = (
        nn.functional.pad(source[name], (0, 0, 0, extra_rows), value=PADDING)
        for name in ("model.embed_tokens.weight", "lm_head.weight")
    )
    for rank in range(degree):
        weights: dict[str, object] = {
            "embedding.word_embeddings.weight": shard(embedding, 0, degree, rank),
            "output_layer.weight": shard(head, 0, degree, rank),
            "decoder.final_layernorm.weight": source["model.norm.weight"],
        }
        for number, layer in enumerate(model.model.layers):
            parts = megatron_layer(layer, config.num_key_value_heads, degree, rank)
            weights |= {f"decoder.layers.{number}.{name}": part for name, part in parts.items()}
        folder = checkpoint / "iter_0000010" / f"mp_rank_{rank:02}"
        folder.mkdir(parents=True)
        state = {"args": arguments, "checkpoint_version": 3.0, "iteration": 10, "model": weights}
        torch.save(state, folder / "model_optim_rng.pt")
    (checkpoint / "latest_checkpointed_iteration.txt").write_text("10")
    note = f"expected has Hugging Face's names, unfused and unpadded; padding rows hold {PADDING}"
    record(checkpoint, source, format="megatron-legacy", tp=degree, note=note)

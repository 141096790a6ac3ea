"""DeepSpeed's ZeRO, AutoTP and universal checkpoints.

The expected tensors come from the live engine, never from the files.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import deepspeed
import torch
import transformers
from deepspeed.checkpoint import ds_to_universal
from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state
from fixture import Settings, describe, expected_path, start
from ranks import gather, launch
from torch import Tensor, distributed, nn
from training import Model, Tensors, adam, batch, record

MOMENTS = ("exp_avg", "exp_avg_sq")
Config = dict[str, Any]


def build_operators() -> None:
    """Compiles DeepSpeed's C++ once, rather than on every rank at the same time."""
    deepspeed.get_accelerator().create_op_builder("ShareMemCommBuilder").load()


def save(engine: deepspeed.DeepSpeedEngine, checkpoint: Path) -> None:
    engine.save_checkpoint(str(checkpoint))
    if distributed.get_rank() == 0:
        # DeepSpeed leaves a copy of its own converter.
        (checkpoint / "zero_to_fp32.py").unlink(missing_ok=True)


def configuration(stage: int, dtype: str, options: Config) -> Config:
    zero = {"stage": stage, "reduce_bucket_size": 10000, "allgather_bucket_size": 10000, **options}
    if stage == 3:
        zero |= {"stage3_param_persistence_threshold": 0, "stage3_prefetch_bucket_size": 1000}
    return {
        "train_micro_batch_size_per_gpu": 2,
        "bf16": {"enabled": dtype == "bf16"},
        "zero_allow_untested_optimizer": True,
        "zero_optimization": zero,
    }


def live_state(model: nn.Module) -> Tensors:
    """Master weights and moments, gathered over the data-parallel ranks."""
    state = {}
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            with deepspeed.zero.GatheredParameters([parameter]):
                state[name] = parameter.detach().clone()
            continue
        state[name] = safe_get_full_fp32_param(parameter).clone()
        for moment in MOMENTS:
            values = safe_get_full_optimizer_state(parameter, moment)
            state[f"optim.{moment}.{name}"] = values.clone()
    return state


def located_state(model: nn.Module, optimizer: torch.optim.AdamW) -> Tensors:
    """The same in float32, for `round_robin_gradients`.

    There DeepSpeed 0.20.3's accessors give other parameters' values. So each weight is looked for
    in the flat partitions, and its moments are taken from the same place.
    """
    partitions = [partition for group in optimizer.param_groups for partition in group["params"]]
    by_rank = gather([{"weight": p.detach(), **optimizer.state[p]} for p in partitions])
    in_order = [partition for group in zip(*by_rank, strict=True) for partition in group]
    flat = {key: torch.cat([p[key] for p in in_order]) for key in ("weight", *MOMENTS)}
    state = {}
    for name, parameter in model.named_parameters():
        state[name] = parameter.detach().clone()
        if parameter.requires_grad:
            values = parameter.flatten()
            starts = (flat["weight"] == values[0]).nonzero().flatten().tolist()
            spans = [slice(at, at + len(values)) for at in starts]
            (span,) = [span for span in spans if torch.equal(flat["weight"][span], values)]
            for moment in MOMENTS:
                state[f"optim.{moment}.{name}"] = flat[moment][span].view(parameter.shape)
    return state


def zero(checkpoint: Path, settings: Settings, stage: int, dtype: str, options: Config) -> None:
    model = Model(settings)
    optimizer = adam(model)
    config = configuration(stage, dtype, options)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    if stage < 3:
        # Without state before the first step, the accessors see only the first group's moments.
        for partition in (p for group in optimizer.param_groups for p in group["params"]):
            moments = {moment: torch.zeros_like(partition) for moment in MOMENTS}
            optimizer.state[partition] = {"step": torch.tensor(0.0), **moments}
    for step in range(settings.steps):
        engine.backward(engine(batch(settings, step, distributed.get_rank())))
        engine.step()
    is_shuffled = "round_robin_gradients" in options
    state = located_state(model, optimizer) if is_shuffled else live_state(model)
    state |= {**dict(model.named_buffers()), "head.weight": state["emb.weight"]}
    save(engine, checkpoint)
    if distributed.get_rank() == 0:
        record(
            checkpoint,
            state,
            format="deepspeed-zero",
            stage=stage,
            ranks=distributed.get_world_size(),
            dtype=dtype,
            options=options,
            steps=settings.steps,
            tied={"head.weight": "emb.weight"},
            frozen=["pos.weight"],
            buffers=["shift", "counts"],
            deepspeed=deepspeed.__version__,
        )


def language_model(settings: Settings, is_fused: bool) -> nn.Module:
    """Llama, or Phi-3 with its fused weights. No value repeats within a parameter."""
    torch.manual_seed(settings.seed)
    degree = settings.autotp_degree
    query_heads = 2 * degree if is_fused else settings.autotp_query_heads
    model_class = transformers.Phi3ForCausalLM if is_fused else transformers.LlamaForCausalLM
    config = model_class.config_class(
        vocab_size=settings.vocabulary,
        hidden_size=query_heads * settings.head_width,
        intermediate_size=7 * degree if is_fused else settings.hidden,
        num_hidden_layers=2,
        num_attention_heads=query_heads,
        num_key_value_heads=degree if is_fused else settings.autotp_key_heads,
        head_dim=settings.head_width,
        pad_token_id=None,
        bos_token_id=1,
        eos_token_id=2,
        tie_word_embeddings=True,
        use_cache=False,
    )
    model = model_class(config)
    for parameter in model.parameters():
        count = parameter.numel()
        parameter.data.copy_(((torch.randperm(count) + 1) / count - 0.51).view(parameter.shape))
    return model


def fused_partitions(settings: Settings) -> Config:
    """AutoTP refuses Phi-3's own plan, and asks for this."""
    keys = settings.autotp_degree * settings.head_width
    columns = {"partition_type": "column", "partition_dim": 0}
    return {
        "use_default_specs": False,
        "layer_specs": [
            {"patterns": [r".*\.(o|down)_proj\.weight$"], "partition_type": "row"},
            {"patterns": [r".*\.qkv_proj\.weight$"], "shape": [[2 * keys, keys, keys], -1]}
            | columns,
            {"patterns": [r".*\.gate_up_proj\.weight$"], "shape": [2, -1]} | columns,
        ],
    }


def places_in(whole: Tensor, shard: Tensor) -> Tensor:
    """The flat index in `whole`, whose values are distinct, of each element of `shard`."""
    values, order = whole.flatten().sort()
    places = order[torch.searchsorted(values, shard.flatten())]
    assert torch.equal(whole.flatten()[places], shard.flatten())
    return places


def assembled(shape: torch.Size, shards: list[tuple[Tensor, Tensor]]) -> Tensor:
    """The tensor that has each shard's values at its places."""
    whole = torch.full((shape.numel(),), torch.nan)
    for places, shard in shards:
        whole[places] = shard.flatten()
    assert not whole.isnan().any(), "an element has no holder"
    assert all(torch.equal(whole[places], shard.flatten()) for places, shard in shards)
    return whole.view(shape)


def autotp(checkpoint: Path, settings: Settings, stage: int, is_fused: bool) -> None:
    model, degree = language_model(settings, is_fused), settings.autotp_degree
    initial = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
    config = configuration(stage, "fp32", {})
    config["tensor_parallel"] = {"autotp_size": degree}
    config["optimizer"] = {"type": "AdamW", "params": {"lr": 1e-2, "torch_adam": True}}
    if is_fused:
        config["tensor_parallel"]["partition_config"] = fused_partitions(settings)
    engine, *_ = deepspeed.initialize(
        model=model, model_parameters=model.parameters(), config=config
    )
    if is_fused:
        # Phi-3 slices its fused output by these counts, which are now those of one rank.
        model.config.num_attention_heads = 2
        for layer in model.model.layers:
            layer.self_attn.num_key_value_heads = 1
    # The values show where AutoTP cut each shard from, with no trust in the maps that it stores.
    places = {
        name: places_in(initial[name], safe_get_full_fp32_param(parameter))
        for name, parameter in model.named_parameters()
    }
    for step in range(settings.steps):
        tokens = batch(settings, step, distributed.get_rank() // degree)
        engine.backward(engine(input_ids=tokens, labels=tokens).loss)
        engine.step()
    by_rank = gather((places, live_state(model)))
    save(engine, checkpoint)
    if distributed.get_rank() != 0:
        return
    state = {
        key: assembled(initial[name].shape, [(at[name], held[key]) for at, held in by_rank])
        for name in places
        for key in (name, *(f"optim.{moment}.{name}" for moment in MOMENTS))
    }
    state.setdefault("lm_head.weight", state["model.embed_tokens.weight"])
    record(
        checkpoint,
        state,
        format="deepspeed-autotp",
        model=model.config.model_type,
        stage=stage,
        tp=degree,
        dp=distributed.get_world_size() // degree,
        steps=settings.steps,
        tied={"lm_head.weight": "model.embed_tokens.weight"},
        deepspeed=deepspeed.__version__,
    )


def universal(checkpoint: Path, source: Path) -> None:
    tag = (source / "latest").read_text()
    sys.argv[1:] = [
        f"--input_folder={source / tag}",
        f"--output_folder={checkpoint / tag}_universal",
        "--num_extract_workers=1",
        "--num_merge_workers=1",
        "--inject_missing_state",
    ]
    ds_to_universal.main(ds_to_universal.parse_arguments())
    shutil.copy(expected_path(source), expected_path(checkpoint))
    about = json.loads(source.with_name("about.json").read_text())
    about |= {"format": "deepspeed-universal", "converted_from": source.parent.name}
    describe(checkpoint, **about)


def generate(settings: Settings) -> None:
    build_operators()
    some, other = settings.ranks, settings.other_ranks
    cases: list[tuple[str, int, int, str, Config]] = [
        ("zero1_fp32", other, 1, "fp32", {}),
        ("zero1_bf16", some, 1, "bf16", {}),
        ("zero2_fp32", some, 2, "fp32", {}),
        ("zero2_bf16", other, 2, "bf16", {}),
        ("zero3_fp32", other, 3, "fp32", {}),
        ("zero3_bf16", some, 3, "bf16", {}),
        ("zero2_roundrobin", some, 2, "fp32", {"round_robin_gradients": True}),
        ("zero2_aligned", other, 2, "bf16", {"parameter_alignment": True}),
        ("zero3_subgroups", some, 3, "fp32", {"sub_group_size": settings.sub_group_size}),
        # As text, rank 10 sorts before rank 2.
        ("zero2_many_ranks", settings.many_ranks, 2, "fp32", {}),
    ]
    for name, ranks, *case in cases:
        launch(ranks, zero, start(f"ds_{name}"), settings, *case)
    degree = settings.autotp_degree
    launch(degree * settings.autotp_replicas, autotp, start("ds_autotp_gqa"), settings, 1, False)
    launch(degree, autotp, start("ds_autotp_fused"), settings, 2, True)
    sources = {"zero2": "ds_zero2_bf16", "zero3": "ds_zero3_fp32", "autotp": "ds_autotp_gqa"}
    for name, source in sources.items():
        launch(1, universal, start(f"ds_universal_{name}"), Path(source, "ckpt"))

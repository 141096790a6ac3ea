"""Real DeepSpeed jobs that save or resume. What they hold is read from the live engine."""

import functools
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state
from support import Tensors, assert_same, launch
from tiny import Tiny, adam, batch
from transformers import LlamaConfig, LlamaForCausalLM, Phi3Config, Phi3ForCausalLM

CLIENT_STATE = {"epoch": 7, "generator": torch.arange(5, dtype=torch.uint8)}


@dataclass(frozen=True)
class Job:
    """A way to run DeepSpeed."""

    stage: int
    ranks: int
    dtype: str = "fp32"
    # Additions to the configuration, and to its `zero_optimization`.
    config: dict[str, Any] = field(default_factory=dict)
    zero: dict[str, Any] = field(default_factory=dict)
    optimizer: str = "AdamW"
    # With "llama" or "phi3" for a model, the number of AutoTP ranks.
    model: str = "tiny"
    slices: int = 1

    def save(self, folder: Path, steps: int = 3, **options: Any) -> "Truth":
        """Trains, and saves a checkpoint in `folder`."""
        _prepare()
        truth = folder.with_name(f"{folder.name}.truth")
        launch(self.ranks * self.slices, _save, self, folder, steps, options, truth)
        return Truth(self, **torch.load(truth, weights_only=False))

    def resume(self, folder: Path, truth: "Truth") -> None:
        """Raises unless loading `folder` restores `truth` and training goes on from there."""
        _prepare()
        launch(self.ranks * self.slices, _resume, self, folder, truth)


@dataclass(frozen=True)
class Truth:
    """What a job held when it saved, and the loss of its next step."""

    job: Job
    tensors: Tensors
    settings: list[dict[str, Any]]
    steps: set[int]
    others: dict[str, Any]
    next_loss: float


@functools.cache
def _prepare() -> None:
    deepspeed.utils.logger.setLevel(logging.ERROR)
    # PyTorch emulates fp16 on a CPU that lacks it, which is enough here.
    deepspeed.get_accelerator().is_fp16_supported = lambda: True
    # Each rank would otherwise build this operator.
    deepspeed.get_accelerator().create_op_builder("ShareMemCommBuilder").load(verbose=False)


class _Run:
    """One rank of a job whose initial weights, learning rates and loss scale depend on a seed."""

    def __init__(self, job: Job, seed: int, is_universal: bool = False) -> None:
        self.job = job
        self.model = Tiny(seed) if job.model == "tiny" else _transformer(job.model, seed)
        self.initial = {name: p.detach().clone() for name, p in self.model.named_parameters()}
        config = {
            "train_micro_batch_size_per_gpu": 2,
            "bf16": {"enabled": job.dtype == "bf16"},
            "fp16": {"enabled": job.dtype == "fp16", "initial_scale_power": 4 + seed},
            "checkpoint": {"load_universal": is_universal},
            "zero_allow_untested_optimizer": True,
            "zero_optimization": {
                "stage": job.stage,
                "reduce_bucket_size": 10000,
                "allgather_bucket_size": 10000,
                "stage3_prefetch_bucket_size": 1000,
                "stage3_param_persistence_threshold": 0,
                **job.zero,
            },
            **job.config,
        }
        optimizer = None
        if job.model == "tiny":
            groups = adam(self.model, 0.01 / seed).param_groups
            kept = ("params", "lr", "weight_decay")
            groups = [{key: group[key] for key in kept} for group in groups]
            optimizer = getattr(torch.optim, job.optimizer)(groups)
        else:
            # AutoTP replaces the parameters, so the optimizer is made after it.
            options = {"lr": 0.01 / seed, "torch_adam": True}
            config["optimizer"] = {"type": "AdamW", "params": options}
        if job.slices > 1:
            config["tensor_parallel"] = {"autotp_size": job.slices, **_PLANS[job.model]}
        self.engine, wrapper, _, self.schedule = deepspeed.initialize(
            model=self.model,
            model_parameters=None if optimizer else self.model.parameters(),
            optimizer=optimizer,
            lr_scheduler=functools.partial(torch.optim.lr_scheduler.ExponentialLR, gamma=0.9),
            config=config,
        )
        self.optimizer = getattr(wrapper, "optimizer", wrapper)
        if job.model == "phi3":
            # Its attention cuts the fused output by numbers of heads, which are now per rank.
            self.model.config.num_attention_heads = _QUERIES // job.slices
            for layer in self.model.model.layers:
                layer.self_attn.num_key_value_heads = _KEYS // job.slices
        self.places = self._find_slices() if job.slices > 1 else None

    def _find_slices(self) -> Tensors:
        """Where this rank's elements are in each parameter, as their distinct values tell."""
        places, local = {}, self._parameters()
        for name, full in self.initial.items():
            values, order = full.flatten().sort()
            places[name] = order[torch.searchsorted(values, local[name].flatten())]
        return places

    def step(self, number: int) -> float:
        words = batch(number)
        is_tiny = self.job.model == "tiny"
        loss = self.engine(words) if is_tiny else self.engine(words, labels=words).loss
        self.engine.backward(loss)
        self.engine.step()
        return float(loss.detach())

    def _parameters(self) -> Tensors:
        """This rank's slice of each parameter and of its state, with ZeRO undone."""
        names, found = {p: name for name, p in self.model.named_parameters()}, {}
        with deepspeed.zero.GatheredParameters(list(names)):
            working = {name: p.detach().clone() for p, name in names.items()}
        found.update(working)
        if self.job.stage == 3:
            fields = {key for state in self.optimizer.state.values() for key in state} - {"step"}
            for parameter, name in names.items():
                if parameter.requires_grad:
                    found[name] = safe_get_full_fp32_param(parameter).clone()
                    for key in sorted(fields):
                        state = safe_get_full_optimizer_state(parameter, key)
                        found[f"optim.{key}.{name}"] = state.clone()
        elif self.job.stage > 0:
            # DeepSpeed's accessors are wrong under round_robin_gradients. But a parameter is a view
            # of its group's flat buffer, and so shows where it lies.
            wrapper = self.engine.optimizer
            members = getattr(wrapper, "bit16_groups", None) or wrapper.bf16_groups
            for group, parameters in zip(self.optimizer.param_groups, members, strict=True):
                master = group["params"][0]
                state = {f"optim.{key}.": it for key, it in self.optimizer.state[master].items()}
                state.pop("optim.step.", None)
                for prefix, part in {"": master, **state}.items():
                    parts = [torch.empty_like(part) for _ in range(self.job.ranks)]
                    if part.ndim > 0:
                        dist.all_gather(parts, part.detach(), group=wrapper.dp_process_group)
                    for p in parameters:
                        found[prefix + names[p]] = (
                            torch.cat(parts)[p.storage_offset() :][: p.numel()].view(p.shape)
                            if part.ndim > 0
                            else part.clone()
                        )
        assert_same(working, {name: found[name].to(it.dtype) for name, it in working.items()})
        return found

    def tensors(self) -> Tensors:
        """Every full tensor, under the name that isoshard gives it."""
        found = self._parameters()
        if self.places is not None:
            ranks: list[Any] = [None] * dist.get_world_size()
            dist.all_gather_object(ranks, (self.places, found))
            for name in list(found):
                key = name.split(".", 2)[2] if name.startswith("optim.") else name
                full = torch.full_like(self.initial[key], torch.nan)
                for places, tensors in ranks:
                    full.view(-1)[places[key]] = tensors[name].flatten()
                for places, tensors in ranks:
                    assert torch.equal(full.view(-1)[places[key]], tensors[name].flatten()), name
                found[name] = full
        if self.job.model == "tiny":
            found["head.weight"] = found["embedding.weight"]
            found.update({name: buffer.clone() for name, buffer in self.model.named_buffers()})
        return found

    def settings(self) -> list[dict[str, Any]]:
        groups = self.optimizer.param_groups
        return [{key: it for key, it in group.items() if key != "params"} for group in groups]

    def steps(self) -> set[int]:
        return {int(state["step"]) for state in self.optimizer.state.values() if "step" in state}

    def others(self) -> dict[str, Any]:
        scaler = getattr(self.engine.optimizer, "loss_scaler", None)
        return {
            "global_steps": self.engine.global_steps,
            "schedule": dict(self.schedule.state_dict()),
            "scaler": dict(vars(scaler)) if self.job.dtype == "fp16" else None,
        }


def _save(job: Job, folder: Path, steps: int, options: dict[str, Any], truth: Path) -> None:
    run = _Run(job, seed=1)
    for number in range(steps):
        run.step(number)
    held = {
        "tensors": run.tensors(),
        "settings": run.settings(),
        "steps": run.steps(),
        "others": run.others(),
    }
    run.engine.save_checkpoint(folder, client_state=CLIENT_STATE, **options)
    next_loss = run.step(steps)
    if dist.get_rank() == 0:
        torch.save({**held, "next_loss": next_loss}, truth)


def _resume(job: Job, folder: Path, truth: Truth) -> None:
    is_universal = (folder / "latest_universal").exists()
    run = _Run(job, seed=2, is_universal=is_universal)
    if is_universal and job.model == "tiny":
        # DeepSpeed leaves frozen parameters to the job when it loads this format.
        frozen = run.model.positions.weight
        with deepspeed.zero.GatheredParameters([frozen], modifier_rank=0):
            frozen.data.copy_(truth.tensors["positions.weight"])
    path, client = run.engine.load_checkpoint(folder)
    assert path is not None, "nothing was loaded"
    assert_same(run.tensors(), truth.tensors)
    assert run.steps() == truth.steps, f"the steps are {run.steps()}"
    assert run.others() == truth.others, f"{run.others()} is not {truth.others}"
    assert client["epoch"] == CLIENT_STATE["epoch"]
    assert torch.equal(client["generator"], CLIENT_STATE["generator"])
    # From a universal checkpoint, stage 3 loads one group's settings and one shared step.
    are_groups_kept = not (is_universal and job.stage == 3)
    settings = truth.settings if are_groups_kept else truth.settings[:1] * len(truth.settings)
    assert run.settings() == settings, f"{run.settings()} is not {settings}"

    loss = run.step(truth.others["global_steps"])
    # Another stage or tensor-parallel degree may round in other places.
    is_alike = (job.stage, job.slices) == (truth.job.stage, truth.job.slices)
    tolerance = 0 if is_alike else 1e-5 if job.dtype == "fp32" else 1e-3
    assert abs(loss - truth.next_loss) <= tolerance, f"the loss is {loss}, not {truth.next_loss}"
    if are_groups_kept:
        assert run.steps() == {max(truth.steps, default=0) + 1}, f"the steps are {run.steps()}"
    after = run.tensors()
    assert all(tensor.isfinite().all() for tensor in after.values())
    assert not all(torch.equal(after[name], truth.tensors[name]) for name in run.initial)


_QUERIES, _KEYS, _HEAD = 8, 4, 2

_PLANS: dict[str, dict[str, Any]] = {
    "llama": {},
    "phi3": {
        "partition_config": {
            "use_default_specs": False,
            "layer_specs": [
                {"patterns": [r".*\.(o|down)_proj\.weight$"], "partition_type": "row"},
                *(
                    {
                        "patterns": [rf".*\.{name}\.weight$"],
                        "partition_type": "column",
                        "shape": [parts, -1],
                        "partition_dim": 0,
                    }
                    for name, parts in [
                        ("qkv_proj", [_QUERIES * _HEAD, _KEYS * _HEAD, _KEYS * _HEAD]),
                        ("gate_up_proj", 2),
                    ]
                ),
            ],
        }
    },
}


def _transformer(kind: str, seed: int) -> Any:
    """A model in which no two elements of a parameter are equal. Llama's slices are uneven."""
    is_llama = kind == "llama"
    config = (LlamaConfig if is_llama else Phi3Config)(
        vocab_size=31,
        hidden_size=_QUERIES * _HEAD,
        intermediate_size=13 if is_llama else 12,
        num_hidden_layers=1,
        num_attention_heads=_QUERIES,
        num_key_value_heads=_KEYS,
        head_dim=_HEAD,
        bos_token_id=1,
        eos_token_id=2,
        pad_token_id=None,
        tie_word_embeddings=False,
        use_cache=False,
    )
    model = (LlamaForCausalLM if is_llama else Phi3ForCausalLM)(config)
    torch.manual_seed(seed)
    for p in model.parameters():
        p.data.copy_((torch.randperm(p.numel()) / p.numel() - 0.501).view(p.shape))
    return model

"""PyTorch's distributed checkpoints, and files of DTensors.

The expected tensors are gathered from the live state, or kept from before they were cut.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

# FSDP imports this on first use, which would cost each forked rank several seconds.
import torch._dynamo
from fixture import Settings, start
from ranks import gather, launch
from torch import Tensor, distributed
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from training import Model, record, train

State = dict[str, Any]


def full_tensors(state: State, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for key, value in state.items():
        if isinstance(value, dict):
            yield from full_tensors(value, f"{prefix}{key}.")
        elif isinstance(value, Tensor):
            yield prefix + key, value.full_tensor() if isinstance(value, DTensor) else value


def record_live(checkpoint: Path, state: State, **about: object) -> None:
    tensors = dict(full_tensors(state))
    # With uneven shards and over two rows, tensor-parallel replicas add gradients in other orders.
    for theirs in gather(tensors):
        unlike = [name for name in tensors if not torch.equal(tensors[name], theirs[name])]
        assert not unlike, f"the replicas of {unlike[0]} drifted apart; use --mesh-rows 2"
    if distributed.get_rank() == 0:
        record(checkpoint, tensors, ranks=distributed.get_world_size(), **about)


def trained(settings: Settings, degree: int) -> State:
    """The state of a model under FSDP2, over tensor parallelism if `degree` is more than 1."""
    model = Model(settings)
    shape = (distributed.get_world_size() // degree, degree)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "tp"))
    for layer in model.layers:
        if degree > 1:
            plan = {"up": ColwiseParallel(use_local_output=False), "down": RowwiseParallel()}
            parallelize_module(layer, mesh["tp"], plan)
        fully_shard(layer, mesh=mesh["dp"])
    fully_shard(model, mesh=mesh["dp"])
    optimizer = train(model, settings, distributed.get_rank() // degree)
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optim": moments, "step": settings.steps}


def fsdp(checkpoint: Path, settings: Settings, degree: int) -> None:
    state = trained(settings, degree)
    dcp.save(state, checkpoint_id=checkpoint)
    record_live(checkpoint, state, format="torch-dcp", tp=degree)


def per_rank(checkpoint: Path, settings: Settings, degree: int) -> None:
    """Each rank pickles its own DTensors, as several trainers do. There is no `.metadata`."""
    weights = trained(settings, degree)["model"]
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    torch.save(weights, checkpoint / f"model_world_size_{ranks}_rank_{rank}.pt")
    record_live(checkpoint, weights, format="dtensor-per-rank", tp=degree)


def safetensors_variant(checkpoint: Path, settings: Settings) -> None:
    weights = trained(settings, 1)["model"]
    # This writer refuses tied tensors.
    del weights["head.weight"]
    writer = dcp.HuggingFaceStorageWriter(str(checkpoint), save_distributed=True)
    dcp.save(weights, storage_writer=writer)
    record_live(checkpoint, weights, format="torch-dcp-safetensors")


def placements(checkpoint: Path, settings: Settings) -> None:
    """Every way to lay a tensor over two mesh axes, and tensors with unusual strides."""
    shape = (settings.mesh_rows, settings.mesh_columns)
    mesh = init_device_mesh("cpu", shape)
    torch.manual_seed(settings.seed + 1)
    words, width, hidden, draw = settings.vocabulary, settings.width, settings.hidden, torch.randn
    cases = {
        "grid": (draw(words, width), [Shard(0), Shard(1)]),
        "grid_swapped": (draw(hidden, width).bfloat16(), [Shard(1), Shard(0)]),
        "rows_twice": (draw(words, width).half(), [Shard(0), Shard(0)]),
        "replica_cols": (draw(width, hidden), [Replicate(), Shard(1)]),
        "experts": (draw(3, hidden, 5), [Shard(0), Shard(2)]),
        "fewer_rows_than_ranks": (draw(1, width), [Shard(0), Shard(0)]),
        "replicated": (draw(width).double(), [Replicate(), Replicate()]),
        "mask": (draw(width, 7) > 0, [Shard(0), Shard(1)]),
        "ids": (torch.randint(2**60, (hidden,)), [Shard(0), Replicate()]),
    }
    plain = {
        "scalar": draw(()),
        "empty": draw(0, 3),
        "transposed": draw(5, width).t(),
        "fp8": draw(width, 3).to(torch.float8_e4m3fn),
        "channels_last": draw(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
    }
    cut = {
        name: distribute_tensor(tensor, mesh, placement, src_data_rank=None)
        for name, (tensor, placement) in cases.items()
    }
    state = {**cut, **plain, "note": {"lr": 0.1, "name": "run"}}
    dcp.save(state, storage_writer=dcp.FileSystemWriter(checkpoint, thread_count=2))
    if distributed.get_rank() == 0:
        whole = {name: tensor for name, (tensor, _) in cases.items()}
        record(checkpoint, whole | plain, format="torch-dcp", mesh=shape)


def generate(settings: Settings) -> None:
    grid, degree = settings.mesh_rows * settings.mesh_columns, settings.mesh_columns
    launch(settings.ranks, fsdp, start("dcp_fsdp2"), settings, 1)
    launch(grid, fsdp, start("dcp_fsdp2_tp"), settings, degree)
    launch(settings.other_ranks, per_rank, start("dtensor_per_rank"), settings, 1)
    launch(grid, per_rank, start("dtensor_per_rank_tp"), settings, degree)
    launch(grid, placements, start("dcp_mesh2d"), settings)
    launch(settings.other_ranks, safetensors_variant, start("dcp_hf_safetensors"), settings)

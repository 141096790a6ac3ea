"""`torch.save`, DCP and DTensor files, between PyTorch and isoshard."""

import argparse
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file
from support import Check, Isoshard, Tensors, assert_same, launch
from tiny import Tiny, adam, batch
from torch import nn
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

STEPS = 3


def flattened(nest: object, prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """The whole tensors in nested dictionaries, by their dotted keys."""
    if isinstance(nest, dict):
        for key, value in nest.items():
            yield from flattened(value, f"{prefix}{key}.")
    elif isinstance(nest, torch.Tensor):
        yield prefix[:-1], nest.full_tensor() if isinstance(nest, DTensor) else nest


def tensors(nest: object) -> Tensors:
    return {name: tensor.resolve_neg().clone() for name, tensor in flattened(nest)}


def train(model: nn.Module, optimizer: torch.optim.Optimizer, steps: range) -> None:
    for step in steps:
        model(batch(step)).backward()
        optimizer.step()
        optimizer.zero_grad()


def sharded(seed: int, rate: float) -> tuple[nn.Module, torch.optim.Optimizer]:
    model, mesh = Tiny(seed), init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (*model.layers, model):
        fully_shard(module, mesh=mesh)
    return model, adam(model, rate)


def state_of(model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    return dict(zip(("model", "optim"), get_state_dict(model, optimizer), strict=True))


def save_fsdp(folder: Path) -> None:
    """Saves as DCP and as a file for each rank, with the true state now and a step later."""
    model, optimizer = sharded(1, 0.01)
    train(model, optimizer, range(STEPS))
    state = state_of(model, optimizer)
    dcp.save(state, checkpoint_id=folder / "dcp")
    (folder / "ranks").mkdir(exist_ok=True)
    for stem, part in state.items():
        name = f"{stem}_world_size_{dist.get_world_size()}_rank_{dist.get_rank()}.pt"
        torch.save(part, folder / "ranks" / name)
    now = tensors(state)
    train(model, optimizer, range(STEPS, STEPS + 1))
    later = tensors(state_of(model, optimizer))
    if dist.get_rank() == 0:
        torch.save((now, later), folder / "truth.pt")


def resume_fsdp(folder: Path, *checkpoints: Path) -> None:
    now, later = torch.load(folder / "truth.pt")
    for checkpoint in checkpoints:
        model, optimizer = sharded(2, 0.5)
        state = state_of(model, optimizer)
        dcp.load(state, checkpoint_id=checkpoint)
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optim"]
        )
        assert_same(tensors(state_of(model, optimizer)), now)
        train(model, optimizer, range(STEPS, STEPS + 1))
        # Every rank has the same batch, and halving a sum of two or four equal terms is exact.
        assert_same(tensors(state_of(model, optimizer)), later)


def fsdp_resumes_on_other_ranks(isoshard: Isoshard, folder: Path) -> None:
    """From DCP, from each rank's own files, and by way of ZeRO, which keeps no nest."""
    launch(4, save_fsdp, folder)
    isoshard("reshard", folder / "dcp", folder / "resharded", "--ranks", 2)
    isoshard("convert", folder / "dcp", folder / "zero", "--to", "zero3", "--with-optimizer")
    for source in ("ranks", "zero"):
        target = folder / f"from_{source}"
        isoshard("convert", folder / source, target, "--to", "dcp", "--with-optimizer")
    outputs = (folder / name for name in ("resharded", "from_ranks", "from_zero"))
    launch(2, resume_fsdp, folder, *outputs)

    now, later = torch.load(folder / "truth.pt")
    dcp_to_torch_save(folder / "resharded", folder / "gathered.pt")
    assert_same(tensors(torch.load(folder / "gathered.pt")), now)
    for source, key in (("dcp", "optim"), ("zero", "optimizer")):
        target = folder / f"{source}.pt"
        isoshard("convert", folder / source, target, "--to", "torch", "--with-optimizer")
        saved, model = torch.load(target, weights_only=True), Tiny(3)
        optimizer = adam(model, 0.5)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved[key])
        train(model, optimizer, range(STEPS, STEPS + 1))
        assert_same(tensors(state_of(model, optimizer)), later)


def views_and_types_come_back(isoshard: Isoshard, folder: Path) -> None:
    """In every container and protocol, and without checksums."""
    base = torch.randn(7, 5)
    views = {"base": base, "alias": base, "turned": base.t(), "none": base[:0], "one": base[2, 2]}
    views["negated"] = torch.randn(4, dtype=torch.complex64).conj().imag
    views["parameter"] = nn.Parameter(base[1::2] * 2)
    types = (torch.bfloat16, torch.float64, torch.int8, torch.bool, torch.complex128)
    views |= {str(dtype): (base * 9).to(dtype) for dtype in types}
    views |= {str(dtype): base.abs().to(dtype) for dtype in (torch.float8_e5m2, torch.uint16)}
    source, target = folder / "source.pt", folder / "target.pt"
    for protocol in range(2, 6):
        for is_zip, has_checksums in ((True, True), (True, False), (False, False)):
            torch.serialization.set_crc32_options(has_checksums)
            torch.save(
                views, source, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip
            )
            torch.serialization.set_crc32_options(True)
            isoshard("convert", source, target, "--to", "torch")
            assert zipfile.ZipFile(target).testzip() is None
            loaded = torch.load(target, weights_only=True, mmap=is_zip)
            assert_same(loaded, tensors(views))
            assert loaded["alias"].data_ptr() == loaded["base"].data_ptr()


class Config:
    """Its children refer back to it, as OmegaConf's do."""

    class Inner:
        """Only protocol 4 names such a class directly."""

    def __init__(self, parent: "Config | None" = None) -> None:
        self.parent = parent
        self.children = [] if parent else [Config(self), Config(self)]


def other_values_come_back(isoshard: Isoshard, folder: Path) -> None:
    plain = {
        "args": argparse.Namespace(path=Path("run"), dtype=torch.half, device=torch.device("cpu")),
        "sets": ({1, 2}, frozenset("a"), range(3)),
        "numbers": [-(2**70), 2**63, 2**3000, 1e-320, 3j],
        "bytes": (b"", b"\xff\x00", bytearray(b"a"), "\udcff"),
        "inner": Config.Inner,
    }
    generator = np.random.RandomState(1)
    state = {"model": Tiny(1).state_dict(), "config": Config(), "random": generator, **plain}
    draw = np.random.RandomState(1).rand()
    source, target = folder / "source.pt", folder / "target.pt"
    for protocol in range(2, 6):
        torch.save(state, source, pickle_protocol=protocol)
        isoshard("convert", source, folder / "own", "--to", "isoshard", "--with-optimizer")
        for origin in (source, folder / "own"):
            isoshard("convert", origin, target, "--to", "torch", "--with-optimizer")
            loaded = torch.load(target, weights_only=False)
            assert {key: loaded[key] for key in plain} == plain
            assert loaded["config"].children[1].parent is loaded["config"]
            assert loaded["random"].rand() == draw
            assert_same(tensors(loaded), tensors(state))


def the_optimizer_of_one_process_resumes(isoshard: Isoshard, folder: Path) -> None:
    model = Tiny(1)
    optimizer = adam(model)
    train(model, optimizer, range(STEPS))
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, folder / "source.pt")
    flat = folder / "flat.safetensors"
    isoshard("convert", folder / "source.pt", flat, "--to", "safetensors", "--with-optimizer")
    assert_same(load_file(flat), tensors(state))
    isoshard("convert", flat, folder / "target.pt", "--to", "torch", "--with-optimizer")
    saved, other = torch.load(folder / "target.pt", weights_only=True), Tiny(2)
    resumed = adam(other, 0.5)
    other.load_state_dict(saved["model"])
    resumed.load_state_dict(saved["optimizer"])
    train(model, optimizer, range(STEPS, STEPS + 1))
    train(other, resumed, range(STEPS, STEPS + 1))
    assert_same(tensors(other.state_dict()), tensors(model.state_dict()))


CHECKS: list[Check] = [
    views_and_types_come_back,
    other_values_come_back,
    the_optimizer_of_one_process_resumes,
    fsdp_resumes_on_other_ranks,
]

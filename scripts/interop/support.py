"""What every check needs: the command, ranks on loopback, and a comparison of bits."""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import NoReturn

import torch
import torch.distributed as dist

Tensors = dict[str, torch.Tensor]

# Ranks that take longer than this are waiting for each other.
LONGEST_RUN_SECONDS = 600


@dataclass(frozen=True)
class Isoshard:
    """The built command."""

    path: Path

    def __call__(self, *arguments: object) -> str:
        """Runs it and returns all that it printed. Raises unless it succeeds."""
        words = [str(word) for word in (self.path, *arguments)]
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode != 0:
            raise AssertionError(f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}")
        return done.stdout


# A check gets the command and an empty folder, and raises if it fails.
Check = Callable[[Isoshard, Path], None]


def assert_same(got: Tensors, wanted: Tensors) -> None:
    """Raises unless the two have the same names, types, shapes and bits."""
    assert got.keys() == wanted.keys(), f"on one side only: {sorted(got.keys() ^ wanted.keys())}"
    for name, tensor in wanted.items():
        found, expected = (got[name].dtype, got[name].shape), (tensor.dtype, tensor.shape)
        assert found == expected, f"{name} is {found}, and should be {expected}"
        assert torch.equal(_bytes(got[name]), _bytes(tensor)), f"{name} has other bits"


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)


def launch(ranks: int, function: Callable[..., None], *arguments: object) -> None:
    """Calls `function` in each of `ranks` processes of one group. Raises if any of them fails."""
    sys.stdout.flush()
    # A collection in a rank would otherwise walk, and so copy, all that the frameworks imported.
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        # Forking spares each rank the import of the frameworks, which takes longer than a check.
        processes = [
            multiprocessing.get_context("fork").Process(
                target=_run_rank, args=(rank, ranks, folder, lambda: function(*arguments))
            )
            for rank in range(ranks)
        ]
        for process in processes:
            process.start()
        deadline = time.monotonic() + LONGEST_RUN_SECONDS
        while running := [process for process in processes if process.is_alive()]:
            if any(process.exitcode for process in processes) or time.monotonic() > deadline:
                for process in running:
                    process.kill()
            wait([process.sentinel for process in running], timeout=1)
        if any(process.exitcode for process in processes):
            raise AssertionError(f"{function.__name__} failed on {ranks} ranks")


def _run_rank(rank: int, ranks: int, folder: str, function: Callable[[], None]) -> NoReturn:
    # The ranks meet through a file. DeepSpeed wants a port too, but only as part of a name.
    port = 20000 + os.getppid() % 9000
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks), MASTER_PORT=str(port)
    )
    status = 0
    try:
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
        function()
        dist.barrier()
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)

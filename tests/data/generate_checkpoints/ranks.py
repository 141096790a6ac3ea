"""Running a function on several ranks: forked processes that talk over loopback."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

from torch import distributed, multiprocessing


def launch(ranks: int, function: Callable[..., None], *arguments: object) -> None:
    """Calls `function(*arguments)` on each rank. If one fails, the others are ended."""

    def run(rank: int, store: str) -> None:
        os.environ.update(
            RANK=str(rank),
            LOCAL_RANK=str(rank),
            WORLD_SIZE=str(ranks),
            GLOO_SOCKET_IFNAME="lo",
            MASTER_ADDR="127.0.0.1",
            # Nothing listens here. DeepSpeed names its shared memory after the port.
            MASTER_PORT=str(20000 + os.getppid() % 9000),
        )
        distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
        function(*arguments)
        distributed.barrier()

    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.start_processes(run, (f"{folder}/store",), ranks, start_method="fork")


def gather(value: object) -> list[Any]:
    """The value of each rank."""
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values

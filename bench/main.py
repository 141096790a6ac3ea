"""Time isoshard beside its peers, in turns and on the same data, and print Markdown tables."""

import argparse
import os
import tempfile
from pathlib import Path

from harness import Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="groups of rows to run (default: all)")
    parser.add_argument("--command", type=Path, required=True, help="the isoshard binary")
    parser.add_argument("--threads", type=int, default=2, help="cores for everyone (default: 2)")
    parser.add_argument("--rounds", type=int, default=21, help="turns for each (default: 21)")
    options = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))
    if not 0 < options.threads <= len(cores):
        parser.error(f"--threads must be from 1 to the {len(cores)} cores that are available")
    # The peers size their thread pools as they load, so all this comes before importing them.
    os.sched_setaffinity(0, cores[: options.threads])
    os.environ.update(
        OPENBLAS_NUM_THREADS=str(options.threads),
        DS_ACCELERATOR="cpu",
        JAX_PLATFORMS="cpu",
        JAX_ENABLE_X64="1",
        XLA_FLAGS="--xla_force_host_platform_device_count=8",
    )
    os.environ.pop("OPENBLAS_CORETYPE", None)
    import advise
    import checkpoints
    import cluster
    import data
    import jax
    import linalg
    import models
    import numpy
    import plans
    import products
    import programs
    import tasks
    import threadpoolctl

    modules = products, linalg, programs, models, advise, plans, tasks, cluster, checkpoints, data
    groups = {name: group for module in modules for name, group in module.GROUPS.items()}
    if unknown := set(options.groups) - set(groups):
        parser.error(f"there is no group {unknown.pop()}; choose from {', '.join(groups)}")

    pools = (pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    libraries = sorted(
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})" for pool in pools
    )
    print(
        f"{options.threads} threads, {options.rounds} rounds; JAX {jax.__version__}; NumPy "
        f"{numpy.__version__}; {', '.join(libraries)}"
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.command, options.threads, options.rounds, Path(folder))
        for name in options.groups or groups:
            groups[name](bench)


if __name__ == "__main__":
    main()

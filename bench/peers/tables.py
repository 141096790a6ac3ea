"""Dask's and Polars's group-by and SciPy's PageRank, each in a process of its own. Prints JSON."""

import argparse
import json
import os
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[], Any]


def with_dask(file: str, threads: int) -> Work:
    import dask.dataframe

    def work() -> Any:
        # By default one file is one partition, which would leave a thread idle.
        table = dask.dataframe.read_parquet(file, split_row_groups=True)
        groups = table.groupby("key").x.agg(["sum", "mean"])
        return groups.compute(scheduler="threads", num_workers=threads).reset_index()

    return work


def with_polars(file: str, threads: int) -> Work:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    x = polars.col("x")
    return lambda: (
        polars.scan_parquet(file)
        .group_by("key")
        .agg(sum=x.sum(), mean=x.mean())
        .collect(engine="streaming")
    )


def with_scipy(file: str, _: int) -> Work:
    import numpy as np
    import pyarrow.parquet
    import scipy.sparse

    edges = pyarrow.parquet.read_table(file)
    sources, targets = (edges[name].to_numpy().astype(np.int32) for name in ("source", "target"))
    has_weights = "weight" in edges.column_names
    weights = edges["weight"].to_numpy() if has_weights else np.ones(len(sources))
    del edges
    count = int(targets.max()) + 1
    totals = np.bincount(sources, weights, count)
    # The damping and each vertex's total are folded into the matrix, outside the time.
    entries = 0.85 * weights / totals[sources], (targets, sources)
    matrix = scipy.sparse.csr_array(entries, shape=(count, count))
    dangling = np.flatnonzero(totals == 0)

    def work() -> Any:
        ranks = np.full(count, 1 / count)
        for _ in range(20):
            stranded = ranks[dangling].sum()
            ranks = matrix @ ranks
            ranks += (0.85 * stranded + 0.15) / count
        return ranks

    return work


def main() -> None:
    peers = {"dask": with_dask, "polars": with_polars, "scipy": with_scipy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("file")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--result", help="save the result in this .npy file")
    options = parser.parse_args()

    import numpy as np

    start = time.perf_counter()
    work = peers[options.peer](options.file, options.threads)
    building, times = time.perf_counter() - start, []
    for _ in range(options.repeat):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    if options.result:
        np.save(options.result, result if options.peer == "scipy" else result.to_numpy())
    print(json.dumps({"seconds": min(times), "building": building}))


if __name__ == "__main__":
    main()

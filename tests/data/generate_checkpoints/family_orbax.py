"""Orbax's three kinds of store, written from emulated CPU devices."""

import jax
import numpy as np
import numpy.typing as npt
from fixture import Settings, describe, expected_path, start
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from orbax import checkpoint as orbax
from safetensors.numpy import save_file

STORES = {
    "ocdbt": {},
    "zarr2": {"use_ocdbt": False},
    "zarr3": {"use_ocdbt": False, "use_zarr3": True},
}


def generate(settings: Settings) -> None:
    rows, columns = settings.mesh_rows, settings.mesh_columns
    mesh = Mesh(np.array(jax.devices()).reshape(rows, columns), ("x", "y"))
    rng = np.random.default_rng(settings.seed)

    def draw(*shape: int) -> npt.NDArray[np.float32]:
        return rng.standard_normal(shape).astype(np.float32)

    cases = {
        "grid": (draw(7 * rows, 5 * columns), ("x", "y")),
        "cols": (draw(settings.width, 3 * columns).astype(jax.numpy.bfloat16), (None, "y")),
        "rows_twice": (draw(3 * rows * columns, 5), (("x", "y"),)),
        "replicated": (draw(settings.hidden), ()),
        "zeros": (np.zeros((2 * rows, 3), np.float32), ("x",)),
    }
    placed = {
        name: jax.device_put(array, NamedSharding(mesh, PartitionSpec(*spec)))
        for name, (array, spec) in cases.items()
    }
    expected = {f"params.{name}": array for name, (array, _) in cases.items()}
    for store, options in STORES.items():
        # Orbax wants an absolute path that does not exist yet, and records it.
        checkpoint = start(f"orbax_{store}").absolute()
        checkpoint.rmdir()
        handler = orbax.PyTreeCheckpointHandler(**options)
        orbax.Checkpointer(handler).save(checkpoint, {"params": placed})
        marker = checkpoint / "commit_success.txt"
        marker.write_text(marker.read_text().replace(f"{checkpoint.parent}/", ""))
        save_file(expected, expected_path(checkpoint))
        version = orbax.__version__
        describe(checkpoint, format="orbax", options=options, mesh=[rows, columns], orbax=version)

"""Have the real frameworks write small checkpoints, each beside the tensors that it should hold.

Usage: python generate_checkpoints SEED FOLDER [FAMILY...] [--SETTING VALUE]...
"""

import argparse
import dataclasses
import importlib
import os
from pathlib import Path

from fixture import Settings

DEFAULT_FAMILIES = ["deepspeed", "dcp", "one_process"]
FAMILIES = [*DEFAULT_FAMILIES, "orbax", "gpt2"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("folder", type=Path)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}")
    for field in dataclasses.fields(Settings)[1:]:
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=int, default=field.default, help="default: %(default)s")
    arguments = vars(parser.parse_args())
    folder, families = arguments.pop("folder"), arguments.pop("families") or DEFAULT_FAMILIES
    if unknown := set(families) - set(FAMILIES):
        parser.error(f"there is no family {unknown.pop()}")
    settings = Settings(**arguments)

    # The frameworks read these as they are imported, which is why the families are imported late.
    devices = settings.mesh_rows * settings.mesh_columns
    os.environ.update(
        DS_ACCELERATOR="cpu",
        OMP_NUM_THREADS="1",
        JAX_PLATFORMS="cpu",
        XLA_FLAGS=f"--xla_force_host_platform_device_count={devices}",
    )
    # Some formats record the path that they were saved to, so it is kept relative.
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for family in families:
        importlib.import_module(f"family_{family}").generate(settings)


if __name__ == "__main__":
    main()

"""Checks isoshard's checkpoints against real PyTorch, DeepSpeed and transformers.

Each check trains a tiny model on the CPU, has the command convert what the framework saved, and has
a framework load the result. Ranks talk over loopback. DeepSpeed needs a C++ compiler.

    pip install -r scripts/interop/requirements.txt
    cargo build --release -p isoshard-cli -p isoshard-lm
    python scripts/interop/run.py target/release/isoshard
"""

import argparse
import importlib
import os
import sys
import tempfile
import traceback
from pathlib import Path

MODULES: list[str] = [
    "with_deepspeed",
    "with_language_models",
    "with_torch",
    "with_transformers",
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", type=Path, help="the built isoshard command")
    parser.add_argument("words", nargs="*", help="run only checks whose names hold one of these")
    parser.add_argument("--keep", type=Path, help="make this folder, and leave the files in it")
    arguments = parser.parse_args()

    # The frameworks read these when they are imported. DeepSpeed looks for ninja on the path.
    os.environ.update(
        DS_ACCELERATOR="cpu",
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
        HF_HUB_OFFLINE="1",
        MASTER_ADDR="127.0.0.1",
        OMP_NUM_THREADS="1",
        PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    )
    from support import Isoshard

    checks = {
        f"{module}.{check.__name__}": check
        for module in MODULES
        for check in importlib.import_module(module).CHECKS
    }
    chosen = [name for name in checks if any(word in name for word in arguments.words or [""])]
    if not chosen:
        parser.error(f"no such check; there are: {', '.join(checks)}")
    isoshard, failures = Isoshard(arguments.command.resolve()), 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            folder = (arguments.keep or Path(scratch)).resolve() / name
            folder.mkdir(parents=True)
            try:
                checks[name](isoshard, folder)
                print(f"ok      {name}", flush=True)
            except Exception:
                traceback.print_exc()
                print(f"FAILED  {name}", flush=True)
                failures += 1
    print(f"{len(chosen) - failures} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

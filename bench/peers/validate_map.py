"""Print the best time of DeepSpeed's `validate()` on the one map in a file: FILE REPEATS."""

import contextlib
import json
import sys
import timeit
from pathlib import Path


def main() -> None:
    # DeepSpeed logs to standard output as it loads.
    with contextlib.redirect_stdout(sys.stderr):
        from deepspeed.checkpoint.affine import ParamAffineMap

    (stated,) = json.loads(Path(sys.argv[1]).read_text())["params"].values()
    affine_map = ParamAffineMap.from_dict(stated)
    print(min(timeit.repeat(affine_map.validate, number=1, repeat=int(sys.argv[2]))))


if __name__ == "__main__":
    main()

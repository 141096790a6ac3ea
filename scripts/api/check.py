"""Holds the public interface of isoshard and isoshard-data to its listing."""

import argparse
import difflib
import sys

from listing import Listing
from rustdoc import ROOT, Workspace

RECORD = ROOT / "tests/data/released/api.txt"
HEADING = """\
# The public interface, as `python scripts/api/check.py --write` lists it. Lines may be added.
# One that changes or goes can break programs. What follows `…::` is a bound without a public name.
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="record the interface as it is now")
    arguments = parser.parse_args()

    listing = Listing(Workspace())
    found = HEADING + "".join(f"{line}\n" for line in dict.fromkeys(listing.lines()))
    if arguments.write:
        RECORD.write_text(found, encoding="utf-8")
    recorded = RECORD.read_text(encoding="utf-8")
    changes = difflib.unified_diff(
        recorded.splitlines(), found.splitlines(), "recorded", "found", n=0, lineterm=""
    )
    faults = [*changes, *(f"users cannot name {leak}" for leak in sorted(listing.leaks))]
    print("\n".join(faults) or f"the {found.count(chr(10))} lines of {RECORD.name} hold")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

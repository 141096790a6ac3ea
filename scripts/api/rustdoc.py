"""The workspace as rustdoc describes it, with references followed from crate to crate."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = Any

ROOT = Path(__file__).resolve().parents[2]
# The crates that define anything which users can reach.
PACKAGES = ["isoshard"] + [
    f"isoshard-{name}"
    for name in ["checkpoint", "core", "data", "gpu", "kernels", "layout", "macros", "runtime"]
]
FORMAT_VERSION = 57


@dataclass(frozen=True)
class Item:
    """An entry of one crate's index."""

    crate: str
    id: int


class Workspace:
    def __init__(self) -> None:
        folder = describe()
        names = [package.replace("-", "_") for package in PACKAGES]
        self.crates = {name: json.loads((folder / f"{name}.json").read_text()) for name in names}
        self.by_path: dict[tuple[str, ...], Item] = {}
        for name, crate in self.crates.items():
            if crate["format_version"] != FORMAT_VERSION:
                raise SystemExit(
                    f"this reads version {FORMAT_VERSION} of rustdoc's JSON, which Rust 1.95 "
                    f"writes, and not {crate['format_version']}"
                )
            for number, entry in crate["paths"].items():
                if entry["crate_id"] == 0:
                    self.by_path[(*entry["path"], entry["kind"])] = Item(name, int(number))

    def root(self, crate: str) -> Item:
        return Item(crate, self.crates[crate]["root"])

    def get(self, item: Item) -> Json:
        return self.crates[item.crate]["index"].get(str(item.id))

    def summary(self, item: Item) -> Json:
        """The kind of an item, and the path of its definition."""
        return self.crates[item.crate]["paths"].get(str(item.id))

    def definition(self, item: Item) -> Item:
        """The same item in the crate that defines it, if that is one of ours."""
        entry = self.summary(item)
        if entry is None or entry["crate_id"] == 0:
            return item
        return self.by_path.get((*entry["path"], entry["kind"]), item)


def describe() -> Path:
    """Has rustdoc write its JSON, and returns the folder."""
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    target.mkdir(exist_ok=True)
    # The format is unstable. Allowing that for cargo itself would rebuild everything.
    wrapper = target / "rustdoc-json"
    wrapper.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n')
    wrapper.chmod(0o755)
    flags = "-Z unstable-options --output-format json --document-hidden-items"
    # Cargo judges freshness by the pages, which it then must not find.
    for package in PACKAGES:
        (target / "doc" / package.replace("-", "_") / "index.html").unlink(missing_ok=True)
    subprocess.run(
        [
            "cargo",
            "doc",
            "--quiet",
            "--locked",
            "--no-deps",
            "--lib",
            "--all-features",
            "--workspace",
        ],
        cwd=ROOT,
        env=os.environ | {"RUSTDOC": str(wrapper), "RUSTDOCFLAGS": flags},
        check=True,
    )
    return target / "doc"

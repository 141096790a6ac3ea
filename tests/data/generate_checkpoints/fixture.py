"""What can vary between two sets of fixtures, and the folder of one fixture."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    """The defaults are odd sizes, so that few splits are even."""

    seed: int
    vocabulary: int = 37
    width: int = 15
    heads: int = 3
    hidden: int = 23
    sequence: int = 7
    steps: int = 3
    # Data-parallel fixtures alternate between the first two counts.
    ranks: int = 3
    other_ranks: int = 4
    many_ranks: int = 11
    sub_group_size: int = 300
    mesh_rows: int = 2
    mesh_columns: int = 2
    autotp_degree: int = 2
    autotp_replicas: int = 2
    autotp_query_heads: int = 6
    autotp_key_heads: int = 3
    head_width: int = 4
    # These serve the Hugging Face, Llama and Megatron fixtures. The degree must divide the heads.
    llama_degree: int = 2
    llama_query_heads: int = 8
    llama_key_heads: int = 2
    llama_embedding_axis: int = 1
    shard_kilobytes: int = 9


def start(name: str) -> Path:
    """Empties the fixture's folder, and gives the folder in it for the checkpoint."""
    print(name, flush=True)
    shutil.rmtree(name, ignore_errors=True)
    checkpoint = Path(name, "ckpt")
    checkpoint.mkdir(parents=True)
    return checkpoint


def expected_path(checkpoint: Path) -> Path:
    return checkpoint.with_name("expected.safetensors")


def describe(checkpoint: Path, **about: object) -> None:
    checkpoint.with_name("about.json").write_text(json.dumps(about, indent=1))

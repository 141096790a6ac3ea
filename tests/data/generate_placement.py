"""Records placement.json: which device holds which ranges, from JAX and from PyTorch's DTensor.

The cases of a seed depend on the order of the draws from `rng`.
"""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import torch
from generate_random import Case, configure, record
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor._utils import _compute_local_shape_and_global_offset

MeshSizes = dict[str, int]
Entry = str | tuple[str, ...] | None

DEVICES = 16
AXIS_NAMES = ["data", "model", "x", "y", "z", "fsdp", "tp", "batch", "seq", "expert"]
# Each kind of fault, with words that JAX's message must contain.
FAULTS = {
    "unknown_axis": "not found in mesh",
    "string_none": "not found in mesh",
    "spec_too_long": "rank",
    "duplicate_axis": "duplicate",
    "indivisible": "divide",
}


class Layout(NamedTuple):
    """A layout as JAX states it: the mesh axes of each dimension."""

    mesh: MeshSizes
    spec: list[Entry]
    shape: list[int]


class DTensorLayout(NamedTuple):
    """A layout as DTensor states it: the dimension that each mesh axis splits, if any."""

    mesh: MeshSizes
    dims: list[int | None]
    shape: list[int]


def axes_of(entry: Entry) -> tuple[str, ...]:
    return (entry,) if isinstance(entry, str) else entry or ()


def entry_of(axes: Sequence[str]) -> Entry:
    return tuple(axes) if len(axes) > 1 else next(iter(axes), None)


def with_axis(entry: Entry, axis: str) -> Entry:
    return entry_of([*axes_of(entry), axis])


def pieces(mesh: MeshSizes, entry: Entry) -> int:
    return math.prod(mesh[axis] for axis in axes_of(entry))


def draw_mesh(rng: random.Random, min_axes: int = 1) -> MeshSizes:
    while True:
        count = max(min_axes, rng.choice([1, 2, 2, 2, 3, 3, 4]))
        sizes = rng.choices([1, 2, 2, 2, 2, 3, 3, 4, 4, 5, 7, 8, 16], k=count)
        if math.prod(sizes) <= DEVICES:
            return dict(zip(rng.sample(AXIS_NAMES, count), sizes, strict=True))


def draw_even(rng: random.Random, min_rank: int = 0) -> Layout:
    mesh = draw_mesh(rng)
    rank = max(min_rank, rng.choice([0] + [1, 1, 2, 2, 2, 3, 3, 4] * 3))
    groups: list[list[str]] = [[] for _ in range(rank)]
    for axis in rng.sample(list(mesh), len(mesh)):
        if rank and rng.random() < 0.8:
            rng.choice(groups).append(axis)
    # Now and then a tuple stands where a bare name or None would do.
    spec = [
        tuple(group) if len(group) > 1 or rng.random() < 0.08 else entry_of(group)
        for group in groups
    ]
    shape = [
        pieces(mesh, entry) * (0 if rng.random() < 0.04 else rng.randint(1, 6)) for entry in spec
    ]
    while spec and spec[-1] is None and rng.random() < 0.5:
        spec.pop()
    return Layout(mesh, spec, shape)


def draw_faulty(rng: random.Random, fault: str) -> Layout:
    """An even layout with exactly one fault put in."""
    while True:
        mesh, spec, shape = draw_even(rng, min_rank=1)
        spec += [None] * (len(shape) - len(spec))
        dim = rng.randrange(len(shape))
        used = [axis for entry in spec for axis in axes_of(entry)]
        match fault:
            case "unknown_axis":
                near = rng.choice(list(mesh))
                spec[dim] = with_axis(spec[dim], rng.choice([near.upper(), near + "s", "pipeline"]))
            case "string_none":
                spec[dim] = "None"
            case "spec_too_long":
                if rng.random() < 0.5:
                    spec.append(None)
                else:
                    shape.pop()
            case "duplicate_axis" if used:
                axis = rng.choice(used)
                spec[dim] = with_axis(spec[dim], axis)
                shape[dim] *= mesh[axis]
            case "indivisible" if pieces(mesh, spec[dim]) > 1:
                shape[dim] += rng.randrange(1, pieces(mesh, spec[dim]))
            case _:
                continue
        return Layout(mesh, spec, shape)


def draw_uneven(rng: random.Random, is_nested: bool) -> DTensorLayout:
    """A layout with an indivisible dimension, which several mesh axes cut if `is_nested`."""
    while True:
        mesh = draw_mesh(rng, min_axes=2 if is_nested else 1)
        shape = [
            rng.choice([rng.randint(0, 6), rng.randint(1, 40), rng.randint(1, 40)])
            for _ in range(rng.randint(1, 3))
        ]
        choices: list[int | None] = [None, *list(range(len(shape))) * 3]
        dims = [rng.choice(choices) for _ in mesh]
        splits = [(dim, size) for dim, size in zip(dims, mesh.values(), strict=True) if size > 1]
        cuts = [[size for split, size in splits if split == dim] for dim in range(len(shape))]
        uneven = [cut for cut, length in zip(cuts, shape, strict=True) if length % math.prod(cut)]
        if uneven and any(len(cut) > 1 for cut in uneven) == is_nested:
            return DTensorLayout(mesh, dims, shape)


def describe(rng: random.Random, layout: Layout) -> Case:
    """The layout as data, and its spec as text in one of the ways that people type it."""
    mesh, spec, shape = layout
    text = rng.choice(["P", "P", "PartitionSpec"]) + "(" + ", ".join(map(repr, spec)) + ")"
    if rng.random() < 0.3:
        text = text.replace("'", '"')
    if rng.random() < 0.1:
        text = text.replace(" ", "")
    if spec and rng.random() < 0.1:
        text = text[:-1] + ",)"
    axes = [axes_of(entry) for entry in spec]
    return {"mesh": list(mesh.items()), "spec": axes, "text": text, "shape": shape}


def jax_sharding(mesh: MeshSizes, text: str, device_ids: Sequence[int]) -> NamedSharding:
    devices = np.array([jax.devices()[number] for number in device_ids])
    # Python reads the text, so the recorded answer is the one for that very spelling.
    spec = eval(text, {"P": PartitionSpec, "PartitionSpec": PartitionSpec})
    return NamedSharding(Mesh(devices.reshape(list(mesh.values())), tuple(mesh)), spec)


def even_case(rng: random.Random, layout: Layout) -> Case:
    case, shape = describe(rng, layout), tuple(layout.shape)
    count = math.prod(layout.mesh.values())
    ids = rng.sample(range(DEVICES), count) if rng.random() < 0.15 else list(range(count))
    sharding = jax_sharding(layout.mesh, case["text"], ids)
    slices = sharding.devices_indices_map(shape)

    # The ranges must agree with where JAX puts real data.
    whole = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    for shard in jax.device_put(whole, sharding).addressable_shards:
        assert np.array_equal(shard.data, whole[slices[shard.device]])

    ranges = [
        [piece.indices(length)[:2] for piece, length in zip(slices[device], shape, strict=True)]
        for device in (jax.devices()[number] for number in ids)
    ]
    return case | {"device_ids": ids, "ranges": ranges, "shard_shape": sharding.shard_shape(shape)}


def refused_case(rng: random.Random, fault: str) -> Case:
    layout = draw_faulty(rng, fault)
    case = describe(rng, layout) | {"kind": fault}
    stage = "NamedSharding"
    try:
        sharding = jax_sharding(layout.mesh, case["text"], range(math.prod(layout.mesh.values())))
        stage = "device_put"
        jax.device_put(np.zeros(layout.shape, np.float32), sharding)
    except Exception as error:
        # JAX has no one type for these refusals, so the words tell them from accidents.
        if FAULTS[fault] not in str(error):
            raise
        return case | {"stage": stage, "exception": type(error).__name__, "message": str(error)}
    raise AssertionError(f"JAX accepted {case}")


def flat_range(length: int, entry: Entry, mesh: MeshSizes, place: MeshSizes) -> tuple[int, int]:
    """The range under the rival rule: one cut into as many pieces as the axes make together."""
    index = 0
    for axis in axes_of(entry):
        index = index * mesh[axis] + place[axis]
    piece = -(-length // pieces(mesh, entry))
    return min(index * piece, length), min((index + 1) * piece, length)


def dtensor_ranges(layout: DTensorLayout, coordinates: Sequence[int]) -> list[tuple[int, int]]:
    mesh, dims, shape = layout
    sizes = tuple(mesh.values())
    placements = [Replicate() if dim is None else Shard(dim) for dim in dims]
    lengths, starts = _compute_local_shape_and_global_offset(
        shape, sizes, list(coordinates), placements
    )
    ranges = [(start, start + length) for start, length in zip(starts, lengths, strict=True)]

    # The ranges must agree with the splitter that moves real data.
    whole = local = torch.arange(math.prod(shape)).reshape(shape)
    for placement, size, coordinate in zip(placements, sizes, coordinates, strict=True):
        if isinstance(placement, Shard):
            local = placement._split_tensor(local, size, with_padding=False)[0][coordinate]
    assert torch.equal(local, whole[tuple(slice(*ends) for ends in ranges)])
    return ranges


def uneven_case(rng: random.Random, layout: DTensorLayout) -> Case:
    mesh, dims, shape = layout
    spec = [
        entry_of([axis for axis, split in zip(mesh, dims, strict=True) if split == dim])
        for dim in range(len(shape))
    ]
    ranges, flat = [], []
    for coordinates in np.ndindex(*mesh.values()):
        place = dict(zip(mesh, coordinates, strict=True))
        ranges.append(dtensor_ranges(layout, coordinates))
        flat.append([flat_range(shape[dim], entry, mesh, place) for dim, entry in enumerate(spec)])
    case = describe(rng, Layout(mesh, spec, shape))
    case |= {"placements": dims, "ranges": ranges, "same_as_flat": ranges == flat}
    return case if ranges == flat else case | {"flat_ranges": flat}


def placement_cases(seed: int) -> Case:
    configure("jax_num_cpu_devices", DEVICES)
    rng = random.Random(seed)

    grid = {"data": 4, "model": 2}
    common_specs: list[list[Entry]] = [
        [],
        [None],
        ["data"],
        ["data", None],
        [None, "model"],
        ["data", "model"],
        ["model", "data"],
        [("data", "model")],
        [("model", "data")],
    ]
    even = [
        Layout({"data": 1}, ["data", None], [4, 3]),
        Layout(grid, [], []),
        Layout(grid, ["data"], [0, 3]),
        *(Layout(grid, spec, [8, 8]) for spec in common_specs),
    ]
    even += [draw_even(rng) for _ in range(300 - len(even))]
    uneven = [DTensorLayout({"x": 4}, [0], [length]) for length in (0, 1, 5, 6, 9, 10)]
    uneven += [DTensorLayout({"x": 2, "y": 2}, [0, 0], [length]) for length in (2, 5, 6, 10)]
    uneven += [draw_uneven(rng, is_nested) for is_nested in (False, True) for _ in range(55)]
    return {
        "meta": {"seed": seed, "jax": jax.__version__, "torch": torch.__version__},
        "even": [even_case(rng, layout) for layout in even],
        "refused": [refused_case(rng, fault) for fault in FAULTS for _ in range(12)],
        "uneven": [uneven_case(rng, layout) for layout in uneven],
    }


if __name__ == "__main__":
    record("placement.json", placement_cases)

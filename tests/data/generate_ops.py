"""Records ops.json and ops.safetensors: values and derivatives of two orders, from JAX."""

import json
import math
import struct
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from generate_random import Case, configure, record
from jax.scipy import special

# An operation's name, the case's tag, its inputs and its keyword arguments.
Call = tuple[str, str, list[Any], dict[str, Any]]

NAN, INF = math.nan, math.inf
UNARY = """negative abs sign floor square reciprocal sqrt rsqrt exp expm1 log log1p sin cos tanh
    erf erfinv sigmoid relu silu softplus gelu_tanh gelu_erf""".split()
BINARY = "add subtract multiply divide power maximum minimum less equal".split()
REDUCTIONS = "sum mean prod max min var logsumexp argmax argmin".split()
SUBSCRIPTS = """bij,bjk->bik bihd,bjhd->bhij bhij,bjhd->bihd bihd,hdk->bik bij,bik->jk bi,bi->b
    i,j->ij bij->jb ij,ij-> bi,ij,bj->b ij,jk->k ii-> ii->i""".split()


def layer_norm(x: Any, scale: Any, bias: Any, eps: float) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt(x.var(-1, keepdims=True) + eps) * scale + bias


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k) / math.sqrt(q.shape[-1])
    scores = jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -INF)
    return jnp.einsum("bhqk,bhkd->bhqd", jax.nn.softmax(scores), v)


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def scatter_add(x: Any, index: Any, updates: Any, axis: int) -> Any:
    return x.at[(slice(None),) * axis + (index,)].add(updates)


# Any other operation is the function of that name in `jax.numpy`, or else in `jax.nn`.
OWN: dict[str, Callable[..., Any]] = {
    "rsqrt": jax.lax.rsqrt,
    "erf": special.erf,
    "erfinv": special.erfinv,
    "gelu_tanh": partial(jax.nn.gelu, approximate=True),
    "gelu_erf": partial(jax.nn.gelu, approximate=False),
    "einsum": lambda *xs, spec: jnp.einsum(spec, *xs),
    "scatter_add": scatter_add,
    "concatenate": lambda *xs, axis: jnp.concatenate(xs, axis),
    "slice": lambda x, start, stop, step: jax.lax.slice(x, start, stop, step),
    "pad": lambda x, widths, value: jnp.pad(x, widths, constant_values=value),
    "layer_norm": layer_norm,
    "rms_norm": lambda x, scale, eps: x / jnp.sqrt((x * x).mean(-1, keepdims=True) + eps) * scale,
    "causal_attention": causal_attention,
    "cross_entropy": cross_entropy,
    "rosenbrock": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
}


def rounded(x: Any) -> Any:
    """Float64 values that float32 holds exactly, so that both types have the same answers."""
    return np.asarray(x, np.float32).astype(np.float64)


def calls(rng: np.random.Generator) -> Iterator[Call]:
    def normal(*shape: int) -> Any:
        return rounded(rng.standard_normal(shape))

    def between(low: float, high: float, *shape: int) -> Any:
        return rounded(rng.uniform(low, high, shape))

    tiny = 2**-30
    edges = rounded([NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, tiny, -tiny, 30, -30, 1000, -1000])
    domains = {"erfinv": (-0.99, 0.99), "log1p": (-0.9, 9.0)}
    domains |= dict.fromkeys(["sqrt", "rsqrt", "log", "reciprocal"], (0.05, 9.0))
    for op in UNARY:
        yield op, "regular", [between(*domains.get(op, (-5, 5)), 6, 12)], {}
        yield op, "special", [rng.permutation(edges)], {}
    pairs = rounded([NAN, INF, -INF, 0.0, -0.0, 1, -2, 0.5])
    for op in BINARY:
        yield op, "regular", [between(0.1, 3, 4, 1, 6), normal(5, 6)], {}
        yield op, "special", list(np.meshgrid(pairs, pairs, indexing="ij")), {}

    rows = normal(7, 6)
    rows[0, [1, 4]], rows[1, 2], rows[2, 3], rows[3, [0, 5]] = NAN, INF, -INF, (INF, -INF)
    rows[4], rows[5, 2] = -INF, 0
    ties = rounded(rng.integers(-1, 2, (6, 8)))
    for op in REDUCTIONS:
        kept = {"axis": 2 if op.startswith("arg") else (0, 2), "keepdims": True}
        choices: list[Case] = [{"axis": None}, {"axis": 0}, kept]
        for attrs in choices:
            x = between(0.7, 1.3, 4, 5, 6) if op == "prod" else normal(4, 5, 6)
            yield op, "regular", [x], attrs
        yield op, "special", [rows], {"axis": 1}
        yield op, "empty", [normal(0, 3)], {"axis": 0}
    for op in "max min argmax argmin prod".split():
        yield op, "ties", [ties], {"axis": 1}
    yield "sum", "empty", [normal(0, 3)], {"axis": 1}
    yield "sum", "special", [rounded([[-0.0, -0.0], [0.0, -0.0]])], {"axis": 1}
    yield "sum", "regular", [normal(1031)], {"axis": 0}
    yield "var", "offset", [rounded(normal(3, 40) + 1e4)], {"axis": 1}
    large = rounded(normal(250) * 2.0 ** rng.integers(0, 70, 250))
    terms = rng.permutation(np.concatenate([large, -large, normal(13)]))
    yield "sum", "cancellation", [terms], {"axis": 0}
    for op in "softmax log_softmax cumsum".split():
        for axis in (0, 2):
            yield op, "regular", [normal(4, 3, 13)], {"axis": axis}
        yield op, "special", [rows], {"axis": 1}
        yield op, "empty", [normal(0, 3)], {"axis": 1}
    for op in "softmax log_softmax logsumexp".split():
        yield op, "offset", [rounded(normal(2, 9) + [[1e4], [-1e4]])], {"axis": 1}
    yield "cumsum", "regular", [normal(259)], {"axis": 0}

    spread, offset = normal(2, 5, 24), rounded(normal(3, 24) + 1e3)
    for tag, x in (("regular", spread), ("offset", offset), ("ties", np.ones((3, 24)))):
        yield "layer_norm", tag, [x, normal(24), normal(24)], {"eps": 1e-5}
    yield "rms_norm", "regular", [normal(2, 5, 24), normal(24)], {"eps": 1e-6}
    yield "causal_attention", "regular", [normal(2, 4, 7, 4) for _ in "qkv"], {}
    yield "cross_entropy", "regular", [normal(12, 37), rng.integers(0, 37, 12)], {}
    yield "rosenbrock", "regular", [normal(17)], {}

    for a, b in (
        ((7, 13), (13, 5)),
        ((4, 300), (300, 3)),
        ((9,), (9,)),
        ((5, 9), (9,)),
        ((2, 1, 3, 4), (3, 4, 5)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ):
        yield "matmul", "empty" if 0 in a else "regular", [normal(*a), normal(*b)], {}
    yield "matmul", "special", [rows, rounded(np.tri(6))], {}
    sizes = dict(zip("bhijkd", rng.permutation([2, 3, 4, 4, 5, 6]).tolist(), strict=True))
    for spec in SUBSCRIPTS:
        shapes = [[sizes[c] for c in operand] for operand in spec.split("->")[0].split(",")]
        yield "einsum", "regular", [normal(*shape) for shape in shapes], {"spec": spec}

    for tag, axis, index in (
        ("regular", 0, rng.integers(0, 7, (4, 6))),
        ("regular", 1, rng.integers(0, 5, 9)),
        ("ties", 0, np.full(40, 3)),
        ("empty", 0, np.zeros(0, np.int64)),
        ("out_of_range", 0, np.array([-1, 7, 0, -8, 100])),
    ):
        x = normal(7, 5)
        yield "take", tag, [x, index], {"axis": axis}
        updates = normal(*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
        yield "scatter_add", tag, [x, index, updates], {"axis": axis}
    yield "take_along_axis", "regular", [normal(6, 9), rng.integers(0, 9, (6, 4))], {"axis": 1}
    yield "where", "regular", [normal(6, 1) > 0, normal(6, 8), normal(8)], {}
    yield "where", "special", [normal(7, 6) > 0, rows, normal()], {}
    yield "concatenate", "regular", [normal(4, 3), normal(12, 3), normal(1, 3)], {"axis": 0}
    yield "concatenate", "empty", [normal(4, 3), normal(4, 0), normal(4, 5)], {"axis": 1}
    yield "slice", "regular", [normal(9, 11)], {"start": (1, 2), "stop": (8, 7), "step": (1, 1)}
    yield "slice", "regular", [normal(9, 11)], {"start": (0, 1), "stop": (9, 11), "step": (2, 3)}
    yield "slice", "empty", [normal(9, 11)], {"start": (4, 0), "stop": (4, 11), "step": (1, 1)}
    yield "pad", "regular", [normal(5, 6)], {"widths": ((1, 2), (0, 3)), "value": -1.5}
    yield "pad", "empty", [normal(0, 2)], {"widths": ((2, 1), (1, 0)), "value": 0.0}
    yield "transpose", "regular", [normal(3, 4, 5)], {"axes": (2, 0, 1)}
    yield "reshape", "regular", [normal(6, 10)], {"shape": (4, 3, 5)}
    yield "broadcast_to", "regular", [normal(5, 1)], {"shape": (3, 5, 4)}


def evaluate(rng: np.random.Generator, call: Call) -> dict[str, Any]:
    """`grad` is the gradient of `sum(out * cot)`, and `hvp` its derivative along `tan`."""
    op, tag, inputs, attrs = call
    function = partial(OWN.get(op) or getattr(jnp, op, None) or getattr(jax.nn, op), **attrs)
    floats = [number for number, x in enumerate(inputs) if x.dtype == np.float64]
    result = jax.eval_shape(function, *inputs)
    if result.dtype != np.float64:
        return {"out": jax.jit(function)(*inputs)}
    cot = rounded(rng.standard_normal(result.shape))
    tangents = [rounded(rng.standard_normal(inputs[number].shape)) for number in floats]

    def run(inputs: list[Any], cot: Any, tangents: list[Any]) -> dict[str, Any]:
        def of_floats(reals: list[Any]) -> Any:
            replaced = dict(enumerate(inputs)) | dict(zip(floats, reals, strict=True))
            return function(*replaced.values())

        def gradient(reals: list[Any]) -> Any:
            out, pull = jax.vjp(of_floats, reals)
            return pull(cot)[0], out

        reals = [inputs[number] for number in floats]
        gradients, out = gradient(reals)
        groups = {"grad": gradients}
        if tag == "regular":
            second = jax.jvp(gradient, (reals,), (tangents,), has_aux=True)[1]
            groups |= {"tan": tangents, "hvp": second}
        found = {"out": out, "cot": cot}
        for key, group in groups.items():
            found |= {f"{key}{number}": x for number, x in zip(floats, group, strict=True)}
        return found

    return dict(jax.jit(run)(inputs, cot, tangents))


def to_safetensors(tensors: dict[str, Any]) -> bytes:
    header, data = {}, bytearray()
    for name, x in tensors.items():
        dtype = {"float64": "F64", "int64": "I64", "bool": "BOOL"}[x.dtype.name]
        offsets = [len(data), len(data) + x.nbytes]
        header[name] = {"dtype": dtype, "shape": x.shape, "data_offsets": offsets}
        data += x.tobytes()
    text = json.dumps(header, separators=(",", ":")).encode()
    return struct.pack("<Q", len(text)) + text + data


def ops_cases(tensors: dict[str, Any], seed: int) -> Case:
    """The cases. Their arrays go to `tensors`."""
    configure("jax_enable_x64", True)
    rng, cases, seen = np.random.default_rng(seed), [], Counter[str]()
    for call in calls(rng):
        op, tag, inputs, attrs = call
        name = f"{op}.{seen[op]}"
        seen[op] += 1
        case = {"name": name, "op": op, "tag": tag, "attrs": attrs, "inputs": len(inputs)}
        found = {f"in{number}": x for number, x in enumerate(inputs)}
        try:
            found |= evaluate(rng, call)
        except ValueError as error:
            assert tag == "empty", (case, error)
            case["error"] = str(error)
        if tag == "cancellation":
            found["exact"] = math.fsum(inputs[0])
        cases.append(case | {"tensors": sorted(found)})
        tensors |= {f"{name}/{key}": np.asarray(x) for key, x in found.items()}
    return {"meta": {"seed": seed, "jax": jax.__version__, "numpy": np.__version__}, "cases": cases}


if __name__ == "__main__":
    arrays: dict[str, Any] = {}
    record("ops.json", partial(ops_cases, arrays))
    Path(sys.argv[-1], "ops.safetensors").write_bytes(to_safetensors(arrays))

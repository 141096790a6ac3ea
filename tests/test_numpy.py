"""The command on files that NumPy wrote, against reference.py. $ISOSHARD names the binary."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import make_golden
import make_golden_linalg
import numpy as np
import pytest
import reference


def isoshard(*arguments):
    line = [os.environ["ISOSHARD"], *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, check=True, capture_output=True).stdout)


def save(path, array, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return path


def assert_product(folder, a, b, version=None):
    files = save(folder / "a.npy", a, version), save(folder / "b.npy", b, version)
    runs = isoshard("matmul", *files, "--isolated", "-o", folder / "c.npy")["runs"]
    dtype = np.result_type(a, b)
    expected, actual = reference.dot(a.astype(dtype), b.astype(dtype)), np.load(folder / "c.npy")
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
    assert {run["fingerprint"] for run in runs} == {make_golden.fingerprint(expected)}


@pytest.mark.parametrize(
    ("version", "order", "mark"), list(itertools.product([(1, 0), (2, 0), (3, 0)], "CF", "<>"))
)
def test_every_kind_of_file(tmp_path, version, order, mark):
    a = np.asarray(make_golden.values(1, (7, 201), mark + "f4"), order=order)
    b = np.asarray(make_golden.values(2, (201, 19), mark + "f4"), order=order)
    assert_product(tmp_path, a, b, version)


@pytest.mark.parametrize("types", [("f8", "f8"), ("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("shape", [(0, 5, 3), (4, 0, 3), (4, 5, 0), (1, 1, 1), (3, 700, 18)])
def test_shapes_and_promotion(tmp_path, shape, types):
    a, b = make_golden.values(1, shape[:2], types[0]), make_golden.values(2, shape[1:], types[1])
    assert_product(tmp_path, a, b)


def test_special_values(tmp_path):
    a, b = make_golden.values(1, (6, 130), "f4"), make_golden.values(2, (130, 5), "f4")
    a[0, 3], a[1, 70], a[2], a[3], b[70, 0] = -np.nan, np.inf, -0.0, 1e-44, 0.0
    assert_product(tmp_path, a, b)


@pytest.mark.parametrize("subscripts", ["abc,cbd", "...c,c...d->...d", "abc,cbd->", "aba,cbd->dc"])
def test_einsum_means_what_numpy_means(tmp_path, subscripts):
    a, b = make_golden.values(1, (4, 3, 4), "f8"), make_golden.values(2, (4, 3, 5), "f8")
    files = save(tmp_path / "a.npy", a), save(tmp_path / "b.npy", b)
    specs = "--mesh", "x=3,y=2", "--spec", "x,y", "--spec", "y,None,x"
    isoshard("einsum", subscripts, *files, *specs, "-o", tmp_path / "c.npy")
    expected = np.einsum(subscripts, a, b)
    np.testing.assert_allclose(np.load(tmp_path / "c.npy"), expected, atol=1e-14, strict=True)


@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), ("<f8", "F"), (">f8", "C")])
@pytest.mark.parametrize("side", [0, 1, 45])
def test_cholesky(tmp_path, side, dtype, order):
    x = make_golden.values(1, (side, side + 3), "f8")
    a = np.asarray(np.tril(x @ x.T) + np.tril(x @ x.T, -1).T, dtype, order)
    flags = "--mesh", "x=3,y=2", "--tile", 7, "--isolated", "-o", tmp_path / "l.npy"
    report = isoshard("cholesky", save(tmp_path / "a.npy", a), *flags)
    expected, actual = reference.cholesky(a.astype(dtype[1:])), np.load(tmp_path / "l.npy")
    assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())
    assert (report["fingerprint"], report["symmetric"]) == (make_golden.fingerprint(expected), True)
    if side > 0:
        error = np.linalg.norm(reference.dot(expected, expected.T) - a, 1)
        ratio = error / (side * np.linalg.norm(a, 1) * np.finfo(dtype).epsneg)
        assert report["residual"] == pytest.approx(ratio, rel=1e-5)


@pytest.mark.parametrize(
    ("maker", "name"), [(make_golden, "golden.json"), (make_golden_linalg, "golden_linalg.json")]
)
def test_the_golden_file_is_what_the_reference_gives(capsys, maker, name):
    maker.main()
    assert capsys.readouterr().out == Path(maker.__file__).with_name(name).read_text()

"""Draw the headline ratios from the tables of docs/performance.md, as SVG on standard output."""

import math
from html import escape
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[1] / "docs/performance.md"


class Bar(NamedTuple):
    """A figure: in the first table after `group` is named, the row that has `row`, and `column`."""

    label: str
    group: str
    row: str
    column: str
    target: float | None


BARS = [
    Bar("f32 products / OpenBLAS", "gemm", "**float32", "x OpenBLAS", 0.95),
    Bar("f64 products / OpenBLAS", "gemm", "**float64", "x OpenBLAS", 0.95),
    Bar("f32 products / JAX", "gemm", "**float32", "x JAX", 1.05),
    Bar("Cholesky / SciPy", "linalg", "`dpotrf`", "speed / that one's", 1.15),
    Bar("LU / SciPy", "linalg", "`dgetrf`", "speed / that one's", 0.9),
    Bar("QR / SciPy", "linalg", "`dgeqrf`", "speed / that one's", 0.9),
    Bar("Cholesky on 2 ranks / ScaLAPACK", "ranks", "Cholesky", "x `pdpotrf`", 1.0),
    Bar("Training step / JAX", "train", "data=1,model=1", "x JAX", 1.5),
    Bar("The same on a 2x2 mesh / JAX", "train", "data=2,model=2", "x JAX", 1.5),
    Bar("Softmax / JAX", "rows", "softmax", "x JAX", 1.0),
    Bar("Layer norm / JAX", "rows", "layer-norm", "x JAX", 1.0),
    Bar("GELU / JAX", "rows", "gelu-tanh", "x JAX", 1.0),
    Bar("GPT-2 prefill / PyTorch", "gpt2", "Prefill", "x PyTorch", 1.4),
    Bar("GPT-2 decoding / PyTorch", "gpt2", "Decoding", "x PyTorch", 1.5),
    Bar("GPT-2 fine-tuning / PyTorch", "gpt2", "fine-tuning", "x PyTorch", 1.2),
    Bar("Group-by / Dask", "tables", "| 100 |", "x Dask", 1.5),
    Bar("Group-by / Polars", "tables", "| 100 |", "x Polars", None),
    Bar("PageRank / SciPy", "graphs", "Plain", "x SciPy", 1.5),
    Bar("Weighted PageRank / SciPy", "graphs", "Weighted", "x SciPy", 1.5),
]
TICKS = [0.5, 1, 2, 4]
WIDTH, LEFT, TOP, PITCH, OCTAVE = 720, 240, 44, 24, 125


def figure(page: str, bar: Bar) -> float:
    rest = page[page.index(f"`{bar.group}`") :]
    heading, _, *rows = rest[rest.index("\n|") + 1 :].partition("\n\n")[0].splitlines()
    column = [cell.strip() for cell in heading.split("|")].index(bar.column)
    return float(next(row for row in rows if bar.row in row).split("|")[column].strip(" *"))


def x_of(ratio: float) -> float:
    return round(LEFT + OCTAVE * math.log2(ratio / TICKS[0]), 1)


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def main() -> None:
    page = PAGE.read_text()
    bottom = TOP + PITCH * len(BARS)
    box = f'viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {box} font-family="sans-serif" font-size="13">')
    print('<rect width="100%" height="100%" fill="white"/>')
    print(text(WIDTH / 2, 22, "Our speed over the peer's. A black mark is the target.", "middle"))
    for tick in TICKS:
        print(line(x_of(tick), TOP - 6, bottom, "#777" if tick == 1 else "#ddd"))
        print(text(x_of(tick), bottom + 18, f"{tick}x", "middle"))
    for number, bar in enumerate(BARS):
        ratio, y = figure(page, bar), TOP + PITCH * number
        start, end = sorted([x_of(1), x_of(ratio)])
        colour = "#4c84b5" if ratio >= (bar.target or 1) else "#e08a3c"
        print(text(LEFT - 10, y + 13, bar.label, "end"))
        print(f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="16" fill="{colour}"/>')
        if bar.target:
            print(line(x_of(bar.target), y - 2, y + 18, "black", 2))
        print(text(max(end, x_of(bar.target or 1)) + 6, y + 13, f"{ratio:.2f}", "start"))
    print("</svg>")


if __name__ == "__main__":
    main()

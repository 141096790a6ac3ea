"""Language models beside PyTorch and transformers: prefill, decoding and a fine-tuning step."""

import sys
from collections.abc import Iterable
from pathlib import Path

from harness import Bench, Contestant, output_of, peak_of, print_heading, print_row, ratio

PEER = Path(__file__).parent / "peers" / "language_model.py"
LLAMA = "--model=HuggingFaceTB/SmolLM2-135M-Instruct"
MIB = 1 << 20

Line = list[str | Path]


def ours(bench: Bench, *words: str) -> Line:
    return [bench.command.with_name("models"), *words, f"--threads={bench.threads}"]


def theirs(bench: Bench, *words: str) -> Line:
    return [sys.executable, PEER, *words, f"--threads={bench.threads}"]


def in_turns(bench: Bench, lines: dict[str, Line]) -> dict[str, list[float]]:
    """Each turn is a process that loads the model, warms up, and gives its best time."""

    def contestant(line: Line) -> Contestant:
        return lambda repeats: float(output_of(*line, f"--repeat={repeats}")["seconds"])

    return bench.race({name: contestant(line) for name, line in lines.items()}, most_repeats=3)


def milliseconds(times: list[float]) -> str:
    return f"{sorted(times)[len(times) // 2] * 1e3:.1f}"


def quickest(times: dict[str, list[float]], names: Iterable[str]) -> list[float]:
    return [min(round_) for round_ in zip(*(times[name] for name in names), strict=True)]


def compare(bench: Bench, title: str, *words: str, **more: Line) -> dict[str, list[float]]:
    """PyTorch gets a model of 16 bits in whichever type it runs more quickly."""
    types = ["float32", "bfloat16"] if LLAMA in words else ["float32"]
    lines = {"one": ours(bench, *words), "two": ours(bench, *words, "--mesh=model=2")}
    lines |= {name: theirs(bench, *words, f"--dtype={name}") for name in types}
    times = in_turns(bench, lines | more)
    one, two, peer = times["one"], times["two"], quickest(times, types)
    ratios = f"{ratio(peer, one):.2f}", f"{ratio(two, one):.2f}"
    print_row(title, milliseconds(one), milliseconds(peer), *ratios)
    return times


def heading(model: str) -> None:
    print_heading(model, "Work", "ms", "PyTorch, ms", "x PyTorch", "`model=2` / one device")


def decoding(bench: Bench, *words: str) -> str:
    """Print the row of decoding, and return a line on the bandwidth that it reaches."""
    reads = {"our sum": ours(bench, "read", *words), "their sum": theirs(bench, "read", *words)}
    times = compare(bench, "Decoding, a token", "decode", *words, **reads)
    read = quickest(times, reads)
    size = output_of(*reads["our sum"], "--repeat=1")["bytes"]
    return (
        f"The quicker of our sum and PyTorch's reads the weights' {size / 1e6:.0f} MB in "
        f"{milliseconds(read)} ms. Decoding reaches {ratio(read, times['one']):.0%} of that speed."
    )


def gpt2(bench: Bench) -> None:
    heading("distilgpt2")
    compare(bench, "Prefill of 128 tokens, all logits", "prefill")
    bandwidth = decoding(bench)
    compare(bench, "Decoding, a token for each of 8 rows", "decode", "--rows=8")
    compare(bench, "A fine-tuning step, 4x128 tokens", "step", "--rows=4")
    compare(bench, "The same without dropout", "step", "--rows=4", "--no-dropout")
    print(f"\n{bandwidth}")

    imports = peak_of(*theirs(bench, "import"))[1]
    title = f"Peak memory of fine-tuning, without the {imports / MIB:.0f} MiB of PyTorch's imports"
    print_heading(title, "Batch", "MiB", "PyTorch, MiB", "Ratio")
    for rows, flags in [(4, []), (16, []), (16, ["--micro-batch=2"])]:
        words = "step", f"--rows={rows}", "--repeat=2", *flags
        own, peer = peak_of(*ours(bench, *words))[1], peak_of(*theirs(bench, *words))[1] - imports
        title = f"{rows}x128" + ", 2 rows at a time" * len(flags)
        print_row(title, f"{own / MIB:.0f}", f"{peer / MIB:.0f}", f"{own / peer:.2f}")


def llama(bench: Bench) -> None:
    heading("SmolLM2-135M-Instruct")
    compare(bench, "Prefill of 128 tokens, all logits", "prefill", LLAMA)
    print(f"\n{decoding(bench, LLAMA)}")


GROUPS = {"gpt2": gpt2, "llama": llama}

"""Language models beside PyTorch and transformers: prefill, decoding and a fine-tuning step."""

import sys
from pathlib import Path

from harness import Bench, Contestant, output_of, peak_of, print_heading, print_row, ratio

PEER = Path(__file__).parent / "peers" / "language_model.py"
MIB = 1 << 20


def ours(bench: Bench, *words: str) -> list[str | Path]:
    return [bench.command.with_name("models"), *words, f"--threads={bench.threads}"]


def theirs(bench: Bench, *words: str) -> list[str | Path]:
    return [sys.executable, PEER, *words, f"--threads={bench.threads}"]


def in_turns(bench: Bench, lines: dict[str, list[str | Path]]) -> dict[str, list[float]]:
    """Each turn is a process that loads the model, warms up, and gives its best time."""

    def contestant(line: list[str | Path]) -> Contestant:
        return lambda repeats: float(output_of(*line, f"--repeat={repeats}")["seconds"])

    return bench.race({name: contestant(line) for name, line in lines.items()}, most_repeats=3)


def milliseconds(times: list[float]) -> str:
    return f"{sorted(times)[len(times) // 2] * 1e3:.1f}"


def compare(
    bench: Bench, title: str, *words: str, **more: list[str | Path]
) -> dict[str, list[float]]:
    lines = {
        "one": ours(bench, *words),
        "two": ours(bench, *words, "--mesh=model=2"),
        "peer": theirs(bench, *words),
    }
    times = in_turns(bench, lines | more)
    speed, cost = ratio(times["peer"], times["one"]), ratio(times["two"], times["one"])
    cells = milliseconds(times["one"]), milliseconds(times["peer"]), f"{speed:.2f}x", f"{cost:.2f}x"
    print_row(title, *cells)
    return times


def heading(model: str) -> None:
    print_heading(model, "Work", "isoshard, ms", "PyTorch, ms", "Speed", "Time on `model=2`")


def decoding(bench: Bench, *words: str) -> str:
    """Print the row of decoding, and return a line on the bandwidth that it reaches."""
    reads = {"our sum": ours(bench, "read", *words), "their sum": theirs(bench, "read", *words)}
    times = compare(bench, "Decoding, a token", "decode", *words, **reads)
    read = [min(pair) for pair in zip(*(times[name] for name in reads), strict=True)]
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

    print_heading("Peak memory of fine-tuning", "Batch", "isoshard, MiB", "PyTorch, MiB", "Ratio")
    for rows, flags in [(4, []), (16, []), (16, ["--micro-batch=2"])]:
        words = "step", f"--rows={rows}", "--repeat=2", *flags
        own, peer = (peak_of(*side(bench, *words))[1] for side in (ours, theirs))
        title = f"{rows}x128" + ", 2 rows at a time" * len(flags)
        print_row(title, f"{own / MIB:.0f}", f"{peer / MIB:.0f}", f"{own / peer:.2f}x")


def llama(bench: Bench) -> None:
    model = "--model=HuggingFaceTB/SmolLM2-135M-Instruct"
    heading("SmolLM2-135M-Instruct")
    compare(bench, "Prefill of 128 tokens, all logits", "prefill", model)
    print(f"\n{decoding(bench, model)}")


GROUPS = {"gpt2": gpt2, "llama": llama}

"""A training step of GPT-2 on large meshes, planned and never run, beside a ring all-reduce."""

import statistics

from harness import Bench, peak_of, print_heading, print_row

DEVICES = 64, 256, 1024, 4096
MODEL_DEVICES = 4
# For each device that has rows of its own.
ROWS = 8
MIB = 1 << 20


def plan(bench: Bench, mesh: str, rows: int) -> None:
    """Each round is a new process, which has no plan in its cache."""
    line = bench.command.with_name("plans"), f"--mesh={mesh}", f"--rows={rows}"
    reports, peaks = zip(*(peak_of(*line) for _ in range(bench.rounds)), strict=True)
    planning, counting = (
        statistics.median(report[f"{part}_seconds"] for report in reports)
        for part in ("planning", "counting")
    )
    received, sent, ring = (reports[0][key] for key in ("most_received", "most_sent", "ring"))
    print_row(
        f"`{mesh}`",
        f"{planning * 1e3:.0f}",
        f"{counting * 1e3:.0f}",
        f"{max(peaks) / MIB:.0f}",
        *(f"{size / 1e6:.0f}" for size in (received, sent, ring)),
        f"{max(received, sent) / ring:.2f}",
    )


def plans(bench: Bench) -> None:
    print_heading(
        "A training step of GPT-2 small. The bytes are computed from the plan, not measured",
        "Mesh",
        "Planning, ms",
        "Counting, ms",
        "Peak, MiB",
        "Most received, MB",
        "Most sent, MB",
        "Ring, MB",
        "most / ring",
    )
    for axis in "data", "fsdp":
        for devices in DEVICES:
            plan(bench, f"{axis}={devices}", ROWS * devices)
    for devices in DEVICES:
        data = devices // MODEL_DEVICES
        plan(bench, f"data={data},model={MODEL_DEVICES}", ROWS * data)


GROUPS = {"plans": plans}

"""DeepSpeed saves, isoshard converts, and DeepSpeed resumes on other ranks and in other stages."""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

from deepspeed.checkpoint import ds_to_universal
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from deepspeed_jobs import Job, Truth
from safetensors.torch import load_file
from support import Check, Isoshard, Tensors, assert_same


def assert_reads(isoshard: Isoshard, source: Path, wanted: Tensors) -> str:
    """Raises unless isoshard finds these tensors in `source`. Returns what it printed."""
    target = source.with_name(f"{source.name}.safetensors")
    has_state = any(name.startswith("optim.") for name in wanted)
    flags = ["--with-optimizer"] if has_state else []
    printed = isoshard("convert", source, target, "--to", "safetensors", *flags)
    found = load_file(target)
    found.pop("generator", None)
    assert_same(found, wanted)
    return printed


def save(isoshard: Isoshard, folder: Path, job: Job, steps: int = 3) -> Truth:
    truth = job.save(folder / "saved", steps)
    assert_reads(isoshard, folder / "saved", truth.tensors)
    return truth


def move(isoshard: Isoshard, source: Path, truth: Truth, *jobs: Job) -> Path:
    """Converts `source` for each of `jobs`, which must resume. Returns the last checkpoint."""
    for job in jobs:
        target = source.with_name(f"{source.name}-zero{job.stage}-{job.ranks}x{job.slices}")
        flags = ["--to", f"zero{job.stage}", "--ranks", job.ranks, "--tp", job.slices]
        isoshard("convert", source, target, *flags)
        job.resume(target, truth)
    return target


def move_by_universal(isoshard: Isoshard, source: Path, truth: Truth, *jobs: Job) -> None:
    target = source.with_name("universal")
    isoshard("convert", source, target, "--to", "universal")
    for job in jobs:
        job.resume(target, truth)


def assert_refuses(isoshard: Isoshard, words: str, *arguments: object) -> None:
    try:
        isoshard(*arguments)
    except AssertionError as refusal:
        assert words in str(refusal).split("\n", 1)[1], refusal
    else:
        raise AssertionError(f"{arguments} was not refused")


def weights(truth: Truth) -> Tensors:
    return {name: it for name, it in truth.tensors.items() if not name.startswith("optim.")}


def stage3_in_fp32(isoshard: Isoshard, folder: Path) -> None:
    truth = save(isoshard, folder, Job(3, 3))
    isoshard("reshard", folder / "saved", folder / "resharded", "--ranks", 2)
    Job(3, 2).resume(folder / "resharded", truth)
    move(isoshard, folder / "saved", truth, Job(2, 2), Job(1, 1))
    move_by_universal(isoshard, folder / "saved", truth, Job(2, 2), Job(3, 2))


def stage2_in_bf16(isoshard: Isoshard, folder: Path) -> None:
    truth = save(isoshard, folder, Job(2, 2, "bf16"))
    jobs = [Job(2, 3, "bf16"), Job(3, 3, "bf16")]
    move(isoshard, folder / "saved", truth, *jobs)
    move_by_universal(isoshard, folder / "saved", truth, *jobs)


def fp16_with_a_loss_scaler(isoshard: Isoshard, folder: Path) -> None:
    truth = save(isoshard, folder, Job(2, 2, "fp16"))
    move(isoshard, folder / "saved", truth, Job(2, 3, "fp16"), Job(3, 1, "fp16"))


def sub_groups(isoshard: Isoshard, folder: Path) -> None:
    job = Job(3, 3, "bf16", zero={"sub_group_size": 120})
    truth = save(isoshard, folder, job)
    move(isoshard, folder / "saved", truth, replace(job, ranks=1), replace(job, ranks=4))


def round_robin_and_alignment(isoshard: Isoshard, folder: Path) -> None:
    job = Job(2, 3, "bf16", zero={"round_robin_gradients": True, "parameter_alignment": True})
    truth = save(isoshard, folder, job)
    move(isoshard, folder / "saved", truth, replace(job, ranks=2), Job(3, 2, "bf16"))


def bf16_optimizer(isoshard: Isoshard, folder: Path) -> None:
    job = Job(1, 3, "bf16", config={"data_types": {"grad_accum_dtype": "fp32"}})
    truth = save(isoshard, folder, job)
    move(isoshard, folder / "saved", truth, replace(job, ranks=2), Job(3, 2, "bf16"))


def before_any_step(isoshard: Isoshard, folder: Path) -> None:
    truth = save(isoshard, folder, Job(3, 2), steps=0)
    move(isoshard, folder / "saved", truth, Job(2, 3), Job(3, 1))


def another_optimizer(isoshard: Isoshard, folder: Path) -> None:
    # Beside its moments, NAdam keeps one number for each group.
    job = Job(2, 2, optimizer="NAdam")
    move(isoshard, folder / "saved", save(isoshard, folder, job), replace(job, ranks=3))


def through_other_formats(isoshard: Isoshard, folder: Path) -> None:
    truth = save(isoshard, folder, Job(3, 2, "bf16"))
    for to in ["safetensors", "dcp", "isoshard"]:
        isoshard("convert", folder / "saved", folder / to, "--to", to, "--with-optimizer")
        move(isoshard, folder / to, truth, Job(3, 3, "bf16"))


def deepspeeds_own_converters(isoshard: Isoshard, folder: Path) -> None:
    truth = save(isoshard, folder, Job(1, 2))
    for stage in [2, 3]:
        ours, theirs = folder / f"zero{stage}", folder / f"universal{stage}"
        isoshard("convert", folder / "saved", ours, "--to", f"zero{stage}", "--ranks", 3)
        found = get_fp32_state_dict_from_zero_checkpoint(ours)
        # It casts buffers to floats.
        assert_same({**found, "counts": truth.tensors["counts"]}, weights(truth))
        flags = ["--input_folder", ours / "global_step3", "--output_folder", theirs / "tag"]
        flags += ["--num_extract_workers", "1", "--num_merge_workers", "1"]
        with mock.patch.object(sys, "argv", ["ds_to_universal", *map(str, flags)]):
            ds_to_universal.main(ds_to_universal.parse_arguments())
        assert_reads(isoshard, theirs, truth.tensors)


def partial_checkpoints(isoshard: Isoshard, folder: Path) -> None:
    for stage in [2, 3]:
        source = folder / f"unfrozen{stage}"
        wanted = Job(stage, 2).save(source, exclude_frozen_parameters=True).tensors
        del wanted["positions.weight"]
        assert "exclude_frozen_parameters" in assert_reads(isoshard, source, wanted)

    source = folder / "stage0"
    assert "without ZeRO" in assert_reads(isoshard, source, Job(0, 2).save(source).tensors)

    source = folder / "elastic"
    truth = Job(2, 3, zero={"elastic_checkpoint": True}).save(source)
    assert "elastic" in assert_reads(isoshard, source, truth.tensors)
    assert_refuses(isoshard, "learning rate", "reshard", source, folder / "none", "--ranks", 2)


def autotp_with_uneven_slices(isoshard: Isoshard, folder: Path) -> None:
    job = Job(1, 2, model="llama", slices=2)
    truth, source = save(isoshard, folder, job), folder / "saved"
    isoshard("reshard", source, folder / "resharded", "--ranks", 1)
    replace(job, ranks=1).resume(folder / "resharded", truth)
    move(isoshard, source, truth, replace(job, stage=3), Job(3, 2, model="llama"))
    assert_refuses(isoshard, "universal", "reshard", source, folder / "none", "--tp", 4)
    move_by_universal(isoshard, source, truth, Job(2, 1, model="llama", slices=4))


def autotp_with_fused_weights(isoshard: Isoshard, folder: Path) -> None:
    job = Job(3, 1, model="phi3", slices=4)
    truth = save(isoshard, folder, job)
    halved = move(isoshard, folder / "saved", truth, replace(job, stage=2, ranks=2, slices=2))
    assert_reads(isoshard, halved, truth.tensors)


CHECKS: list[Check] = [
    stage3_in_fp32,
    stage2_in_bf16,
    fp16_with_a_loss_scaler,
    sub_groups,
    round_robin_and_alignment,
    bf16_optimizer,
    before_any_step,
    another_optimizer,
    through_other_formats,
    deepspeeds_own_converters,
    partial_checkpoints,
    autotp_with_uneven_slices,
    autotp_with_fused_weights,
]

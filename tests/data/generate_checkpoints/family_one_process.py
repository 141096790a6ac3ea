"""What one process writes: Hugging Face shards, `torch.save` files, and tensor-parallel files."""

import argparse
from collections import OrderedDict

import numpy as np
import tensor_parallel_files
import torch
import transformers
from fixture import Settings, start
from torch import nn
from training import Model, Tensors, record, train

DTYPES = (
    "float64 float16 bfloat16 float8_e4m3fn float8_e5m2 int8 uint8 int16 uint16 int32 int64".split()
)


def hugging_face(settings: Settings) -> None:
    checkpoint = start("hf_sharded")
    model = tensor_parallel_files.llama_model(settings, settings.vocabulary, is_tied=True)
    model.save_pretrained(checkpoint, max_shard_size=f"{settings.shard_kilobytes}KB")
    record(
        checkpoint,
        model.state_dict(),
        format="hf-safetensors",
        tied={"lm_head.weight": "model.embed_tokens.weight"},
        note="the tied head is not stored",
        transformers=transformers.__version__,
    )


def views(settings: Settings) -> None:
    """Tensors that share a storage in every way, and each common element type."""
    base = torch.randn(settings.vocabulary, settings.width)
    tensors = OrderedDict(
        base=base,
        alias=base,
        transposed=base.t(),
        window=base[3:11, 2:9],
        stepped=base[1::3, ::2],
        row=base[5],
        column=base[:, 4],
        expanded=base[2].expand(4, -1),
        diagonal=base.diagonal(),
        unfolded=base[0].unfold(0, 4, 2),
        scalar=base[7, 7],
        empty=base[:0],
        small_view_of_big=torch.randn(999)[500:503],
        parameter=nn.Parameter(torch.randn(3, 5)),
        permuted=torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
    )
    negated = torch.randn(5, dtype=torch.complex64).conj().imag
    tensors |= {name: (torch.rand(3, 5) * 100).to(getattr(torch, name)) for name in DTYPES}
    tensors["bool"] = torch.rand(7) > 0.5
    # PyTorch cannot load the newer types from the older container.
    older = OrderedDict(
        item for item in tensors.items() if not item[0].startswith(("float8", "uint16"))
    )
    cases: list[tuple[str, Tensors, dict[str, int]]] = [
        ("torch_views", tensors, {}),
        ("torch_views_protocol4", tensors, {"pickle_protocol": 4}),
        ("torch_views_legacy", older, {"_use_new_zipfile_serialization": False}),
    ]
    for name, saved, options in cases:
        checkpoint = start(name)
        torch.save(saved, checkpoint / "model.pt", **options)
        record(checkpoint, saved, format="torch-save", options=options)

    checkpoint = start("torch_neg_bit")
    torch.save({"negated": negated}, checkpoint / "model.pt")
    note = "stored bytes have the opposite sign"
    record(checkpoint, {"negated": negated.resolve_neg()}, format="torch-save", note=note)


def training_state(settings: Settings) -> None:
    """A model and its optimizer, among the objects that training scripts save beside them."""
    checkpoint = start("torch_train_state")
    model = Model(settings)
    optimizer = train(model, settings, 0).state_dict()
    state = {
        "model": model.state_dict(),
        "optimizer": optimizer,
        "args": argparse.Namespace(lr=0.01, dtype=torch.bfloat16),
        "numpy_rng": np.random.RandomState(settings.seed).get_state(),
        "best": np.float64(0.5),
        "tags": {1, 2},
        "big": 2**70,
    }
    torch.save(state, checkpoint / "state.pt")
    tensors = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    for number, fields in optimizer["state"].items():
        tensors |= {f"optimizer.state.{number}.{name}": value for name, value in fields.items()}
    record(checkpoint, tensors, format="torch-save")


def generate(settings: Settings) -> None:
    torch.manual_seed(settings.seed + 2)
    hugging_face(settings)
    views(settings)
    training_state(settings)
    tensor_parallel_files.llama(settings)
    tensor_parallel_files.megatron(settings)

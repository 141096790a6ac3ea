//! The names of formats, types and roles, as users type and read them.

use isoshard::checkpoint::{Checkpoint, Format, Role, StoredType};

/// The formats that are written, and their other names.
const FORMATS: [(Format, &[&str]); 12] = [
    (Format::Safetensors, &["safetensor"]),
    (Format::HuggingFace, &["huggingface", "hfsafetensors", "hfsharded", "transformers"]),
    (Format::Torch, &["torchsave", "pytorch", "pt", "pth"]),
    (Format::Dcp, &["torchdcp", "pytorchdcp"]),
    (Format::Zero1, &[]),
    (Format::Zero2, &[]),
    (Format::Zero3, &[]),
    (Format::Universal, &["ucp"]),
    (Format::Llama, &["llamaconsolidated"]),
    (Format::Megatron, &["megatronlm"]),
    (Format::TensorParallel, &["tensorparallel"]),
    (Format::Isoshard, &["native"]),
];

/// `text` without capitals and punctuation, so that `ZeRO-3` is `zero3`.
fn plain(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub(super) fn parse_format(text: &str) -> Result<Format, String> {
    let text = plain(text);
    let name = ["deepspeed", "ds"].iter().find_map(|maker| text.strip_prefix(maker));
    let name = name.unwrap_or(&text);
    let found =
        FORMATS.iter().find(|(format, others)| format.name() == name || others.contains(&name));
    found.map(|&(format, _)| format).ok_or_else(|| {
        format!("expected one of {}", FORMATS.map(|(format, _)| format.name()).join(", "))
    })
}

pub(super) fn parse_dtype(text: &str) -> Result<StoredType, &'static str> {
    match plain(text).trim_start_matches("torch") {
        "bfloat16" | "bf16" => Ok(StoredType::BF16),
        "float16" | "f16" | "fp16" | "half" => Ok(StoredType::F16),
        "float32" | "f32" | "fp32" | "float" => Ok(StoredType::F32),
        "float64" | "f64" | "fp64" | "double" => Ok(StoredType::F64),
        _ => Err("expected one of bfloat16, float16, float32, float64"),
    }
}

/// A role in one word, and the optimizer's name for the tensor if it has one.
pub(super) fn role(role: &Role) -> (&'static str, Option<&str>) {
    match role {
        Role::Weight => ("weight", None),
        Role::Frozen => ("frozen", None),
        Role::Buffer => ("buffer", None),
        Role::Optimizer(field) => ("optimizer", Some(field)),
        _ => ("other", None),
    }
}

/// `zero2 on 3 ranks`.
pub(super) fn format_and_ranks(checkpoint: &Checkpoint) -> String {
    let format = checkpoint.format();
    match (checkpoint.ranks(), checkpoint.tensor_parallel()) {
        (1, 1) => format.to_string(),
        (ranks, 1) => format!("{format} on {ranks} ranks"),
        (1, degree) => format!("{format} on {degree} tensor-parallel ranks"),
        (ranks, degree) => {
            format!("{format} on {ranks} ranks, times {degree} tensor-parallel ranks")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_and_types_are_read_as_people_write_them() {
        let formats = ["ZeRO-3", "deepspeed-zero2", "ds_universal", "hugging-face", "torch.save"];
        let expected =
            [Format::Zero3, Format::Zero2, Format::Universal, Format::HuggingFace, Format::Torch];
        assert_eq!(formats.map(parse_format), expected.map(Ok));
        assert!(["zero", "deepspeed", "orbax", ""].iter().all(|text| parse_format(text).is_err()));
        let types = ["torch.bfloat16", "FP16", "f32", "double"].map(parse_dtype);
        let expected = [StoredType::BF16, StoredType::F16, StoredType::F32, StoredType::F64];
        assert_eq!(types, expected.map(Ok));
    }
}

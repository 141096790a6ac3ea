//! The names of formats, types and roles, as users type and read them.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};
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

/// The types that tensors are cast to, and their other names.
const FLOAT_TYPES: [(StoredType, &[&str]); 4] = [
    (StoredType::BF16, &["bf16"]),
    (StoredType::F16, &["f16", "fp16", "half"]),
    (StoredType::F32, &["f32", "fp32", "float"]),
    (StoredType::F64, &["f64", "fp64", "double"]),
];

/// Reads any of a value's names, and offers only the usual ones to the help and to shells.
#[derive(Clone)]
pub(super) struct Choice<T> {
    usual: Vec<&'static str>,
    find: fn(&str) -> Option<T>,
}

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Choice<T> {
    type Value = T;

    fn parse_ref(&self, of: &Command, flag: Option<&Arg>, text: &OsStr) -> Result<T, clap::Error> {
        let (find, refusal) = (self.find, format!("expected one of {}", self.usual.join(", ")));
        (move |text: &str| find(text).ok_or_else(|| refusal.clone())).parse_ref(of, flag, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.usual.iter().map(PossibleValue::new)))
    }
}

pub(super) fn formats() -> Choice<Format> {
    Choice { usual: FORMATS.map(|(format, _)| format.name()).into(), find: find_format }
}

pub(super) fn float_types() -> Choice<StoredType> {
    Choice { usual: FLOAT_TYPES.map(|(dtype, _)| dtype.name()).into(), find: find_float_type }
}

/// `text` without capitals and punctuation, so that `ZeRO-3` is `zero3`.
fn plain(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn find_format(text: &str) -> Option<Format> {
    let text = plain(text);
    let name = ["deepspeed", "ds"].iter().find_map(|maker| text.strip_prefix(maker));
    find(&FORMATS, Format::name, name.unwrap_or(&text))
}

fn find_float_type(text: &str) -> Option<StoredType> {
    find(&FLOAT_TYPES, StoredType::name, plain(text).trim_start_matches("torch"))
}

fn find<T: Copy>(all: &[(T, &[&str])], usual: fn(T) -> &'static str, name: &str) -> Option<T> {
    let found = all.iter().find(|(value, others)| usual(*value) == name || others.contains(&name));
    found.map(|(value, _)| *value)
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
        assert_eq!(formats.map(find_format), expected.map(Some));
        assert!(["zero", "deepspeed", "orbax", ""].iter().all(|text| find_format(text).is_none()));
        let types = ["torch.bfloat16", "FP16", "f32", "double"].map(find_float_type);
        let expected = [StoredType::BF16, StoredType::F16, StoredType::F32, StoredType::F64];
        assert_eq!(types, expected.map(Some));
    }
}

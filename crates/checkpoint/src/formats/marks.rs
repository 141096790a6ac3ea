//! The file names by which formats of several files are known.

use super::listing::{number, number_between};
use crate::model::Format;

/// The manifest of our own format.
pub(crate) const MANIFEST: &str = "isoshard.json";
/// What precedes and follows the rank in the names of its other files.
pub(crate) const OWN_FILE: (&str, &str) = ("isoshard-", ".safetensors");
/// The rules that we leave beside the tensor-parallel files that we write.
pub(crate) const RULES: &str = "tensor_parallel.json";
/// A Hugging Face model's configuration.
pub(crate) const CONFIG: &str = "config.json";
/// A Llama model's.
pub(crate) const PARAMS: &str = "params.json";
/// The file in each of Megatron's rank folders.
pub(crate) const MEGATRON_FILE: &str = "model_optim_rng.pt";
/// The file that names Megatron's last iteration.
pub(crate) const MEGATRON_LATEST: &str = "latest_checkpointed_iteration.txt";
/// The file that names the last tag of DeepSpeed's ZeRO.
pub(crate) const ZERO_LATEST: &str = "latest";
/// That of its universal checkpoints.
pub(crate) const UNIVERSAL_LATEST: &str = "latest_universal";
/// The ending of a Hugging Face index.
pub(crate) const INDEX: &str = ".index.json";

/// Whether `name` is that of an index, such as `model.safetensors.index.json` or `….index.fp16.json`.
pub(crate) fn is_index(name: &str) -> bool {
    name.ends_with(".json")
        && [".safetensors.index.", ".bin.index."].iter().any(|part| name.contains(part))
}

/// The parts of a name such as `model-00001-of-00003.safetensors`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ShardName<'a> {
    pub(crate) stem: &'a str,
    pub(crate) number: usize,
    pub(crate) count: usize,
    pub(crate) extension: &'a str,
}

impl<'a> ShardName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let (start, rest) = name.rsplit_once("-of-")?;
        let ((stem, digits), (count, extension)) = (start.rsplit_once('-')?, rest.split_once('.')?);
        let (number, count) = (number(digits)?, number(count)?);
        matches!(extension.rsplit('.').next(), Some("safetensors" | "bin")).then_some(ShardName {
            stem,
            number,
            count,
            extension,
        })
    }

    /// Whether the two are files of one model.
    pub(crate) fn is_with(self, other: ShardName) -> bool {
        ShardName { number: other.number, ..self } == other
    }

    /// The rank that wrote it, if it is a file of DCP's.
    pub(crate) fn dcp_rank(self) -> Option<usize> {
        number_between(self.stem, "shard-", "-model")
    }
}

impl std::fmt::Display for ShardName<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ShardName { stem, number, count, extension } = self;
        write!(f, "{stem}-{number:05}-of-{count:05}.{extension}")
    }
}

/// The first word, the number of ranks and the rank in a name such as `model_world_size_4_rank_0.pt`.
pub(crate) fn dtensor_name(name: &str) -> Option<(&str, usize, usize)> {
    let (stem, numbers) = name.strip_suffix(".pt")?.rsplit_once("_world_size_")?;
    let (ranks, rank) = numbers.split_once("_rank_")?;
    Some((stem, number(ranks)?, number(rank)?))
}

/// The format whose folders have a file or a folder of this name. Hugging Face's are told apart by
/// their indexes, and every ZeRO stage is given as the second.
pub(crate) fn format_of(name: &str) -> Option<Format> {
    let is_numbered = |prefix, suffix| number_between(name, prefix, suffix).is_some();
    let is_deepspeed = name.contains("mp_rank_")
        && (name.ends_with("_optim_states.pt") || name.ends_with("_model_states.pt"));
    let is_dtensor = dtensor_name(name).is_some();
    Some(match name {
        MANIFEST => Format::Isoshard,
        _ if is_numbered(OWN_FILE.0, OWN_FILE.1) => Format::Isoshard,
        RULES => Format::TensorParallel,
        ".metadata" => Format::Dcp,
        _ if name.ends_with(".distcp") || is_numbered("__", ".metadata") => Format::Dcp,
        _ if is_deepspeed => Format::Zero2,
        _ if is_dtensor => Format::DTensor,
        _ if is_numbered("consolidated.", ".pth") => Format::Llama,
        _ if is_numbered("mp_rank_", "") => Format::Megatron,
        _ => ShardName::parse(name)?.dcp_rank().map(|_| Format::DcpSafetensors)?,
    })
}

/// The kind of checkpoint that is not read, if only that kind has a file or a folder of this name.
pub(crate) fn refused_kind(name: &str) -> Option<&'static str> {
    const ORBAX: [&str; 4] = ["_METADATA", "_CHECKPOINT_METADATA", "manifest.ocdbt", "_sharding"];
    let is_deepspeed = name.ends_with("model_states.pt") || name.ends_with("optim_states.pt");
    let megatron_ranks = (name.strip_prefix("mp_rank_"))
        .and_then(|ranks| ranks.split('_').map(number).collect::<Option<Vec<_>>>());
    Some(match megatron_ranks.map(|ranks| ranks.len()) {
        Some(2) => "a pipeline- or expert-parallel Megatron checkpoint",
        Some(3) => "a pipeline- and expert-parallel Megatron checkpoint",
        _ if ORBAX.contains(&name) => "an Orbax checkpoint",
        _ if is_deepspeed && name.contains("expert_") => "an expert-parallel DeepSpeed checkpoint",
        _ if is_deepspeed && name.starts_with("expp_") => "an expert-parallel DeepSpeed checkpoint",
        _ if is_deepspeed && name.starts_with("layer_") => {
            "a pipeline-parallel DeepSpeed checkpoint"
        }
        _ if name == "saved_model.pb" || name.contains(".data-00000-of-") => {
            "a TensorFlow checkpoint"
        }
        _ => return None,
    })
}

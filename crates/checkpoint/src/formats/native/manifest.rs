//! The manifest as text: its fields, its versions, and the checksum that ends it.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::runs::Runs;
use crate::error::{error, refuse};
use crate::model::{Role, State, StoredType, checked_bytes};
use crate::{Result, quoted};

/// The version of the numerics contract that this release keeps.
pub(super) const NUMERICS_VERSION: u32 = 1;

const FORMAT: &str = "isoshard";
/// It rises only with a change that would make an older reader wrong. Unknown keys are ignored.
const VERSION: u64 = 1;
pub(super) const LARGEST_MANIFEST: u64 = 256 << 20;
/// What follows the digits of the manifest's own checksum.
const END: &str = "\"\n}\n";
const DIGITS: usize = 8;

#[derive(Debug, Deserialize)]
pub(super) struct Manifest {
    pub(super) numerics: u32,
    pub(super) ranks: usize,
    pub(super) tensor_parallel: usize,
    #[serde(default)]
    pub(super) metadata: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) state: State,
    pub(super) tensors: Vec<Tensor>,
    /// By ascending rank.
    pub(super) files: Vec<File>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Tensor {
    pub(super) name: String,
    #[serde(with = "by_name")]
    pub(super) dtype: StoredType,
    pub(super) shape: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tied_to: Option<String>,
    #[serde(default, skip_serializing_if = "Runs::is_empty")]
    pub(super) shards: Runs,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct File {
    pub(super) rank: usize,
    /// Of all that precedes the data.
    pub(super) header_crc32: String,
    /// The bytes of data for which there is one checksum.
    pub(super) block: u64,
    pub(super) data_crc32: String,
}

mod by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::model::StoredType;
    use crate::quoted;

    pub(super) fn serialize<S: Serializer>(dtype: &StoredType, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(dtype.name())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<StoredType, D::Error> {
        let name = String::deserialize(from)?;
        StoredType::from_name(&name)
            .ok_or_else(|| Error::custom(format_args!("the type {} is unknown", quoted(&name))))
    }
}

/// Checksums end to end, with eight hexadecimal digits each.
pub(super) fn to_hex(checksums: &[u32]) -> String {
    checksums.iter().fold(String::new(), |mut text, checksum| {
        let _ = write!(text, "{checksum:08x}");
        text
    })
}

pub(super) fn from_hex<C: FromIterator<u32>>(text: &str) -> Option<C> {
    let checksum = |digits: &[u8]| {
        let add = |sum: u32, &digit: &u8| Some(sum << 4 | char::from(digit).to_digit(16)?);
        digits.iter().try_fold(0, add).filter(|_| digits.len() == DIGITS)
    };
    text.as_bytes().chunks(DIGITS).map(checksum).collect()
}

impl Manifest {
    /// The text, with a line for each tensor and each file.
    pub(super) fn to_text(&self) -> Result<String> {
        fn json(value: &impl Serialize) -> Result<String> {
            serde_json::to_string(value)
                .map_err(|cause| error!(Unsupported, "the manifest cannot be written: {cause}"))
        }
        fn lines<T: Serialize>(items: &[T]) -> Result<String> {
            let lines = items.iter().map(|item| Ok(format!("\n    {}", json(item)?)));
            Ok(format!("[{}\n  ]", lines.collect::<Result<Vec<_>>>()?.join(",")))
        }
        let fields = [
            ("format", json(&FORMAT)?),
            ("version", json(&VERSION)?),
            ("numerics", json(&self.numerics)?),
            ("ranks", json(&self.ranks)?),
            ("tensor_parallel", json(&self.tensor_parallel)?),
            ("metadata", json(&self.metadata)?),
            ("state", json(&self.state)?),
            ("tensors", lines(&self.tensors)?),
            ("files", lines(&self.files)?),
        ];
        let fields = fields.map(|(key, value)| format!("  \"{key}\": {value},\n")).concat();
        let mut text = format!("{{\n{fields}  \"crc32\": \"");
        text += &(to_hex(&[crc32fast::hash(text.as_bytes())]) + END);
        if text.len() as u64 > LARGEST_MANIFEST {
            let len = text.len();
            refuse!(Unsupported, "a manifest of {len} bytes is over the limit, {LARGEST_MANIFEST}");
        }
        Ok(text)
    }

    pub(super) fn from_text(text: &[u8]) -> Result<Self> {
        // A later version may guard itself in another way.
        check_version(text)?;
        let sealed = text.strip_suffix(END.as_bytes()).and_then(<[u8]>::split_last_chunk::<DIGITS>);
        if sealed.is_none_or(|(body, seal)| to_hex(&[crc32fast::hash(body)]).as_bytes() != seal) {
            refuse!(Format, "the manifest is damaged or was edited: it fails its CRC-32 checksum");
        }
        Manifest::parse(text)
    }

    fn parse(text: &[u8]) -> Result<Self> {
        let manifest: Manifest = serde_json::from_slice(text).map_err(damaged)?;
        let counts = [manifest.ranks, manifest.tensor_parallel];
        if counts.iter().any(|count| !(1..=u32::MAX as usize).contains(count)) {
            refuse!(Format, "{} by {} is not a number of ranks", counts[0], counts[1]);
        }
        if !manifest.files.is_sorted_by(|a, b| a.rank < b.rank) {
            refuse!(Format, "the ranks of the files do not ascend");
        }
        for tensor in &manifest.tensors {
            tensor.check().map_err(|error| error.about(quoted(&tensor.name)))?;
        }
        Ok(manifest)
    }
}

impl Tensor {
    pub(super) fn check(&self) -> Result<()> {
        checked_bytes(&self.shape, self.dtype)?;
        if self.tied_to.is_some() && !self.shards.is_empty() {
            refuse!(Format, "it is tied to another tensor, but has shards of its own");
        }
        self.shards.check()
    }
}

fn damaged(cause: serde_json::Error) -> crate::Error {
    error!(Format, "the manifest is damaged: {}", quoted(&cause.to_string()))
}

fn check_version(text: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        format: String,
        version: u64,
    }
    let Versioned { format, version } = serde_json::from_slice(text).map_err(damaged)?;
    if format != FORMAT {
        refuse!(Format, "this is no manifest of {FORMAT}'s: its format is {}", quoted(&format));
    }
    if version != VERSION {
        refuse!(
            Unsupported,
            "the checkpoint has format version {version}, and this release reads version \
             {VERSION}; a newer isoshard may read it"
        );
    }
    Ok(())
}

/// Checks all that a manifest shows without its files, except its own checksum, which no mutation by
/// a fuzzer would pass.
///
/// # Errors
/// If it is malformed or of another version, or one of its maps is wrong.
pub fn check_manifest(text: &[u8]) -> Result<()> {
    check_version(text)?;
    let Manifest { tensors, files, .. } = Manifest::parse(text)?;
    if files.iter().any(|file| from_hex::<Vec<_>>(&file.data_crc32).is_none()) {
        refuse!(Format, "the checksums of a file are not hexadecimal");
    }
    let mut owners = tensors.iter().filter(|tensor| tensor.tied_to.is_none());
    owners.try_for_each(|tensor| tensor.shards.map(&tensor.shape).map(drop))
}

//! `isoshard verify`: whether a checkpoint is complete and undamaged.

use std::fmt;
use std::path::PathBuf;

use clap::Args;
use isoshard::Error;
use isoshard::checkpoint::{Format, Verified};
use isoshard_core::internal::ByteSize;
use serde_json::{Value, json};

use super::{Reading, names, write_notes};
use crate::failure::Failure;
use crate::report::Report;
use crate::text::{counted, merged};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The checkpoint: a file or a folder
    #[arg(value_name = "CKPT")]
    path: PathBuf,

    /// Also read every tensor, check the checksums and compare the replicas
    #[arg(long)]
    data: bool,

    #[command(flatten)]
    reading: Reading,
}

const EXAMPLES: &str = "\
Examples:
  isoshard verify run/
  isoshard verify run/ --data";

impl Arguments {
    pub(crate) fn run(&self, threads: Option<usize>) -> impl Report + use<> {
        let verify = || {
            let checkpoint =
                self.reading.opening.open(self.reading.options(threads), &self.path)?;
            checkpoint.verify()?;
            Ok(Sound {
                format: checkpoint.format(),
                layout: names::format_and_ranks(&checkpoint),
                tensors: checkpoint.tensors().len(),
                files: checkpoint.files().count(),
                data: self.data.then(|| checkpoint.verify_data()).transpose()?,
                notes: checkpoint.notes().to_vec(),
            })
        };
        Verdict(verify())
    }
}

struct Verdict(Result<Sound, Error>);

struct Sound {
    format: Format,
    layout: String,
    tensors: usize,
    files: usize,
    data: Option<Verified>,
    notes: Vec<String>,
}

impl Report for Verdict {
    fn to_json(&self) -> Value {
        let Ok(sound) = &self.0 else { return json!({ "valid": false }) };
        let structure = json!({
            "valid": true,
            "format": sound.format.name(),
            "tensor_count": sound.tensors,
            "file_count": sound.files,
            "notes": sound.notes,
        });
        let data = sound.data.as_ref().map(|data| {
            json!({ "bytes_checked": data.bytes_checked, "bytes_unchecked": data.bytes_unchecked })
        });
        merged([structure].into_iter().chain(data))
    }

    fn fault(&self) -> Option<Failure> {
        self.0.as_ref().err().map(Failure::new)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(Sound { layout, tensors, files, data, notes, .. }) = &self.0 else {
            return f.write_str("not valid");
        };
        let (tensors, files) = (counted(*tensors, "tensor"), counted(*files, "file"));
        write!(f, "valid: {layout}, with all of {tensors} in {files}")?;
        match data {
            None => write!(f, "\nOnly the headers were read; --data reads the tensors too.")?,
            Some(Verified { bytes_checked, bytes_unchecked, .. }) => {
                write!(f, "\nEvery tensor was read, and no replicas differ.")?;
                if *bytes_checked > 0 {
                    write!(f, "\n{} agree with their checksums.", ByteSize(*bytes_checked))?;
                }
                if *bytes_unchecked > 0 {
                    let size = ByteSize(*bytes_unchecked);
                    write!(f, "\n{size} have no checksum, so damage to them could go unseen.")?;
                }
            }
        }
        write_notes(f, notes)
    }
}

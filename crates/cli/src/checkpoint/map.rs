//! `isoshard map`: validates and prints affine maps, in DeepSpeed's serialised form.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, Subcommand, ValueHint};
use isoshard::checkpoint::{Checkpoint, OpenOptions};
use isoshard::layout::affine::{MapError, MapWriter, StatedMap};
use isoshard_core::internal::{ByteSize, display_path};
use serde_json::{Value, json};

use super::{Opening, reading_headers, shown};
use crate::failure::{Failure, refuse};
use crate::report::{Format, Outcome, Report, unwritable};
use crate::text::{counted, merged};

/// The largest file of maps that is read.
const MOST_BYTES: u64 = 1 << 30;

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

const EXAMPLES: &str = "\
Examples:
  isoshard map export run/ > maps.json
  isoshard map check maps.json";

const CHECK_EXAMPLES: &str = "\
Exits with 1 if a map is wrong.

Examples:
  isoshard map check maps.json
  isoshard map export run/ | isoshard map check /dev/stdin";

const EXPORT_EXAMPLES: &str = "\
Examples:
  isoshard map export run/ > maps.json";

#[derive(Debug, Subcommand)]
enum Action {
    /// Validate the maps in a JSON file, exactly
    #[command(after_help = CHECK_EXAMPLES)]
    Check {
        /// The maps, in DeepSpeed's serialised form
        #[arg(value_name = "F.json", value_hint = ValueHint::FilePath)]
        path: PathBuf,
    },
    /// Print the map of each tensor of a checkpoint, as JSON
    #[command(after_help = EXPORT_EXAMPLES)]
    Export {
        /// The checkpoint: a file or a folder
        #[arg(value_name = "CKPT")]
        path: PathBuf,

        #[command(flatten)]
        opening: Opening,
    },
}

impl Arguments {
    pub(crate) fn run(&self) -> Result<Box<dyn Outcome>, Failure> {
        Ok(match &self.action {
            Action::Check { path } => Box::new(Verdict::of(path)?),
            Action::Export { path, opening } => Box::new(Export::of(path, opening)?),
        })
    }
}

#[derive(Default)]
struct Verdict {
    file: String,
    maps: usize,
    pieces: usize,
    seconds: f64,
    /// The first fault, with the name of its map.
    refusal: Option<(Option<String>, MapError)>,
}

impl Verdict {
    fn of(path: &Path) -> Result<Self, Failure> {
        let file = display_path(path);
        let text = read_text(path).map_err(|failure| failure.about(&file))?;
        let maps = match StatedMap::read_json(&text) {
            Ok(maps) => maps,
            Err(error) => {
                return Ok(Verdict { file, refusal: Some((None, error)), ..Verdict::default() });
            }
        };
        let pieces = maps.iter().flat_map(StatedMap::shards).map(|s| s.pieces.len()).sum();
        let refuse = |map: &StatedMap| {
            map.validate().err().map(|error| (map.name().map(str::to_owned), error))
        };
        let start = Instant::now();
        let refusal = maps.iter().find_map(refuse);
        let seconds = start.elapsed().as_secs_f64();
        Ok(Verdict { file, maps: maps.len(), pieces, seconds, refusal })
    }
}

fn read_text(path: &Path) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    let file = File::open(path)?;
    // A pipe does not know its length.
    if file.metadata()?.len() > MOST_BYTES
        || file.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES
    {
        refuse!("a file of maps may have at most {}", ByteSize(MOST_BYTES));
    }
    String::from_utf8(bytes).map_err(|_| Failure::new("not JSON, nor any other text"))
}

impl Report for Verdict {
    fn to_json(&self) -> Value {
        let verdict = json!({
            "valid": self.refusal.is_none(),
            "seconds": self.seconds,
            "map_count": self.maps,
            "piece_count": self.pieces,
        });
        let refusal = self.refusal.as_ref().map(|(name, error)| {
            let fault = json!({
                "map": name,
                "kind": error.fault().to_string(),
                "rank": error.rank(),
                "pieces": error.pieces(),
                "side": error.address().map(|(side, _)| side.to_string()),
                "address": error.address().map(|(_, address)| address),
            });
            json!({ "fault": fault })
        });
        merged([verdict].into_iter().chain(refusal))
    }

    fn fault(&self) -> Option<Failure> {
        let (name, error) = self.refusal.as_ref()?;
        let failure = name.iter().fold(Failure::new(error), |f, name| f.about(shown(name)));
        Some(failure.about(&self.file))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, error)) = &self.refusal {
            return write!(f, "refused: {}", error.fault());
        }
        let (maps, pieces) = (counted(self.maps, "map"), counted(self.pieces, "piece"));
        write!(f, "valid: {maps} with {pieces}, checked in {:.3} ms", self.seconds * 1e3)
    }
}

/// The maps of a checkpoint. They may be too many to keep, so each is made as it is printed.
struct Export(Checkpoint);

impl Export {
    fn of(path: &Path, opening: &Opening) -> Result<Self, Failure> {
        let _progress = reading_headers();
        let checkpoint = opening.open(OpenOptions::new(), path)?;
        // A map that cannot be written is found now, while nothing has been printed.
        for tensor in checkpoint.tensors() {
            tensor.map()?.located().map_err(|e| Failure::new(e).about(shown(tensor.name())))?;
        }
        Ok(Export(checkpoint))
    }

    fn write(&self) -> Result<(), Failure> {
        let mut writer = MapWriter::new(BufWriter::new(io::stdout().lock())).map_err(unwritable)?;
        for tensor in self.0.tensors() {
            writer.add(tensor.name(), &tensor.map()?).map_err(unwritable)?;
        }
        writer.finish().map(drop).map_err(unwritable)
    }
}

impl Outcome for Export {
    /// The text is JSON already.
    fn print(&self, _: Format) -> Option<Failure> {
        self.write().err()
    }
}

//! Writes maps one at a time, so that those of a large checkpoint are never in memory together.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::{VERSION, escape_pattern};
use crate::affine::{AffineMap, Piece, ShardMap};

/// Writes named maps as one `{version, params}` document of DeepSpeed's, with a line for each map.
#[derive(Debug)]
#[must_use = "the document is not complete until `finish`"]
pub struct MapWriter<W> {
    output: W,
    is_empty: bool,
}

impl<W: Write> MapWriter<W> {
    /// Begins a document. The writes are small, so `output` should be buffered.
    ///
    /// # Errors
    /// If `output` fails.
    pub fn new(mut output: W) -> io::Result<Self> {
        write!(output, "{{\"version\":{VERSION},\"params\":{{")?;
        Ok(MapWriter { output, is_empty: true })
    }

    /// Adds the map of the tensor `name`, as [`AffineMap::located`] gives it.
    ///
    /// # Errors
    /// If `output` fails, or that does.
    pub fn add(&mut self, name: &str, map: &AffineMap) -> io::Result<()> {
        let map = map.located().map_err(io::Error::other)?;
        self.output.write_all(if self.is_empty { b"\n" } else { b",\n" })?;
        self.is_empty = false;
        serde_json::to_writer(&mut self.output, &escape_pattern(name))?;
        self.output.write_all(b":")?;
        let form = MapForm { logical_shape: map.shape(), ranks: map.shards() };
        Ok(serde_json::to_writer(&mut self.output, &form)?)
    }

    /// Ends the document, and gives back the output.
    ///
    /// # Errors
    /// If `output` fails.
    pub fn finish(mut self) -> io::Result<W> {
        self.output.write_all(b"\n}}\n")?;
        self.output.flush()?;
        Ok(self.output)
    }
}

#[derive(Serialize)]
struct MapForm<'a> {
    logical_shape: &'a [usize],
    #[serde(serialize_with = "ranks")]
    ranks: &'a [ShardMap],
}

#[derive(Serialize)]
struct ShardForm<'a> {
    shard_shape: &'a [usize],
    #[serde(serialize_with = "pieces")]
    pieces: &'a [Piece],
}

#[derive(Serialize)]
struct PieceForm<'a> {
    shape: &'a [usize],
    source: (i64, &'a [i64]),
    dest: (i64, &'a [i64]),
    locations: Option<&'a [usize]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<f64>,
}

fn ranks<S: Serializer>(shards: &[ShardMap], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(
        shards.iter().map(|ShardMap { rank, shape, pieces }| {
            (rank, ShardForm { shard_shape: shape, pieces })
        }),
    )
}

fn pieces<S: Serializer>(pieces: &[Piece], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(pieces.iter().map(|piece| PieceForm {
        shape: &piece.shape,
        source: (piece.full.offset, &piece.full.strides),
        dest: (piece.shard.offset, &piece.shard.strides),
        locations: piece.locations.as_deref(),
        scale: Some(piece.scale).filter(|&scale| scale != 1.0),
    }))
}

//! Reads maps, without judging them.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Unexpected, Visitor};

use super::python::quote_bare_words;
use super::{VERSION, unescape_pattern};
use crate::affine::validate::validate;
use crate::affine::{Addresses, AffineMap, MapError, Piece, ShardMap};
use crate::error::text_of;

/// A map as a file states it, which may be wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct StatedMap {
    name: Option<String>,
    shape: Vec<usize>,
    shards: Vec<ShardMap>,
}

impl StatedMap {
    /// Reads DeepSpeed's serialised form: `{version, params}`, either alone or under `affine_map` or
    /// `universal_checkpoint_info`, or one bare `{logical_shape, ranks}`.
    ///
    /// # Errors
    /// If the text is none of these, or is of a later version.
    pub fn read_json(text: &str) -> Result<Vec<StatedMap>, MapError> {
        let document: Document = serde_json::from_str(&quote_bare_words(text))
            .map_err(|error| unreadable(&text_of(&error.to_string()), &error))?;
        document.into_maps()
    }

    /// The name of the tensor, or its pattern if that is more than a name. A bare map has none.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The shape of the full tensor.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The shards, by ascending rank.
    pub fn shards(&self) -> &[ShardMap] {
        &self.shards
    }

    /// Validates the map.
    ///
    /// # Errors
    /// As [`AffineMap::new`].
    pub fn validate(&self) -> Result<(), MapError> {
        validate(&self.shape, &self.shards)
    }

    /// The map, if it is valid.
    ///
    /// # Errors
    /// As [`AffineMap::new`].
    pub fn into_map(self) -> Result<AffineMap, MapError> {
        AffineMap::new(&self.shape, self.shards)
    }

    fn of(name: Option<String>, form: MapForm) -> Self {
        let shard = |(Quotable(rank), form): (Quotable<usize>, ShardForm)| {
            let mut pieces: Vec<_> = form.pieces.into_iter().map(|piece| piece.0).collect();
            // Neighbours mostly have the same locations, and one list then serves for all.
            for at in 1..pieces.len() {
                if pieces[at].locations == pieces[at - 1].locations {
                    pieces[at].locations = pieces[at - 1].locations.clone();
                }
            }
            ShardMap::new(rank, &form.shard_shape, pieces)
        };
        let mut shards: Vec<_> = form.ranks.0.into_iter().map(shard).collect();
        shards.sort_by_key(|shard| shard.rank);
        StatedMap { name, shape: form.logical_shape, shards }
    }
}

/// A long value cuts `cause` short, and must not take the position with it.
fn unreadable(cause: &str, error: &serde_json::Error) -> MapError {
    let position = format!(" at line {} column {}", error.line(), error.column());
    MapError::malformed(format!(
        "not an affine map{position}: {}",
        cause.trim_end_matches(&position)
    ))
}

/// Any of the levels at which a file may begin. Other keys are ignored, as DeepSpeed does.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Document {
    universal_checkpoint_info: Option<Box<Document>>,
    affine_map: Option<Box<Document>>,
    version: Option<f64>,
    params: Option<Entries<String, MapForm>>,
    logical_shape: Option<Vec<usize>>,
    ranks: Option<Ranks>,
}

impl Document {
    fn into_maps(self) -> Result<Vec<StatedMap>, MapError> {
        let inner = self.affine_map.or(self.universal_checkpoint_info);
        let named = |(pattern, form): (String, _)| {
            StatedMap::of(Some(unescape_pattern(&pattern).unwrap_or(pattern)), form)
        };
        let later = self.version.filter(|&version| version > VERSION.into());
        match (inner, self.params, self.logical_shape.zip(self.ranks), later) {
            (Some(inner), None, None, _) => inner.into_maps(),
            (None, _, _, Some(version)) => Err(MapError::malformed(format!(
                "the maps are of version {version}, but only version {VERSION} can be read"
            ))),
            (None, Some(params), None, None) => Ok(params.0.into_iter().map(named).collect()),
            (None, None, Some((logical_shape, ranks)), None) => {
                Ok(vec![StatedMap::of(None, MapForm { logical_shape, ranks })])
            }
            _ => Err(MapError::malformed(
                "not an affine map: it must have just one of `affine_map`, `params`, \
                 or `logical_shape` with `ranks`",
            )),
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `logical_shape` and `ranks`")]
struct MapForm {
    logical_shape: Vec<usize>,
    ranks: Ranks,
}

type Ranks = Entries<Quotable<usize>, ShardForm>;

#[derive(Deserialize)]
#[serde(expecting = "an object with `shard_shape` and `pieces`")]
struct ShardForm {
    shard_shape: Vec<usize>,
    pieces: Vec<ReadPiece>,
}

#[derive(Deserialize)]
#[serde(from = "PieceForm")]
struct ReadPiece(Piece);

#[derive(Deserialize)]
#[serde(expecting = "an object with `shape`, `source` and `dest`")]
struct PieceForm {
    shape: Vec<usize>,
    source: (i64, Vec<i64>),
    dest: (i64, Vec<i64>),
    locations: Option<Vec<Quotable<usize>>>,
    /// A null is refused: it is what some writers make of a NaN.
    #[serde(default = "unscaled")]
    scale: Quotable<f64>,
}

fn unscaled() -> Quotable<f64> {
    Quotable(1.0)
}

impl From<PieceForm> for ReadPiece {
    fn from(PieceForm { shape, source, dest, locations, scale }: PieceForm) -> Self {
        let (full, shard) = (Addresses::new(source.0, &source.1), Addresses::new(dest.0, &dest.1));
        let locations = locations.map(|ranks| ranks.iter().map(|rank| rank.0).collect());
        ReadPiece(Piece { scale: scale.0, locations, ..Piece::new(&shape, full, shard) })
    }
}

/// A number that may be in quotes.
struct Quotable<T>(T);

impl<'de, T: Deserialize<'de> + FromStr> Deserialize<'de> for Quotable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuotableVisitor(PhantomData)).map(Quotable)
    }
}

struct QuotableVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + FromStr> Visitor<'de> for QuotableVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        T::deserialize(de::value::U64Deserializer::new(number))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        T::deserialize(de::value::I64Deserializer::new(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        T::deserialize(de::value::F64Deserializer::new(number))
    }
}

/// The entries of an object, in order. A key that comes twice is kept twice, so that both are checked.
struct Entries<K, V>(Vec<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Entries<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(entry) = object.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

//! AutoTP's cut of each parameter into slices, as its stored affine maps give it.

use std::sync::Arc;

use isoshard_layout::affine::{
    Addresses, AffineMap, Piece, ShardMap, Sizes, escape_pattern, unescape_pattern,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{error, refuse};
use crate::model::{Entry, Layout, Role, Stored, Value, elements};
use crate::{Result, quoted};

/// The key of a model file under which the maps are.
pub(super) const INFO: &str = "universal_checkpoint_info";
const WIDTHS: &str = "sub_param_shard_widths";
const VERSION: i64 = 1;

/// How the parameters are cut into `slices` slices.
#[derive(Debug)]
pub(super) struct Split {
    pub(super) slices: usize,
    maps: FxHashMap<String, Arc<AffineMap>>,
    /// The parameters that AutoTP left whole.
    whole: FxHashSet<String>,
}

impl Split {
    /// A split that cuts nothing. With several slices, it serves only for what is never cut.
    pub(super) fn whole(slices: usize) -> Self {
        Split { slices, maps: Default::default(), whole: Default::default() }
    }

    /// The split that the value under [`INFO`] describes, unless it has no maps. All are validated.
    pub(super) fn stored(info: &Value) -> Result<Option<Self>> {
        let Some(stored) = info.optional::<&Value>("affine_map")? else { return Ok(None) };
        let version = stored.optional("version")?.unwrap_or(VERSION);
        if version != VERSION {
            refuse!(Unsupported, "its affine maps have version {version}, and only 1 is known");
        }
        let (mut maps, mut slices) = (FxHashMap::default(), None);
        for (pattern, map) in stored.field::<&Value>("params")?.named_items::<&Value>()? {
            let Some(key) = unescape_pattern(pattern) else {
                refuse!(Unsupported, "the map's pattern {} is not one name", quoted(pattern));
            };
            let about = |error: crate::Error| error.about(format!("the map of {}", quoted(&key)));
            let map = parse_map(map).map_err(about)?;
            let slices = *slices.get_or_insert(map.shards().len().max(1));
            if !map.shards().iter().map(|shard| shard.rank).eq(0..slices) {
                return Err(about(error!(Format, "its ranks are not the first {slices}")));
            }
            maps.insert(key, Arc::new(map));
        }
        let whole = info.optional::<Vec<&str>>("tp_replicated_parameter_patterns")?;
        let whole = whole.into_iter().flatten().filter_map(unescape_pattern).collect();
        Ok(slices.map(|slices| Split { slices, maps, whole }))
    }

    /// The map of `entry`, or `None` if each slice is all of it.
    fn map(&self, entry: &Entry) -> Result<Option<&Arc<AffineMap>>> {
        let is_cut = match entry.role {
            Role::Weight | Role::Frozen => true,
            Role::Optimizer(_) => !entry.shape.is_empty(),
            _ => false,
        };
        let map = self.maps.get(&entry.key).filter(|_| is_cut);
        if is_cut && map.is_none() && self.slices > 1 && !self.whole.contains(&entry.key) {
            refuse!(
                Unsupported,
                "no affine map says how {} is cut between the {} tensor-parallel ranks",
                quoted(&entry.key),
                self.slices
            );
        }
        Ok(map)
    }

    /// Refuses optimizer state whose parameter is stored times a factor. The moments could be
    /// rescaled, but the learning rate and epsilon would have to be too.
    pub(super) fn refuse_scaled_state(&self, entry: &Entry) -> Result<()> {
        let (Role::Optimizer(_), Some(map)) = (&entry.role, self.maps.get(&entry.key)) else {
            return Ok(());
        };
        let mut pieces = map.shards().iter().flat_map(|shard| &shard.pieces);
        let Some(Piece { scale, .. }) = pieces.find(|piece| piece.scale != 1.0) else {
            return Ok(());
        };
        refuse!(
            Unsupported,
            "{} is stored times {scale}, and optimizer state under a scale cannot be moved",
            quoted(&entry.key)
        );
    }

    /// The shape of one slice of the full tensor `entry`.
    pub(super) fn slice_shape(&self, entry: &Entry, slice: usize) -> Result<Sizes> {
        let Some(map) = self.map(entry)? else { return Ok(entry.shape.clone()) };
        if map.shape() != &entry.shape[..] {
            let (name, shape) = (quoted(&entry.name), &entry.shape[..]);
            refuse!(Format, "{name} has shape {shape:?}, but its map is for {:?}", map.shape());
        }
        Ok(map.shards()[slice].shape.clone())
    }

    /// The shape and the layout of the full tensor `entry`, from those of each of its slices.
    pub(super) fn join(
        &self,
        entry: &Entry,
        mut slices: Vec<(Sizes, Layout)>,
    ) -> Result<(Sizes, Layout)> {
        if self.slices == 1 {
            return Ok(slices.swap_remove(0));
        }
        let whole = || Arc::new(AffineMap::replicated(&slices[0].0, self.slices));
        let outer = self.map(entry)?.map_or_else(whole, Arc::clone);
        for (shard, (shape, _)) in outer.shards().iter().zip(&slices) {
            if elements(&shard.shape) != elements(shape) {
                refuse!(
                    Format,
                    "{} has shape {:?} in mp_rank_{:02}, and should have {:?}",
                    quoted(&entry.name),
                    &shape[..],
                    shard.rank,
                    &shard.shape[..]
                );
            }
        }
        let shape = outer.shape().into();
        let layout = Layout::new(move || {
            let (mut maps, mut views) = (Vec::new(), Vec::new());
            for (_, layout) in &slices {
                let stored = layout.stored()?;
                maps.push(stored.map);
                views.extend(stored.views);
            }
            Ok(Stored { map: outer.compose(&maps).map_err(|why| error!(Format, "{why}"))?, views })
        });
        Ok((shape, layout))
    }

    /// The split that AutoTP makes on `slices` ranks, and `info` as it would then be.
    ///
    /// AutoTP cuts at whole heads or grains, whose size is not stored. But where it cut evenly, each
    /// slice is a whole number of them, and so its cut for a divisor of the ranks is even too.
    pub(super) fn coarsened(&self, slices: usize, info: &Value) -> Result<(Self, Value)> {
        if !self.slices.is_multiple_of(slices) {
            refuse!(Argument, "the files do not store the size of the heads at which AutoTP cuts");
        }
        let widths = info.optional::<&Value>(WIDTHS)?.map(Value::named_items::<&Value>);
        let fused: FxHashMap<_, _> = widths.transpose()?.into_iter().flatten().collect();
        let mut keys: Vec<_> = self.maps.keys().collect();
        keys.sort();
        let (mut maps, mut stated, mut widths) = (FxHashMap::default(), Vec::new(), Vec::new());
        for key in keys {
            let (old, pattern) = (&self.maps[key], escape_pattern(key));
            let is_fused = fused.contains_key(pattern.as_str());
            let map = match even_parts(old).filter(|(_, parts)| is_fused || parts.len() == 1) {
                Some((axis, parts)) => {
                    let table = width_table(&parts, slices);
                    if is_fused {
                        let rows = table.iter().map(|row| Value::list(row.iter().copied()));
                        widths.push((pattern.clone(), Value::list(rows)));
                    }
                    AffineMap::fused(old.shape(), axis, &table)
                        .map_err(|why| error!(Format, "{why}"))?
                }
                None if self.whole.contains(key)
                    && is_same(old, &AffineMap::replicated(old.shape(), self.slices)) =>
                {
                    AffineMap::replicated(old.shape(), slices)
                }
                None => refuse!(Argument, "{} is not cut into equal blocks", quoted(key)),
            };
            stated.push((pattern, state_map(&map, self.whole.contains(key))));
            maps.insert(key.clone(), Arc::new(map));
        }
        let stated = Value::dict([("version", VERSION.into()), ("params", Value::dict(stated))]);
        let widths = Value::dict(widths);
        let items = info.named_items::<&Value>()?.into_iter().map(|(key, value)| match key {
            "affine_map" => (key, stated.clone()),
            WIDTHS => (key, widths.clone()),
            _ => (key, value.clone()),
        });
        Ok((Split { slices, maps, whole: self.whole.clone() }, Value::dict(items)))
    }
}

/// The axis and the lengths along it of the parts of a tensor, if each is cut evenly.
fn even_parts(map: &AffineMap) -> Option<(usize, Vec<usize>)> {
    let (first, slices) = (&map.shards()[0], map.shards().len());
    let axis = map.shape().iter().zip(&first.shape).position(|(full, cut)| full != cut)?;
    let lengths = first.pieces.iter().map(|piece| piece.shape.get(axis)?.checked_mul(slices));
    let parts: Vec<_> = lengths.collect::<Option<_>>()?;
    let even = AffineMap::fused(map.shape(), axis, &width_table(&parts, slices)).ok()?;
    is_same(map, &even).then_some((axis, parts))
}

fn width_table(parts: &[usize], slices: usize) -> Vec<Vec<usize>> {
    parts.iter().map(|len| vec![len / slices; slices]).collect()
}

/// Whether two maps have the same pieces, whatever they say of their locations.
fn is_same(a: &AffineMap, b: &AffineMap) -> bool {
    let bare = |piece: &Piece| {
        let mut piece = piece.clone();
        piece.locations = None;
        piece
    };
    a.shards()
        .iter()
        .zip(b.shards())
        .all(|(a, b)| a.shape == b.shape && a.pieces.iter().map(bare).eq(b.pieces.iter().map(bare)))
}

fn parse_map(map: &Value) -> Result<AffineMap> {
    let mut shards = Vec::new();
    for (rank, shard) in map.field::<&[(Value, Value)]>("ranks")? {
        // A map that has been through JSON has its ranks as text.
        let Some(rank) = rank.as_usize().or_else(|| rank.as_text()?.parse().ok()) else {
            refuse!(Format, "a rank is {}", rank.kind());
        };
        let pieces = shard.field::<&[Value]>("pieces")?.iter().map(parse_piece);
        let pieces = pieces.collect::<Result<_>>()?;
        shards.push(ShardMap::new(rank, &shard.field::<Sizes>("shard_shape")?, pieces));
    }
    AffineMap::new(&map.field::<Sizes>("logical_shape")?, shards)
        .map_err(|why| error!(Format, "{why}"))
}

fn parse_piece(stated: &Value) -> Result<Piece> {
    let side = |key| match stated.field::<&[Value]>(key)? {
        [offset, strides] => Ok(Addresses::new(offset.to()?, &strides.to::<Vec<i64>>()?)),
        _ => refuse!(Format, "a piece's '{key}' is not an offset and strides"),
    };
    let mut piece = Piece::new(&stated.field::<Sizes>("shape")?, side("source")?, side("dest")?);
    piece.scale = stated.optional("scale")?.unwrap_or(1.0);
    piece.locations = stated.optional::<Vec<usize>>("locations")?.map(Arc::from);
    Ok(piece)
}

/// The stored form of a map that has no scale, and either no replicas or nothing else.
fn state_map(map: &AffineMap, is_whole: bool) -> Value {
    let list = |sizes: &[usize]| Value::list(sizes.iter().copied());
    let side = |side: &Addresses| {
        Value::list([side.offset.into(), Value::list(side.strides.iter().copied())])
    };
    let shards = map.shards().iter().map(|shard| {
        let holders = if is_whole { 0..map.shards().len() } else { shard.rank..shard.rank + 1 };
        let pieces = shard.pieces.iter().map(|piece| {
            Value::dict([
                ("shape", list(&piece.shape)),
                ("source", side(&piece.full)),
                ("dest", side(&piece.shard)),
                ("locations", Value::list(holders.clone())),
            ])
        });
        let items = [("shard_shape", list(&shard.shape)), ("pieces", Value::list(pieces))];
        (shard.rank, Value::dict(items))
    });
    Value::dict([("logical_shape", list(map.shape())), ("ranks", Value::dict(shards))])
}

//! Stable sorting along the last axis, whole or in runs that are merged later.
//!
//! Keys become unsigned numbers in the same order. With its position beside each key, no two items are
//! equal, so every algorithm gives the one stable order. A run travels as *records*: a further axis of
//! 32-bit words that holds just what [`Format`] says is needed.

use bytemuck::Pod;

use crate::copy::flattened;
use crate::expression::{Input, Output};
use crate::{DType, Isa, View, ViewMut, copy};

/// What is sorted, and what comes out: the payload if there is one, else the positions if they count,
/// else the keys.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The type of the keys. -0 is less than +0.
    pub keys: DType,
    /// Whether the largest comes first. NaN is last either way.
    pub is_descending: bool,
    /// The bits in a position, or 0 if ties cannot be told apart in the result.
    pub position_bits: u32,
    /// The bytes in an element of the payload, or 0.
    pub payload_size: usize,
}

/// What there is to sort.
#[derive(Debug)]
pub enum Source<'a> {
    /// Keys, perhaps a payload, and the position of the first.
    Elements(&'a Input<'a>, Option<&'a Input<'a>>, usize),
    /// Runs, which together make each lane.
    Records(Vec<View<'a, u32>>),
}

/// Where it goes.
#[derive(Debug)]
pub enum Sink<'a> {
    /// The result.
    Elements(Output<'a>),
    /// A run.
    Records(ViewMut<'a, u32>),
}

/// A key, a position and a payload.
type Item = [u64; 3];

impl Format {
    /// The words in a record.
    pub fn words(self) -> usize {
        self.fields().iter().sum()
    }

    fn fields(self) -> [usize; 3] {
        let position_size = self.position_bits.div_ceil(8) as usize;
        [self.keys.size(), position_size, self.payload_size].map(|size| size.div_ceil(4))
    }

    /// All the bits of a key, and the highest.
    fn masks(self) -> (u64, u64) {
        let all = u64::MAX >> (64 - 8 * self.keys.size());
        (all, all ^ all >> 1)
    }

    #[inline]
    fn encode(self, bits: u64) -> u64 {
        let (all, sign) = self.masks();
        let infinity = match self.keys {
            DType::F16 => 0x7c00,
            DType::BF16 => 0x7f80,
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
            _ => u64::MAX,
        };
        let key = bits ^ self.flips(bits & sign != 0) ^ if self.is_descending { all } else { 0 };
        if bits & !sign > infinity { all } else { key }
    }

    #[inline]
    fn decode(self, key: u64) -> u64 {
        let (all, sign) = self.masks();
        let key = key ^ if self.is_descending { all } else { 0 };
        key ^ self.flips(key & sign == 0)
    }

    /// The bits in which an element differs from its ascending key.
    #[inline]
    fn flips(self, is_negative: bool) -> u64 {
        let (all, sign) = self.masks();
        match self.keys {
            keys if keys.is_float() && is_negative => all,
            keys if keys.is_float() || keys.is_signed() => sign,
            _ => 0,
        }
    }
}

/// Sorts each lane of `source`, passes over the first `skip`, and stores as many as `sink` holds.
///
/// # Panics
/// If the shapes do not fit.
pub fn sort(isa: Isa, format: Format, source: &Source, skip: usize, sink: Sink) {
    let (fields, words) = (format.fields(), format.words());
    let shape = match &sink {
        Sink::Elements(Output::U8(out)) => out.shape(),
        Sink::Elements(Output::U16(out)) => out.shape(),
        Sink::Elements(Output::U32(out)) => out.shape(),
        Sink::Elements(Output::U64(out)) => out.shape(),
        Sink::Records(out) => &out.shape()[..out.shape().len() - 1],
    };
    let (&len, lanes) = shape.split_last().expect("sort: there is no axis");
    let (lanes, kept) = (lanes.iter().product::<usize>(), skip..skip + len);
    if lanes * len == 0 {
        return;
    }
    match sink {
        Sink::Elements(out) => {
            let mut results = Vec::with_capacity(lanes * len);
            source.sort(isa, format, (lanes, kept), |[key, position, payload]| {
                results.push(match fields {
                    [_, 0, 0] => format.decode(key),
                    [_, _, 0] => position,
                    _ => payload,
                });
            });
            match out {
                Output::U8(out) => store(isa, &results, |bits| bits as u8, out),
                Output::U16(out) => store(isa, &results, |bits| bits as u16, out),
                Output::U32(out) => store(isa, &results, |bits| bits as u32, out),
                Output::U64(out) => store(isa, &results, |bits| bits, out),
            }
        }
        Sink::Records(out) => {
            let mut records = Vec::with_capacity(lanes * len * words);
            source.sort(isa, format, (lanes, kept), |item| {
                for (field, words) in item.into_iter().zip(fields) {
                    records.extend((0..words).map(|word| (field >> (32 * word)) as u32));
                }
            });
            copy(isa, &View::new(&records, out.shape()), out);
        }
    }
}

impl Source<'_> {
    /// Emits, lane by lane, the items whose places in the order are `kept`.
    fn sort(
        &self,
        isa: Isa,
        format: Format,
        (lanes, kept): (usize, std::ops::Range<usize>),
        mut emit: impl FnMut(Item),
    ) {
        let (keys, payload, first) = match self {
            Source::Elements(keys, payload, first) => (keys, payload, *first as u64),
            Source::Records(runs) => {
                let runs: Vec<_> = runs.iter().map(|run| flattened(isa, run)).collect();
                let mut items = Vec::new();
                for lane in 0..lanes {
                    let of_lane = runs
                        .iter()
                        .map(|run| &run[lane * run.len() / lanes..][..run.len() / lanes]);
                    let records = of_lane.flat_map(|run| run.chunks_exact(format.words()));
                    items.clear();
                    items.extend(records.map(|record| unpacked(record, format.fields())));
                    // This sort finds the runs, and only merges them.
                    items.sort();
                    items[kept.clone()].iter().copied().for_each(&mut emit);
                }
                return;
            }
        };
        let (mut keys, payload) = (widened(isa, keys), payload.as_ref().map(|x| widened(isa, x)));
        let len = keys.len() / lanes;
        let shift = if format.position_bits == 0 { 0 } else { len.next_power_of_two().ilog2() };
        let mut wide = Vec::new();
        for (lane, keys) in keys.chunks_exact_mut(len).enumerate() {
            let mut emit = |key: u64, at: u64| {
                emit([
                    key,
                    first + at,
                    payload.as_ref().map_or(0, |x| x[lane * len + at as usize]),
                ]);
            };
            if 8 * format.keys.size() as u32 + shift <= u64::BITS {
                let mask = (1 << shift) - 1;
                for (key, at) in keys.iter_mut().zip(0..) {
                    *key = format.encode(*key) << shift | at & mask;
                }
                least(keys, kept.end)[kept.start..].iter().for_each(|x| emit(x >> shift, x & mask));
            } else {
                let both = |(&key, at): (&u64, u128)| u128::from(format.encode(key)) << 64 | at;
                wide.clear();
                wide.extend(keys.iter().zip(0..).map(both));
                let least = &least(&mut wide, kept.end)[kept.start..];
                least.iter().for_each(|&x| emit((x >> 64) as u64, x as u64));
            }
        }
    }
}

/// The `count` least of `items`, in order.
fn least<T: Ord>(items: &mut [T], count: usize) -> &[T] {
    if count < items.len() {
        items.select_nth_unstable(count);
    }
    items[..count].sort_unstable();
    &items[..count]
}

fn unpacked(mut record: &[u32], fields: [usize; 3]) -> Item {
    fields.map(|words| {
        let field = record.split_off(..words).expect("the record has its fields");
        field.iter().rev().fold(0, |high, &word| high << 32 | u64::from(word))
    })
}

fn widened(isa: Isa, input: &Input) -> Vec<u64> {
    match input {
        Input::U8(view) => flattened(isa, view).into_iter().map(u64::from).collect(),
        Input::U16(view) => flattened(isa, view).into_iter().map(u64::from).collect(),
        Input::U32(view) => flattened(isa, view).into_iter().map(u64::from).collect(),
        Input::U64(view) => flattened(isa, view),
        Input::Output => panic!("sort: it does not work in place"),
    }
}

fn store<T: Pod>(isa: Isa, results: &[u64], narrow: impl Fn(u64) -> T, out: ViewMut<T>) {
    let results: Vec<_> = results.iter().copied().map(narrow).collect();
    copy(isa, &View::new(&results, out.shape()), out);
}

/// Batcher's network for `count` runs, as rounds of disjoint pairs. If the first of each pair takes the
/// lower half of both, and only the last run is shorter than the others, the runs end up in order.
pub fn network(count: usize) -> Vec<Vec<(usize, usize)>> {
    let mut rounds = Vec::new();
    for merged in (0..count.next_power_of_two().ilog2()).map(|level| 1_usize << level) {
        for apart in (0..=merged.ilog2()).rev().map(|level| 1_usize << level) {
            let starts = (apart % merged..count).step_by(2 * apart);
            let pairs = starts.flat_map(|start| start..start + apart).map(|low| (low, low + apart));
            let is_wanted = |&(low, high): &(usize, usize)| {
                high < count && low / (2 * merged) == high / (2 * merged)
            };
            rounds.push(pairs.filter(is_wanted).collect());
        }
    }
    rounds.retain(|round: &Vec<_>| !round.is_empty());
    rounds
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_network_sorts_every_sequence_of_zeros_and_ones() {
        for count in 0..=11 {
            let pairs = super::network(count).concat();
            for bits in 0..1_u32 << count {
                let mut values: Vec<_> = (0..count).map(|place| bits >> place & 1).collect();
                for &(low, high) in &pairs {
                    (values[low], values[high]) =
                        (values[low] & values[high], values[low] | values[high]);
                }
                assert!(values.is_sorted(), "{bits:b} of {count}");
            }
        }
    }
}

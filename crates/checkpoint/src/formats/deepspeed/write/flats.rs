//! The flat buffers that a job of a given stage and size makes of its parameters.
//!
//! DeepSpeed loads them by position and compares no names, so they must be exactly these.

use std::sync::Arc;

use isoshard_layout::affine::Sizes;

use super::super::packing::{Buffer, Packing, dealt_order};
use super::job::{Parameter, TrainedGroup};
use super::places::Places;
use crate::error::refuse;
use crate::model::{Entry, StoredType, TensorView, elements};
use crate::torch::Archive;
use crate::{Result, quoted};

/// `parameter_alignment` starts each parameter at a multiple of this many bytes.
const ALIGNMENT: usize = 16;

/// A group of stages 1 and 2, or a sub-group of stage 3, in one slice.
pub(super) struct Flat<'a, 'j> {
    pub(super) group: &'j TrainedGroup<'a>,
    pub(super) parameters: Vec<(&'j Parameter<'a>, Sizes)>,
    /// The padding after each parameter, in stages 1 and 2.
    pub(super) paddings: Vec<usize>,
    pub(super) packing: Arc<Packing>,
}

impl<'a, 'j> Flat<'a, 'j> {
    /// The buffers of each group.
    pub(super) fn all(
        places: &Places<'a, 'j>,
        is_sharded: bool,
        ranks: usize,
    ) -> Result<Vec<Vec<Self>>> {
        let (job, config) = (places.job, places.job.config);
        let flats = |group: &'j TrainedGroup<'a>| {
            let shaped = group.parameters.iter().map(|it| Ok((it, places.shape(it.weight)?)));
            let mut parameters: Vec<_> = shaped.collect::<Result<_>>()?;
            if is_sharded {
                return Flat::sub_groups(group, parameters, config.sub_group, ranks);
            }
            if config.is_dealt {
                parameters =
                    dealt_order(parameters.len(), ranks).map(|it| parameters[it].clone()).collect();
            }
            Ok(vec![Flat::joined(group, parameters, config.is_aligned, ranks)?])
        };
        job.groups.iter().map(flats).collect()
    }

    fn joined(
        group: &'j TrainedGroup<'a>,
        parameters: Vec<(&'j Parameter<'a>, Sizes)>,
        is_aligned: bool,
        ranks: usize,
    ) -> Result<Self> {
        let multiple = if is_aligned { ALIGNMENT / parameters[0].0.compute.size() } else { 1 };
        let lengths = || parameters.iter().map(|(_, shape)| elements(shape));
        let mut paddings: Vec<_> = lengths().map(|len| len.wrapping_neg() % multiple).collect();
        paddings[parameters.len() - 1] = 0;
        let packing =
            Packing::joined(lengths().zip(&paddings).map(|(len, more)| len + more), ranks)?;
        Ok(Flat { group, parameters, paddings, packing: Arc::new(packing) })
    }

    /// A sub-group has one type, and closes once each rank has `size` elements of it.
    fn sub_groups(
        group: &'j TrainedGroup<'a>,
        mut parameters: Vec<(&'j Parameter<'a>, Sizes)>,
        size: usize,
        ranks: usize,
    ) -> Result<Vec<Self>> {
        parameters.sort_by_key(|(parameter, _)| parameter.compute.name());
        let part = |(_, shape): &(_, Sizes)| elements(shape).div_ceil(ranks);
        let mut flats = Vec::new();
        for run in parameters.chunk_by(|a, b| a.0.compute == b.0.compute) {
            let (is_cut, mut held) = (run.iter().map(part).sum::<usize>() > size, 0);
            let mut start = 0;
            for (index, parameter) in run.iter().enumerate() {
                held += part(parameter);
                if (is_cut && held >= size) || index + 1 == run.len() {
                    let parameters = run[start..=index].to_vec();
                    let packing =
                        Packing::even(parameters.iter().map(|it| elements(&it.1)), ranks)?;
                    flats.push(Flat {
                        group,
                        parameters,
                        paddings: Vec::new(),
                        packing: Arc::new(packing),
                    });
                    (start, held) = (index + 1, 0);
                }
            }
        }
        Ok(flats)
    }

    /// A buffer for the weights, and then one for each of the group's fields.
    pub(super) fn buffers(&self, places: &Places<'a, 'j>) -> Result<Vec<Packed<'a>>> {
        let buffer = |field: Option<usize>| {
            let entry = |it: &Parameter<'a>| field.map_or(it.weight, |field| it.state[field]);
            let entries = self.parameters.iter().map(|(it, shape)| (entry(it), shape.clone()));
            Packed::new(places, entries.collect(), &self.packing)
        };
        [None].into_iter().chain((0..self.group.fields.len()).map(Some)).map(buffer).collect()
    }
}

/// A flat buffer whose parts are being laid out, rank by rank.
pub(super) struct Packed<'a> {
    /// Its tensors, and the shapes of their slices.
    pub(super) entries: Vec<(&'a Entry, Sizes)>,
    pub(super) packing: Arc<Packing>,
    buffer: Buffer,
}

impl<'a> Packed<'a> {
    pub(super) fn new(
        places: &Places,
        entries: Vec<(&'a Entry, Sizes)>,
        packing: &Arc<Packing>,
    ) -> Result<Self> {
        let dtype_of = |entry| -> StoredType { places.job.options.dtype_of(entry) };
        let (first, dtype) = (entries[0].0, dtype_of(entries[0].0));
        if let Some((other, _)) = entries.iter().find(|(entry, _)| dtype_of(entry) != dtype) {
            refuse!(
                Argument,
                "{} and {} share a flat buffer, but not a type: --dtype f32 gives them one",
                quoted(&first.name),
                quoted(&other.name)
            );
        }
        Ok(Packed { entries, packing: Arc::clone(packing), buffer: Buffer::new(dtype, packing) })
    }

    /// Adds a storage with the next rank's part.
    pub(super) fn add_part(&mut self, archive: &mut Archive) -> Result<TensorView> {
        let part = archive.tensor(self.buffer.dtype, &[self.packing.part])?;
        self.buffer.push(&part)?;
        Ok(part)
    }

    /// Records the place of each tensor, once all ranks have their parts.
    pub(super) fn finish(self, places: &mut Places<'a, '_>) {
        let buffer = Arc::new(self.buffer);
        for (index, (entry, shape)) in self.entries.into_iter().enumerate() {
            let layout = buffer.layout(index, &shape);
            places.pack(entry, buffer.dtype, shape, layout);
        }
    }
}

//! Native checkpoints of stages 1 to 3.

use super::super::find;
use super::super::rank_file::RankFile;
use super::super::split::{INFO, Split};
use super::flats::{Flat, Packed};
use super::job::Job;
use super::model::write_model_files;
use super::places::{Places, archive, step};
use crate::Result;
use crate::copy::Copier;
use crate::error::{error, refuse};
use crate::formats::WriteOptions;
use crate::formats::marks::ZERO_LATEST;
use crate::io::Output;
use crate::model::{Checkpoint, Format, Value, elements};
use crate::torch::Archive;

/// The most ranks of both kinds together. Each has a file or two.
const MOST_RANKS: usize = 1 << 17;

/// Writes the files that a job of the stage `format` resumes from.
pub(crate) fn write_zero(
    source: &Checkpoint,
    format: Format,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let mut job = Job::new(source, options, &mut output.notes)?;
    let split = choose_split(&mut job, source, &mut output.notes)?;
    let (ranks, is_sharded) = (options.ranks.unwrap_or(source.ranks), format == Format::Zero3);
    if !(1..=MOST_RANKS).contains(&ranks.saturating_mul(split.slices)) {
        refuse!(Argument, "a ZeRO checkpoint is written for 1 to {MOST_RANKS} ranks in all");
    }
    note_assumptions(&mut job, is_sharded, &mut output.notes);

    let mut places = Places::new(&job, &split);
    for slice in 0..split.slices {
        places.slice = slice;
        let flats = Flat::all(&places, is_sharded, ranks)?;
        write_model_files(&mut places, output, &job.tag, &flats, (is_sharded, ranks))?;
        write_optimizer_files(&mut places, output, &flats, format, ranks)?;
    }
    output.file(ZERO_LATEST)?.write(job.tag.as_bytes())?;
    copier.copy(output, &places.finish()?)
}

/// The cut between the tensor-parallel ranks. The job's record of it is made to match.
fn choose_split(job: &mut Job, source: &Checkpoint, notes: &mut Vec<String>) -> Result<Split> {
    let info = find(&job.extras, INFO).cloned();
    let has_maps = info.as_ref().is_some_and(|info| info.get("affine_map").is_some());
    let slices =
        job.options.tensor_parallel.unwrap_or(if has_maps { source.tensor_parallel } else { 1 });
    let (split, info) = match info {
        _ if slices == 1 => {
            if has_maps {
                notes.push(
                    "the parameters are written whole, and AutoTP's maps are left out".into(),
                );
            }
            // ds_to_universal demands this much.
            (Split::whole(1), Value::dict([("universal_checkpoint_version", 0.4)]))
        }
        info => {
            let stored = info.as_ref().map(Split::stored).transpose()?.flatten();
            let cut = match stored.zip(info) {
                Some((split, info)) if split.slices == slices => Ok((split, info)),
                Some((split, info)) => split.coarsened(slices, &info),
                None => Err(error!(Argument, "the source has no maps of AutoTP's")),
            };
            cut.map_err(|why| {
                error!(
                    Argument,
                    "AutoTP's cut for {slices} ranks cannot be derived: {why}; convert to \
                     universal, which it loads at any degree, or use --tp 1"
                )
            })?
        }
    };
    if split.slices > 1 {
        source.entries.iter().try_for_each(|entry| split.refuse_scaled_state(entry))?;
    }
    job.extras.retain(|(key, _)| key != INFO);
    job.extras.push((INFO.to_owned(), info));
    Ok(split)
}

/// Says what the resuming job must be like, and adds what the loader of stage 3 cannot do without.
fn note_assumptions(job: &mut Job, is_sharded: bool, notes: &mut Vec<String>) {
    let config = job.config;
    let layout = if is_sharded {
        format!("sub_group_size {}", config.sub_group)
    } else {
        format!(
            "round_robin_gradients {} and parameter_alignment {}",
            config.is_dealt, config.is_aligned
        )
    };
    if !config.is_stored {
        notes
            .push(format!("the source has no DeepSpeed configuration: the job must have {layout}"));
    } else if !config.is_default(is_sharded) {
        notes.push(format!("the job must keep {layout}"));
    }
    if is_sharded && find(&job.scaler, "loss_scaler").is_none() {
        notes.push(
            "the source has no loss scaler: a fixed scale of 1 is written, as fp32 and bf16 use"
                .into(),
        );
        let state = Value::dict([("cur_scale", Value::from(1.0)), ("dynamic", false.into())]);
        let scaler = Value::instance("deepspeed.runtime.fp16.loss_scaler", "LossScaler", state);
        job.scaler.push(("loss_scaler".into(), scaler));
    }
    for key in ["dynamic_loss_scale", "overflow"] {
        if is_sharded && find(&job.scaler, key).is_none() {
            job.scaler.push((key.into(), false.into()));
        }
    }
}

fn write_optimizer_files<'a, 'j>(
    places: &mut Places<'a, 'j>,
    output: &mut Output,
    groups: &[Vec<Flat<'a, 'j>>],
    format: Format,
    ranks: usize,
) -> Result<()> {
    let (job, slice, is_bf16) = (places.job, places.slice, places.job.is_bf16());
    let counts: Vec<_> = groups.iter().map(Vec::len).collect();
    let flats: Vec<_> = groups.iter().flatten().collect();
    let mut buffers: Vec<_> =
        flats.iter().map(|flat| flat.buffers(places)).collect::<Result<_>>()?;
    let mut mappings: Vec<_> = match format {
        Format::Zero3 => Vec::new(),
        _ => flats.iter().map(|flat| slice_mappings(flat, ranks).into_iter()).collect(),
    };
    let paddings = Value::list(flats.iter().map(|flat| Value::list(flat.paddings.iter().copied())));
    for rank in 0..ranks {
        let mut archive =
            archive(output, &job.tag, &RankFile::Optimizer { slice, rank }.name(is_bf16))?;
        let (mut masters, mut states) = (Vec::new(), Vec::new());
        for (index, (flat, buffers)) in flats.iter().zip(&mut buffers).enumerate() {
            // The weights are saved without the padding at the end, and their state with it.
            let mut master = buffers[0].add_part(&mut archive)?;
            master.shape[0] = flat.packing.used(rank);
            masters.push(master);
            let state = state(places, &mut archive, flat, &mut buffers[1..])?;
            states.extend((!state.is_empty()).then(|| (index, Value::dict(state))));
        }
        let groups = places.param_groups(&mut archive, &counts)?;
        let base = Value::dict([("state", Value::dict(states)), ("param_groups", groups)]);
        let mut items = places.items(&mut archive, &job.scaler)?;
        if format == Format::Zero3 {
            items.extend([
                ("zero_stage", 3.into()),
                ("partition_count", ranks.into()),
                ("optimizer_state_dict", base),
                ("fp32_flat_groups", Value::list(masters)),
            ]);
        } else {
            let tails = flats.iter().map(|flat| flat.packing.part - flat.packing.used(rank));
            let mappings = mappings.iter_mut().flat_map(Iterator::next).map(Value::ordered_dict);
            items.extend([
                ("zero_stage", if format == Format::Zero1 { 1 } else { 2 }.into()),
                ("partition_count", Value::list(flats.iter().map(|_| ranks))),
                ("base_optimizer_state", base),
                ("single_partition_of_fp32_groups", Value::list(masters)),
                ("group_paddings", Value::list(tails)),
                ("param_alignment_paddings", paddings.clone()),
                ("param_slice_mappings", Value::list(mappings)),
                ("ds_version", job.release()),
            ]);
        }
        let items = [("optimizer_state_dict", Value::dict(items)), ("ds_version", job.release())];
        archive.finish(&Value::dict(items))?;
    }
    buffers.into_iter().flatten().for_each(|packed| packed.finish(places));
    Ok(())
}

/// The next rank's state for one flat buffer.
fn state<'a>(
    places: &mut Places<'a, '_>,
    archive: &mut Archive,
    flat: &Flat<'a, '_>,
    buffers: &mut [Packed],
) -> Result<Vec<(&'a str, Value)>> {
    let mut state = Vec::from_iter(step(archive, flat.group)?.map(|step| ("step", step)));
    for (&field, buffer) in flat.group.fields.iter().zip(buffers) {
        state.push((field, buffer.add_part(archive)?.into()));
    }
    for &(field, entry) in &flat.group.scalars {
        let mut scalar = places.copy(archive, entry, places.job.options.dtype_of(entry))?;
        scalar.shape.clear();
        scalar.view.addresses.strides.clear();
        state.push((field, scalar.into()));
    }
    Ok(state)
}

/// For each rank, where its fragments of parameters lie. Only `ds_to_universal` reads this.
fn slice_mappings<'a>(flat: &Flat<'a, '_>, ranks: usize) -> Vec<Vec<(&'a str, Value)>> {
    let mut mappings = vec![Vec::new(); ranks];
    for (index, (parameter, shape)) in flat.parameters.iter().enumerate() {
        for fragment in flat.packing.fragments(index, elements(shape), ranks) {
            let state = Value::dict([("numel", fragment.len), ("start", fragment.start)]);
            let address =
                Value::instance("deepspeed.utils.tensor_fragment", "fragment_address", state);
            mappings[fragment.rank].push((parameter.weight.key.as_str(), address));
        }
    }
    mappings
}

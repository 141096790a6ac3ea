//! Llama's `consolidated.NN.pth` files, beside its `params.json`.

use std::path::Path;

use super::architecture::{Architecture, Tensors};
use super::file_names::FileNames;
use super::gather::RankFiles;
use super::llama_names::{EMBEDDING, Naming, is_frequencies, rules};
use super::megatron_args::Arguments;
use super::ruled::note_losses;
use super::rules::{Rule, Split};
use super::scatter::{Scatter, Surroundings, degree};
use super::translate::{architecture, described_in, model_tensors, naming};
use crate::Result;
use crate::copy::Copier;
use crate::error::refuse;
use crate::formats::WriteOptions;
use crate::formats::companions::{companions, read_json};
use crate::formats::marks::PARAMS;
use crate::io::Output;
use crate::model::{Checkpoint, Entry, Format, Role};

/// Llama 3's vocabulary has 128,256 tokens, and those before it about 32,000.
const LLAMA_3_VOCABULARY: usize = 128_000;

fn file_names() -> FileNames {
    FileNames::new("consolidated.", 2, ".pth", None)
}

pub(crate) fn read(folder: &Path) -> Result<Checkpoint> {
    let params = folder.join(PARAMS);
    let parse =
        || Architecture::from_params(&read_json(&params)?).map_err(|error| error.in_file(&params));
    let model = params.exists().then(parse).transpose()?;
    let files = RankFiles::read(&file_names().find(folder, None)?, None)?;

    // Nothing states the number of ranks, but a rank's share of the query rows shows it.
    let queries = match files.shape_of(".attention.wq.weight") {
        Some(&[rows, columns]) if rows > 0 => Some((rows, columns)),
        _ => None,
    };
    let ranks = queries.and_then(|(rows, columns)| {
        let all =
            model.as_ref().map_or(columns, |model| model.heads.saturating_mul(model.head_width));
        all.is_multiple_of(rows).then_some(all / rows)
    });
    if let (Some(model), Some((_, columns))) = (&model, queries)
        && model.hidden != columns
    {
        let (params, dim) = (crate::display_path(&params), model.hidden);
        refuse!(Format, "{params}: dim is {dim}, but the weights have {columns} columns");
    }
    file_names().find(folder, ranks)?;

    let width = queries.map(|(_, columns)| columns).or(model.as_ref().map(|model| model.hidden));
    let has_whole_rows =
        files.shape_of(EMBEDDING).is_some_and(|shape| shape.last() == width.as_ref());
    let heads = model.as_ref().map(Architecture::attention);
    let mut rules =
        rules(heads, usize::from(!has_whole_rows)).map_err(|error| error.in_file(&params))?;
    if ranks == Some(1) {
        rules.tensors.push(Rule::new("*", Split::Replicated));
    }
    let mut checkpoint =
        files.into_checkpoint(Format::Llama, &rules).map_err(|error| error.in_file(folder))?;
    for entry in checkpoint.entries.iter_mut().filter(|entry| is_frequencies(&entry.name)) {
        entry.role = Role::Buffer;
    }
    checkpoint.companions = companions(folder, &mut checkpoint.storage)?;
    Ok(checkpoint)
}

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let (model, ranks) = (architecture(source)?, degree(source, options)?);
    if Arguments::of(source).is_some_and(|arguments| !arguments.is_llama_like()) {
        refuse!(Argument, "the model's norms, activations or positions are not Llama's");
    }
    model.check_degree(ranks, "Llama's code")?;
    let entries = model_tensors(source, Naming::Llama, &mut output.notes)?;
    let rules = rules(Some(model.attention()), embedding_axis(&entries, source, ranks, output)?)?;
    let scatter = Scatter::new(&entries, &rules, ranks, options)?.evenly("Llama's code")?;
    let placed = scatter.lay_out(output, |rank| file_names().of(rank), &Surroundings::default())?;
    note_losses(source, &source.state.extras, output);

    let params =
        match described_in(source, PARAMS).filter(|_| naming(&source.entries) == Naming::Llama) {
            Some(path) => read_json(&path)?,
            None => model.params(&Tensors(&source.entries))?,
        };
    output.file(PARAMS)?.write(format!("{params:#}\n").as_bytes())?;
    copier.copy(output, &placed)
}

/// The source's own axis if it has one, and otherwise that of the release with such a vocabulary.
fn embedding_axis(
    entries: &[Entry],
    source: &Checkpoint,
    ranks: usize,
    output: &mut Output,
) -> Result<usize> {
    let table = entries.iter().find(|entry| entry.name == EMBEDDING && entry.shape.len() == 2);
    let Some(table) = table.filter(|_| ranks > 1) else { return Ok(0) };
    if source.format == Format::Llama && source.tensor_parallel > 1 {
        return Ok(usize::from(table.layout.stored()?.map.shards()[0].shape[1] != table.shape[1]));
    }
    let (axis, release) = if table.shape[0] >= LLAMA_3_VOCABULARY { (0, 3) } else { (1, 2) };
    output.notes.push(format!(
        "the embedding was split along axis {axis}, as the code of Llama {release} expects"
    ));
    Ok(axis)
}

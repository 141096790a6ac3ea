//! Megatron's `iter_N/mp_rank_NN/model_optim_rng.pt` files.
//!
//! Tensors are read under Hugging Face's names, with fused ones taken apart and the vocabulary's
//! padding left out, since Megatron's own order of rows depends on the number of ranks.

use std::path::Path;

use super::architecture::Tensors;
use super::file_names::FileNames;
use super::gather::{RankFiles, holds_tensors};
use super::llama_names::Naming;
use super::megatron_args::{self, Arguments};
use super::pattern::Pattern;
use super::ruled::note_losses;
use super::rules::{Heads, Part, Rule, Rules, Split};
use super::scatter::{Scatter, Surroundings, degree};
use super::translate::{architecture, model_tensors};
use crate::copy::Copier;
use crate::error::refuse;
use crate::formats::WriteOptions;
use crate::formats::companions::companions;
use crate::formats::listing::parent;
use crate::formats::marks::{MEGATRON_FILE, MEGATRON_LATEST};
use crate::io::Output;
use crate::model::{Checkpoint, Entry, Format, Value};
use crate::{Result, display_path};

const MODEL: &str = "model";
const EMBEDDING: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";
const DEGREE: &str = "tensor_model_parallel_size";
const IMPLEMENTATION: &str = "transformer_impl";
/// Megatron's default for the multiple to which each rank's share of the vocabulary is padded.
const USUAL_MULTIPLE: usize = 128;

fn file_names() -> FileNames {
    FileNames::new("mp_rank_", 2, "", Some(MEGATRON_FILE))
}

/// One of the ways in which Megatron names a model's layers.
struct Dialect {
    /// What precedes the embeddings and the head.
    model: &'static str,
    /// What precedes the layers and the last norm.
    layers: &'static str,
    /// The fused projection, the attention's output, and the MLP's first and second layers.
    linear: [&'static str; 4],
    /// The norms before attention and before the MLP, and the last, up to `weight` or `bias`.
    norms: [&'static str; 3],
}

/// Megatron Core with Transformer Engine, whose linear layers hold the norms before them.
const FUSED_NORMS: Dialect = Dialect {
    model: "",
    layers: "decoder.",
    linear: ["linear_qkv", "linear_proj", "linear_fc1", "linear_fc2"],
    norms: [
        "self_attention.linear_qkv.layer_norm_",
        "mlp.linear_fc1.layer_norm_",
        "final_layernorm.",
    ],
};
const LOCAL_NORMS: Dialect = Dialect {
    norms: ["input_layernorm.", "pre_mlp_layernorm.", "final_layernorm."],
    ..FUSED_NORMS
};
/// The models from before Megatron Core, which are only read.
const LEGACY: Dialect = Dialect {
    model: "language_model.",
    layers: "language_model.encoder.",
    linear: ["query_key_value", "dense", "dense_h_to_4h", "dense_4h_to_h"],
    norms: ["input_layernorm.", "post_attention_layernorm.", "final_layernorm."],
};
const LATE_LEGACY: Dialect =
    Dialect { norms: ["input_norm.", "post_attention_norm.", "final_norm."], ..LEGACY };

/// What decides the rules.
struct Sizes {
    heads: Heads,
    is_gated: bool,
    vocabulary: Option<usize>,
    multiple: Option<usize>,
}

impl Dialect {
    fn rules(&self, sizes: &Sizes) -> Vec<Rule> {
        let Dialect { model, layers, linear: [fused, projection, first, second], norms } = self;
        let named = |stored: String, split, names: &[&str], start: &str, end: &str| Rule {
            names: names.iter().map(|name| Pattern::new(format!("{start}{name}{end}"))).collect(),
            ..Rule::new(stored + end, split)
        };
        let padded = |stored, name| Rule {
            length: sizes.vocabulary,
            multiple: sizes.multiple,
            ..named(stored, Split::Axis(0), &[name], "", "")
        };
        let positions = format!("{model}embedding.position_embeddings.weight");
        let mut rules = vec![
            padded(format!("{model}embedding.word_embeddings.weight"), EMBEDDING),
            padded(format!("{model}output_layer.weight"), HEAD),
            named(positions, Split::Replicated, &["model.embed_positions.weight"], "", ""),
        ];
        let mlp: &[_] =
            if sizes.is_gated { &["mlp.gate_proj.", "mlp.up_proj."] } else { &["mlp.up_proj."] };
        // The bias of a layer that is split by its inputs is added once, after the ranks' sum.
        for (end, by_inputs) in [("weight", Split::Axis(1)), ("bias", Split::Replicated)] {
            let layer = |stored: &str, split, names: &[&str]| {
                named(format!("{layers}layers.*.{stored}"), split, names, "model.layers.*.", end)
            };
            let projections = ["self_attn.q_proj.", "self_attn.k_proj.", "self_attn.v_proj."];
            rules.extend([
                Rule {
                    parts: vec![Part::Query, Part::KeyValue, Part::KeyValue],
                    interleaved: true,
                    ..layer(&format!("self_attention.{fused}."), Split::Axis(0), &projections)
                },
                Rule {
                    parts: vec![Part::Share(1); mlp.len()],
                    ..layer(&format!("mlp.{first}."), Split::Axis(0), mlp)
                },
                layer(&format!("self_attention.{projection}."), by_inputs, &["self_attn.o_proj."]),
                layer(&format!("mlp.{second}."), by_inputs, &["mlp.down_proj."]),
                layer("self_attention.q_layernorm.", Split::Replicated, &["self_attn.q_norm."]),
                layer("self_attention.k_layernorm.", Split::Replicated, &["self_attn.k_norm."]),
                layer(norms[0], Split::Replicated, &["input_layernorm."]),
                layer(norms[1], Split::Replicated, &["post_attention_layernorm."]),
                named(
                    format!("{layers}{}", norms[2]),
                    Split::Replicated,
                    &["model.norm."],
                    "",
                    end,
                ),
            ]);
        }
        rules
    }
}

fn rules(dialects: &[Dialect], sizes: &Sizes) -> Result<Rules> {
    let ignored =
        ["*_extra_state*", "*.inv_freq"].map(|pattern| Rule::new(pattern, Split::Ignored));
    let rules = ignored.into_iter().chain(dialects.iter().flat_map(|dialect| dialect.rules(sizes)));
    Rules::built_in(Some(sizes.heads), rules.collect())
}

pub(crate) fn read(folder: &Path) -> Result<Checkpoint> {
    let paths = file_names().find(folder, None)?;
    let mut files = RankFiles::read(&paths, Some(MODEL))?;
    let Some(mut arguments) = Arguments::among(&files.extras) else {
        refuse!(
            Unsupported,
            "{}: there are no Megatron args to tell the model's sizes, so give rules",
            display_path(&paths[0])
        );
    };
    let in_first = |error: crate::Error| error.in_file(&paths[0]);
    let sizes = sizes_of(&files, &arguments).map_err(in_first)?;
    file_names().find(folder, arguments.count(DEGREE).map_err(in_first)?)?;
    let rules =
        rules(&[FUSED_NORMS, LOCAL_NORMS, LEGACY, LATE_LEGACY], &sizes).map_err(in_first)?;

    if sizes.vocabulary.is_none() {
        files.notes.push("args has no vocab_size, so the vocabulary keeps its padding".into());
    }
    // Without its tensors, the rest of an optimizer's state would only mislead a loader.
    let count = files.extras.len();
    files.extras.retain(|(key, _)| key != "optimizer");
    if files.extras.len() < count || paths[0].with_file_name("distrib_optim.pt").exists() {
        files
            .notes
            .push("the optimizer's state ('optimizer', distrib_optim.pt) was left out".into());
    }
    // The names of the norms are lost in reading, so a writer goes by the arguments.
    let is_local = files.shape_of(".pre_mlp_layernorm.weight").is_some();
    if is_local != (arguments.text(IMPLEMENTATION) == Some("local")) {
        arguments.set(IMPLEMENTATION, if is_local { "local" } else { "transformer_engine" });
        replace(&mut files.extras, megatron_args::KEY, arguments.0.clone());
    }
    let mut checkpoint =
        files.into_checkpoint(Format::Megatron, &rules).map_err(|error| error.in_file(folder))?;
    let find = |name| checkpoint.entries.iter().find(|entry| entry.name == name);
    if let (Some(table), None) = (find(EMBEDDING), find(HEAD))
        && arguments.flag("untie_embeddings_and_output_weights") != Some(true)
    {
        checkpoint.entries.push(table.alias(HEAD));
    }
    if parent(folder).join(MEGATRON_LATEST).exists() {
        checkpoint.companions = companions(parent(folder), &mut checkpoint.storage)?;
    }
    Ok(checkpoint)
}

fn sizes_of(files: &RankFiles, arguments: &Arguments) -> Result<Sizes> {
    for (key, kind) in
        [("pipeline_model_parallel_size", "pipeline"), ("expert_model_parallel_size", "expert")]
    {
        if arguments.count(key)?.is_some_and(|ranks| ranks > 1) {
            refuse!(
                Unsupported,
                "this is a {kind}-parallel Megatron checkpoint, and those are not read"
            );
        }
    }
    let version = files.extras.iter().find(|(key, _)| key == "checkpoint_version");
    if version.and_then(|(_, version)| version.as_float()).is_some_and(|version| version < 2.0) {
        refuse!(
            Unsupported,
            "before checkpoint version 2, attention's rows had another order, which is not read"
        );
    }
    let shapes = |dialect: Dialect| {
        let shape =
            |layer: usize| files.shape_of(&format!(".mlp.{}.weight", dialect.linear[layer]));
        Some((*shape(2)?.first()?, *shape(3)?.last()?))
    };
    // Forks have several flags for a gate, but it always doubles the first layer.
    let is_gated = shapes(FUSED_NORMS)
        .or_else(|| shapes(LEGACY))
        .is_some_and(|(first, second)| first / 2 == second);
    let heads = arguments.architecture()?.attention();
    Ok(Sizes { heads, is_gated, vocabulary: arguments.count("vocab_size")?, multiple: None })
}

fn replace(values: &mut Vec<(String, Value)>, key: &str, value: Value) {
    match values.iter_mut().find(|(name, _)| name == key) {
        Some((_, old)) => *old = value,
        None => values.push((key.into(), value)),
    }
}

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let (model, ranks) = (architecture(source)?, degree(source, options)?);
    model.check_degree(ranks, "Megatron")?;
    let mut entries = model_tensors(source, Naming::HuggingFace, &mut output.notes)?;
    let tensors = Tensors(&entries);
    let own = Arguments::of(source);
    let (mut values, left_out): (Vec<_>, Vec<_>) = source
        .state
        .extras
        .iter()
        .cloned()
        .partition(|(_, value)| own.is_some() && !holds_tensors(value));
    note_losses(source, &left_out, output);
    let mut arguments = own.unwrap_or_else(|| Arguments::describing(&model, &tensors));

    let vocabulary = tensors.vocabulary();
    let multiple =
        vocabulary.map(|vocabulary| padding(&arguments, vocabulary, ranks)).transpose()?;
    let sizes = Sizes {
        heads: model.attention(),
        is_gated: tensors.has("gate_proj.weight"),
        vocabulary,
        multiple,
    };
    let dialect =
        if arguments.text(IMPLEMENTATION) == Some("local") { LOCAL_NORMS } else { FUSED_NORMS };
    let rules = rules(&[dialect], &sizes)?;
    arguments.set(DEGREE, ranks);
    if let Some((vocabulary, multiple)) = vocabulary.zip(multiple) {
        arguments.set("vocab_size", vocabulary);
        arguments.set("padded_vocab_size", vocabulary.next_multiple_of(multiple * ranks));
    }
    if let Some(weight) = tensors.find("q_proj.weight") {
        arguments.set_dtype(options.dtype_of(weight));
    }
    if arguments.flag("use_legacy_models") == Some(true)
        || arguments.flag("use_mcore_models") == Some(false)
    {
        arguments.set("use_legacy_models", false);
        arguments.set("use_mcore_models", true);
        values.retain(|(key, _)| key != MODEL);
        output.notes.push("the layers were given Megatron Core's names".into());
    }
    if tensors.is_tied() && tensors.has(EMBEDDING) {
        arguments.set("untie_embeddings_and_output_weights", false);
        entries.retain(|entry: &Entry| entry.name != HEAD);
    } else if tensors.has(HEAD) {
        arguments.set("untie_embeddings_and_output_weights", true);
    }

    // Megatron takes iteration 0 for no checkpoint at all.
    let iteration =
        values.iter().find(|(key, _)| key == "iteration").and_then(|(_, value)| value.as_usize());
    let iteration = iteration.unwrap_or(0).max(1);
    replace(&mut values, megatron_args::KEY, arguments.0);
    replace(&mut values, "checkpoint_version", 3.0.into());
    replace(&mut values, "iteration", iteration.into());
    let name_of = |rank| format!("iter_{iteration:07}/{}", file_names().of(rank));
    let scatter = Scatter::new(&entries, &rules, ranks, options)?.evenly("Megatron")?;
    let placed = scatter.lay_out(output, name_of, &Surroundings { within: Some(MODEL), values })?;
    output.file(MEGATRON_LATEST)?.write(iteration.to_string().as_bytes())?;
    output.notes.push(
        "the files hold no optimizer and no random states: load them with \
         --no-load-optim and --no-load-rng"
            .into(),
    );
    copier.copy(output, &placed)
}

/// The multiple to which each of `ranks` shares of the vocabulary is padded.
fn padding(arguments: &Arguments, vocabulary: usize, ranks: usize) -> Result<usize> {
    let is_same_degree = arguments.count(DEGREE)? == Some(ranks);
    let kept = arguments
        .count("padded_vocab_size")?
        .filter(|&padded| is_same_degree && padded >= vocabulary);
    let stated = arguments.count("make_vocab_size_divisible_by")?;
    Ok(kept.map(|padded| padded / ranks).or(stated).unwrap_or(USUAL_MULTIPLE))
}

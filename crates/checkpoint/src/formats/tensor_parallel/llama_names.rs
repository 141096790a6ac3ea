//! Llama's tensors: how each is split, and what Hugging Face calls it.

use super::pattern::Pattern;
use super::rules::{Heads, Part, Rule, Rules, Split};
use crate::Result;
use crate::error::{error, refuse};
use crate::model::{Entry, Layout, Stored};

pub(super) const EMBEDDING: &str = "tok_embeddings.weight";

const ROWS: Split = Split::Axis(0);
const COLUMNS: Split = Split::Axis(1);
const PLAIN: Part = Part::Share(1);

/// Llama's name, Hugging Face's, the split, and what lies along its axis.
const TENSORS: [(&str, &str, Split, Part); 12] = [
    (EMBEDDING, "model.embed_tokens.weight", COLUMNS, PLAIN),
    ("norm.weight", "model.norm.weight", Split::Replicated, PLAIN),
    ("output.weight", "lm_head.weight", ROWS, PLAIN),
    ("layers.*.attention.wq.weight", "model.layers.*.self_attn.q_proj.weight", ROWS, Part::Query),
    (
        "layers.*.attention.wk.weight",
        "model.layers.*.self_attn.k_proj.weight",
        ROWS,
        Part::KeyValue,
    ),
    (
        "layers.*.attention.wv.weight",
        "model.layers.*.self_attn.v_proj.weight",
        ROWS,
        Part::KeyValue,
    ),
    (
        "layers.*.attention.wo.weight",
        "model.layers.*.self_attn.o_proj.weight",
        COLUMNS,
        Part::Query,
    ),
    ("layers.*.feed_forward.w1.weight", "model.layers.*.mlp.gate_proj.weight", ROWS, PLAIN),
    ("layers.*.feed_forward.w2.weight", "model.layers.*.mlp.down_proj.weight", COLUMNS, PLAIN),
    ("layers.*.feed_forward.w3.weight", "model.layers.*.mlp.up_proj.weight", ROWS, PLAIN),
    (
        "layers.*.attention_norm.weight",
        "model.layers.*.input_layernorm.weight",
        Split::Replicated,
        PLAIN,
    ),
    (
        "layers.*.ffn_norm.weight",
        "model.layers.*.post_attention_layernorm.weight",
        Split::Replicated,
        PLAIN,
    ),
];

/// Llama's rules. The embedding is split along axis 1 up to Llama 2, and along axis 0 since.
pub(super) fn rules(heads: Option<Heads>, embedding_axis: usize) -> Result<Rules> {
    let rule = |&(name, _, split, part): &(&str, _, _, _)| Rule {
        parts: vec![if heads.is_some() { part } else { PLAIN }],
        ..Rule::new(name, if name == EMBEDDING { Split::Axis(embedding_axis) } else { split })
    };
    let frequencies = Rule::new("*rope.freqs", Split::Replicated);
    Rules::built_in(heads, TENSORS.iter().map(rule).chain([frequencies]).collect())
}

/// Whether a tensor holds rotary frequencies, which every model computes anew.
pub(super) fn is_frequencies(name: &str) -> bool {
    name.ends_with("rope.freqs") || name.ends_with("rotary_emb.inv_freq")
}

/// Whose names and order of rows a tensor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Naming {
    Llama,
    HuggingFace,
}

/// What the other naming calls the tensor that `from` calls `name`.
pub(super) fn renamed(name: &str, from: Naming) -> Option<String> {
    TENSORS.iter().find_map(|&(llama, hub, ..)| {
        let (old, new) = if from == Naming::Llama { (llama, hub) } else { (hub, llama) };
        Some(Pattern::new(new).filled(&Pattern::new(old).captures(name)?))
    })
}

/// `entry` in the other naming. Its name must be one that [`renamed`] knows, or it is kept.
///
/// Rotary embeddings turn pairs of a head's rows. Llama keeps a pair together, and Hugging Face puts
/// all first members before all second ones, so the rows of queries and keys are transposed.
pub(super) fn translated(entry: &Entry, from: Naming, head_width: usize) -> Result<Entry> {
    let rename = |name: &String| renamed(name, from).unwrap_or_else(|| name.clone());
    let key = rename(&entry.key);
    let is_rotated = [".wq.weight", ".wk.weight"]
        .iter()
        .any(|end| key.ends_with(end) || entry.key.ends_with(end));
    let name = entry
        .name
        .strip_suffix(&entry.key)
        .map_or_else(|| entry.name.clone(), |start| format!("{start}{key}"));
    let mut new = Entry { name, key, tied_to: entry.tied_to.as_ref().map(rename), ..entry.clone() };
    if let (true, &[rows, columns]) = (is_rotated, &entry.shape[..]) {
        if head_width == 0 || !head_width.is_multiple_of(2) || !rows.is_multiple_of(head_width) {
            refuse!(Format, "its {rows} rows are not pairs in heads of width {head_width}");
        }
        let within = if from == Naming::Llama { [head_width / 2, 2] } else { [2, head_width / 2] };
        let old = entry.layout.clone();
        new.layout = Layout::new(move || {
            let Stored { map, views } = old.stored()?;
            let map = (map.reshaped(&[rows / head_width, within[0], within[1], columns]))
                .and_then(|map| map.transposed(&[0, 2, 1, 3])?.reshaped(&[rows, columns]))
                .map_err(|cause| error!(Unsupported, "{cause}"))?;
            Ok(Stored { map, views })
        });
    }
    Ok(new)
}

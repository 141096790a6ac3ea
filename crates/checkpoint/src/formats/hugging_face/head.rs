//! The head that `config.json` ties to the embedding, and that files therefore leave out.

use serde_json::Value as Json;

use crate::model::Entry;

pub(super) const HEAD: &str = "lm_head.weight";

/// The embedding that `config` ties [`HEAD`] to, if the head would be loaded under that name and no
/// other. `entries` are the stored tensors.
pub(super) fn owner_of_head<'a>(
    config: &Json,
    entries: impl Iterator<Item = &'a Entry> + Clone,
) -> Option<&'a Entry> {
    const EMBEDDINGS: [&str; 5] = [
        "model.embed_tokens.weight",
        "model.decoder.embed_tokens.weight",
        "transformer.wte.weight",
        "transformer.word_embeddings.weight",
        "backbone.embeddings.weight",
    ];
    // Older releases of transformers tie by default, and leave defaults out of the file.
    let is_tied = config["tie_word_embeddings"].as_bool();
    let has_head = match config["architectures"][0].as_str() {
        Some(class) => ["ForCausalLM", "LMHeadModel"].iter().any(|end| class.ends_with(end)),
        None => is_tied == Some(true),
    };
    let is_head =
        |entry: &Entry| entry.name.starts_with("lm_head.") && entry.name.ends_with(".weight");
    let mut owners = entries.clone().filter(|entry| EMBEDDINGS.contains(&&*entry.name));
    let is_certain = has_head && is_tied != Some(false) && !entries.into_iter().any(is_head);
    owners.next().filter(|owner| is_certain && owner.tied_to.is_none() && owners.next().is_none())
}

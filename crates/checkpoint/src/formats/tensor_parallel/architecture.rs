//! The sizes of a Llama-like model, which three formats each describe in their own words.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::rules::Heads;
use crate::error::{error, refuse};
use crate::model::{Entry, StoredType};
use crate::{Result, quoted};

/// The base of rotary embeddings wherever none is stated.
pub(super) const USUAL_ROPE_BASE: f64 = 10_000.0;

/// A decoder with RMS norms, rotary embeddings and SwiGLU. Its other sizes are those of its tensors.
#[derive(Clone, Debug)]
pub(super) struct Architecture {
    pub(super) layers: usize,
    pub(super) hidden: usize,
    pub(super) heads: usize,
    pub(super) key_value_heads: usize,
    pub(super) head_width: usize,
    pub(super) norm_epsilon: Option<f64>,
    pub(super) rope_base: f64,
    /// The factor by which long wavelengths are stretched, in the manner of Llama 3.1.
    pub(super) rope_factor: Option<f64>,
    pub(super) positions: Option<usize>,
    /// How far back attention reaches, if not all the way.
    pub(super) window: Option<usize>,
}

/// The sizes that a model's tensors show, under Hugging Face's names.
pub(super) struct Tensors<'a>(pub(super) &'a [Entry]);

impl Tensors<'_> {
    pub(super) fn find(&self, ending: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.name.ends_with(ending))
    }

    pub(super) fn has(&self, ending: &str) -> bool {
        self.find(ending).is_some()
    }

    fn rows(&self, ending: &str) -> Option<usize> {
        self.find(ending)?.shape.first().copied()
    }

    pub(super) fn vocabulary(&self) -> Option<usize> {
        self.rows("embed_tokens.weight").or_else(|| self.rows("lm_head.weight"))
    }

    pub(super) fn intermediate(&self) -> Option<usize> {
        self.rows("mlp.up_proj.weight")
    }

    pub(super) fn is_tied(&self) -> bool {
        self.find("lm_head.weight").is_none_or(|head| {
            head.tied_to.is_some()
                || self.find("embed_tokens.weight").is_some_and(|table| table.tied_to.is_some())
        })
    }
}

/// The rest of Llama 3.1's scaling, which neither Llama's files nor Megatron's can vary.
const ROPE_BANDS: [(&str, u32); 3] =
    [("low_freq_factor", 1), ("high_freq_factor", 4), ("original_max_position_embeddings", 8192)];

/// The value of `key`. An `Option` may be absent.
fn field<'a, T: Deserialize<'a>>(json: &'a Json, key: &str) -> Result<T> {
    T::deserialize(&json[key])
        .map_err(|cause| error!(Format, "'{key}' is absent or wrong: {cause}"))
}

impl Architecture {
    /// From Llama's `params.json`.
    pub(super) fn from_params(json: &Json) -> Result<Self> {
        let (hidden, heads): (usize, usize) = (field(json, "dim")?, field(json, "n_heads")?);
        let is_scaled = field::<Option<_>>(json, "use_scaled_rope")? == Some(true);
        // Llama's code fixes the factor at 8.
        let factor = field::<Option<_>>(json, "rope_scaling_factor")?.unwrap_or(8.0);
        Ok(Architecture {
            layers: field(json, "n_layers")?,
            hidden,
            heads,
            key_value_heads: field::<Option<_>>(json, "n_kv_heads")?.unwrap_or(heads),
            head_width: field::<Option<_>>(json, "head_dim")?.unwrap_or(hidden / heads.max(1)),
            norm_epsilon: field(json, "norm_eps")?,
            rope_base: field::<Option<_>>(json, "rope_theta")?.unwrap_or(USUAL_ROPE_BASE),
            rope_factor: is_scaled.then_some(factor),
            positions: field(json, "max_seq_len")?,
            window: field(json, "sliding_window")?,
        })
    }

    /// From Hugging Face's `config.json`. Other models have Llama's names but not its arithmetic.
    pub(super) fn from_config(json: &Json) -> Result<Self> {
        const KINDS: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];
        let kind = json["model_type"].as_str().unwrap_or_default();
        if !KINDS.contains(&kind) {
            let (kind, kinds) = (quoted(kind), KINDS.join(", "));
            refuse!(Unsupported, "model_type is {kind}, and only {kinds} have built-in rules");
        }
        if let Some(other) = json["hidden_act"].as_str().filter(|name| *name != "silu") {
            refuse!(
                Unsupported,
                "hidden_act is {}, and only silu has built-in rules",
                quoted(other)
            );
        }
        let rope = if json["rope_parameters"].is_object() {
            &json["rope_parameters"]
        } else {
            &json["rope_scaling"]
        };
        let has_usual_bands =
            ROPE_BANDS.iter().all(|&(key, value)| rope[key].as_f64() == Some(value.into()));
        let rope_factor = match rope["rope_type"].as_str().or(rope["type"].as_str()) {
            None | Some("default") => None,
            Some("llama3") if has_usual_bands => rope["factor"].as_f64(),
            Some(other) => refuse!(
                Unsupported,
                "this rotary scaling, {}, cannot be carried over",
                quoted(other)
            ),
        };
        let (hidden, heads): (usize, usize) =
            (field(json, "hidden_size")?, field(json, "num_attention_heads")?);
        let rope_base = field::<Option<_>>(rope, "rope_theta")?.or(field(json, "rope_theta")?);
        let has_window = json["use_sliding_window"].as_bool().unwrap_or(kind == "mistral");
        Ok(Architecture {
            layers: field(json, "num_hidden_layers")?,
            hidden,
            heads,
            key_value_heads: field::<Option<_>>(json, "num_key_value_heads")?.unwrap_or(heads),
            head_width: field::<Option<_>>(json, "head_dim")?.unwrap_or(hidden / heads.max(1)),
            norm_epsilon: field::<Option<_>>(json, "rms_norm_eps")?.or(Some(1e-6)),
            rope_base: rope_base.unwrap_or(USUAL_ROPE_BASE),
            rope_factor,
            positions: field(json, "max_position_embeddings")?,
            window: if has_window { field(json, "sliding_window")? } else { None },
        })
    }

    pub(super) fn attention(&self) -> Heads {
        Heads { query: self.heads, key_value: self.key_value_heads, width: Some(self.head_width) }
    }

    /// Refuses a degree that the code of `maker` cannot run at.
    pub(super) fn check_degree(&self, ranks: usize, maker: &str) -> Result<()> {
        let heads = self.key_value_heads;
        if !heads.is_multiple_of(ranks) {
            refuse!(
                Argument,
                "{heads} key-value heads cannot go to {ranks} ranks: {maker} gives each rank an equal \
                 number of its own, and never replicates them. The format tp, with rules, can"
            );
        }
        Ok(())
    }

    /// Llama's `params.json`.
    pub(super) fn params(&self, tensors: &Tensors) -> Result<Json> {
        let Architecture { hidden, heads, head_width, .. } = *self;
        if heads.checked_mul(head_width) != Some(hidden) {
            refuse!(
                Argument,
                "Llama's heads share the width {hidden}, but these {heads} have {head_width} each"
            );
        }
        let mut params = json!({
            "dim": hidden,
            "n_layers": self.layers,
            "n_heads": heads,
            "n_kv_heads": self.key_value_heads,
            "vocab_size": tensors.vocabulary().map_or(json!(-1), Json::from),
            "norm_eps": self.norm_epsilon.unwrap_or(1e-5),
        });
        // Llama's code takes 8/3 of the width, times a multiplier, and rounds that up to a multiple.
        if let Some(intermediate) = tensors.intermediate() {
            let base = hidden.saturating_mul(8) / 3;
            params["multiple_of"] =
                if base.div_ceil(256) == intermediate / 256 && intermediate.is_multiple_of(256) {
                    256
                } else {
                    intermediate
                }
                .into();
            if base > intermediate {
                params["ffn_dim_multiplier"] = (intermediate as f64 / base as f64).into();
            }
        }
        // Each release's code refuses the keys of later ones, so they appear only where they matter.
        let optional = [
            ("rope_theta", (self.rope_base != USUAL_ROPE_BASE).then(|| self.rope_base.into())),
            ("use_scaled_rope", self.rope_factor.map(|_| true.into())),
            (
                "rope_scaling_factor",
                self.rope_factor.filter(|&factor| factor != 8.0).map(Json::from),
            ),
            ("sliding_window", self.window.map(Json::from)),
        ];
        for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            params[key] = value;
        }
        Ok(params)
    }

    /// Hugging Face's `config.json`, if transformers has a class with just these tensors.
    pub(super) fn config(
        &self,
        tensors: &Tensors,
        dtype: StoredType,
        notes: &mut Vec<String>,
    ) -> Option<Json> {
        let has = |ending| tensors.has(ending);
        if !has("gate_proj.weight") || has("norm.bias") || has("embed_positions.weight") {
            return None;
        }
        let biases = (has("q_proj.bias"), has("o_proj.bias"), has("up_proj.bias"));
        let (kind, class) = match (has("q_norm.weight"), biases, self.window) {
            (false, (false, false, false), Some(_)) => ("mistral", "MistralForCausalLM"),
            (false, (true, false, false), None) => ("qwen2", "Qwen2ForCausalLM"),
            (false, (query, output, _), None) if query == output => ("llama", "LlamaForCausalLM"),
            (true, (query, output, false), None) if query == output => {
                ("qwen3", "Qwen3ForCausalLM")
            }
            _ => return None,
        };
        let positions = if self.rope_factor.is_some() { 131_072 } else { 4096 };
        let mut config = json!({
            "architectures": [class],
            "model_type": kind,
            "dtype": dtype.name(),
            "torch_dtype": dtype.name(),
            "vocab_size": tensors.vocabulary()?,
            "hidden_size": self.hidden,
            "intermediate_size": tensors.intermediate()?,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_value_heads,
            "head_dim": self.head_width,
            "hidden_act": "silu",
            "attention_bias": biases.1,
            "mlp_bias": biases.2,
            "rms_norm_eps": self.norm_epsilon.unwrap_or(1e-5),
            "rope_theta": self.rope_base,
            "max_position_embeddings": self.positions.unwrap_or(positions),
            "tie_word_embeddings": tensors.is_tied(),
        });
        if let Some(factor) = self.rope_factor {
            config["rope_scaling"] = json!({ "rope_type": "llama3", "factor": factor });
            ROPE_BANDS.iter().for_each(|&(key, value)| config["rope_scaling"][key] = value.into());
        }
        if let Some(window) = self.window {
            config["sliding_window"] = window.into();
        }
        let assumed = [
            ("max_position_embeddings", self.positions.is_none()),
            ("rms_norm_eps", self.norm_epsilon.is_none()),
            ("rope_scaling", self.rope_factor.is_some()),
        ];
        let assumed = assumed.iter().filter(|(_, is_assumed)| *is_assumed);
        let assumed: String =
            assumed.map(|(key, _)| format!(", and assumes {key} = {}", config[key])).collect();
        notes.push(format!(
            "config.json was made from the source's sizes; it lacks the special tokens' \
             numbers{assumed}"
        ));
        Some(config)
    }
}

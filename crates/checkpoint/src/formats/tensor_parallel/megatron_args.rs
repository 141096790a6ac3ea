//! The command-line arguments that Megatron saves with a model, which are its only description.

use super::architecture::{Architecture, Tensors, USUAL_ROPE_BASE};
use crate::Result;
use crate::model::{Checkpoint, StoredType, Value};

pub(super) const KEY: &str = "args";

/// An `argparse.Namespace`, or a dictionary of the same.
#[derive(Clone, Debug)]
pub(super) struct Arguments(pub(super) Value);

impl Arguments {
    /// Megatron's arguments among `extras`. Other trainers save theirs under the same key.
    pub(super) fn among(extras: &[(String, Value)]) -> Option<Self> {
        let (_, value) = extras.iter().find(|(key, _)| key == KEY)?;
        value.get("tensor_model_parallel_size").map(|_| Arguments(value.clone()))
    }

    pub(super) fn of(source: &Checkpoint) -> Option<Self> {
        Self::among(&source.state.extras)
    }

    /// The arguments of a model that comes from another format.
    pub(super) fn describing(model: &Architecture, tensors: &Tensors) -> Self {
        let items: [(_, Value); _] = [
            ("pipeline_model_parallel_size", 1.into()),
            ("num_layers", model.layers.into()),
            ("hidden_size", model.hidden.into()),
            ("ffn_hidden_size", tensors.intermediate().into()),
            ("num_attention_heads", model.heads.into()),
            ("group_query_attention", (model.key_value_heads != model.heads).into()),
            ("num_query_groups", model.key_value_heads.into()),
            ("kv_channels", model.head_width.into()),
            ("swiglu", true.into()),
            ("normalization", "RMSNorm".into()),
            ("norm_epsilon", model.norm_epsilon.unwrap_or(1e-5).into()),
            ("qk_layernorm", tensors.has("q_norm.weight").into()),
            ("add_bias_linear", tensors.has("o_proj.bias").into()),
            ("add_qkv_bias", tensors.has("q_proj.bias").into()),
            ("position_embedding_type", "rope".into()),
            ("add_position_embedding", false.into()),
            ("rotary_base", model.rope_base.into()),
            ("use_rope_scaling", model.rope_factor.is_some().into()),
            ("rope_scaling_factor", model.rope_factor.unwrap_or(8.0).into()),
            ("max_position_embeddings", model.positions.into()),
            (
                "window_size",
                model.window.map(|window| Value::tuple([window.saturating_sub(1), 0])).into(),
            ),
            ("untie_embeddings_and_output_weights", (!tensors.is_tied()).into()),
        ];
        Arguments(Value::instance("argparse", "Namespace", Value::dict(items)))
    }

    pub(super) fn count(&self, key: &str) -> Result<Option<usize>> {
        self.0.optional(key).map_err(|error| error.about(KEY))
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.0.get(key)?.as_bool()
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_text()
    }

    fn float(&self, key: &str) -> Option<f64> {
        self.0.get(key)?.as_float()
    }

    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        let mut items = self.0.as_items().unwrap_or_default().to_vec();
        match items.iter_mut().find(|(name, _)| name.as_text() == Some(key)) {
            Some((_, old)) => *old = value.into(),
            None => items.push((key.into(), value.into())),
        }
        self.0 = Value::instance("argparse", "Namespace", Value::dict(items));
    }

    pub(super) fn set_dtype(&mut self, dtype: StoredType) {
        self.set("params_dtype", Value::dtype(dtype));
        self.set("bf16", dtype == StoredType::BF16);
        self.set("fp16", dtype == StoredType::F16);
    }

    pub(super) fn architecture(&self) -> Result<Architecture> {
        let required = |key| self.0.field::<usize>(key).map_err(|error| error.about(KEY));
        let (hidden, heads) = (required("hidden_size")?, required("num_attention_heads")?);
        // The number of groups has a default of 1, which means nothing unless this flag is set.
        let groups = self
            .count("num_query_groups")?
            .filter(|_| self.flag("group_query_attention") != Some(false));
        let window = self.0.get("window_size").and_then(|window| window.get_index(0)?.as_usize());
        Ok(Architecture {
            layers: required("num_layers")?,
            hidden,
            heads,
            key_value_heads: groups.unwrap_or(heads),
            head_width: self.count("kv_channels")?.unwrap_or(hidden / heads.max(1)),
            norm_epsilon: self.float("norm_epsilon").or_else(|| self.float("layernorm_epsilon")),
            rope_base: self.float("rotary_base").unwrap_or(USUAL_ROPE_BASE),
            rope_factor: (self.flag("use_rope_scaling") == Some(true))
                .then(|| self.float("rope_scaling_factor").unwrap_or(8.0)),
            positions: self.count("max_position_embeddings")?,
            window: window.map(|before| before.saturating_add(1)),
        })
    }

    /// Whether nothing here says that the model computes otherwise than Llama.
    pub(super) fn is_llama_like(&self) -> bool {
        const DEPARTURES: [&str; 5] = [
            "apply_layernorm_1p",
            "layernorm_zero_centered_gamma",
            "apply_residual_connection_post_layernorm",
            "rotary_interleaved",
            "quick_geglu",
        ];
        let is = |key, wanted| self.text(key).is_none_or(|text| text == wanted);
        DEPARTURES.iter().all(|key| self.flag(key) != Some(true))
            && self.flag("swiglu") != Some(false)
            && is("normalization", "RMSNorm")
            && is("position_embedding_type", "rope")
            && self.float("rotary_percent").is_none_or(|share| share == 1.0)
            && self.float("rotary_seq_len_interpolation_factor").is_none()
    }
}

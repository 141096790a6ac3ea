//! What Hugging Face's `config.json` says of a model, with transformers' defaults for what it omits.

use anyhow::{Result, bail, ensure};
use isoshard::nn::Activation;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Sizes;

/// The most layers, and the most indices of any axis.
const MOST_LAYERS: usize = 1 << 10;
const LONGEST_AXIS: usize = 1 << 24;

/// The configuration of either architecture.
#[derive(Clone, Debug, PartialEq)]
pub enum Config {
    /// Of `model_type` `gpt2`.
    Gpt2(Gpt2Config),
    /// Of `model_type` `llama`.
    Llama(LlamaConfig),
}

impl Config {
    /// The configuration that `json` states.
    ///
    /// # Errors
    /// If it is of another architecture, or has a setting that cannot be followed.
    pub fn new(json: &Value) -> Result<Self> {
        ensure!(json["quantization_config"].is_null(), "quantized models are not supported");
        match json["model_type"].as_str() {
            Some("gpt2") => Gpt2Config::new(json).map(Config::Gpt2),
            Some("llama") => LlamaConfig::new(json).map(Config::Llama),
            Some(other) => {
                bail!("the architecture {other:?} is not supported, only gpt2 and llama")
            }
            None => bail!("it has no model_type, so it is not a model of transformers"),
        }
    }

    /// The sizes of its model.
    pub fn sizes(&self) -> Sizes {
        match self {
            Config::Gpt2(config) => config.sizes(),
            Config::Llama(config) => config.sizes(),
        }
    }
}

/// The settings of [`Gpt2`](super::gpt2::Gpt2).
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Gpt2Config {
    vocab_size: usize,
    n_positions: usize,
    n_layer: usize,
    #[serde(rename = "n_head")]
    heads: usize,
    #[serde(rename = "n_embd")]
    pub(super) features: usize,
    n_inner: Option<usize>,
    #[serde(rename = "activation_function", deserialize_with = "activation")]
    pub(super) activation: Activation,
    #[serde(rename = "layer_norm_epsilon")]
    pub(super) epsilon: f64,
    #[serde(rename = "embd_pdrop")]
    pub(super) embedding_dropout: f64,
    #[serde(rename = "attn_pdrop")]
    pub(super) attention_dropout: f64,
    #[serde(rename = "resid_pdrop")]
    pub(super) residual_dropout: f64,
    #[serde(rename = "tie_word_embeddings")]
    pub(super) is_tied: bool,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    add_cross_attention: bool,
}

impl Default for Gpt2Config {
    fn default() -> Self {
        Gpt2Config {
            vocab_size: 50257,
            n_positions: 1024,
            n_layer: 12,
            heads: 12,
            features: 768,
            n_inner: None,
            activation: Activation::Gelu,
            epsilon: 1e-5,
            embedding_dropout: 0.1,
            attention_dropout: 0.1,
            residual_dropout: 0.1,
            is_tied: true,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            add_cross_attention: false,
        }
    }
}

impl Gpt2Config {
    fn new(json: &Value) -> Result<Self> {
        // transformers also takes the names that other models use, and prefers them.
        let mut json = json.clone();
        for (own, common) in [
            ("n_embd", "hidden_size"),
            ("n_head", "num_attention_heads"),
            ("n_layer", "num_hidden_layers"),
            ("n_positions", "max_position_embeddings"),
        ] {
            if let Some(value) = json.get(common).cloned() {
                json[own] = value;
            }
        }
        let it @ Gpt2Config { features, heads, .. } = Self::deserialize(json)?;
        ensure!(!it.add_cross_attention, "cross-attention is not supported");
        ensure!(
            heads > 0 && features % heads == 0,
            "{heads} heads cannot share {features} features"
        );
        check_sizes(it.sizes(), &[features, it.units()])?;
        check_dropouts(&[it.embedding_dropout, it.attention_dropout, it.residual_dropout])?;
        Ok(it)
    }

    pub(super) fn sizes(&self) -> Sizes {
        let &Gpt2Config { n_positions: context, vocab_size: vocabulary, heads, .. } = self;
        Sizes { context, vocabulary, layers: self.n_layer, heads, width: self.features / heads }
    }

    pub(super) fn units(&self) -> usize {
        self.n_inner.unwrap_or(self.features.saturating_mul(4))
    }

    /// What the attention scores of a layer are divided by.
    pub(super) fn divisor(&self, layer: usize) -> f32 {
        let width = if self.scale_attn_weights { self.sizes().width } else { 1 };
        let depth = if self.scale_attn_by_inverse_layer_idx { layer + 1 } else { 1 };
        (width as f32).sqrt() * depth as f32
    }
}

/// The settings of [`Llama`](super::llama::Llama).
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct LlamaConfig {
    vocab_size: usize,
    max_position_embeddings: usize,
    num_hidden_layers: usize,
    #[serde(rename = "num_attention_heads")]
    pub(super) query_heads: usize,
    #[serde(rename = "num_key_value_heads")]
    key_heads: Option<usize>,
    head_dim: Option<usize>,
    #[serde(rename = "hidden_size")]
    pub(super) features: usize,
    #[serde(rename = "intermediate_size")]
    pub(super) units: usize,
    #[serde(rename = "hidden_act", deserialize_with = "activation")]
    pub(super) activation: Activation,
    #[serde(rename = "rms_norm_eps")]
    pub(super) epsilon: f64,
    pub(super) attention_dropout: f64,
    pub(super) attention_bias: bool,
    pub(super) mlp_bias: bool,
    #[serde(rename = "tie_word_embeddings")]
    pub(super) is_tied: bool,
    rope_theta: f64,
    rope_scaling: Option<Box<Rope>>,
    /// Where transformers 5 has the last two.
    rope_parameters: Option<Box<Rope>>,
}

impl Default for LlamaConfig {
    fn default() -> Self {
        LlamaConfig {
            vocab_size: 32000,
            max_position_embeddings: 2048,
            num_hidden_layers: 32,
            query_heads: 32,
            key_heads: None,
            head_dim: None,
            features: 4096,
            units: 11008,
            activation: Activation::Silu,
            epsilon: 1e-6,
            attention_dropout: 0.0,
            attention_bias: false,
            mlp_bias: false,
            is_tied: false,
            rope_theta: 10_000.0,
            rope_scaling: None,
            rope_parameters: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Rope {
    rope_theta: Option<f64>,
    rope_type: Option<String>,
    /// The older name of `rope_type`.
    r#type: Option<String>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

/// How rotations are slowed to serve a longer context than they were first trained for.
pub(super) enum Stretch {
    None,
    Linear {
        factor: f64,
    },
    /// Pairs that turned fewer than `slow` times in the first `context` are slowed, and those that turned
    /// more than `fast` times are not.
    Llama3 {
        factor: f64,
        slow: f64,
        fast: f64,
        context: f64,
    },
}

impl LlamaConfig {
    fn new(json: &Value) -> Result<Self> {
        let it = Self::deserialize(json)?;
        let (queries, keys) = (it.query_heads, it.key_heads.unwrap_or(it.query_heads));
        ensure!(
            queries > 0 && queries.is_multiple_of(keys),
            "{queries} query heads cannot share {keys} key-value heads"
        );
        let width = it.sizes().width;
        ensure!(width % 2 == 0, "rotary positions need heads of even size, not {width}");
        check_sizes(it.sizes(), &[it.features, it.units, queries.saturating_mul(width)])?;
        check_dropouts(&[it.attention_dropout])?;
        it.try_stretch()?;
        Ok(it)
    }

    pub(super) fn sizes(&self) -> Sizes {
        Sizes {
            context: self.max_position_embeddings,
            vocabulary: self.vocab_size,
            layers: self.num_hidden_layers,
            heads: self.key_heads.unwrap_or(self.query_heads),
            width: self.head_dim.unwrap_or(self.features / self.query_heads),
        }
    }

    fn rope(&self) -> Option<&Rope> {
        self.rope_scaling.as_deref().or(self.rope_parameters.as_deref())
    }

    pub(super) fn base(&self) -> f64 {
        self.rope().and_then(|rope| rope.rope_theta).unwrap_or(self.rope_theta)
    }

    pub(super) fn stretch(&self) -> Stretch {
        self.try_stretch().expect("`Config::new` has checked it")
    }

    fn try_stretch(&self) -> Result<Stretch> {
        let Some(rope) = self.rope() else { return Ok(Stretch::None) };
        let kind = rope.rope_type.as_deref().or(rope.r#type.as_deref()).unwrap_or("default");
        let context = rope.original_max_position_embeddings;
        Ok(match (kind, rope.factor, rope.low_freq_factor, rope.high_freq_factor, context) {
            ("default", ..) => Stretch::None,
            ("linear", Some(factor), ..) => Stretch::Linear { factor },
            ("llama3", Some(factor), Some(slow), Some(fast), Some(context)) => {
                Stretch::Llama3 { factor, slow, fast, context }
            }
            ("linear" | "llama3", ..) => bail!("its rotary scaling {kind:?} lacks a factor"),
            _ => bail!("the rotary scaling {kind:?} is not supported, only linear and llama3"),
        })
    }
}

fn check_sizes(Sizes { context, vocabulary, layers, .. }: Sizes, others: &[usize]) -> Result<()> {
    ensure!((1..=MOST_LAYERS).contains(&layers), "it has {layers} layers, not 1 to {MOST_LAYERS}");
    for size in [context, vocabulary].iter().chain(others) {
        ensure!(
            (1..=LONGEST_AXIS).contains(size),
            "the size {size} is not from 1 to {LONGEST_AXIS}"
        );
    }
    Ok(())
}

fn check_dropouts(rates: &[f64]) -> Result<()> {
    ensure!(rates.iter().all(|rate| (0.0..=1.0).contains(rate)), "a dropout is not from 0 to 1");
    Ok(())
}

fn activation<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Activation, D::Error> {
    Ok(match &*String::deserialize(deserializer)? {
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::Gelu,
        "gelu" | "gelu_python" => Activation::GeluErf,
        "relu" => Activation::Relu,
        "silu" | "swish" => Activation::Silu,
        "tanh" => Activation::Tanh,
        other => {
            return Err(D::Error::custom(format!("the activation {other:?} is not supported")));
        }
    })
}

//! Llama, from "LLaMA: Open and Efficient Foundation Language Models" (Touvron et al., 2023), with
//! grouped-query attention.
//!
//! It is split as [GPT-2](super::gpt2) is; a group of queries stays with its keys. The weights have the
//! type `T`, and all arithmetic is in `f32`. Under `jit` a product widens its weights as it reads them.

use isoshard::Key;
use isoshard::nn::{Embedding, Linear, RmsNorm};
use isoshard::prelude::*;

use super::Matrix::{Plain, Transposed};
use super::config::LlamaConfig;
use super::rotary::Rotary;
use super::{LanguageModel, Names, Pass, Sizes};
use crate::axes::*;

/// The model. It is stored with `Embed` split too, and gathers each weight when it needs it.
#[derive(Clone, Debug, Tree)]
pub struct Llama<T: Float = f32, E: Named<Embed> = Stored> {
    words: Embedding<Words, E, T>,
    blocks: Vec<Block<T, E>>,
    norm: RmsNorm<E, T>,
    /// Small models use `words` again instead.
    head: Option<Embedding<Words, E, T>>,
    #[tree(constant)]
    config: LlamaConfig,
}

#[derive(Clone, Debug, Tree)]
struct Block<T: Float, E: Named<Embed>> {
    attention_norm: RmsNorm<E, T>,
    query: Linear<E, (Heads, Group, Dim), T>,
    key: Linear<E, (Heads, Dim), T>,
    value: Linear<E, (Heads, Dim), T>,
    output: Linear<(Heads, Group, Dim), E, T>,
    mlp_norm: RmsNorm<E, T>,
    gate: Linear<E, Units, T>,
    up: Linear<E, Units, T>,
    down: Linear<Units, E, T>,
}

impl<T: Float> Block<T, Embed> {
    fn attention(&self, x: &Stream, rotary: &Rotary, dropout: f64, pass: &mut Pass) -> Stream {
        let x = &self.attention_norm.cast().apply(x);
        let queries = rotary.apply(&self.query.cast().apply(x));
        let keys = pass.recall(&rotary.apply(&self.key.cast().apply(x)));
        let values = pass.recall(&self.value.cast().apply(x));
        let scores = queries.dot(&keys, Dim) / (keys.size(Dim) as f32).sqrt();
        let weights = pass.is_visible.select(scores, f32::NEG_INFINITY).softmax(Past);
        self.output.cast().apply(&pass.dropout(weights, dropout).dot(&values, Past))
    }

    fn mlp(&self, x: &Stream, config: &LlamaConfig) -> Stream {
        let x = &self.mlp_norm.cast().apply(x);
        let gate = config.activation.apply(&self.gate.cast().apply(x));
        self.down.cast().apply(&(gate * self.up.cast().apply(x)))
    }
}

impl<T: Float> LanguageModel for Llama<T> {
    type Config = LlamaConfig;

    fn features(&self, tokens: &Tokens, pass: &mut Pass) -> Stream {
        let Llama { words, blocks, norm, config, .. } = self.unshard(Embed);
        let rotary = Rotary::new(&config, &pass.positions);
        let mut x = words.apply(tokens).cast();
        for block in &blocks {
            x = block.attention(&x, &rotary, config.attention_dropout, pass) + x;
            x = block.mlp(&x, &config) + x;
        }
        norm.cast().apply(&x)
    }

    fn logits(&self, features: &Stream) -> Logits {
        self.head.as_ref().unwrap_or(&self.words).unshard(Embed).cast().logits(features)
    }

    fn sizes(&self) -> Sizes {
        self.config.sizes()
    }

    fn new(config: &LlamaConfig, key: &Key, Meshes { weights: mesh, .. }: &Meshes) -> Self {
        let sizes = config.sizes();
        let embed = &mesh.layout(Embed.over(Store).of(config.features));
        let words = &mesh.layout(Vocab.over(Model).of(sizes.vocabulary));
        let units = &mesh.layout(Hidden.over(Model).of(config.units));
        let (head, dim) = (Head.over(Model).of(sizes.heads), Dim.of(sizes.width));
        let heads = &mesh.layout((head, dim));
        let groups = &mesh.layout((head, Group.of(config.query_heads / sizes.heads), dim));
        let norm = || RmsNorm { epsilon: config.epsilon, ..RmsNorm::new(embed) }.cast();
        macro_rules! linear {
            ($key:expr, $inputs:expr => $outputs:expr, $has_bias:ident) => {{
                let layer = Linear::new($key, $inputs, $outputs).cast();
                if config.$has_bias { layer } else { layer.without_bias() }
            }};
        }
        let block = |key: &Key| {
            let [query, key, value, output, gate, up, down] = key.split_array();
            Block {
                attention_norm: norm(),
                query: linear!(query, embed => groups, attention_bias),
                key: linear!(key, embed => heads, attention_bias),
                value: linear!(value, embed => heads, attention_bias),
                output: linear!(output, groups => embed, attention_bias),
                mlp_norm: norm(),
                gate: linear!(gate, embed => units, mlp_bias),
                up: linear!(up, embed => units, mlp_bias),
                down: linear!(down, units => embed, mlp_bias),
            }
        };
        Llama {
            words: Embedding::new(key.fold_in(0), words, embed).cast(),
            blocks: key.fold_in(1).split(sizes.layers).iter().map(block).collect(),
            norm: norm(),
            head: (!config.is_tied).then(|| Embedding::new(key.fold_in(2), words, embed).cast()),
            config: config.clone(),
        }
    }

    const NAMES: Names = Names {
        prefix: "model.",
        blocks: "layers",
        layers: &[
            ("words", "embed_tokens", Plain),
            ("attention_norm", "input_layernorm", Plain),
            ("query", "self_attn.q_proj", Transposed(1)),
            ("key", "self_attn.k_proj", Transposed(1)),
            ("value", "self_attn.v_proj", Transposed(1)),
            ("output", "self_attn.o_proj", Transposed(3)),
            ("mlp_norm", "post_attention_layernorm", Plain),
            ("gate", "mlp.gate_proj", Transposed(1)),
            ("up", "mlp.up_proj", Transposed(1)),
            ("down", "mlp.down_proj", Transposed(1)),
            ("norm", "norm", Plain),
        ],
        unused: &[".rotary_emb.inv_freq"],
    };
}

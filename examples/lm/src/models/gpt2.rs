//! GPT-2, from "Language Models are Unsupervised Multitask Learners" (Radford et al., 2019).
//!
//! The types say how it is split. Each device has some heads, some hidden units and some words, so a
//! block communicates twice: where `output` and `down` contract a split axis.

use isoshard::Key;
use isoshard::nn::{Embedding, LayerNorm, Linear};
use isoshard::prelude::*;

use super::Matrix::{Plain, Straight};
use super::config::Gpt2Config;
use super::{LanguageModel, Names, Pass, Sizes};
use crate::axes::*;

/// The model. It is stored with `Embed` split too, and gathers each weight when it needs it.
#[derive(Clone, Debug, Tree)]
pub struct Gpt2<E: Named<Embed> = Stored> {
    words: Embedding<Words, E>,
    positions: Embedding<Context, E>,
    blocks: Vec<Block<E>>,
    norm: LayerNorm<E>,
    /// Most models use `words` again instead.
    head: Option<Embedding<Words, E>>,
    #[tree(constant)]
    config: Gpt2Config,
}

#[derive(Clone, Debug, Tree)]
struct Block<E: Named<Embed>> {
    attention_norm: LayerNorm<E>,
    input: Linear<E, (Part, Heads, Dim)>,
    output: Linear<(Heads, Dim), E>,
    mlp_norm: LayerNorm<E>,
    up: Linear<E, Units>,
    down: Linear<Units, E>,
}

impl Block<Embed> {
    fn attention(&self, x: &Stream, divisor: f32, dropout: f64, pass: &mut Pass) -> Stream {
        let parts = self.input.apply(&self.attention_norm.apply(x)).unstack(Part);
        let (queries, keys, values) = (&parts[0], pass.recall(&parts[1]), pass.recall(&parts[2]));
        let scores = queries.dot(&keys, Dim) / divisor;
        let weights = pass.is_visible.select(scores, f32::NEG_INFINITY).softmax(Past);
        self.output.apply(&pass.dropout(weights, dropout).dot(&values, Past))
    }

    fn mlp(&self, x: &Stream, config: &Gpt2Config) -> Stream {
        self.down.apply(&config.activation.apply(&self.up.apply(&self.mlp_norm.apply(x))))
    }
}

impl LanguageModel for Gpt2 {
    type Config = Gpt2Config;

    fn features(&self, tokens: &Tokens, pass: &mut Pass) -> Stream {
        let Gpt2 { words, positions, blocks, norm, config, .. } = self.unshard(Embed);
        let x = words.apply(tokens) + positions.apply(&pass.positions);
        let mut x = pass.dropout(x, config.embedding_dropout);
        for (layer, block) in blocks.iter().enumerate() {
            let change = block.attention(&x, config.divisor(layer), config.attention_dropout, pass);
            x += pass.dropout(change, config.residual_dropout);
            x += pass.dropout(block.mlp(&x, &config), config.residual_dropout);
        }
        norm.apply(&x)
    }

    fn logits(&self, features: &Stream) -> Logits {
        self.head.as_ref().unwrap_or(&self.words).unshard(Embed).logits(features)
    }

    fn sizes(&self) -> Sizes {
        self.config.sizes()
    }

    fn new(config: &Gpt2Config, key: &Key, Meshes { weights: mesh, .. }: &Meshes) -> Self {
        let sizes = config.sizes();
        let embed = &mesh.layout(Embed.over(Store).of(config.features));
        let words = &mesh.layout(Vocab.over(Model).of(sizes.vocabulary));
        let heads = &mesh.layout((Head.over(Model).of(sizes.heads), Dim.of(sizes.width)));
        let units = &mesh.layout(Hidden.over(Model).of(config.units()));
        let norm = || LayerNorm { epsilon: config.epsilon, ..LayerNorm::new(embed) };
        let block = |key: &Key| {
            let [input, output, up, down] = key.split_array();
            Block {
                attention_norm: norm(),
                input: Linear::new(input, embed, mesh.layout(Part.of(3)).join(heads)),
                output: Linear::new(output, heads, embed),
                mlp_norm: norm(),
                up: Linear::new(up, embed, units),
                down: Linear::new(down, units, embed),
            }
        };
        Gpt2 {
            words: Embedding::new(key.fold_in(0), words, embed),
            positions: Embedding::new(key.fold_in(1), Context.of(sizes.context), embed),
            blocks: key.fold_in(2).split(sizes.layers).iter().map(block).collect(),
            norm: norm(),
            head: (!config.is_tied).then(|| Embedding::new(key.fold_in(3), words, embed)),
            config: config.clone(),
        }
    }

    const NAMES: Names = Names {
        prefix: "transformer.",
        blocks: "h",
        layers: &[
            ("words", "wte", Plain),
            ("positions", "wpe", Plain),
            ("attention_norm", "ln_1", Plain),
            ("input", "attn.c_attn", Straight(1)),
            ("output", "attn.c_proj", Straight(2)),
            ("mlp_norm", "ln_2", Plain),
            ("up", "mlp.c_fc", Straight(1)),
            ("down", "mlp.c_proj", Straight(1)),
            ("norm", "ln_f", Plain),
        ],
        unused: &[".attn.bias", ".attn.masked_bias", ".summary.weight", ".summary.bias"],
    };
}

//! Continuing a batch of prompts, with a cache of keys and values.
//!
//! Positions are data, so one traced program serves every token. A row's tokens and logits are those
//! that it would have alone, and those of one pass over its whole text.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use isoshard::prelude::*;
use isoshard::transform::Jit;
use isoshard::{Fingerprint, Key};

use crate::axes::{Batch, Meshes, Rows, Seq, Tokens, Vocab, Words};
use crate::models::{Cache, LanguageModel, Pass, Sizes};
use crate::sample::Sampling;

/// The most tokens of a row in one pass, which bounds the memory of its attention scores.
const PIECE: usize = 256;
/// A cache starts with this capacity, unless less will do, and doubles when it is full.
const FIRST_CAPACITY: usize = 256;

/// What is to be continued.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// Its tokens.
    pub tokens: Vec<u32>,
    /// The source of its random choices.
    pub key: Key,
}

impl Prompt {
    /// Gives each text a key made of `seed`, its tokens, and how often it has come before. So its
    /// neighbours change nothing, and a repeat is continued in another way.
    pub fn seeded(seed: u64, texts: impl IntoIterator<Item = Vec<u32>>) -> Vec<Prompt> {
        let mut counts = HashMap::new();
        let prompt = |tokens: Vec<u32>| {
            let count = counts.entry(tokens.clone()).and_modify(|count| *count += 1).or_insert(0);
            let key = Key::new(seed).fold_in(*count);
            Prompt { key: tokens.iter().fold(key, |key, &token| key.fold_in(token.into())), tokens }
        };
        texts.into_iter().map(prompt).collect()
    }

    /// Checks that a model of these sizes can continue it.
    ///
    /// # Errors
    /// If it is empty or too long, or has a token that the model lacks.
    pub fn check(&self, Sizes { context, vocabulary, .. }: Sizes) -> Result<()> {
        let (len, largest) = (self.tokens.len(), self.tokens.iter().max().unwrap_or(&0));
        ensure!(len > 0, "it is empty");
        ensure!(len <= context, "it has {len} tokens, and the model's context holds {context}");
        ensure!(
            (*largest as usize) < vocabulary,
            "it has token {largest}, and the model knows {vocabulary}"
        );
        Ok(())
    }

    /// The key of the draw after so many new tokens, as an element of a tensor.
    fn draw(&self, step: usize) -> u64 {
        let [high, low] = self.key.fold_in(step as u64).words().expect("the key is not traced");
        u64::from(high) << 32 | u64::from(low)
    }
}

/// How prompts are continued.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most new tokens in a row.
    pub tokens: usize,
    /// How each is chosen.
    pub sampling: Sampling,
    /// The tokens that end a row.
    pub ends: Vec<u32>,
}

/// Why a row ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The model chose an end token.
    End,
    /// It has as many tokens as were asked for.
    Length,
    /// The model's context is full.
    Context,
}

/// How a row ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// The reason.
    pub stop: Stop,
    /// Of the logits from which its last token was chosen.
    pub fingerprint: Fingerprint,
}

/// Some tokens of each row, how many come before them, and the number of the last that is no padding.
pub type Piece = (Tokens, Tensor<Rows, i64>, Tensor<Rows, i64>);
/// The logits of each row's next token.
pub type Next = Tensor<(Rows, Words)>;

/// Takes a piece into the cache, and gives the logits that follow it.
pub fn advance<M: LanguageModel>(
    model: &M,
    cache: Cache,
    (tokens, starts, last): Piece,
) -> (Cache, Next) {
    let mut pass = Pass::cached(&tokens, &starts, cache);
    let features = model.features(&tokens, &mut pass).slice_at(Seq, &last, 1);
    (pass.into_cache().expect("it has one"), model.logits(&features).squeeze(Seq))
}

/// Some rows on their way through a model.
struct Decoder<'a, M> {
    model: &'a M,
    meshes: &'a Meshes,
    advance: Jit<Advance<M>, 3>,
    /// It is gone only while a pass has it.
    cache: Option<Cache>,
    /// The capacity that the cache will never have to exceed.
    most: usize,
}

type Advance<M> = fn(&M, Cache, Piece) -> (Cache, Next);

impl<'a, M: LanguageModel> Decoder<'a, M> {
    fn new(model: &'a M, meshes: &'a Meshes, most: usize) -> Self {
        Decoder { model, meshes, advance: jit(advance as Advance<M>), cache: None, most }
    }

    /// Takes in each row's piece after its first `starts` tokens, and gives the logits that follow it.
    /// Short pieces are padded. A row overwrites the padding in its cache before it can see it.
    fn take(&mut self, pieces: &[&[u32]], starts: &[usize]) -> Next {
        let (meshes, rows) = (self.meshes, pieces.len());
        let len = pieces.iter().map(|piece| piece.len()).max().expect("there is a row");
        let end = starts.iter().max().expect("there is a row") + len;
        let capacity = end.next_power_of_two().max(FIRST_CAPACITY).min(self.most);
        let new = || Cache::new(self.model.sizes(), meshes, rows, capacity);
        let mut cache = self.cache.take().unwrap_or_else(new);
        cache.reserve(capacity);

        let starts = Tensor::from_fn(meshes.rows(rows), |[row]| starts[row] as i64);
        let last = Tensor::from_fn(meshes.rows(rows), |[row]| pieces[row].len().max(1) as i64 - 1);
        let (cache, logits) =
            self.advance.call(self.model, cache, (meshes.tokens(pieces, len), starts, last));
        self.cache = Some(cache);
        logits
    }

    /// Takes in all prompts, and gives the logits that follow each.
    fn prefill(&mut self, prompts: &[Prompt], longest: usize) -> Next {
        let mut logits = None;
        for start in (0..longest).step_by(PIECE) {
            let rests = prompts.iter().map(|prompt| prompt.tokens.get(start..).unwrap_or(&[]));
            let pieces: Vec<_> = rests.map(|rest| &rest[..rest.len().min(PIECE)]).collect();
            let new = self.take(&pieces, &vec![start; pieces.len()]);
            let is_over =
                Tensor::from_fn(self.meshes.rows(pieces.len()), |[row]| pieces[row].is_empty());
            logits = Some(logits.map_or(new.clone(), |old: Next| is_over.select(old, new)));
        }
        logits.expect("no prompt is empty")
    }
}

/// Continues all `prompts` at once. `emit` is given each token as it is chosen, with the number of its
/// row, and with an ending if it is the row's last. Returns how many programs were traced.
///
/// # Errors
/// If a prompt fails its [check](Prompt::check), logits are not finite, memory runs out, or `emit` fails.
pub fn generate<M: LanguageModel>(
    model: &M,
    meshes: &Meshes,
    prompts: &[Prompt],
    options: &Options,
    emit: &mut dyn FnMut(usize, u32, Option<Ending>) -> Result<()>,
) -> Result<usize> {
    let context = model.sizes().context;
    prompts.iter().try_for_each(|prompt| prompt.check(model.sizes()))?;
    let lengths: Vec<_> = prompts.iter().map(|prompt| prompt.tokens.len()).collect();
    let Some(&longest) = lengths.iter().max().filter(|_| options.tokens > 0) else { return Ok(0) };
    let mut decoder =
        Decoder::new(model, meshes, context.min(longest.saturating_add(options.tokens - 1)));
    let choose = jit(|logits: &Next, keys: Tensor<Rows, u64>| {
        logits.max(Vocab).is_finite().select(options.sampling.choose(logits, &keys), -1)
    });

    let (mut logits, mut is_running) =
        (decoder.prefill(prompts, longest), vec![true; prompts.len()]);
    for step in 0.. {
        let keys = Tensor::from_fn(meshes.rows(prompts.len()), |[row]| prompts[row].draw(step));
        // A row that has ended takes in nothing at position 0, and nobody reads its logits.
        let (mut pieces, mut starts) = (vec![None; prompts.len()], vec![0; prompts.len()]);
        for (row, token) in choose.call(&logits, keys).to_vec()?.into_iter().enumerate() {
            if !is_running[row] {
                continue;
            }
            let token = u32::try_from(token).ok().context("the model's logits are not finite")?;
            let stop = match lengths[row] + step {
                _ if options.ends.contains(&token) => Stop::End,
                _ if step + 1 == options.tokens => Stop::Length,
                position if position == context => Stop::Context,
                position => {
                    (pieces[row], starts[row]) = (Some(token), position);
                    emit(row, token, None)?;
                    continue;
                }
            };
            is_running[row] = false;
            let fingerprint = logits.at(Batch, row).fingerprint()?;
            emit(row, token, Some(Ending { stop, fingerprint }))?;
        }
        if !is_running.contains(&true) {
            break;
        }
        logits = decoder.take(&pieces.iter().map(Option::as_slice).collect::<Vec<_>>(), &starts);
    }
    Ok(decoder.advance.traces())
}

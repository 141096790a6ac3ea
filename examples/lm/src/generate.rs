//! Continuing a batch of prompts, with a cache of keys and values.
//!
//! Positions are data, so one traced program serves every token. A row's tokens and logits are those
//! that it would have alone, and those of one pass over its whole text.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use isoshard::prelude::*;
use isoshard::{Fingerprint, Key};

use crate::axes::{Batch, Meshes, Rows, Seq, Tokens, Words};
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
    pub fn seeded(seed: i64, texts: impl IntoIterator<Item = Vec<u32>>) -> Vec<Prompt> {
        let mut counts = HashMap::new();
        let prompt = |tokens: Vec<u32>| {
            let count = counts.entry(tokens.clone()).and_modify(|count| *count += 1).or_insert(0);
            let key = Key::new(seed).fold_in(*count);
            Prompt { key: tokens.iter().fold(key, |key, &token| key.fold_in(token)), tokens }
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
        let [high, low] = self.key.fold_in(step as u32).words().expect("the key is not traced");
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

/// Takes `tokens`, which follow the first `starts` of each row, into the cache. Returns the logits after
/// each row's token number `last`.
pub fn advance<M: LanguageModel>(
    model: &M,
    cache: Cache,
    (tokens, starts, last): (Tokens, Tensor<Rows, i64>, Tensor<Rows, i64>),
) -> (Cache, Tensor<(Rows, Words)>) {
    let mut pass = Pass::cached(&tokens, &starts, cache);
    let features = model.features(&tokens, &mut pass).slice_at(Seq, &last, 1);
    (pass.into_cache().expect("it has one"), model.logits(&features).squeeze(Seq))
}

/// Continues all `prompts` at once. `emit` is given each token as it is chosen, with the number of its
/// row, and with an ending if it is the row's last. Returns how many programs were traced.
///
/// # Errors
/// If a prompt fails its [check](Prompt::check), memory runs out, or `emit` fails.
pub fn generate<M: LanguageModel>(
    model: &M,
    meshes: &Meshes,
    prompts: &[Prompt],
    options: &Options,
    emit: &mut dyn FnMut(usize, u32, Option<Ending>) -> Result<()>,
) -> Result<usize> {
    let (sizes, rows) = (model.sizes(), meshes.rows(prompts.len()));
    prompts.iter().try_for_each(|prompt| prompt.check(sizes))?;
    let mut lengths: Vec<_> = prompts.iter().map(|prompt| prompt.tokens.len()).collect();
    let Some(&longest) = lengths.iter().max().filter(|_| options.tokens > 0) else { return Ok(0) };
    let most = sizes.context.min(longest.saturating_add(options.tokens - 1));
    let capacity = |len: usize| len.next_power_of_two().max(FIRST_CAPACITY).min(most);
    let by_row = |f: &dyn Fn(usize) -> usize| Tensor::from_fn(&rows, |[row]| f(row) as i64);
    let advance = jit(advance::<M>);
    let choose = jit(|logits: &Tensor<(Rows, Words)>, keys: Tensor<Rows, u64>| {
        options.sampling.choose(logits, &keys)
    });

    // Padding goes into the cache too. A row overwrites it before it can see it.
    let (mut cache, mut logits) =
        (Cache::new(sizes, meshes, prompts.len(), capacity(longest)), None);
    for start in (0..longest).step_by(PIECE) {
        let len = PIECE.min(longest - start);
        let pieces: Vec<_> =
            prompts.iter().map(|it| it.tokens.get(start..).unwrap_or(&[])).collect();
        let last = by_row(&|row| pieces[row].len().clamp(1, len) - 1);
        let new;
        (cache, new) =
            advance.call(model, cache, (meshes.tokens(&pieces, len), by_row(&|_| start), last));
        let is_over = by_row(&|row| pieces[row].len()).equal(0);
        logits = Some(logits.map_or(new.clone(), |old: Tensor<_>| is_over.select(old, new)));
    }

    let mut logits = logits.expect("no prompt is empty");
    let mut is_running = vec![true; prompts.len()];
    for step in 0.. {
        let keys = Tensor::from_fn(&rows, |[row]| prompts[row].draw(step));
        let chosen: Vec<_> =
            choose.call(&logits, keys).to_vec()?.iter().map(|&id| [id as u32]).collect();
        for (row, &[token]) in chosen.iter().enumerate() {
            let stop = match lengths[row] {
                _ if !is_running[row] => continue,
                _ if options.ends.contains(&token) => Stop::End,
                _ if step + 1 == options.tokens => Stop::Length,
                len if len == sizes.context => Stop::Context,
                _ => {
                    lengths[row] += 1;
                    emit(row, token, None)?;
                    continue;
                }
            };
            is_running[row] = false;
            emit(
                row,
                token,
                Some(Ending { stop, fingerprint: logits.at(Batch, row).fingerprint()? }),
            )?;
        }
        if !is_running.contains(&true) {
            break;
        }
        // A row that has ended stays where it is, and nobody reads its logits.
        cache.reserve(capacity(*lengths.iter().max().expect("there is a row")));
        let input = (meshes.tokens(&chosen, 1), by_row(&|row| lengths[row] - 1), by_row(&|_| 0));
        (cache, logits) = advance.call(model, cache, input);
    }
    Ok(advance.traces())
}

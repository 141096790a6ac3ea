//! Printing the rows of a batch in order, while all of them grow.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use isoshard_lm::files::Detokenizer;
use isoshard_lm::generate::{Ending, Stop};
use serde_json::{Value, json};

/// A prompt, and what has come of it so far.
#[derive(Debug)]
pub(crate) struct Row {
    prompt: String,
    detokenizer: Detokenizer,
    tokens: Vec<u32>,
    text: String,
    ending: Option<Ending>,
}

impl Row {
    pub(crate) fn new(prompt: String, detokenizer: Detokenizer) -> Self {
        Row { prompt, detokenizer, tokens: Vec::new(), text: String::new(), ending: None }
    }
}

/// The first row that has not ended is printed as it grows, and the others wait for it.
#[derive(Debug)]
pub(crate) struct Transcript {
    rows: Vec<Row>,
    is_silent: bool,
    current: usize,
    /// How much of the current row's new text has been printed, once its prompt has.
    printed: Option<usize>,
}

impl Transcript {
    pub(crate) fn new(rows: Vec<Row>, is_silent: bool) -> Self {
        Transcript { rows, is_silent, current: 0, printed: None }
    }

    pub(crate) fn add(&mut self, row: usize, token: u32, ending: Option<Ending>) -> Result<()> {
        let row = &mut self.rows[row];
        row.text += &row.detokenizer.push(token, ending.is_some())?;
        row.tokens.push(token);
        row.ending = ending;
        while let Some(row) = self.rows.get(self.current).filter(|_| !self.is_silent) {
            if self.printed.is_none() {
                print(&row.prompt)?;
            }
            print(&row.text[self.printed.replace(row.text.len()).unwrap_or(0)..])?;
            let Some(Ending { stop, fingerprint }) = row.ending else { break };
            let note = if stop == Stop::Context { ", and the context is full" } else { "" };
            print(&format!("\n[{} tokens{note}; fingerprint {fingerprint}]\n", row.tokens.len()))?;
            (self.current, self.printed) = (self.current + 1, None);
        }
        Ok(())
    }

    /// How many tokens have been added.
    pub(crate) fn tokens(&self) -> usize {
        self.rows.iter().map(|row| row.tokens.len()).sum()
    }

    pub(crate) fn to_json(&self) -> Value {
        let row = |Row { prompt, tokens, text, ending, .. }: &Row| {
            let Ending { stop, fingerprint } = ending.expect("every row has ended");
            let (stop, fingerprint) = (format!("{stop:?}").to_lowercase(), fingerprint.to_string());
            json!({ "prompt": prompt, "text": text, "tokens": tokens, "stop": stop, "fingerprint": fingerprint })
        };
        self.rows.iter().map(row).collect()
    }
}

fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(if out.is_terminal() { harmless(text) } else { text.to_owned() }.as_bytes())?;
    out.flush()
}

/// `text`, with escapes for the characters that a terminal would obey.
pub(crate) fn harmless(text: &str) -> String {
    let shown = |each: char| match each {
        '\n' | '\t' => each.to_string(),
        _ if each.is_control() => each.escape_default().to_string(),
        _ => each.to_string(),
    };
    text.chars().map(shown).collect()
}

//! From text to tokens and back.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Error, Result, ensure};
use serde_json::{Value, json};
use tokenizers::{DecodeOptions, EncodeOptions, Override};

/// A model's tokenizer.
#[derive(Clone)]
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// A first token that `inner` does not know to add.
    start: Option<u32>,
}

impl Tokenizer {
    /// The one that `tokenizer.json` describes, as amended by the `settings` of `tokenizer_config.json`.
    pub(super) fn new(mut json: Value, settings: &Value) -> Result<Self> {
        ensure!(json.is_object(), "it is not a JSON object");
        if json["pre_tokenizer"]["type"] == "ByteLevel" && settings["add_prefix_space"].is_boolean()
        {
            json["pre_tokenizer"]["add_prefix_space"] = settings["add_prefix_space"].clone();
        }
        let mut added = json["added_tokens"].as_array().cloned().unwrap_or_default();
        let known: HashSet<_> = added.iter().filter_map(|token| token["id"].as_u64()).collect();
        for (id, token) in settings["added_tokens_decoder"].as_object().into_iter().flatten() {
            if let Some(id) = id.parse().ok().filter(|id| token.is_object() && !known.contains(id))
            {
                added.push(token.clone());
                added.last_mut().expect("it was just pushed")["id"] = id.into();
            }
        }
        json["added_tokens"] = added.into();
        let inner = tokenizers::from_str(&json.to_string()).map_err(Error::from_boxed)?;
        Ok(Tokenizer { inner, start: None })
    }

    /// GPT-2's kind, from the files that came before `tokenizer.json`.
    pub(super) fn byte_level(
        vocabulary: Value,
        merges: &str,
        added: &Value,
        settings: &Value,
    ) -> Result<Self> {
        const END: &str = "<|endoftext|>";
        let added = added.as_object().into_iter().flatten().map(|(text, id)| (&**text, id));
        let token = |(text, id): (&str, &Value)| {
            json!({
                "id": id, "content": text, "special": text == END, "normalized": false,
                "single_word": false, "lstrip": false, "rstrip": false,
            })
        };
        let end = vocabulary.get(END).map(|id| (END, id));
        let added: Vec<_> = end.into_iter().chain(added).map(token).collect();
        let is_merge = |line: &&str| !line.is_empty() && !line.starts_with("#version");
        let merges: Vec<_> = merges.lines().filter(is_merge).collect();
        let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true });
        let whole = json!({
            "version": "1.0", "added_tokens": added, "pre_tokenizer": bytes, "decoder": bytes,
            "model": { "type": "BPE", "vocab": vocabulary, "merges": merges },
        });
        let Tokenizer { inner, .. } = Tokenizer::new(whole, settings)?;
        let start = settings["bos_token"].as_str().or(settings["bos_token"]["content"].as_str());
        let start =
            inner.token_to_id(start.unwrap_or(END)).filter(|_| settings["add_bos_token"] == true);
        Ok(Tokenizer { inner, start })
    }

    /// All tokens of `text`, after the start token if the model has one.
    ///
    /// # Errors
    /// If the tokenizer cannot represent it.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut whole = EncodeOptions::default();
        (whole.padding, whole.truncation) = (Override::Off, Override::Off);
        let encodings = self.inner.encode(text, &whole).wait().map_err(Error::from_boxed)?;
        Ok([self.start.as_slice(), encodings[0].ids()].concat())
    }

    /// What turns the tokens after `prompt` into text.
    pub fn after(&self, prompt: &[u32]) -> Detokenizer {
        // A token's text depends on those before it, as for a leading space or the bytes of a character.
        Detokenizer { tokenizer: self.clone(), pending: prompt.to_vec(), told: prompt.len() }
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, &DecodeOptions::default()).map_err(Error::from_boxed)
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({} tokens)", self.inner.get_vocab_size(true))
    }
}

/// Turns tokens into text as they come. Unlike the stream of `tokenizers`, it can be ended, and then
/// gives up what it held back.
#[derive(Debug)]
pub struct Detokenizer {
    tokenizer: Tokenizer,
    pending: Vec<u32>,
    /// How many of those have been told already, and remain as context.
    told: usize,
}

impl Detokenizer {
    /// The text that `token` adds. Part of a character waits for the rest, unless it `is_last`.
    ///
    /// # Errors
    /// If the tokenizer cannot decode it.
    pub fn push(&mut self, token: u32, is_last: bool) -> Result<String> {
        self.pending.push(token);
        let before = self.tokenizer.decode(&self.pending[..self.told])?;
        let after = self.tokenizer.decode(&self.pending)?;
        if !is_last && (after == before || after.ends_with(char::REPLACEMENT_CHARACTER)) {
            return Ok(String::new());
        }
        let new = match after.strip_prefix(&before) {
            Some(new) => new.to_owned(),
            None => self.tokenizer.decode(&self.pending[self.told..])?,
        };
        self.pending.drain(..self.told);
        self.told = self.pending.len();
        Ok(new)
    }
}

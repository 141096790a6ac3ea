//! Downloading a model's files from the Hugging Face Hub, into the cache that its Python client uses.
//!
//! The `hf-hub` crate would do, but brings an asynchronous runtime and a storage client along.

use std::env;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::store::store;

/// One commit of a model on the Hub.
#[derive(Debug)]
pub(super) struct Repository {
    name: String,
    pub(super) commit: String,
    /// Its folder in the cache.
    home: PathBuf,
}

/// Whether `name` has the form `model` or `owner/model`.
pub(super) fn is_name(name: &str) -> bool {
    name.split('/').count() <= 2 && name.split('/').all(is_plain)
}

/// Whether `word` can be one step of a path or an address, and lead nowhere else.
pub(super) fn is_plain(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|each| each.is_ascii_alphanumeric() || "._-".contains(each))
}

impl Repository {
    /// The commit that the cache has of `name`, or else the Hub's latest.
    pub(super) fn open(name: &str) -> Result<Self> {
        let home = cache()?.join(format!("models--{}", name.replace('/', "--")));
        let main = home.join("refs/main");
        let commit = match fs::read_to_string(&main) {
            Ok(commit) if is_plain(commit.trim()) => commit.trim().to_owned(),
            _ => {
                ensure!(!is_offline(), "it is not in the cache, and HF_HUB_OFFLINE is set");
                let answer = get(&format!("api/models/{name}"))?;
                let about = answer.context("the Hub has no such model")?.read_to_vec()?;
                let about: Value = serde_json::from_slice(&about).unwrap_or_default();
                let commit = about["sha"].as_str().filter(|commit| is_plain(commit));
                let commit = commit.context("the Hub's answer names no commit")?;
                store(&main, commit.as_bytes())?;
                commit.to_owned()
            }
        };
        Ok(Repository { name: name.to_owned(), commit, home })
    }

    /// Where its files are, once they are fetched.
    pub(super) fn snapshot(&self) -> PathBuf {
        self.home.join("snapshots").join(&self.commit)
    }

    /// Downloads `file`, unless it is there or the model has none.
    pub(super) fn fetch(&self, file: &str) -> Result<()> {
        let Repository { name, commit, home } = self;
        let (path, absence) =
            (self.snapshot().join(file), home.join(".no_exist").join(commit).join(file));
        if path.exists() || absence.exists() || is_offline() {
            return Ok(());
        }
        let Some(body) = get(&format!("{name}/resolve/{commit}/{file}"))? else {
            return store(&absence, io::empty());
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
        let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style).with_message(file.to_owned());
        store(&path, bar.wrap_read(body.into_reader()))
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_offline() -> bool {
    let is_true = |value: String| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase());
    setting("HF_HUB_OFFLINE").is_some_and(is_true)
}

fn home() -> Option<PathBuf> {
    let caches = setting("XDG_CACHE_HOME").map(PathBuf::from);
    let caches = caches.or_else(|| Some(env::home_dir()?.join(".cache")));
    setting("HF_HOME").map(PathBuf::from).or(caches.map(|caches| caches.join("huggingface")))
}

fn cache() -> Result<PathBuf> {
    let cache = setting("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
    cache.context("there is no home folder for the cache; set HF_HOME")
}

/// The body at `route`, or `None` if there is no such thing.
fn get(route: &str) -> Result<Option<Body>> {
    #[allow(deprecated, reason = "its successor is post-quantum, but takes minutes to build")]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    // The system's certificates include those of a company's proxy.
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(cryptography);
    let patience = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_per_read(Some(Duration::from_secs(patience.unwrap_or(60))));
    let endpoint = setting("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let address = format!("{}/{route}", endpoint.trim_end_matches('/'));
    let mut request = config.build().new_agent().get(&address);
    if let Some(token) =
        setting("HF_TOKEN").or_else(|| fs::read_to_string(home()?.join("token")).ok())
    {
        request = request.header("Authorization", format!("Bearer {}", token.trim()));
    }
    match request.call() {
        Ok(response) => Ok(Some(response.into_body())),
        Err(ureq::Error::StatusCode(404)) => Ok(None),
        // So as not to reveal private models, the Hub also answers so for those that do not exist.
        Err(ureq::Error::StatusCode(401 | 403)) => {
            bail!("the Hub has no such model, or it is private or gated and needs an HF_TOKEN")
        }
        Err(error) => {
            bail!("cannot fetch {address}: {error}; HF_HUB_OFFLINE=1 uses only the cache")
        }
    }
}

//! The names of the ranks' files.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::formats::listing::{self, number_between};
use crate::io::is_inside;
use crate::{Result, quoted};

/// A path with the rank in its first part, as `{rank}`, or as `{rank:02}` for two digits at least.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct FileNames {
    prefix: String,
    digits: usize,
    suffix: String,
    /// The path below, if each rank has a folder.
    below: Option<String>,
}

impl TryFrom<String> for FileNames {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let (first, below) = text.split_once('/').map_or((&*text, None), |(a, b)| (a, Some(b)));
            let (prefix, rest) = first.split_once("{rank")?;
            let (width, suffix) = rest.split_once('}')?;
            let digits = if width.is_empty() { 1 } else { number_between(width, ":0", "")? };
            let is_sound =
                digits < 10 && text.matches('{').count() == 1 && is_inside(text.as_ref());
            is_sound.then(|| FileNames::new(prefix, digits, suffix, below))
        };
        parse().ok_or_else(|| {
            let text = quoted(&text);
            format!(
                "{text} must be a path within the folder, with {{rank}} or {{rank:02}} in its \
                 first part"
            )
        })
    }
}

impl std::fmt::Display for FileNames {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let FileNames { prefix, digits, suffix, below } = self;
        let width = if *digits > 1 { format!(":0{digits}") } else { String::new() };
        write!(f, "{prefix}{{rank{width}}}{suffix}")?;
        below.iter().try_for_each(|below| write!(f, "/{below}"))
    }
}

impl FileNames {
    pub(super) fn new(prefix: &str, digits: usize, suffix: &str, below: Option<&str>) -> Self {
        FileNames {
            prefix: prefix.into(),
            digits,
            suffix: suffix.into(),
            below: below.map(Into::into),
        }
    }

    /// The pattern of `names`, if they differ in one number only.
    pub(super) fn common_to(names: &[String]) -> Option<Self> {
        let [first, _, ..] = names else { return None };
        let is_digit = |letter: char| letter.is_ascii_digit();
        let starts = first.match_indices(is_digit).map(|(at, _)| first.split_at(at));
        let mut patterns =
            starts.filter(|(prefix, _)| !prefix.ends_with(is_digit)).map(|(prefix, rest)| {
                let suffix = rest.trim_start_matches(is_digit);
                FileNames::new(prefix, rest.len() - suffix.len(), suffix, None)
            });
        patterns.find(|pattern| names.iter().all(|name| pattern.rank_of(name).is_some()))
    }

    fn rank_of(&self, first_part: &str) -> Option<usize> {
        number_between(first_part, &self.prefix, &self.suffix)
    }

    pub(super) fn of(&self, rank: usize) -> String {
        let FileNames { prefix, digits, suffix, .. } = self;
        self.with_below(format!("{prefix}{rank:0digits$}{suffix}"))
    }

    fn with_below(&self, first_part: String) -> String {
        self.below.iter().fold(first_part, |first, below| format!("{first}/{below}"))
    }

    /// The files in `folder` that fit, with their ranks.
    pub(super) fn present(&self, folder: &Path) -> Result<Vec<(usize, String)>> {
        let numbered = |name: String| Some((self.rank_of(&name)?, self.with_below(name)));
        Ok(listing::names(folder)?.into_iter().filter_map(numbered).collect())
    }

    /// The file of each rank in `folder`, of which there must be `ranks` if that is known.
    pub(super) fn find(&self, folder: &Path, ranks: Option<usize>) -> Result<Vec<PathBuf>> {
        let names =
            listing::consecutive(folder, self.present(folder)?, (0, ranks), |rank| self.of(rank))?;
        Ok(names.into_iter().map(|name| folder.join(name)).collect())
    }
}

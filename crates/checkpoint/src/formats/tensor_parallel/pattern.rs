//! Names with wildcards, which both match names and make them.

use serde::Deserialize;

/// A name in which `*` stands for any text.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Pattern(String);

impl Pattern {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Pattern(text.into())
    }

    pub(super) fn text(&self) -> &str {
        &self.0
    }

    pub(super) fn wildcards(&self) -> usize {
        self.0.matches('*').count()
    }

    /// What each `*` stands for in `name`, the earlier ones being as short as they can.
    pub(super) fn captures<'a>(&self, name: &'a str) -> Option<Vec<&'a str>> {
        let Some((first, rest)) = self.0.split_once('*') else {
            return (self.0 == name).then(Vec::new);
        };
        let mut literals = rest.split('*');
        let mut left = name.strip_prefix(first)?.strip_suffix(literals.next_back()?)?;
        let mut captures = Vec::new();
        for literal in literals {
            let (capture, after) = left.split_once(literal)?;
            captures.push(capture);
            left = after;
        }
        captures.push(left);
        Some(captures)
    }

    /// The name that has `captures` for its wildcards.
    pub(super) fn filled(&self, captures: &[&str]) -> String {
        let between = captures.iter().copied().chain([""]);
        self.0.split('*').zip(between).flat_map(<[&str; 2]>::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn captures_fill_the_pattern_again() {
        for (pattern, name, captures) in [
            ("a.b", "a.b", Some(vec![])),
            ("a.b", "a.bc", None),
            ("*", "", Some(vec![""])),
            ("ab*ba", "aba", None),
            ("layers.*.w.*", "layers.10.w.w.bias", Some(vec!["10", "w.bias"])),
            ("*é*", "café", Some(vec!["caf", ""])),
        ] {
            let pattern = Pattern::new(pattern);
            assert_eq!(pattern.captures(name), captures);
            assert!(captures.is_none_or(|captures| pattern.filled(&captures) == name));
        }
    }
}

//! How each tensor is split between the ranks, and the file in which a user says so.

use isoshard_layout::affine::{AffineMap, StatedMap};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::file_names::FileNames;
use super::pattern::Pattern;
use crate::error::{error, refuse};
use crate::{Result, quoted};

/// The most ranks, heads or shares. Their products then fit 64 bits.
pub(super) const MOST: usize = 1 << 20;
const MOST_PARTS: usize = 64;
const MOST_RULES: usize = 10_000;

/// A rules file.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Rules {
    pub(super) files: Option<FileNames>,
    pub(super) ranks: Option<usize>,
    /// The key under which each `torch.save` file has the model.
    pub(super) within: Option<String>,
    pub(super) heads: Option<Heads>,
    /// The first that matches a tensor applies.
    pub(super) tensors: Vec<Rule>,
    /// DeepSpeed's maps, which have a reader of their own.
    #[serde(rename = "affine_map")]
    pub(super) stated_maps: Option<serde_json::Value>,
    /// Those maps, by name. They come before `tensors`.
    #[serde(skip)]
    pub(super) maps: FxHashMap<String, AffineMap>,
    #[serde(rename = "comment")]
    pub(super) _comment: IgnoredAny,
}

/// The heads of an attention layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Heads {
    pub(super) query: usize,
    pub(super) key_value: usize,
    /// The length of one, which is checked if it is known.
    pub(super) width: Option<usize>,
}

/// How the tensors of some names are stored.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// The names in the ranks' files.
    #[serde(rename = "match")]
    pub(super) pattern: Pattern,
    pub(super) split: Split,
    /// What lies end to end along the axis, in each rank's shard.
    #[serde(default = "one_part")]
    pub(super) parts: Vec<Part>,
    /// Whether the parts lie so for each key-value head in turn, rather than once in a shard.
    #[serde(default)]
    pub(super) interleaved: bool,
    /// A new name for the tensor, or one for each part, which makes each a tensor.
    #[serde(default)]
    pub(super) names: Vec<Pattern>,
    /// These tensors' heads, if they are not the file's.
    pub(super) heads: Option<Heads>,
    /// The true length of the axis. What the shards hold beyond it is padding.
    pub(super) length: Option<usize>,
    /// Shards are padded to a multiple of this when they are written.
    pub(super) multiple: Option<usize>,
    #[serde(default, rename = "comment")]
    pub(super) _comment: IgnoredAny,
}

fn one_part() -> Vec<Part> {
    vec![Part::Share(1)]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(
    rename_all = "snake_case",
    expecting = "`split` must be an axis from 0, \"replicated\" or \"ignored\""
)]
pub(super) enum Split {
    Replicated,
    Ignored,
    #[serde(untagged)]
    Axis(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(
    rename_all = "snake_case",
    expecting = "a part must be a whole number, \"query\" or \"key_value\""
)]
pub(super) enum Part {
    Query,
    KeyValue,
    /// A part without heads, by its size against the others.
    #[serde(untagged)]
    Share(usize),
}

impl Rules {
    /// Rules of our own, which the sizes in a file may still make unsound.
    pub(super) fn built_in(heads: Option<Heads>, tensors: Vec<Rule>) -> Result<Self> {
        Rules { heads, tensors, ..Rules::default() }.checked()
    }

    /// A rules file, or DeepSpeed's maps by themselves.
    pub(super) fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Bare {
            #[serde(alias = "universal_checkpoint_info")]
            params: Option<IgnoredAny>,
        }
        let wrong = |cause| error!(Format, "the rules are wrong: {cause}");
        let mut rules = match serde_json::from_str(text) {
            Ok(Bare { params: Some(_) }) => Rules {
                stated_maps: serde_json::from_str(text).map_err(wrong)?,
                ..Rules::default()
            },
            _ => serde_json::from_str(text).map_err(wrong)?,
        };
        if let Some(maps) = &rules.stated_maps {
            rules.maps = validated(&maps.to_string())?;
        }
        if rules.tensors.is_empty() && rules.maps.is_empty() {
            refuse!(Format, "the rules have neither `tensors` nor `affine_map`");
        }
        let last_ranks = rules.maps.values().filter_map(|map| Some(map.shards().last()?.rank));
        rules.ranks = rules.ranks.or(last_ranks.max().map(|last| last.saturating_add(1)));
        rules.checked()
    }

    fn checked(mut self) -> Result<Self> {
        if self.ranks.is_some_and(|ranks| !(1..=MOST).contains(&ranks)) {
            refuse!(Format, "`ranks` must be from 1 to {MOST}");
        }
        if self.tensors.len() > MOST_RULES {
            refuse!(
                Format,
                "there are {} rules, and the limit is {MOST_RULES}",
                self.tensors.len()
            );
        }
        for rule in &mut self.tensors {
            rule.heads = rule.heads.or(self.heads).filter(|_| rule.has_heads());
            if let Some(fault) = rule.fault() {
                refuse!(Format, "the rule for {}: {fault}", quoted(rule.pattern.text()));
            }
        }
        Ok(self)
    }

    /// The rule for a name in the ranks' files, and what its wildcards stand for.
    pub(super) fn for_stored<'a>(&self, name: &'a str) -> Option<(&Rule, Vec<&'a str>)> {
        self.tensors.iter().find_map(|rule| Some((rule, rule.pattern.captures(name)?)))
    }

    /// The rule for a full tensor, which of the rule's names it has, and its name in the ranks' files.
    pub(super) fn for_full(&self, name: &str) -> Option<(&Rule, usize, String)> {
        self.tensors.iter().find_map(|rule| {
            let mut names = rule.full_names().iter().enumerate();
            let (part, captures) =
                names.find_map(|(part, full)| Some((part, full.captures(name)?)))?;
            Some((rule, part, rule.pattern.filled(&captures)))
        })
    }
}

fn validated(text: &str) -> Result<FxHashMap<String, AffineMap>> {
    let stated = StatedMap::read_json(text).map_err(|cause| error!(Format, "{cause}"))?;
    let named = stated.into_iter().map(|stated| {
        let Some(name) = stated.name().map(String::from) else {
            refuse!(Format, "a map has no tensor's name")
        };
        let map =
            stated.into_map().map_err(|cause| error!(Format, "{}: {cause}", quoted(&name)))?;
        Ok((name, map))
    });
    named.collect()
}

impl Rule {
    pub(super) fn new(pattern: impl Into<String>, split: Split) -> Self {
        Rule {
            pattern: Pattern::new(pattern),
            split,
            parts: one_part(),
            interleaved: false,
            names: Vec::new(),
            heads: None,
            length: None,
            multiple: None,
            _comment: IgnoredAny,
        }
    }

    /// The name of the full tensor, or of each.
    pub(super) fn full_names(&self) -> &[Pattern] {
        if self.names.is_empty() { std::slice::from_ref(&self.pattern) } else { &self.names }
    }

    fn has_heads(&self) -> bool {
        self.parts.iter().any(|part| !matches!(part, Part::Share(_)))
    }

    fn fault(&self) -> Option<&'static str> {
        let is_count = |count: usize| (1..=MOST).contains(&count);
        let shares = || {
            self.parts
                .iter()
                .filter_map(|part| if let Part::Share(share) = part { Some(*share) } else { None })
        };
        let (is_plain, is_padded) = (self.parts == one_part(), self.length.is_some());
        let is_split = matches!(self.split, Split::Axis(_));
        let are_heads_sound = |Heads { query, key_value, .. }| {
            is_count(query) && is_count(key_value) && query.is_multiple_of(key_value)
        };
        let faults = [
            (!(1..=MOST_PARTS).contains(&self.parts.len()), "there must be from 1 to 64 parts"),
            (!is_split && (!is_plain || is_padded), "`parts` and `length` need an axis to split"),
            (!shares().all(is_count), "a part's share must be from 1 to 2^20"),
            (
                self.has_heads() && shares().count() > 0,
                "parts must all be heads, or all be numbers",
            ),
            (
                self.has_heads() && self.heads.is_none(),
                "its parts are heads, so `heads` must be given",
            ),
            (
                !self.heads.is_none_or(are_heads_sound),
                "query heads must be a multiple of key-value heads, from 1 to 2^20",
            ),
            (self.interleaved && !self.has_heads(), "only heads can be interleaved"),
            (is_padded && !is_plain, "a tensor with `parts` cannot be padded"),
            (
                self.multiple.is_some_and(|multiple| !is_padded || !is_count(multiple)),
                "`multiple` needs `length`, and must be from 1 to 2^20",
            ),
            (
                self.names.len() > 1 && self.names.len() != self.parts.len(),
                "`names` must have one name, or one for each part",
            ),
            (
                self.names.iter().any(|name| name.wildcards() != self.pattern.wildcards()),
                "each name must have as many * as `match`",
            ),
        ];
        faults.into_iter().find_map(|(is_fault, fault)| is_fault.then_some(fault))
    }
}

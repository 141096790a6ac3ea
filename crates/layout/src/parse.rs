//! Meshes and partition specs from text.

use std::num::IntErrorKind;
use std::str::FromStr;

use crate::error::text_of;
use crate::mesh::is_name_character;
use crate::{Device, DeviceKind, LayoutError, MAX_RANK, Mesh, PartitionSpec};

impl FromStr for Mesh {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        let refuse = |cause| LayoutError::Syntax { what: "mesh", text: text.to_owned(), cause };
        let axis = |entry: &str| {
            let Some((name, size)) = entry.split_once('=') else {
                return Err(refuse("write a name and a size for each axis, as in x=4,y=2".into()));
            };
            let name = name.trim().to_owned();
            match size.trim().parse::<usize>() {
                Ok(size) => Ok((name, size)),
                Err(error) if *error.kind() == IntErrorKind::PosOverflow => Ok((name, usize::MAX)),
                Err(_) => {
                    Err(refuse(format!("the size of '{}' must be a whole number", text_of(&name))))
                }
            }
        };
        let entries = text.trim().trim_end_matches(',').split(',');
        Mesh::new(entries.map(axis).collect::<Result<Vec<_>, _>>()?)
    }
}

impl FromStr for DeviceKind {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        let is_named = |kind: &DeviceKind| kind.name().eq_ignore_ascii_case(text.trim());
        DeviceKind::ALL.into_iter().find(is_named).ok_or_else(|| LayoutError::Syntax {
            what: "kind of device",
            text: text.to_owned(),
            cause: "it must be cpu, opencl or cuda".to_owned(),
        })
    }
}

impl FromStr for Device {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        match text.split_once(':').map(|(kind, id)| (kind, id.trim().parse())) {
            Some((kind, Ok(id))) => Ok(Device::new(kind.parse()?, id)),
            _ => Err(LayoutError::Syntax {
                what: "device",
                text: text.to_owned(),
                cause: "write a kind and a number, as in cuda:0".to_owned(),
            }),
        }
    }
}

/// The devices that `text` names for so many `positions`, as [`Mesh::on`] says.
pub(crate) fn devices(text: &str, positions: usize) -> Result<Vec<Device>, LayoutError> {
    let entries = text.trim().trim_end_matches(',').split(',');
    if text.contains(':') {
        return entries.map(str::parse).collect();
    }
    let kinds = entries.map(str::parse).collect::<Result<Vec<DeviceKind>, _>>()?;
    let mut counts = [0; DeviceKind::ALL.len()];
    let next = |&kind: &DeviceKind| {
        counts[kind as usize] += 1;
        Device::new(kind, counts[kind as usize] - 1)
    };
    Ok(kinds.iter().cycle().take(positions).map(next).collect())
}

impl FromStr for PartitionSpec {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        SpecParser { rest: text }.spec().map_err(|cause| LayoutError::Syntax {
            what: "partition spec",
            text: text.to_owned(),
            cause: format!("{cause}; write it like P('x', None) or (x,y),None"),
        })
    }
}

/// Opening and closing quotes, with the curly ones that word processors put in.
const QUOTES: [(char, char); 4] = [('\'', '\''), ('"', '"'), ('‘', '’'), ('“', '”')];

/// ```text
/// spec  = [module "."] ("P" | "PartitionSpec") "(" entries ")" | entries
/// entry = "None" | name | "(" names ")" | "[" names "]"
/// ```
struct SpecParser<'a> {
    rest: &'a str,
}

impl<'a> SpecParser<'a> {
    fn spec(mut self) -> Result<PartitionSpec, String> {
        let start = self.rest;
        let callee = self.word().rsplit('.').next();
        let is_call = matches!(callee, Some("P" | "PS" | "PartitionSpec")) && self.eat('(');
        if !is_call {
            self.rest = start;
        }
        let dims = self.list(is_call.then_some(')'), Self::entry)?;
        if self.closes(None) { Ok(PartitionSpec::new(dims)) } else { Err(self.expected("the end")) }
    }

    fn entry(&mut self) -> Result<Vec<&'a str>, String> {
        let Some((_, close)) = [('(', ')'), ('[', ']')].into_iter().find(|pair| self.eat(pair.0))
        else {
            return Ok(self.name()?.into_iter().collect());
        };
        self.list(Some(close), |parser| {
            parser.name()?.ok_or_else(|| "None cannot be one of a dimension's mesh axes".to_owned())
        })
    }

    /// A mesh axis, or `None` for the bare word None.
    fn name(&mut self) -> Result<Option<&'a str>, String> {
        if let Some((_, close)) = QUOTES.into_iter().find(|pair| self.eat(pair.0)) {
            let (name, rest) = self.rest.split_once(close).ok_or("a quote is not closed")?;
            self.rest = rest;
            return Ok(Some(name));
        }
        match self.word() {
            "" => Err(self.expected("a mesh axis or None")),
            "None" => Ok(None),
            name => Ok(Some(name)),
        }
    }

    /// Items between commas up to `close`, or to the end of the text. A last comma is allowed.
    fn list<T>(
        &mut self,
        close: Option<char>,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.closes(close) {
            if items.len() == MAX_RANK {
                return Err(format!("it has more than {MAX_RANK} entries"));
            }
            items.push(item(self)?);
            if self.closes(close) {
                break;
            } else if !self.eat(',') {
                return Err(self.expected(&close.map_or("','".into(), |c| format!("',' or '{c}'"))));
            }
        }
        Ok(items)
    }

    fn closes(&mut self, close: Option<char>) -> bool {
        match close {
            Some(close) => self.eat(close),
            None => self.rest.trim().is_empty(),
        }
    }

    fn eat(&mut self, token: char) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        self.rest = text.trim_start_matches(is_name_character);
        &text[..text.len() - self.rest.len()]
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{}`", text_of(rest)),
        }
    }
}

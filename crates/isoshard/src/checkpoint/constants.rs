//! The constants of a tree that are state, such as a step count, to and from a checkpoint.
//!
//! Numbers, `bool`, `char` and `String` are saved and restored. No other constant can be rebuilt
//! from a file, so those are settings, which come from the tree that is loaded into.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use isoshard_checkpoint::model::{Format, State, Value};
use isoshard_checkpoint::quoted;

use crate::tree::constant::Value as Constant;
use crate::tree::node::Node;
use crate::{Error, ErrorKind};

const KEY: &str = State::TREE_CONSTANTS;

/// A constant that a file can hold.
trait Plain: Constant + Sized {
    fn to_value(&self) -> Value;
    /// It is exact, or else `None`.
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! integers {
    ($($Type:ty)*) => {$(
        impl Plain for $Type {
            fn to_value(&self) -> Value {
                let wide = i128::try_from(*self).ok().and_then(|wide| i64::try_from(wide).ok());
                wide.map_or_else(|| self.to_string().into(), Value::Int)
            }

            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    Value::Int(number) => i128::from(*number).try_into().ok(),
                    text => text.as_text()?.parse().ok(),
                }
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

impl Plain for f64 {
    fn to_value(&self) -> Value {
        Value::Float(*self)
    }

    fn from_value(value: &Value) -> Option<Self> {
        if let Value::Float(number) = value { Some(*number) } else { None }
    }
}

impl Plain for f32 {
    fn to_value(&self) -> Value {
        Value::Float(f64::from(*self))
    }

    fn from_value(value: &Value) -> Option<Self> {
        let is_exact = |wide: &f64| wide.is_nan() || f64::from(*wide as f32) == *wide;
        f64::from_value(value).filter(is_exact).map(|wide| wide as f32)
    }
}

impl Plain for bool {
    fn to_value(&self) -> Value {
        Value::Bool(*self)
    }

    fn from_value(value: &Value) -> Option<Self> {
        value.as_bool()
    }
}

macro_rules! texts {
    ($($Type:ty)*) => {$(
        impl Plain for $Type {
            fn to_value(&self) -> Value {
                self.to_string().into()
            }

            fn from_value(value: &Value) -> Option<Self> {
                value.as_text()?.parse().ok()
            }
        }
    )*};
}
texts!(char String);

/// A plain constant's value, and the way to make another of its type.
struct Opened {
    value: Value,
    type_name: &'static str,
    rebuild: fn(&Value) -> Option<Arc<dyn Constant>>,
}

fn open(constant: &dyn Constant) -> Option<Opened> {
    macro_rules! try_each {
        ($($Type:ty)*) => {$(
            if let Some(plain) = (constant as &dyn Any).downcast_ref::<$Type>() {
                return Some(Opened {
                    value: plain.to_value(),
                    type_name: stringify!($Type),
                    rebuild: |value| Some(Arc::new(<$Type>::from_value(value)?)),
                });
            }
        )*};
    }
    try_each!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64 bool char String);
    None
}

/// The plain constants of `tree`, by path.
pub(super) fn plain(tree: &mut Node) -> Vec<(String, Value)> {
    let constants = tree.constants().into_iter();
    constants.filter_map(|(path, constant)| Some((path, open(&**constant)?.value))).collect()
}

/// The state that holds `constants` beside the tensors with these `names`.
pub(super) fn state_of<'a>(
    constants: Vec<(String, Value)>,
    names: impl Iterator<Item = &'a str>,
    format: Format,
) -> State {
    // Our own format also says that there are none, so that a tree that has some is refused. A file
    // for other programs is better off with no state at all.
    if constants.is_empty() && format != Format::Isoshard {
        return State::default();
    }
    let table = Value::dict(constants);
    // Left to themselves, PyTorch's writers would drop the constants or move the tensors.
    let nest = matches!(format, Format::Torch | Format::Dcp).then(|| {
        Value::dict(names.map(|name| (name, Value::tensor(name))).chain([(KEY, table.clone())]))
    });
    State { nest, extras: vec![(KEY.to_owned(), table)], ..State::default() }
}

/// The constants that a checkpoint holds.
#[derive(Debug)]
pub(super) struct Saved<'a> {
    /// The names of those that `save` wrote, if it did. A tree must then have just these.
    pub(super) own: Option<Vec<&'a str>>,
    /// Those, or else the values at the top of another program's checkpoint.
    values: HashMap<&'a str, &'a Value>,
}

impl<'a> Saved<'a> {
    pub(super) fn new(state: &'a State) -> Self {
        let own = state.extras.iter().find(|(key, _)| key == KEY);
        match own.and_then(|(_, table)| table.named_items::<&Value>().ok()) {
            Some(items) => Saved {
                own: Some(items.iter().map(|(name, _)| *name).collect()),
                values: items.into_iter().collect(),
            },
            None => {
                let values = state.extras.iter().map(|(key, value)| (&**key, value)).collect();
                Saved { own: None, values }
            }
        }
    }

    /// Replaces `constant` with the one called `name`.
    pub(super) fn restore(
        &self,
        name: &str,
        constant: &mut Arc<dyn Constant>,
    ) -> Result<Restored<'a>, Error> {
        let Some(Opened { type_name, rebuild, .. }) = open(&**constant) else {
            return Ok(Restored::Kept);
        };
        let Some((&key, value)) = self.values.get_key_value(name) else {
            return Ok(if self.own.is_some() { Restored::Missing } else { Restored::Kept });
        };
        *constant = rebuild(value).ok_or_else(|| {
            let (name, kind) = (quoted(name), value.kind());
            Error::new(ErrorKind::DType, format!("{name} is {kind} that {type_name} cannot hold"))
        })?;
        Ok(Restored::From(key))
    }
}

/// What became of a constant.
pub(super) enum Restored<'a> {
    /// It has the value of this name.
    From(&'a str),
    /// It is a setting, or the checkpoint has no constants.
    Kept,
    /// The checkpoint should have had it.
    Missing,
}

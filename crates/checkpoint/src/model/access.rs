//! Reading the parts of a [`Value`], with errors that say which part is wrong.

use isoshard_layout::affine::Sizes;

use super::{Global, Object, StoredType, TensorView, Value};
use crate::error::{error, refuse};
use crate::{Result, quoted};

impl Value {
    /// Whether it is `None`.
    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// A `bool`.
    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self { Some(*flag) } else { None }
    }

    /// An `int`, or the member of an enumeration that is made from one.
    pub fn as_int(&self) -> Option<i64> {
        match self {
            Value::Int(number) => Some(*number),
            Value::Object(object) => match object.arguments[..] {
                [Value::Int(number)] => Some(number),
                _ => None,
            },
            _ => None,
        }
    }

    /// An `int` that is not negative.
    pub fn as_usize(&self) -> Option<usize> {
        self.as_int()?.try_into().ok()
    }

    /// A `float` or an `int`.
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Value::Float(number) => Some(number),
            Value::Int(number) => Some(number as f64),
            _ => None,
        }
    }

    /// An `int` or a `float` that is a whole number from zero up, as a count of steps is.
    pub(crate) fn as_count(&self) -> Option<u64> {
        const LAST_EXACT: f64 = (1_u64 << 53) as f64;
        match *self {
            Value::Int(number) => number.try_into().ok(),
            Value::Float(number @ 0.0..=LAST_EXACT) if number.fract() == 0.0 => Some(number as u64),
            _ => None,
        }
    }

    /// A `str`.
    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    /// An object.
    pub fn as_object(&self) -> Option<&Object> {
        if let Value::Object(object) = self { Some(object) } else { None }
    }

    /// A tensor in a file.
    pub fn as_view(&self) -> Option<&TensorView> {
        if let Value::View(view) = self { Some(view) } else { None }
    }

    /// The name of the entry that it stands for.
    pub fn as_tensor(&self) -> Option<&str> {
        if let Value::Tensor(name) = self { Some(name) } else { None }
    }

    /// Whether it is a view, the name of an entry, or a [`Value::DTENSOR`].
    pub fn is_tensor(&self) -> bool {
        let (module, name) = Value::DTENSOR;
        matches!(self, Value::View(_) | Value::Tensor(_)) || self.is_instance(module, name)
    }

    /// A `torch.dtype`.
    pub fn as_dtype(&self) -> Option<StoredType> {
        let Value::Global(global) = self else { return None };
        StoredType::from_name(&global.name).filter(|_| global.module == "torch")
    }

    /// The elements of a list, a tuple, a `torch.Size` or a set.
    pub fn as_sequence(&self) -> Option<&[Value]> {
        match self {
            Value::List(elements) | Value::Tuple(elements) => Some(elements),
            Value::Object(object) => match &object.arguments[..] {
                [Value::List(elements) | Value::Tuple(elements)]
                    if matches!(&*self.class()?.name, "Size" | "set" | "frozenset") =>
                {
                    Some(elements)
                }
                _ => Some(&object.appended[..]).filter(|elements| !elements.is_empty()),
            },
            _ => None,
        }
    }

    /// A sequence of lengths.
    pub fn as_shape(&self) -> Option<Sizes> {
        self.as_sequence()?.iter().map(Value::as_usize).collect()
    }

    /// The items of any kind of dictionary, or else the attributes of an object.
    pub fn as_items(&self) -> Option<&[(Value, Value)]> {
        match self {
            Value::Dict(items) => Some(items),
            Value::Object(object) => object.dictionary().or_else(|| object.attributes().next()),
            _ => None,
        }
    }

    /// Whether it is a `dict`, or of a class that derives from it.
    pub fn is_dictionary(&self) -> bool {
        match self {
            Value::Object(object) => object.dictionary().is_some(),
            _ => matches!(self, Value::Dict(_)),
        }
    }

    /// The item or the attribute named `key`. The search is linear.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let is_key = |name: &Value| name.as_text() == Some(key);
        match self {
            Value::Dict(items) => find(items, is_key),
            Value::Object(object) => find(object.dictionary().unwrap_or_default(), is_key)
                .or_else(|| object.attributes().find_map(|items| find(items, is_key))),
            _ => None,
        }
    }

    /// The element at `index`, or the item that has it for a key.
    pub fn get_index(&self, index: usize) -> Option<&Value> {
        match self.as_sequence() {
            Some(elements) => elements.get(index),
            None => find(self.as_items()?, |key| key.as_usize() == Some(index)),
        }
    }

    /// The class of an object, or the class or function that it is.
    pub fn class(&self) -> Option<&Global> {
        match self.as_object().map_or(self, |object| &object.class) {
            Value::Global(global) => Some(global),
            _ => None,
        }
    }

    /// Whether it is an object of the class `name` in `module`.
    pub fn is_instance(&self, module: &str, name: &str) -> bool {
        self.as_object().is_some() && self.class().is_some_and(|class| class.is(module, name))
    }

    /// What it is, for a message.
    pub fn kind(&self) -> String {
        let kind = match self {
            Value::None => "None",
            Value::Bool(_) => "a Boolean",
            Value::Int(number) => return format!("the integer {number}"),
            Value::BigInt(_) => "an integer of over 64 bits",
            Value::Float(_) => "a float",
            Value::Text(_) => "text",
            Value::Bytes(_) => "bytes",
            Value::Tuple(_) => "a tuple",
            Value::List(_) => "a list",
            Value::Dict(_) => "a dictionary",
            Value::Global(global) => return global.quoted(),
            Value::Object(_) => match self.class() {
                Some(class) => return format!("an object of {}", class.quoted()),
                None => "an object",
            },
            Value::View(_) | Value::Tensor(_) => "a tensor",
            Value::Cycle(_) => "a reference to its own container",
        };
        kind.into()
    }

    /// The value as a `T`.
    ///
    /// # Errors
    /// If it is something else.
    pub fn to<'a, T: FromValue<'a>>(&'a self) -> Result<T> {
        T::from_value(self)
    }

    /// The item or the attribute named `key`, as a `T`.
    ///
    /// # Errors
    /// If there is none, or it is something else.
    pub fn field<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<T> {
        let Some(value) = self.get(key) else { refuse!(Format, "{} is missing", quoted(key)) };
        value.to().map_err(|error| error.about(quoted(key)))
    }

    /// As [`Value::field`], for a key that may be absent or `None`.
    ///
    /// # Errors
    /// If it is something else.
    pub fn optional<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let value = self.get(key).filter(|value| !value.is_none());
        value.map(Value::to).transpose().map_err(|error| error.about(quoted(key)))
    }

    /// The items of a dictionary from names to `T`s.
    ///
    /// # Errors
    /// If it is something else.
    pub fn named_items<'a, T: FromValue<'a>>(&'a self) -> Result<Vec<(&'a str, T)>> {
        let item = |(key, value): &'a (Value, Value)| {
            let name = key.to::<&str>().map_err(|error| error.about("a key"))?;
            Ok((name, value.to().map_err(|error| error.about(quoted(name)))?))
        };
        self.to::<&[(Value, Value)]>()?.iter().map(item).collect()
    }
}

/// Python keeps the last of two items with one key.
fn find(items: &[(Value, Value)], is_key: impl Fn(&Value) -> bool) -> Option<&Value> {
    items.iter().rfind(|(key, _)| is_key(key)).map(|(_, value)| value)
}

impl Object {
    /// Its items, if it is known to be a dictionary.
    fn dictionary(&self) -> Option<&[(Value, Value)]> {
        if !self.items.is_empty() {
            return Some(&self.items);
        }
        let Value::Global(class) = &self.class else { return None };
        match (&*class.module, &*class.name, &self.arguments[..]) {
            ("collections", "OrderedDict", []) | ("collections", "defaultdict", _) => Some(&[]),
            ("collections", "Counter", [Value::Dict(items)]) => Some(items),
            _ => None,
        }
    }

    /// The dictionaries in its state. A class with slots has a pair, of which either may be `None`.
    fn attributes(&self) -> impl Iterator<Item = &[(Value, Value)]> {
        let parts = match &self.state {
            Some(Value::Tuple(pair)) if pair.len() == 2 => pair,
            state => state.as_slice(),
        };
        parts.iter().filter(|part| part.is_dictionary()).filter_map(Value::as_items)
    }
}

/// What a [`Value`] can be read as.
pub trait FromValue<'a>: Sized {
    /// Reads it.
    ///
    /// # Errors
    /// If the value is something else.
    fn from_value(value: &'a Value) -> Result<Self>;
}

macro_rules! from_values {
    ($($target:ty, $expected:literal, $read:expr;)*) => {$(
        impl<'a> FromValue<'a> for $target {
            fn from_value(value: &'a Value) -> Result<Self> {
                let read: fn(&'a Value) -> Option<Self> = $read;
                let wrong = || error!(Format, "expected {}, found {}", $expected, value.kind());
                read(value).ok_or_else(wrong)
            }
        }
    )*};
}
from_values! {
    &'a Value, "a value", Some;
    bool, "a Boolean", Value::as_bool;
    i64, "an integer", Value::as_int;
    u64, "a count", |value| value.as_int()?.try_into().ok();
    usize, "a count", Value::as_usize;
    f64, "a number", Value::as_float;
    &'a str, "text", Value::as_text;
    String, "text", |value| value.as_text().map(Into::into);
    Sizes, "a shape", Value::as_shape;
    StoredType, "an element type that is supported", Value::as_dtype;
    &'a TensorView, "a tensor", Value::as_view;
    &'a [Value], "a sequence", Value::as_sequence;
    &'a [(Value, Value)], "a dictionary", Value::as_items;
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Vec<T> {
    fn from_value(value: &'a Value) -> Result<Self> {
        value.to::<&[Value]>()?.iter().map(T::from_value).collect()
    }
}

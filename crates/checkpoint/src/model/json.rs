//! Values and states as JSON, both ways and without loss.
//!
//! A value that JSON has is written as it is. Any other is an object of one key that starts with `$`,
//! such as `{"$tuple": [0.9, 0.999]}`; so is a dictionary that could be taken for one.

use std::fmt::{self, Write};
use std::sync::Arc;

use serde::de::{self, Deserializer, MapAccess, SeqAccess};
use serde::ser::{self, Serializer};
use serde::{Deserialize, Serialize};

use super::{Global, Object, Role, Value};
use crate::quoted;

/// The deepest nesting of a value's JSON. The parser stops at 128, with what surrounds the value.
const DEEPEST: usize = 112;
/// The most items and bytes of text in one value. A pickle of a few bytes can share its way to any
/// number of them.
const LARGEST: usize = 64 << 20;

/// The values that JSON lacks. `V` is a value, borrowed for writing and owned for reading.
#[derive(Deserialize, Serialize)]
enum Tagged<V> {
    /// Hexadecimal two's complement, the most significant byte first.
    #[serde(rename = "$int")]
    Int(String),
    /// `inf`, `-inf`, `nan`, or the hexadecimal bits of any other NaN.
    #[serde(rename = "$float")]
    Float(String),
    #[serde(rename = "$bytes")]
    Bytes(String),
    #[serde(rename = "$tuple")]
    Tuple(Vec<V>),
    #[serde(rename = "$dict")]
    Dict(Vec<(V, V)>),
    #[serde(rename = "$global")]
    Global(String, String),
    #[serde(rename = "$object")]
    Object(Call<V>),
    #[serde(rename = "$tensor")]
    Tensor(String),
    #[serde(rename = "$cycle")]
    Cycle(u32),
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Call<V> {
    class: V,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<V>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    new: bool,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    appended: Vec<V>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    items: Vec<(V, V)>,
    #[serde(default = "Option::default", deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none", bound(deserialize = "V: Deserialize<'de>"))]
    state: Option<V>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    identity: Option<u32>,
}

/// Reads a field that is there as `Some`, even if it is `null`.
pub(super) fn present<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<V>, D::Error> {
    V::deserialize(deserializer).map(Some)
}

fn plain_key(key: &Value) -> Option<&str> {
    match key {
        Value::Text(key) if !key.starts_with('$') => Some(key),
        _ => None,
    }
}

fn to_hex<'a>(bytes: impl Iterator<Item = &'a u8>) -> String {
    bytes.fold(String::new(), |mut text, byte| {
        write!(text, "{byte:02x}").expect("a string takes any text");
        text
    })
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.as_bytes().as_chunks::<2>() else { return None };
    let digit = |digit: u8| char::from(digit).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

/// A value inside another, with its depth in the JSON and what is left of the outermost's budget.
struct Nested<'a> {
    value: &'a Value,
    depth: usize,
    budget: &'a std::cell::Cell<usize>,
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Nested { value: self, depth: 0, budget: &LARGEST.into() }.serialize(serializer)
    }
}

impl<'a> Nested<'a> {
    fn inner(&self, value: &'a Value, levels: usize) -> Self {
        Nested { value, depth: self.depth + levels, budget: self.budget }
    }

    fn all(&self, values: &'a [Value], levels: usize) -> Vec<Self> {
        values.iter().map(|value| self.inner(value, levels)).collect()
    }

    fn pairs(&self, items: &'a [(Value, Value)], levels: usize) -> Vec<(Self, Self)> {
        let pair = |(key, value): &'a _| (self.inner(key, levels), self.inner(value, levels));
        items.iter().map(pair).collect()
    }

    fn charge<E: ser::Error>(&self) -> Result<(), E> {
        let cost = match self.value {
            Value::Text(text) | Value::Tensor(text) => text.len(),
            Value::Bytes(bytes) | Value::BigInt(bytes) => 2 * bytes.len(),
            Value::Global(global) => global.module.len() + global.name.len(),
            _ => 0,
        };
        let left = self.budget.get().checked_sub(cost + 4);
        self.budget.set(left.ok_or_else(|| E::custom(format!("it is over {LARGEST} bytes")))?);
        if self.depth > DEEPEST {
            return Err(E::custom(format!("it is nested over {DEEPEST} deep")));
        }
        Ok(())
    }
}

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.charge()?;
        let tagged = match self.value {
            Value::None => return serializer.serialize_unit(),
            Value::Bool(value) => return value.serialize(serializer),
            Value::Int(value) => return value.serialize(serializer),
            Value::Float(value) if value.is_finite() => return value.serialize(serializer),
            Value::Text(text) => return serializer.serialize_str(text),
            Value::List(items) => {
                return serializer.collect_seq(items.iter().map(|item| self.inner(item, 1)));
            }
            Value::Dict(items) if items.iter().all(|(key, _)| plain_key(key).is_some()) => {
                return serializer.collect_map(self.pairs(items, 1));
            }
            Value::View(_) => return Err(ser::Error::custom("it holds a tensor with no name")),
            Value::BigInt(bytes) => Tagged::Int(to_hex(bytes.iter().rev())),
            Value::Float(value) => Tagged::Float(match value.to_bits() {
                _ if value.is_infinite() => value.to_string(),
                bits if bits == f64::NAN.to_bits() => "nan".into(),
                bits => format!("{bits:016x}"),
            }),
            Value::Bytes(bytes) => Tagged::Bytes(to_hex(bytes.iter())),
            Value::Tuple(items) => Tagged::Tuple(self.all(items, 2)),
            Value::Dict(items) => Tagged::Dict(self.pairs(items, 3)),
            Value::Global(global) => Tagged::Global(global.module.clone(), global.name.clone()),
            Value::Object(object) => Tagged::Object(Call {
                class: self.inner(&object.class, 2),
                arguments: self.all(&object.arguments, 3),
                new: object.is_new,
                appended: self.all(&object.appended, 3),
                items: self.pairs(&object.items, 4),
                state: object.state.as_ref().map(|state| self.inner(state, 2)),
                identity: object.identity,
            }),
            Value::Tensor(name) => Tagged::Tensor(name.to_string()),
            Value::Cycle(identity) => Tagged::Cycle(*identity),
        };
        tagged.serialize(serializer)
    }
}

impl Tagged<Value> {
    fn into_value(self) -> Option<Value> {
        Some(match self {
            Tagged::Int(digits) => Value::BigInt(from_hex(&digits)?.into_iter().rev().collect()),
            Tagged::Float(text) => Value::Float(match &*text {
                "nan" | "inf" | "-inf" => text.parse().ok()?,
                bits => f64::from_be_bytes(from_hex(bits)?.try_into().ok()?),
            }),
            Tagged::Bytes(digits) => Value::Bytes(from_hex(&digits)?.into()),
            Tagged::Tuple(items) => Value::Tuple(items.into()),
            Tagged::Dict(items) => Value::Dict(items.into()),
            Tagged::Global(module, name) => Value::Global(Arc::new(Global { module, name })),
            Tagged::Object(Call {
                class,
                arguments,
                new: is_new,
                appended,
                items,
                state,
                identity,
            }) => Value::Object(Arc::new(Object {
                class,
                arguments,
                is_new,
                appended,
                items,
                state,
                identity,
            })),
            Tagged::Tensor(name) => Value::Tensor(name.into()),
            Tagged::Cycle(identity) => Value::Cycle(identity),
        })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> de::Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::None)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        let items = Vec::deserialize(de::value::SeqAccessDeserializer::new(items))?;
        Ok(Value::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            if items.is_empty() && key.starts_with('$') {
                let map = Resumed { key: Some(&key), map };
                let tagged = Tagged::deserialize(de::value::MapAccessDeserializer::new(map))?;
                let malformed = || de::Error::custom(format!("a {} is malformed", quoted(&key)));
                return tagged.into_value().ok_or_else(malformed);
            }
            items.push((Value::Text(key.into()), map.next_value()?));
        }
        Ok(Value::Dict(items.into()))
    }
}

/// A map whose first key has been read already.
struct Resumed<'a, A> {
    key: Option<&'a str>,
    map: A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Resumed<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        self.key
            .take()
            .map(|key| seed.deserialize(de::value::StrDeserializer::new(key)))
            .transpose()
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(
        &mut self,
        seed: V,
    ) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

/// Named values, in order, as one dictionary.
pub(super) mod fields {
    use super::{Deserialize, Deserializer, Serialize, Serializer, Value, de};

    pub(in crate::model) fn serialize<S: Serializer>(
        fields: &[(String, Value)],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let item = |(key, value): &(String, Value)| (Value::Text((**key).into()), value.clone());
        Value::Dict(fields.iter().map(item).collect()).serialize(serializer)
    }

    pub(in crate::model) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<(String, Value)>, D::Error> {
        let field = |(key, value): &(Value, Value)| match key {
            Value::Text(key) => Some((key.to_string(), value.clone())),
            _ => None,
        };
        let fields = match Value::deserialize(deserializer)? {
            Value::Dict(items) => items.iter().map(field).collect(),
            _ => None,
        };
        fields.ok_or_else(|| de::Error::custom("expected values by name"))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Role::Weight => f.pad("weight"),
            Role::Frozen => f.pad("frozen"),
            Role::Buffer => f.pad("buffer"),
            Role::Optimizer(field) => f.pad(&format!("optimizer.{field}")),
            Role::Other => f.pad("other"),
        }
    }
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let label = String::deserialize(deserializer)?;
        let field = label.strip_prefix("optimizer.").map(|field| Role::Optimizer(field.into()));
        let plain = [Role::Weight, Role::Frozen, Role::Buffer, Role::Other];
        (field.or_else(|| plain.into_iter().find(|role| role.to_string() == label)))
            .ok_or_else(|| de::Error::custom(format!("the role {} is unknown", quoted(&label))))
    }
}

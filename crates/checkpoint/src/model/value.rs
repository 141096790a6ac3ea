//! Python's values as inert data. A class is only its name, and nothing is ever called.

use std::sync::Arc;

use isoshard_layout::affine::Sizes;

use super::{StoredType, View};

/// A Python value. Clones share their contents.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int` that fits 64 bits.
    Int(i64),
    /// A larger `int`, in little-endian two's complement.
    BigInt(Arc<[u8]>),
    /// A `float`.
    Float(f64),
    /// A `str`.
    Text(Arc<str>),
    /// `bytes`.
    Bytes(Arc<[u8]>),
    /// A `tuple`.
    Tuple(Arc<[Value]>),
    /// A `list`.
    List(Arc<[Value]>),
    /// A `dict`, in order.
    Dict(Arc<[(Value, Value)]>),
    /// A class or a function, by name.
    Global(Arc<Global>),
    /// Whatever calling a class or a function would give. Sets and ordered dictionaries are such.
    Object(Arc<Object>),
    /// A tensor, as it lies in one file.
    View(Arc<TensorView>),
    /// The checkpoint's entry of this name.
    Tensor(Arc<str>),
    /// A reference to a container that this value is inside of.
    Cycle,
}

/// The name of a class or a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// Its module, such as `collections`.
    pub module: String,
    /// Its name there, such as `OrderedDict`.
    pub name: String,
}

/// A call that a pickle asks for, and what it then does to the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// What is called, usually a [`Value::Global`].
    pub class: Value,
    /// The arguments.
    pub arguments: Vec<Value>,
    /// Whether `class.__new__` is called, rather than `class`.
    pub is_new: bool,
    /// What is then appended to it.
    pub appended: Vec<Value>,
    /// The items that are then set in it.
    pub items: Vec<(Value, Value)>,
    /// The state that it is then given, usually a dictionary of its attributes.
    pub state: Option<Value>,
}

/// A tensor as it lies in one file.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorView {
    /// The type of its elements.
    pub dtype: StoredType,
    /// Its shape.
    pub shape: Sizes,
    /// Where its elements lie.
    pub view: View,
}

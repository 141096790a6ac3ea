//! Python's values as inert data. A class is only its name, and nothing is ever called.

use std::sync::Arc;

use isoshard_layout::affine::{Addresses, Sizes};

use super::{Entry, Layout, StoredType, View, elements};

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
    /// A reference to a container that this value is inside of: the object with this
    /// [`identity`](Object::identity), if it is an object.
    Cycle(u32),
}

/// The name of a class or a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
    /// The number by which a [`Value::Cycle`] inside it refers to it, if one does.
    pub identity: Option<u32>,
}

/// A tensor as it lies in one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorView {
    /// The type of its elements.
    pub dtype: StoredType,
    /// Its shape.
    pub shape: Sizes,
    /// Where its elements lie.
    pub view: View,
}

impl Value {
    /// The deepest that a value from a file may nest, so that recursion over it is safe.
    pub const DEEPEST: usize = 256;

    /// The module and the class of the object that stands for one rank's part of a `DTensor`. Its
    /// argument is the full shape.
    pub const DTENSOR: (&str, &str) = ("torch.distributed.tensor", "DTensor");

    /// A `list`.
    pub fn list(elements: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Value::List(elements.into_iter().map(Into::into).collect())
    }

    /// A `tuple`.
    pub fn tuple(elements: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Value::Tuple(elements.into_iter().map(Into::into).collect())
    }

    /// A `dict`.
    pub fn dict(items: impl IntoIterator<Item = (impl Into<Value>, impl Into<Value>)>) -> Self {
        Value::Dict(items.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// A `collections.OrderedDict`.
    pub fn ordered_dict(
        items: impl IntoIterator<Item = (impl Into<Value>, impl Into<Value>)>,
    ) -> Self {
        let items = items.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Object { items, ..Object::call(Value::global("collections", "OrderedDict"), []) }.into()
    }

    /// A `torch.Size`.
    pub fn size(shape: &[usize]) -> Self {
        Value::call("torch", "Size", [Value::tuple(shape.iter().copied())])
    }

    /// A `torch.dtype`.
    pub fn dtype(dtype: StoredType) -> Self {
        Value::global("torch", dtype.name())
    }

    /// The checkpoint's entry of this name.
    pub fn tensor(name: &str) -> Self {
        Value::Tensor(name.into())
    }

    /// A class or a function.
    pub fn global(module: &str, name: &str) -> Self {
        Value::Global(Arc::new(Global { module: module.into(), name: name.into() }))
    }

    /// What calling a class or a function gives.
    pub fn call(module: &str, name: &str, arguments: impl IntoIterator<Item = Value>) -> Self {
        Object::call(Value::global(module, name), arguments).into()
    }

    /// An instance of a class that is made empty and then given `state`, as most are.
    pub fn instance(module: &str, name: &str, state: Value) -> Self {
        let empty = Object::call(Value::global(module, name), []);
        Object { is_new: true, state: Some(state), ..empty }.into()
    }
}

impl Global {
    /// Whether it is `name` in `module`.
    pub fn is(&self, module: &str, name: &str) -> bool {
        self.name == name && self.module == module
    }

    /// Its full name, for a message.
    pub fn quoted(&self) -> String {
        crate::quoted(&format!("{}.{}", self.module, self.name))
    }
}

impl Object {
    /// What calling `class` gives, with nothing done to it.
    pub fn call(class: Value, arguments: impl IntoIterator<Item = Value>) -> Self {
        Object {
            class,
            arguments: arguments.into_iter().collect(),
            is_new: false,
            appended: Vec::new(),
            items: Vec::new(),
            state: None,
            identity: None,
        }
    }
}

impl TensorView {
    /// The number of elements.
    pub fn elements(&self) -> u64 {
        elements(&self.shape) as u64
    }

    /// Whether its elements lie one after another in row-major order.
    pub fn is_dense(&self) -> bool {
        let dense = Addresses::row_major(0, &self.shape).strides;
        let mut axes = self.shape.iter().zip(dense.iter().zip(&self.view.addresses.strides));
        self.elements() == 0 || axes.all(|(&len, (dense, stride))| len == 1 || dense == stride)
    }

    /// A weight that is this tensor.
    pub fn entry(&self, name: String) -> Entry {
        Entry::new(name, self.dtype, &self.shape, Layout::whole(&self.shape, self.view.clone()))
    }
}

macro_rules! values_from {
    ($($source:ty: |$value:ident| $result:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $result
            }
        }
    )*};
}
values_from! {
    bool: |flag| Value::Bool(flag);
    i32: |number| Value::Int(number.into());
    i64: |number| Value::Int(number);
    u64: |number| match i64::try_from(number) {
        Ok(number) => Value::Int(number),
        Err(_) => Value::BigInt(u128::from(number).to_le_bytes()[..9].into()),
    };
    usize: |number| (number as u64).into();
    f64: |number| Value::Float(number);
    &str: |text| Value::Text(text.into());
    String: |text| Value::Text(text.into());
    Object: |object| Value::Object(Arc::new(object));
    TensorView: |view| Value::View(Arc::new(view));
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::None, Into::into)
    }
}

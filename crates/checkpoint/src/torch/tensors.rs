//! How PyTorch pickles a tensor: a call that makes a view of a storage, which lies outside the pickle.

use std::collections::HashMap;

use isoshard_layout::affine::{Addresses, Sizes};

use crate::error::{error, refuse};
use crate::io::BlobId;
use crate::model::{Object, StoredType, TensorView, Value, View, check_shape};
use crate::pickle::{Graph, Interpreter};
use crate::{Result, quoted};

/// The types that have a class of storage. The others lie in storages of bytes.
const STORAGE_CLASSES: [(StoredType, &str); 12] = [
    (StoredType::F32, "FloatStorage"),
    (StoredType::BF16, "BFloat16Storage"),
    (StoredType::F16, "HalfStorage"),
    (StoredType::F64, "DoubleStorage"),
    (StoredType::I64, "LongStorage"),
    (StoredType::I32, "IntStorage"),
    (StoredType::I16, "ShortStorage"),
    (StoredType::I8, "CharStorage"),
    (StoredType::U8, "ByteStorage"),
    (StoredType::Bool, "BoolStorage"),
    (StoredType::C64, "ComplexFloatStorage"),
    (StoredType::C128, "ComplexDoubleStorage"),
];

fn storage_class(dtype: StoredType) -> Option<&'static str> {
    STORAGE_CLASSES.iter().find(|(known, _)| *known == dtype).map(|(_, class)| *class)
}

/// What a pickle says of a storage.
pub(super) struct StorageId<'a> {
    pub(super) key: &'a str,
    pub(super) dtype: StoredType,
    pub(super) count: u64,
    /// Its bytes.
    pub(super) len: u64,
}

impl<'a> StorageId<'a> {
    /// Gives `None` for the class of a module, which the older container keeps beside its source.
    pub(super) fn parse(id: &'a Value) -> Result<Option<Self>> {
        let (class, key, count) = match id.to::<&[Value]>()? {
            [kind, _, _, _] if kind.as_text() == Some("module") => return Ok(None),
            [_, class @ Value::Global(_), key, _, count]
            | [_, class @ Value::Global(_), key, _, count, Value::None] => (class, key, count),
            _ => refuse!(Format, "the pickle refers to outside data that is not a storage"),
        };
        let name = class.class().map_or("", |class| &class.name);
        let dtype = match STORAGE_CLASSES.iter().find(|(_, known)| *known == name) {
            Some((dtype, _)) => *dtype,
            None if name.ends_with("UntypedStorage") => StoredType::U8,
            None if name.starts_with('Q') => refuse!(Unsupported, "quantised tensors are not read"),
            None => refuse!(Unsupported, "storages of {} are not read", class.kind()),
        };
        let count: u64 = count.to()?;
        let len = count.saturating_mul(dtype.size() as u64);
        Ok(Some(StorageId { key: key.to()?, dtype, count, len }))
    }
}

/// The value in `graph`. `blob_of` is asked once for each storage, with its key and its bytes.
pub(super) fn resolve(
    graph: &Graph,
    blob_of: impl FnMut(&str, u64) -> Result<BlobId>,
) -> Result<Value> {
    graph.resolve(&mut Rebuilder { blob_of, storages: HashMap::new() })
}

struct Rebuilder<F> {
    blob_of: F,
    storages: HashMap<String, (BlobId, u64)>,
}

impl<F: FnMut(&str, u64) -> Result<BlobId>> Interpreter for Rebuilder<F> {
    /// A storage is the tensor of all its elements.
    fn persistent(&mut self, id: &Value) -> Result<Value> {
        let Some(StorageId { key, dtype, count, len }) = StorageId::parse(id)? else {
            return Ok(id.get_index(1).cloned().into());
        };
        let blob = match self.storages.get(key) {
            Some(&(blob, known)) if known == len => blob,
            Some(_) => refuse!(Format, "the storage {} is given two sizes", quoted(key)),
            None => {
                let blob = (self.blob_of)(key, len)?;
                self.storages.insert(key.into(), (blob, len));
                blob
            }
        };
        let shape = Sizes::from_slice(&[count as usize]);
        Ok(TensorView { dtype, view: View::dense(blob, 0, &shape), shape }.into())
    }

    fn object(&mut self, object: Object) -> Result<Value> {
        let Value::Global(function) = &object.class else { return Ok(object.into()) };
        match (&*function.module, &*function.name, &object.arguments[..]) {
            ("torch._utils", name, arguments) if name.starts_with("_rebuild_") => {
                rebuild(name, arguments)
            }
            (
                "torch._tensor" | "torch.tensor",
                "_rebuild_from_type" | "_rebuild_from_type_v2",
                [Value::Global(function), class, arguments, state],
            ) => match (&*function.name, arguments.to::<&[Value]>()?) {
                ("_rebuild_wrapper_subclass", [_, _, shape, ..])
                    if class.class().is_some_and(|class| class.name == Value::DTENSOR.1) =>
                {
                    let class = Value::global(Value::DTENSOR.0, Value::DTENSOR.1);
                    let state = Some(state.clone());
                    Ok(Object { state, ..Object::call(class, [shape.clone()]) }.into())
                }
                (name, arguments) => rebuild(name, arguments),
            },
            // These wrap one rank's part, which must not be taken for the whole.
            (module, "ShardedTensor", _) if module.starts_with("torch.distributed") => {
                refuse!(Unsupported, "files of ShardedTensor are not read: save them with DCP")
            }
            _ => Ok(object.into()),
        }
    }
}

/// What a function of `torch._utils` would give.
fn rebuild(function: &str, arguments: &[Value]) -> Result<Value> {
    let unread = |kind| Err(error!(Unsupported, "{kind} tensors are not read"));
    match (function.trim_start_matches("_rebuild_"), arguments) {
        ("tensor", [storage, offset, shape, strides]) => {
            view(storage, None, [offset, shape, strides], None)
        }
        ("tensor_v2", [storage, offset, shape, strides, _, _, flags @ ..]) => {
            view(storage, None, [offset, shape, strides], flags.first())
        }
        ("tensor_v3", [storage, offset, shape, strides, _, _, dtype, flags @ ..]) => {
            view(storage, Some(dtype.to()?), [offset, shape, strides], flags.first())
        }
        ("parameter" | "parameter_with_state", [tensor, ..]) => Ok(tensor.clone()),
        ("device_tensor_from_cpu_tensor", [tensor @ Value::View(view), dtype, ..])
            if dtype.as_dtype() == Some(view.dtype) =>
        {
            Ok(tensor.clone())
        }
        ("sparse_tensor" | "sparse_csr_tensor", _) => unread("sparse"),
        ("qtensor", _) => unread("quantised"),
        ("nested_tensor", _) => unread("nested"),
        ("meta_tensor_no_storage", _) => {
            refuse!(Unsupported, "a meta tensor has no elements to read")
        }
        ("wrapper_subclass", [class, ..]) => {
            refuse!(Unsupported, "tensors of the class {} are not read", class.kind())
        }
        _ => refuse!(Unsupported, "this call of {} is not read", quoted(function)),
    }
}

fn view(
    storage: &Value,
    dtype: Option<StoredType>,
    [offset, shape, strides]: [&Value; 3],
    flags: Option<&Value>,
) -> Result<Value> {
    let storage: &TensorView = storage.to()?;
    let (offset, shape, strides): (usize, Sizes, Sizes) =
        (offset.to()?, shape.to()?, strides.to()?);
    // Only a view of every element from the first on proves that the blob has so many.
    if !storage.is_dense() || storage.view.addresses.offset != 0 || strides.len() != shape.len() {
        refuse!(Format, "the pickle is damaged: a tensor is not a view of a storage");
    }
    check_shape(&shape)?;
    let mut is_negated = false;
    for (flag, is_set) in
        flags.filter(|flags| !flags.is_none()).map_or(Ok(Vec::new()), Value::named_items)?
    {
        match (flag, is_set) {
            ("neg", _) => is_negated = is_set,
            (_, false) => {}
            _ => refuse!(Unsupported, "tensors with the lazy flag {} are not read", quoted(flag)),
        }
    }
    let dtype = dtype.unwrap_or(storage.dtype);
    let capacity = storage.elements() * storage.dtype.size() as u64 / dtype.size() as u64;
    let mut addresses = Addresses::row_major(0, &shape);
    if !shape.contains(&0) {
        addresses.offset = offset as i64;
        // An axis of one element may have any stride, which must not set equal views apart.
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
            addresses.strides[axis] = strides[axis] as i64;
        }
        if addresses.bounds(&shape).is_none_or(|(_, last)| last as u64 >= capacity) {
            refuse!(
                Format,
                "a tensor of shape {shape:?} with offset {offset} and strides {strides:?} \
                 reaches past its storage of {capacity} elements"
            );
        }
    }
    let view = View { blob: storage.view.blob, addresses, is_negated };
    Ok(TensorView { dtype, shape, view }.into())
}

/// The call that makes `tensor`. The [`Value::View`] that is left in it stands for the storage.
pub(super) fn pickled(tensor: &TensorView) -> Value {
    let View { addresses, is_negated, .. } = &tensor.view;
    let mut arguments = vec![
        tensor.clone().into(),
        addresses.offset.into(),
        Value::tuple(tensor.shape.iter().copied()),
        Value::tuple(addresses.strides.iter().copied()),
        false.into(),
        Value::call("collections", "OrderedDict", []),
    ];
    let is_typed = storage_class(tensor.dtype).is_some();
    arguments.extend((!is_typed).then(|| Value::dtype(tensor.dtype)));
    arguments.extend(is_negated.then(|| Value::dict([("neg", true)])));
    let function = if is_typed { "_rebuild_tensor_v2" } else { "_rebuild_tensor_v3" };
    Value::call("torch._utils", function, arguments)
}

/// The persistent id of a storage of `len` bytes.
pub(super) fn storage_id(key: usize, dtype: StoredType, len: u64) -> Value {
    let (class, count) = match storage_class(dtype) {
        Some(class) => (Value::global("torch", class), len / dtype.size() as u64),
        None => (Value::global("torch.storage", "UntypedStorage"), len),
    };
    Value::tuple(["storage".into(), class, key.to_string().into(), "cpu".into(), count.into()])
}

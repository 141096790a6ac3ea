//! Turns a pickle's graph into a value of bounded depth and size, without cycles.

use rustc_hash::FxHashMap;

use super::graph::{Call, Graph, Item, Node};
use crate::Result;
use crate::error::refuse;
use crate::model::{Object, Value};

/// A value's size is the number of its parts and of the bytes in its text, with a shared part counted
/// each time that it appears. Walking a value takes time in proportion. It may be this much...
pub(crate) const SIZE_ALLOWANCE: u64 = 1 << 24;

/// ...and this much more for each byte of the pickle.
pub(crate) const SIZE_PER_BYTE: u64 = 64;

/// What a part adds to the size when it is copied, and not only referred to.
const COPY_SIZE: u64 = size_of::<Value>() as u64;

/// Gives meaning to parts of a pickle as they are resolved, innermost first.
pub(crate) trait Interpreter {
    /// The value that the pickler left out, and called `id`.
    fn persistent(&mut self, _id: &Value) -> Result<Value> {
        refuse!(Format, "the pickle refers to data outside itself")
    }

    /// The value that stands for `object`.
    fn object(&mut self, object: Object) -> Result<Value> {
        Ok(object.into())
    }
}

/// Takes each object as it is, and no tensors.
pub(crate) struct Plain;

impl Interpreter for Plain {}

impl Graph {
    /// The value. What the graph shares, the value shares.
    pub(crate) fn resolve(&self, interpreter: &mut dyn Interpreter) -> Result<Value> {
        self.resolver(interpreter).item(self.root, 0)
    }

    /// The value of a part that is complete while the rest is still being built.
    pub(super) fn resolve_part(&mut self, item: Item) -> Result<Value> {
        let mut plain = Plain;
        let mut resolver = self.resolver(&mut plain);
        let value = resolver.item(item, 0)?;
        self.resolved = resolver.size;
        Ok(value)
    }

    fn resolver<'a>(&'a self, interpreter: &'a mut dyn Interpreter) -> Resolver<'a> {
        let (shared, identities, deepest) = Default::default();
        Resolver { graph: self, interpreter, shared, identities, size: self.resolved, deepest }
    }
}

/// A node that is referred to more than once.
enum Shared {
    /// It is being resolved. It gets an identity if something inside refers to it.
    Open {
        identity: Option<u32>,
    },
    Resolved {
        value: Value,
        size: u64,
        height: usize,
    },
}

struct Resolver<'a> {
    graph: &'a Graph,
    interpreter: &'a mut dyn Interpreter,
    shared: FxHashMap<u32, Shared>,
    identities: u32,
    /// The size of all that has been resolved.
    size: u64,
    /// The greatest depth reached inside the innermost shared node.
    deepest: usize,
}

impl Resolver<'_> {
    fn count(&mut self, size: u64, depth: usize) -> Result<()> {
        self.size += size;
        self.deepest = self.deepest.max(depth);
        if depth > Value::DEEPEST {
            refuse!(Unsupported, "the pickle nests over {} deep", Value::DEEPEST);
        } else if self.size > SIZE_ALLOWANCE + SIZE_PER_BYTE * self.graph.len as u64 {
            refuse!(Unsupported, "the pickle repeats its shared values too often");
        }
        Ok(())
    }

    fn item(&mut self, item: Item, depth: usize) -> Result<Value> {
        self.count(1, depth)?;
        match item {
            Item::None => Ok(Value::None),
            Item::Bool(flag) => Ok(flag.into()),
            Item::Int(number) => Ok(number.into()),
            Item::Digested(number) => Ok(Value::Int(number.into())),
            Item::EmptyTuple => Ok(Value::Tuple([].into())),
            Item::Node(index) if self.graph.is_shared[index as usize] => self.shared(index, depth),
            Item::Node(index) => self.node(index, depth),
        }
    }

    fn shared(&mut self, index: u32, depth: usize) -> Result<Value> {
        match self.shared.get_mut(&index) {
            Some(Shared::Open { identity }) => {
                Ok(Value::Cycle(*identity.get_or_insert_with(|| {
                    self.identities += 1;
                    self.identities
                })))
            }
            Some(&mut Shared::Resolved { ref value, size, height }) => {
                let value = value.clone();
                self.count(size, depth + height).map(|()| value)
            }
            None => {
                self.shared.insert(index, Shared::Open { identity: None });
                let (before, outside) = (self.size, std::mem::replace(&mut self.deepest, depth));
                let value = self.node(index, depth)?;
                let (size, height) = (self.size - before, self.deepest - depth);
                self.deepest = self.deepest.max(outside);
                self.shared.insert(index, Shared::Resolved { value: value.clone(), size, height });
                Ok(value)
            }
        }
    }

    fn node(&mut self, index: u32, depth: usize) -> Result<Value> {
        let set = |class, elements| Value::call("__builtin__", class, [Value::list(elements)]);
        Ok(match &self.graph.nodes[index as usize] {
            Node::Leaf(value) => {
                self.count(text_size(value) as u64, depth)?;
                value.clone()
            }
            Node::Tuple(elements) => Value::tuple(self.sequence(elements, depth + 1)?),
            Node::List(elements) => Value::list(self.sequence(elements, depth + 1)?),
            Node::Dict(items) => Value::dict(self.pairs(items, depth + 1)?),
            Node::Set(elements) => set("set", self.sequence(elements, depth + 2)?),
            Node::FrozenSet(elements) => set("frozenset", self.sequence(elements, depth + 2)?),
            Node::Persistent(id) => {
                let id = self.item(*id, depth + 1)?;
                self.interpreter.persistent(&id)?
            }
            &Node::Digested(number) => Value::Int(number.into()),
            Node::Call(call) => self.object(index, call, depth)?,
        })
    }

    fn sequence(&mut self, elements: &[Item], depth: usize) -> Result<Vec<Value>> {
        elements.iter().map(|&element| self.item(element, depth)).collect()
    }

    fn pairs(&mut self, items: &[Item], depth: usize) -> Result<Vec<(Value, Value)>> {
        let pair =
            |&[key, value]: &[Item; 2]| Ok((self.item(key, depth)?, self.item(value, depth)?));
        items.as_chunks().0.iter().map(pair).collect()
    }

    fn object(&mut self, index: u32, call: &Call, depth: usize) -> Result<Value> {
        let class = self.item(call.class, depth + 1)?;
        let Value::Tuple(arguments) = self.item(call.arguments, depth + 1)? else {
            refuse!(Format, "the pickle is damaged: the arguments of a call are not a tuple");
        };
        self.count(arguments.len() as u64 * COPY_SIZE, depth)?;
        let contents = call.contents.as_deref();
        let mut object = Object {
            is_new: call.is_new,
            appended: self.sequence(contents.map_or(&[], |it| &it.appended), depth + 1)?,
            items: self.pairs(contents.map_or(&[], |it| &it.items), depth + 1)?,
            state: call.state.map(|state| self.item(state, depth + 1)).transpose()?,
            ..Object::call(class, arguments.iter().cloned())
        };
        if let Some(&Shared::Open { identity }) = self.shared.get(&index) {
            object.identity = identity;
        }
        let Value::Global(class) = &object.class else { return self.interpreter.object(object) };
        match (&*class.module, &*class.name, &arguments[..]) {
            // Protocol 2 has no opcode for bytes.
            ("__builtin__", "bytes", []) => return Ok(Value::Bytes([].into())),
            ("_codecs", "encode", [Value::Text(text), Value::Text(codec)])
                if &**codec == "latin1" =>
            {
                if let Ok(bytes) = text.chars().map(u8::try_from).collect() {
                    return Ok(Value::Bytes(bytes));
                }
            }
            // Python 2 gave an ordered dictionary its items as an argument.
            ("collections", "OrderedDict", [Value::List(pairs)]) if object.items.is_empty() => {
                self.count(pairs.len() as u64 * 2 * COPY_SIZE, depth)?;
                let item = |pair: &Value| match pair.as_sequence()? {
                    [key, value] => Some((key.clone(), value.clone())),
                    _ => None,
                };
                if let Some(items) = pairs.iter().map(item).collect() {
                    (object.items, object.arguments) = (items, Vec::new());
                }
            }
            _ => {}
        }
        self.interpreter.object(object)
    }
}

fn text_size(leaf: &Value) -> usize {
    match leaf {
        Value::Text(text) => text.len(),
        Value::Bytes(bytes) | Value::BigInt(bytes) => bytes.len(),
        Value::Global(global) => global.module.len() + global.name.len(),
        Value::Object(object) => object.arguments.iter().map(text_size).sum(),
        _ => 0,
    }
}

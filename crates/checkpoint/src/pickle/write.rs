//! Writes values as a pickle of protocol 2, in the opcodes that `weights_only=True` accepts.

use std::collections::HashMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::opcode::*;
use crate::Result;
use crate::error::refuse;
use crate::model::{Global, Object, TensorView, Value};

/// The bytes that a large dictionary gathers before it hands them on.
const MOST_PENDING: usize = 64 << 10;

/// A pickle that is being written.
pub(crate) struct Pickler<'a> {
    bytes: Vec<u8>,
    /// The name by which the unpickler is to find a tensor's elements.
    persistent_id: &'a dyn Fn(&TensorView) -> Option<Value>,
    memo_len: u32,
    texts: HashMap<Arc<str>, u32>,
    globals: HashMap<Arc<Global>, u32>,
    /// The containers that appear more than once in the current value, by address, with their index
    /// in the memo once they have one.
    shared: FxHashMap<*const (), Option<u32>>,
    /// The identity and the index in the memo of each object that the current value is inside of.
    open: Vec<(u32, u32)>,
    /// Whether `None` was written for a cycle that leads to no object.
    pub(crate) has_cut_cycle: bool,
}

impl<'a> Pickler<'a> {
    pub(crate) fn new(persistent_id: &'a dyn Fn(&TensorView) -> Option<Value>) -> Self {
        let (texts, globals, shared, open, has_cut_cycle) = Default::default();
        let bytes = vec![PROTO, 2];
        Pickler { bytes, persistent_id, memo_len: 0, texts, globals, shared, open, has_cut_cycle }
    }

    /// The pickle, or the rest of it, once one value has been written.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.bytes.push(STOP);
        self.bytes
    }

    /// Writes a value. Python will share what it shares.
    pub(crate) fn value(&mut self, value: &Value) -> Result<()> {
        let mut is_repeated = FxHashMap::default();
        find_repeats(value, &mut is_repeated);
        let repeated = is_repeated.into_iter().filter(|&(_, is_repeated)| is_repeated);
        self.shared = repeated.map(|(address, _)| (address, None)).collect();
        self.write(value)
    }

    /// Writes a dictionary that is too large to build first, and hands the bytes so far to `sink`
    /// whenever there are many.
    pub(crate) fn dict(
        &mut self,
        items: impl Iterator<Item = (Value, Value)>,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.bytes.push(EMPTY_DICT);
        for (key, value) in items {
            self.value(&key)?;
            self.value(&value)?;
            self.bytes.push(SETITEM);
            if self.bytes.len() >= MOST_PENDING {
                sink(&self.bytes)?;
                self.bytes.clear();
            }
        }
        Ok(())
    }

    /// Writes an instance of `class`. `attributes` writes their names and their values in turn.
    pub(crate) fn instance(
        &mut self,
        class: &Value,
        attributes: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.value(class)?;
        self.bytes.extend([EMPTY_TUPLE, NEWOBJ, EMPTY_DICT, MARK]);
        attributes(self).map(|()| self.bytes.extend([SETITEMS, BUILD]))
    }

    fn write(&mut self, value: &Value) -> Result<()> {
        let known = match value {
            Value::Text(text) => self.texts.get(text).copied(),
            Value::Global(global) => self.globals.get(global).copied(),
            Value::Cycle(target) => {
                self.open.iter().rfind(|(identity, _)| identity == target).map(|open| open.1)
            }
            _ => address(value).and_then(|address| *self.shared.get(&address)?),
        };
        if let Some(index) = known {
            self.indexed([BINGET, LONG_BINGET], index);
            return Ok(());
        }
        match value {
            Value::None => self.bytes.push(NONE),
            Value::Bool(flag) => self.bytes.push(if *flag { NEWTRUE } else { NEWFALSE }),
            Value::Int(number) => self.integer(*number),
            Value::BigInt(bytes) => match u8::try_from(bytes.len()) {
                Ok(len) => self.emit(LONG1, &[&[len], &bytes[..]].concat()),
                Err(_) => self.counted(LONG4, bytes)?,
            },
            Value::Float(number) => self.emit(BINFLOAT, &number.to_be_bytes()),
            Value::Text(text) => {
                self.counted(BINUNICODE, text.as_bytes())?;
                let index = self.remember();
                self.texts.insert(Arc::clone(text), index);
            }
            Value::Bytes(bytes) => {
                let text: String = bytes.iter().copied().map(char::from).collect();
                self.write(&Value::global("_codecs", "encode"))?;
                self.counted(BINUNICODE, text.as_bytes())?;
                self.write(&"latin1".into())?;
                self.bytes.extend([TUPLE2, REDUCE]);
                self.remember_if_shared(value);
            }
            Value::Tuple(elements) => {
                self.tuple(elements)?;
                self.remember_if_shared(value);
            }
            Value::List(elements) => {
                self.bytes.push(EMPTY_LIST);
                self.remember_if_shared(value);
                self.marked(elements.iter(), APPENDS)?;
            }
            Value::Dict(items) => {
                self.bytes.push(EMPTY_DICT);
                self.remember_if_shared(value);
                self.marked(flattened(items), SETITEMS)?;
            }
            Value::Global(global) => self.global(global)?,
            Value::Object(object) => self.object(value, object)?,
            Value::View(view) => {
                let Some(id) = (self.persistent_id)(view) else {
                    refuse!(Argument, "a tensor does not lie in the file that refers to it");
                };
                self.write(&id)?;
                self.bytes.push(BINPERSID);
            }
            Value::Tensor(name) => {
                refuse!(Argument, "the tensor {} has no place in the file", crate::quoted(name));
            }
            Value::Cycle(_) => {
                self.has_cut_cycle = true;
                self.bytes.push(NONE);
            }
        }
        Ok(())
    }

    fn emit(&mut self, opcode: u8, operand: &[u8]) {
        self.bytes.push(opcode);
        self.bytes.extend_from_slice(operand);
    }

    fn indexed(&mut self, [short, long]: [u8; 2], index: u32) {
        match u8::try_from(index) {
            Ok(index) => self.emit(short, &[index]),
            Err(_) => self.emit(long, &index.to_le_bytes()),
        }
    }

    fn counted(&mut self, opcode: u8, bytes: &[u8]) -> Result<()> {
        super::check_length(bytes.len() as u64)?;
        self.emit(opcode, &(bytes.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn remember(&mut self) -> u32 {
        self.indexed([BINPUT, LONG_BINPUT], self.memo_len);
        self.memo_len += 1;
        self.memo_len - 1
    }

    fn remember_if_shared(&mut self, value: &Value) {
        if let Some(address) = address(value).filter(|address| self.shared.contains_key(address)) {
            let index = self.remember();
            self.shared.insert(address, Some(index));
        }
    }

    fn integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..=0xff => self.emit(BININT1, &bytes[..1]),
            0x100..=0xffff => self.emit(BININT2, &bytes[..2]),
            _ if i32::try_from(number).is_ok() => self.emit(BININT, &bytes[..4]),
            _ => self.emit(LONG1, &[&[8], &bytes[..]].concat()),
        }
    }

    /// Writes values after a mark, and the opcode that takes them. It writes nothing for none.
    fn marked<'v>(
        &mut self,
        values: impl IntoIterator<Item = &'v Value>,
        opcode: u8,
    ) -> Result<()> {
        let mut values = values.into_iter().peekable();
        if values.peek().is_some() {
            self.bytes.push(MARK);
            values.try_for_each(|value| self.write(value))?;
            self.bytes.push(opcode);
        }
        Ok(())
    }

    fn tuple(&mut self, elements: &[Value]) -> Result<()> {
        let Some(&opcode) = [EMPTY_TUPLE, TUPLE1, TUPLE2, TUPLE3].get(elements.len()) else {
            return self.marked(elements, TUPLE);
        };
        elements.iter().try_for_each(|element| self.write(element))?;
        self.bytes.push(opcode);
        Ok(())
    }

    fn global(&mut self, global: &Arc<Global>) -> Result<()> {
        let Global { module, name } = &**global;
        if module.contains('\n') || name.contains('\n') {
            refuse!(Format, "{} is not the name of a class", global.quoted());
        }
        // Protocol 2 reaches a class inside another through `getattr`.
        let (outermost, inner) = name.split_once('.').unwrap_or((name, ""));
        for _ in inner.split_terminator('.') {
            self.emit(GLOBAL, b"__builtin__\ngetattr\n");
        }
        self.emit(GLOBAL, format!("{module}\n{outermost}\n").as_bytes());
        for attribute in inner.split_terminator('.') {
            self.write(&attribute.into())?;
            self.bytes.extend([TUPLE2, REDUCE]);
        }
        let index = self.remember();
        self.globals.insert(Arc::clone(global), index);
        Ok(())
    }

    fn object(&mut self, value: &Value, object: &Object) -> Result<()> {
        self.write(&object.class)?;
        self.tuple(&object.arguments)?;
        self.bytes.push(if object.is_new { NEWOBJ } else { REDUCE });
        self.remember_if_shared(value);
        let outside = self.open.len();
        if let Some(identity) = object.identity {
            let index = self.remember();
            self.open.push((identity, index));
        }
        self.marked(&object.appended, APPENDS)?;
        self.marked(flattened(&object.items), SETITEMS)?;
        if let Some(state) = &object.state {
            self.write(state)?;
            self.bytes.push(BUILD);
        }
        self.open.truncate(outside);
        Ok(())
    }
}

fn flattened(items: &[(Value, Value)]) -> impl Iterator<Item = &Value> {
    items.iter().flat_map(|(key, value)| [key, value])
}

/// What tells a container from an equal one.
fn address(value: &Value) -> Option<*const ()> {
    match value {
        Value::Tuple(elements) | Value::List(elements) => Some(Arc::as_ptr(elements).cast()),
        Value::Dict(items) => Some(Arc::as_ptr(items).cast()),
        Value::Bytes(bytes) => Some(Arc::as_ptr(bytes).cast()),
        Value::Object(object) => Some(Arc::as_ptr(object).cast()),
        _ => None,
    }
}

fn find_repeats(value: &Value, is_repeated: &mut FxHashMap<*const (), bool>) {
    let Some(address) = address(value) else { return };
    if *is_repeated.entry(address).and_modify(|flag| *flag = true).or_default() {
        return;
    }
    let visit = |part| find_repeats(part, is_repeated);
    match value {
        Value::Tuple(elements) | Value::List(elements) => elements.iter().for_each(visit),
        Value::Dict(items) => flattened(items).for_each(visit),
        Value::Object(object) => {
            let call = [&object.class].into_iter().chain(&object.arguments);
            let contents = object.appended.iter().chain(flattened(&object.items));
            call.chain(contents).chain(&object.state).for_each(visit);
        }
        _ => {}
    }
}

//! The stack machine that turns a pickle's bytes into a graph.

use super::graph::{Call, Graph, Item, Items, Node};
use super::instruction::{Instruction, Source, little_endian};
use super::memo::Memo;
use super::opcode::*;
use crate::error::error;
use crate::model::{Global, Value};
use crate::{Error, Result};

/// The most bytes in the name of a module or a class.
const LONGEST_NAME: usize = 1024;

/// Takes objects out of a pickle as each is completed, so that millions need not be held at once.
pub(crate) trait Digest {
    /// Whether it takes the instances of this class.
    fn takes(&self, class: &Global) -> bool;

    /// Takes an instance, and gives the number that is to stand for it.
    fn object(&mut self, object: &Value) -> Result<u32>;

    /// Takes an item out of a dictionary, when it has taken both the key and the value.
    fn item(&mut self, key: u32, value: u32);
}

impl Graph {
    /// The pickle at the start of `bytes`.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Graph> {
        Graph::parse_prefix(bytes)?.ok_or_else(truncated)
    }

    /// The pickle at the start of `bytes`, or `None` if they end before it does.
    pub(crate) fn parse_prefix(bytes: &[u8]) -> Result<Option<Graph>> {
        run(Source::Memory(bytes), None)
    }

    /// The pickle at the start of `source`, without what `digest` takes.
    pub(crate) fn digest(source: Source, digest: &mut dyn Digest) -> Result<Graph> {
        run(source, Some(digest))?.ok_or_else(truncated)
    }
}

fn truncated() -> Error {
    error!(Format, "the pickle is truncated or damaged: it has no end")
}

fn run(source: Source, digest: Option<&mut dyn Digest>) -> Result<Option<Graph>> {
    let Some((memo, len)) = Memo::survey(source)? else { return Ok(None) };
    let (mut graph, stack, marks): (Graph, _, _) = Default::default();
    graph.len = len;
    let mut machine = Machine { graph, stack, marks, memo, digest };
    let end = source.for_each(|instruction| {
        machine.step(instruction).map_err(|halt| match halt {
            Halt::Damaged(cause) => instruction.damaged(cause),
            Halt::Refused(error) => error,
        })
    })?;
    Ok(end.map(|_| machine.graph))
}

enum Halt {
    Damaged(&'static str),
    Refused(Error),
}

type Step<T = ()> = std::result::Result<T, Halt>;

const UNDERFLOW: Halt = Halt::Damaged("an operand is missing");

struct Machine<'a> {
    graph: Graph,
    stack: Vec<Item>,
    /// The height of the stack at each mark.
    marks: Vec<u32>,
    memo: Memo,
    digest: Option<&'a mut dyn Digest>,
}

impl Machine<'_> {
    fn step(&mut self, instruction: Instruction) -> Step {
        let values = self.graph.nodes.len().max(self.stack.len()).max(self.marks.len());
        super::check_count(values).map_err(Halt::Refused)?;
        match instruction.opcode {
            STOP => self.graph.root = self.pop()?,
            PROTO => {
                if !(2..=5).contains(&instruction.number()) {
                    return Err(Halt::Damaged("the protocol is not one of 2 to 5"));
                }
            }
            FRAME => {}
            MARK => self.marks.push(self.stack.len() as u32),
            POP => _ = self.pop()?,
            POP_MARK => _ = self.pop_to_mark()?,
            DUP => self.stack.push(self.graph.share(self.top()?)),
            MEMOIZE => self.remember(self.memo.len)?,
            BINPUT | LONG_BINPUT => self.remember(instruction.number())?,
            BINGET | LONG_BINGET => {
                let item = self.memo.recall(instruction.number());
                self.stack.push(item.ok_or(Halt::Damaged("the memo has no such value"))?);
            }
            APPEND => self.pop_some(1).and_then(|elements| self.append(elements))?,
            APPENDS | ADDITEMS => self.pop_to_mark().and_then(|elements| self.append(elements))?,
            SETITEM => self.pop_some(2).and_then(|items| self.set(items))?,
            SETITEMS => self.pop_to_mark().and_then(|items| self.set(items))?,
            BUILD => self.build()?,
            _ => {
                let item = self.make(instruction)?;
                self.stack.push(item);
            }
        }
        Ok(())
    }

    /// Gives an object its state, which completes it.
    fn build(&mut self) -> Step {
        let state = self.pop()?;
        let class = match self.top_node()? {
            Node::Call(call) if call.state.is_none() => {
                call.state = Some(state);
                call.class
            }
            _ => return Err(Halt::Damaged("a state is given to what takes none")),
        };
        if let Some(digest) = &mut self.digest
            && let Some(Node::Leaf(Value::Global(class))) = self.graph.node(class)
            && digest.takes(class)
            && let Some(top @ &mut Item::Node(index)) = self.stack.last_mut()
        {
            let number = self.graph.resolve_part(*top).and_then(|object| digest.object(&object));
            *top = self.graph.replace(index, number.map_err(Halt::Refused)?);
        }
        Ok(())
    }

    /// Runs an opcode that makes a value.
    fn make(&mut self, instruction: Instruction) -> Step<Item> {
        let opcode = instruction.opcode;
        let node = match opcode {
            NONE => return Ok(Item::None),
            NEWTRUE | NEWFALSE => return Ok(Item::Bool(opcode == NEWTRUE)),
            BININT1 | BININT2 | BININT => return Ok(Item::Int(instruction.number() as i32)),
            EMPTY_TUPLE => return Ok(Item::EmptyTuple),
            EMPTY_LIST => Node::List(Items::new()),
            EMPTY_DICT => Node::Dict(Items::new()),
            EMPTY_SET => Node::Set(Items::new()),
            FROZENSET => Node::FrozenSet(self.pop_to_mark()?),
            TUPLE => Node::Tuple(self.pop_to_mark()?),
            TUPLE1 | TUPLE2 | TUPLE3 => Node::Tuple(self.pop_some((opcode - TUPLE1 + 1).into())?),
            BINPERSID => Node::Persistent(self.pop()?),
            REDUCE | NEWOBJ => {
                let arguments = self.pop()?;
                call(self.pop()?, arguments, opcode == NEWOBJ)
            }
            // Protocol 2, which is what is written, has no opcode for keyword arguments.
            NEWOBJ_EX => {
                let arguments = Node::Tuple(self.pop_some(3)?);
                let function = Node::Leaf(Value::global("copyreg", "__newobj_ex__"));
                call(self.graph.add(function), self.graph.add(arguments), false)
            }
            STACK_GLOBAL => {
                let names = self.pop_some(2)?;
                Node::Leaf(global(self.name(names[0])?, self.name(names[1])?)?)
            }
            _ => Node::Leaf(leaf(instruction)?),
        };
        Ok(self.graph.add(node))
    }

    fn name(&self, item: Item) -> Step<&str> {
        match self.graph.node(item) {
            Some(Node::Leaf(Value::Text(name))) => Ok(name),
            _ => Err(Halt::Damaged("a name is not text")),
        }
    }

    /// Where the top `count` items start. They must lie above the last mark.
    fn start_of(&self, count: usize) -> Step<usize> {
        let floor = self.marks.last().map_or(0, |&mark| mark as usize);
        self.stack.len().checked_sub(count).filter(|&start| start >= floor).ok_or(UNDERFLOW)
    }

    fn top(&self) -> Step<Item> {
        Ok(self.stack[self.start_of(1)?])
    }

    fn top_node(&mut self) -> Step<&mut Node> {
        match self.top()? {
            Item::Node(index) => Ok(&mut self.graph.nodes[index as usize]),
            _ => Err(Halt::Damaged("a constant is changed")),
        }
    }

    fn pop(&mut self) -> Step<Item> {
        self.top().inspect(|_| _ = self.stack.pop())
    }

    fn pop_from(&mut self, start: usize) -> Items {
        let items = Items::from_slice(&self.stack[start..]);
        self.stack.truncate(start);
        items
    }

    fn pop_some(&mut self, count: usize) -> Step<Items> {
        self.start_of(count).map(|start| self.pop_from(start))
    }

    fn pop_to_mark(&mut self) -> Step<Items> {
        self.marks.pop().map(|start| self.pop_from(start as usize)).ok_or(UNDERFLOW)
    }

    fn remember(&mut self, index: usize) -> Step {
        let top = self.top()?;
        if let Some(slot) = self.memo.slot(index) {
            *slot = Some(self.graph.share(top));
        }
        Ok(())
    }

    fn append(&mut self, new: Items) -> Step {
        match self.top_node()? {
            Node::List(elements) | Node::Set(elements) => extend(elements, new),
            Node::Call(call) => extend(&mut call.contents.get_or_insert_default().appended, new),
            _ => return Err(Halt::Damaged("elements are added to what is no list")),
        }
        Ok(())
    }

    fn set(&mut self, mut new: Items) -> Step {
        let (pairs, []) = new.as_chunks() else { return Err(UNDERFLOW) };
        if let Some(digest) = &mut self.digest {
            let is_left = |&&[key, value]: &&[Item; 2]| {
                let numbers = self.graph.digested(key).zip(self.graph.digested(value));
                numbers.map(|(key, value)| digest.item(key, value)).is_none()
            };
            new = pairs.iter().filter(is_left).flatten().copied().collect();
        }
        match self.top_node()? {
            Node::Dict(items) => extend(items, new),
            Node::Call(call) => extend(&mut call.contents.get_or_insert_default().items, new),
            _ => return Err(Halt::Damaged("items are set in what is no dictionary")),
        }
        Ok(())
    }
}

/// Most containers are filled at once, and then have no spare capacity.
fn extend(items: &mut Items, new: Items) {
    if items.is_empty() { *items = new } else { items.extend_from_slice(&new) }
}

fn call(class: Item, arguments: Item, is_new: bool) -> Node {
    Node::Call(Box::new(Call { class, arguments, is_new, state: None, contents: None }))
}

/// The value of an opcode that refers to no other.
fn leaf(Instruction { opcode, operand, .. }: Instruction) -> Step<Value> {
    let bytes = || Value::Bytes(operand.into());
    let lines = || str::from_utf8(operand).or(Err(Halt::Damaged("a name is not UTF-8")));
    Ok(match opcode {
        LONG1 | LONG4 => integer(operand),
        INT => Value::Int(lines()?.parse().or(Err(Halt::Damaged("this is no integer")))?),
        BINFLOAT => Value::Float(f64::from_bits(little_endian(operand).swap_bytes())),
        SHORT_BINUNICODE | BINUNICODE | BINUNICODE8 => text(operand),
        // Python 2 had one type for text and bytes.
        SHORT_BINSTRING | BINSTRING => {
            str::from_utf8(operand).map_or_else(|_| bytes(), Value::from)
        }
        SHORT_BINBYTES | BINBYTES | BINBYTES8 => bytes(),
        BYTEARRAY8 => Value::call("__builtin__", "bytearray", [bytes()]),
        GLOBAL => {
            let (module, name) = lines()?.split_once('\n').ok_or(UNDERFLOW)?;
            global(module, name)?
        }
        _ => return Err(Halt::Damaged("the opcode is unknown")),
    })
}

fn integer(bytes: &[u8]) -> Value {
    match bytes.len() {
        0 => Value::Int(0),
        len @ ..=8 => {
            let spare = 64 - 8 * len;
            Value::Int((little_endian(bytes) as i64) << spare >> spare)
        }
        _ => Value::BigInt(bytes.into()),
    }
}

/// Python's text may hold lone surrogates, as some file names do. Such text stays encoded.
fn text(bytes: &[u8]) -> Value {
    let encoded = || [Value::Bytes(bytes.into()), "utf-8".into(), "surrogatepass".into()];
    str::from_utf8(bytes).map_or_else(|_| Value::call("_codecs", "decode", encoded()), Value::from)
}

fn global(module: &str, name: &str) -> Step<Value> {
    if module.len().max(name.len()) > LONGEST_NAME {
        return Err(Halt::Damaged("the name of a class is too long"));
    }
    // Protocol 2, which is what is written, has Python 2's name for this module.
    Ok(Value::global(if module == "builtins" { "__builtin__" } else { module }, name))
}

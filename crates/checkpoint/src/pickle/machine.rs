//! The stack machine that turns a pickle's bytes into a graph.

use super::graph::{Call, Graph, Item, Items, Node};
use super::opcode::*;
use crate::error::{error, refuse};
use crate::model::Value;
use crate::{Error, Result};

/// The most containers, and the most values that wait on the stack. A byte is enough to make either.
const MOST_VALUES: usize = 1 << 25;

/// The most bytes in the name of a module or a class.
const LONGEST_NAME: usize = 1024;

impl Graph {
    /// The pickle at the start of `bytes`.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Graph> {
        Graph::parse_prefix(bytes)?.ok_or_else(|| error!(Format, "the pickle is truncated"))
    }

    /// The pickle at the start of `bytes`, or `None` if they end before it does.
    pub(crate) fn parse_prefix(bytes: &[u8]) -> Result<Option<Graph>> {
        super::check_length(bytes.len() as u64)?;
        if bytes.first().is_some_and(|&first| first != PROTO) {
            refuse!(Format, "this is not a pickle of protocol 2 to 5");
        }
        let mut machine = Machine { bytes, ..Machine::default() };
        loop {
            let position = machine.position;
            match machine.step() {
                Ok(None) => {}
                Ok(Some(root)) => {
                    let Machine { nodes, is_shared, position: len, .. } = machine;
                    return Ok(Some(Graph { nodes, is_shared, root, len }));
                }
                Err(Halt::Truncated) => return Ok(None),
                Err(Halt::Damaged(cause)) => {
                    refuse!(Format, "the pickle is damaged at byte {position}: {cause}");
                }
                Err(Halt::Refused(error)) => return Err(error),
            }
        }
    }
}

enum Halt {
    Truncated,
    Damaged(&'static str),
    Refused(Error),
}

type Step<T = ()> = std::result::Result<T, Halt>;

const UNDERFLOW: Halt = Halt::Damaged("an operand is missing");

#[derive(Default)]
struct Machine<'a> {
    bytes: &'a [u8],
    position: usize,
    stack: Vec<Item>,
    /// The height of the stack at each mark.
    marks: Vec<u32>,
    memo: Vec<Option<Item>>,
    nodes: Vec<Node>,
    is_shared: Vec<bool>,
}

impl<'a> Machine<'a> {
    /// Runs one opcode. The last gives the result.
    fn step(&mut self) -> Step<Option<Item>> {
        if self.nodes.len().max(self.stack.len()).max(self.marks.len()) > MOST_VALUES {
            let error = error!(Unsupported, "the pickle has over {MOST_VALUES} values");
            return Err(Halt::Refused(error));
        }
        match self.take(1)?[0] {
            STOP => return self.pop().map(Some),
            PROTO => {
                if !(2..=5).contains(&self.number(1)?) {
                    return Err(Halt::Damaged("the protocol is not one of 2 to 5"));
                }
            }
            FRAME => _ = self.take(8)?,
            MARK => self.marks.push(self.stack.len() as u32),
            POP => _ = self.pop()?,
            POP_MARK => _ = self.pop_to_mark()?,
            DUP => self.push_again(self.top()?),
            MEMOIZE => self.remember(self.memo.len())?,
            BINPUT => self.number(1).and_then(|index| self.remember(index))?,
            LONG_BINPUT => self.number(4).and_then(|index| self.remember(index))?,
            BINGET => self.number(1).and_then(|index| self.recall(index))?,
            LONG_BINGET => self.number(4).and_then(|index| self.recall(index))?,
            APPEND => self.pop_some(1).and_then(|elements| self.append(elements))?,
            APPENDS | ADDITEMS => self.pop_to_mark().and_then(|elements| self.append(elements))?,
            SETITEM => self.pop_some(2).and_then(|items| self.set(items))?,
            SETITEMS => self.pop_to_mark().and_then(|items| self.set(items))?,
            BUILD => {
                let state = self.pop()?;
                match self.top_node()? {
                    Node::Call(call) if call.state.is_none() => call.state = Some(state),
                    _ => return Err(Halt::Damaged("a state is given to what takes none")),
                }
            }
            opcode => {
                let item = self.make(opcode)?;
                self.stack.push(item);
            }
        }
        Ok(None)
    }

    /// Runs an opcode that makes a value.
    fn make(&mut self, opcode: u8) -> Step<Item> {
        let node = match opcode {
            NONE => return Ok(Item::None),
            NEWTRUE | NEWFALSE => return Ok(Item::Bool(opcode == NEWTRUE)),
            BININT1 => return Ok(Item::Int(self.number(1)? as i32)),
            BININT2 => return Ok(Item::Int(self.number(2)? as i32)),
            BININT => return Ok(Item::Int(self.number(4)? as i32)),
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
                call(self.add(function), self.add(arguments), false)
            }
            _ => Node::Leaf(self.leaf(opcode)?),
        };
        Ok(self.add(node))
    }

    fn leaf(&mut self, opcode: u8) -> Step<Value> {
        let bytes = |bytes: &[u8]| Value::Bytes(bytes.into());
        // Python 2 had one type for text and bytes.
        let string = |data| str::from_utf8(data).map_or_else(|_| bytes(data), Value::from);
        Ok(match opcode {
            LONG1 => integer(self.counted(1)?),
            LONG4 => integer(self.counted(4)?),
            INT => Value::Int(self.line()?.parse().or(Err(Halt::Damaged("this is no integer")))?),
            BINFLOAT => Value::Float(f64::from_bits(little_endian(self.take(8)?).swap_bytes())),
            SHORT_BINUNICODE => text(self.counted(1)?),
            BINUNICODE => text(self.counted(4)?),
            BINUNICODE8 => text(self.counted(8)?),
            SHORT_BINSTRING => string(self.counted(1)?),
            BINSTRING => string(self.counted(4)?),
            SHORT_BINBYTES => bytes(self.counted(1)?),
            BINBYTES => bytes(self.counted(4)?),
            BINBYTES8 => bytes(self.counted(8)?),
            BYTEARRAY8 => Value::call("__builtin__", "bytearray", [bytes(self.counted(8)?)]),
            GLOBAL => global(self.line()?, self.line()?)?,
            STACK_GLOBAL => {
                let names = self.pop_some(2)?;
                global(self.name(names[0])?, self.name(names[1])?)?
            }
            _ => return Err(Halt::Damaged("the opcode is unknown")),
        })
    }

    fn take(&mut self, len: usize) -> Step<&'a [u8]> {
        let bytes = self.bytes[self.position..].get(..len).ok_or(Halt::Truncated)?;
        self.position += len;
        Ok(bytes)
    }

    fn number(&mut self, width: usize) -> Step<usize> {
        Ok(little_endian(self.take(width)?) as usize)
    }

    fn counted(&mut self, width: usize) -> Step<&'a [u8]> {
        self.number(width).and_then(|len| self.take(len))
    }

    fn line(&mut self) -> Step<&'a str> {
        let len = self.bytes[self.position..].iter().position(|&byte| byte == b'\n');
        let line = self.take(len.ok_or(Halt::Truncated)? + 1)?;
        str::from_utf8(&line[..line.len() - 1]).or(Err(Halt::Damaged("a name is not UTF-8")))
    }

    fn name(&self, item: Item) -> Step<&str> {
        match item {
            Item::Node(index) => match &self.nodes[index as usize] {
                Node::Leaf(Value::Text(name)) => Some(&**name),
                _ => None,
            },
            _ => None,
        }
        .ok_or(Halt::Damaged("a name is not text"))
    }

    fn add(&mut self, node: Node) -> Item {
        self.nodes.push(node);
        self.is_shared.push(false);
        Item::Node(self.nodes.len() as u32 - 1)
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
            Item::Node(index) => Ok(&mut self.nodes[index as usize]),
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

    fn push_again(&mut self, item: Item) {
        if let Item::Node(index) = item {
            self.is_shared[index as usize] = true;
        }
        self.stack.push(item);
    }

    fn remember(&mut self, index: usize) -> Step {
        // Picklers count up from 0 or 1, and spend at least a byte on each index.
        if index > self.position.min(MOST_VALUES) + usize::from(u8::MAX) {
            return Err(Halt::Damaged("an index of the memo is out of range"));
        }
        self.memo.resize(self.memo.len().max(index + 1), None);
        self.memo[index] = Some(self.top()?);
        Ok(())
    }

    fn recall(&mut self, index: usize) -> Step {
        let item = self.memo.get(index).copied().flatten();
        item.map(|item| self.push_again(item)).ok_or(Halt::Damaged("the memo has no such value"))
    }

    fn append(&mut self, new: Items) -> Step {
        match self.top_node()? {
            Node::List(elements) | Node::Set(elements) => extend(elements, new),
            Node::Call(call) => extend(&mut call.contents.get_or_insert_default().appended, new),
            _ => return Err(Halt::Damaged("elements are added to what is no list")),
        }
        Ok(())
    }

    fn set(&mut self, new: Items) -> Step {
        match self.top_node()? {
            _ if !new.len().is_multiple_of(2) => return Err(UNDERFLOW),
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

/// The number in at most eight bytes.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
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

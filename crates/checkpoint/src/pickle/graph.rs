//! What a pickle builds. Containers are filled after they are first referred to, so they live in one
//! arena and refer to each other by index. Dropping it needs no recursion.

use smallvec::SmallVec;

use crate::model::Value;

/// The containers of one pickle.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// Whether each node is referred to more than once, as any on a cycle must be.
    pub(super) is_shared: Vec<bool>,
    /// The nodes that nothing refers to any more.
    vacant: Vec<u32>,
    pub(super) root: Item,
    /// The bytes in the pickle.
    pub(crate) len: usize,
    /// The size of the values that have been resolved while it was built.
    pub(super) resolved: u64,
}

impl Graph {
    pub(super) fn add(&mut self, node: Node) -> Item {
        if let Some(index) = self.vacant.pop() {
            self.nodes[index as usize] = node;
            return Item::Node(index);
        }
        self.nodes.push(node);
        self.is_shared.push(false);
        Item::Node(self.nodes.len() as u32 - 1)
    }

    pub(super) fn share(&mut self, item: Item) -> Item {
        if let Item::Node(index) = item {
            self.is_shared[index as usize] = true;
        }
        item
    }

    /// Puts a digest's number in the place of a node, and frees what only that node referred to.
    pub(super) fn replace(&mut self, index: u32, number: u32) -> Item {
        let old = std::mem::replace(&mut self.nodes[index as usize], Node::Digested(number));
        let mut orphans = old.into_parts();
        while let Some(item) = orphans.pop() {
            if let Item::Node(index) = item
                && !self.is_shared[index as usize]
            {
                let old = std::mem::replace(&mut self.nodes[index as usize], Node::Digested(0));
                orphans.extend(old.into_parts());
                self.vacant.push(index);
            }
        }
        if self.is_shared[index as usize] {
            return Item::Node(index);
        }
        self.vacant.push(index);
        Item::Digested(number)
    }

    /// The number that a digest gave to an item, if one did.
    pub(super) fn digested(&self, item: Item) -> Option<u32> {
        match (item, self.node(item)) {
            (Item::Digested(number), _) | (_, Some(&Node::Digested(number))) => Some(number),
            _ => None,
        }
    }

    pub(super) fn node(&self, item: Item) -> Option<&Node> {
        if let Item::Node(index) = item { Some(&self.nodes[index as usize]) } else { None }
    }
}

/// A small value, or a reference to a node.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Item {
    #[default]
    None,
    Bool(bool),
    Int(i32),
    EmptyTuple,
    /// An object that a [`Digest`](super::Digest) has taken, by its number there.
    Digested(u32),
    Node(u32),
}

pub(super) type Items = SmallVec<[Item; 2]>;

#[derive(Debug)]
pub(super) enum Node {
    /// A value that refers to no node.
    Leaf(Value),
    Tuple(Items),
    List(Items),
    /// Keys and values in turn.
    Dict(Items),
    Set(Items),
    FrozenSet(Items),
    /// What the pickler left out, and its name for it.
    Persistent(Item),
    Call(Box<Call>),
    /// As [`Item::Digested`], for an object that is shared.
    Digested(u32),
}

impl Node {
    fn into_parts(self) -> Items {
        match self {
            Node::Leaf(_) | Node::Digested(_) => Items::new(),
            Node::Tuple(parts)
            | Node::List(parts)
            | Node::Dict(parts)
            | Node::Set(parts)
            | Node::FrozenSet(parts) => parts,
            Node::Persistent(id) => Items::from_slice(&[id]),
            Node::Call(call) => {
                let contents = call.contents.into_iter().flat_map(|it| [it.appended, it.items]);
                let parts = [call.class, call.arguments].into_iter().chain(call.state);
                parts.chain(contents.flatten()).collect()
            }
        }
    }
}

/// An [`Object`](crate::model::Object) in the making.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) class: Item,
    pub(super) arguments: Item,
    pub(super) is_new: bool,
    pub(super) state: Option<Item>,
    /// Few objects are containers.
    pub(super) contents: Option<Box<Contents>>,
}

/// What is put into an object that is a container.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) appended: Items,
    pub(super) items: Items,
}

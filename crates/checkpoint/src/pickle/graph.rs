//! What a pickle builds. Containers are filled after they are first referred to, so they live in one
//! arena and refer to each other by index. Dropping it needs no recursion.

use smallvec::SmallVec;

use crate::model::Value;

/// The containers of one pickle.
#[derive(Debug)]
pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// Whether each node is referred to more than once, as any on a cycle must be.
    pub(super) is_shared: Vec<bool>,
    pub(super) root: Item,
    /// The bytes in the pickle.
    pub(crate) len: usize,
}

/// A small value, or a reference to a node.
#[derive(Clone, Copy, Debug)]
pub(super) enum Item {
    None,
    Bool(bool),
    Int(i32),
    EmptyTuple,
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
}

/// An [`Object`](crate::model::Object) in the making.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) class: Item,
    pub(super) arguments: Item,
    pub(super) is_new: bool,
    pub(super) state: Option<Item>,
    /// Few objects are containers, and DCP's index has six objects for each chunk.
    pub(super) contents: Option<Box<Contents>>,
}

/// What is put into an object that is a container.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) appended: Items,
    pub(super) items: Items,
}

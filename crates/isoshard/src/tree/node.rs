//! A tree without its type, so that the code that walks trees is compiled once.

use std::fmt::{self, Display};

use super::constant::{MapKey, Value, downcast};
use crate::Array;
use crate::shape::info::ShapeInfo;

/// A tree taken apart.
#[derive(Debug)]
pub struct Node(Kind);

#[derive(Debug)]
enum Kind {
    Leaf(Leaf),
    Constant(Box<dyn Value>),
    Optional(Option<Box<Node>>),
    Branch(Vec<(Step, Node)>),
}

/// A tensor or an array in a tree.
#[derive(Debug)]
pub(crate) struct Leaf {
    pub(crate) array: Array,
    /// The axes that the type promises, or `None` for an `Array`, which promises nothing.
    pub(crate) axes: Option<ShapeInfo>,
}

/// The way from a branch to one of its children.
#[derive(Debug)]
enum Step {
    Field(&'static str),
    Position(usize),
    Key { text: String, key: Box<dyn Value> },
}

/// The children of a branch, for putting it together again.
#[derive(Debug)]
pub struct Children(std::vec::IntoIter<(Step, Node)>);

const MISMATCH: &str = "a node is put together as the kind of tree that it came from";

impl Node {
    pub(crate) fn leaf(array: Array, axes: Option<ShapeInfo>) -> Self {
        Node(Kind::Leaf(Leaf { array, axes }))
    }

    pub(super) fn constant(value: Box<dyn Value>) -> Self {
        Node(Kind::Constant(value))
    }

    pub(crate) fn optional(node: Option<Node>) -> Self {
        Node(Kind::Optional(node.map(Box::new)))
    }

    /// A struct, from the name and the node of each field.
    pub fn fields(fields: impl IntoIterator<Item = (&'static str, Node)>) -> Self {
        Self::branch(fields.into_iter().map(|(name, node)| (Step::Field(name), node)))
    }

    pub(crate) fn sequence(nodes: impl IntoIterator<Item = Node>) -> Self {
        Self::branch((0..).map(Step::Position).zip(nodes))
    }

    pub(crate) fn entries<'a, K: MapKey>(entries: impl IntoIterator<Item = (&'a K, Node)>) -> Self {
        let step = |key: &K| Step::Key { text: key.to_string(), key: Box::new(key.clone()) };
        Self::branch(entries.into_iter().map(|(key, node)| (step(key), node)))
    }

    fn branch(children: impl Iterator<Item = (Step, Node)>) -> Self {
        Node(Kind::Branch(children.collect()))
    }

    pub(crate) fn into_array(self) -> Array {
        let Kind::Leaf(leaf) = self.0 else { unreachable!("{MISMATCH}") };
        leaf.array
    }

    pub(super) fn into_constant(self) -> Box<dyn Value> {
        let Kind::Constant(value) = self.0 else { unreachable!("{MISMATCH}") };
        value
    }

    pub(crate) fn into_optional(self) -> Option<Node> {
        let Kind::Optional(node) = self.0 else { unreachable!("{MISMATCH}") };
        node.map(|node| *node)
    }

    /// The children of a struct, a sequence or a map.
    pub fn into_children(self) -> Children {
        let Kind::Branch(children) = self.0 else { unreachable!("{MISMATCH}") };
        Children(children.into_iter())
    }

    /// Every leaf with its path, in order.
    pub(crate) fn leaves(&mut self) -> Vec<(String, &mut Leaf)> {
        fn visit<'a>(node: &'a mut Node, path: String, leaves: &mut Vec<(String, &'a mut Leaf)>) {
            match &mut node.0 {
                Kind::Leaf(leaf) => leaves.push((path, leaf)),
                Kind::Constant(_) | Kind::Optional(None) => {}
                Kind::Optional(Some(node)) => visit(node, path, leaves),
                Kind::Branch(children) => {
                    for (step, child) in children {
                        visit(child, step.after(&path), leaves);
                    }
                }
            }
        }
        let mut leaves = Vec::new();
        visit(self, String::new(), &mut leaves);
        leaves
    }

    /// Where two trees of one type first differ in anything but their leaves, and how.
    pub(crate) fn difference(&self, other: &Node, path: &str) -> Option<String> {
        let differ = |how: fmt::Arguments| Some(format!("the trees differ{}: {how}", At(path)));
        match (&self.0, &other.0) {
            (Kind::Constant(a), Kind::Constant(b)) if !a.is(&**b) => {
                differ(format_args!("{a:?} and {b:?}"))
            }
            (Kind::Optional(a), Kind::Optional(b)) => match (a, b) {
                (Some(a), Some(b)) => a.difference(b, path),
                (Some(_), None) => differ(format_args!("`Some` and `None`")),
                (None, Some(_)) => differ(format_args!("`None` and `Some`")),
                (None, None) => None,
            },
            (Kind::Branch(a), Kind::Branch(b)) if a.len() != b.len() => {
                differ(format_args!("lengths {} and {}", a.len(), b.len()))
            }
            (Kind::Branch(a), Kind::Branch(b)) => a.iter().zip(b).find_map(|pair| match pair {
                ((Step::Key { key: a, .. }, _), (Step::Key { key: b, .. }, _)) if !a.is(&**b) => {
                    differ(format_args!("the keys {a:?} and {b:?}"))
                }
                ((step, a), (_, b)) => a.difference(b, &step.after(path)),
            }),
            _ => None,
        }
    }
}

impl Children {
    /// The next child, which the type being put together knows to exist.
    pub fn next_node(&mut self) -> Node {
        self.0.next().expect(MISMATCH).1
    }

    pub(crate) fn nodes(self) -> impl Iterator<Item = Node> {
        self.0.map(|(_, node)| node)
    }

    pub(crate) fn entries<K: MapKey>(self) -> impl Iterator<Item = (K, Node)> {
        self.0.map(|(step, node)| {
            let Step::Key { key, .. } = step else { unreachable!("{MISMATCH}") };
            (downcast(key), node)
        })
    }
}

impl Step {
    fn after(&self, path: &str) -> String {
        let dot = if path.is_empty() { "" } else { "." };
        match self {
            Step::Field(name) => format!("{path}{dot}{name}"),
            Step::Position(position) => format!("{path}{dot}{position}"),
            Step::Key { text, .. } => format!("{path}{dot}{text}"),
        }
    }
}

/// Says in a message where in a tree something is, or nothing if it is the whole tree.
pub(crate) struct At<'a>(pub(crate) &'a str);

impl Display for At<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, " at `{}`", self.0.escape_debug()) }
    }
}

//! A tree without its type, so that the code that walks trees is compiled once.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::Arc;

use super::constant::{MapKey, Value, downcast};
use crate::Array;
use crate::shape::info::{AxisInfo, ShapeInfo};

/// A tree taken apart, with an `A` in each leaf.
#[derive(Clone, Debug)]
pub struct Node<A = Array>(Kind<A>);

/// All of a tree but its arrays.
pub(crate) type Structure = Node<()>;

#[derive(Clone, Debug)]
enum Kind<A> {
    Leaf(Leaf<A>),
    Constant(Arc<dyn Value>),
    Optional(Option<Box<Node<A>>>),
    Branch(Vec<(Step, Node<A>)>),
}

/// A tensor or an array in a tree.
#[derive(Clone, Debug)]
pub(crate) struct Leaf<A = Array> {
    pub(crate) array: A,
    /// The axes that the type promises, or `None` for an `Array`, which promises nothing.
    pub(crate) axes: Option<Cow<'static, [AxisInfo]>>,
}

/// The place of a leaf in a [`Structure`].
pub(crate) struct Slot {
    pub(crate) path: String,
    pub(crate) axes: Option<Cow<'static, [AxisInfo]>>,
}

/// The way from a branch to one of its children.
#[derive(Clone, Debug)]
enum Step {
    Field(&'static str),
    /// From an enum to its only child, the fields.
    Variant(&'static str),
    Position(usize),
    Key {
        key: Arc<dyn Value>,
        show: fn(&dyn Value) -> String,
    },
}

/// The children of a branch, for putting it together again.
#[derive(Debug)]
pub struct Children(std::vec::IntoIter<(Step, Node)>);

const MISMATCH: &str = "a node is put together as the kind of tree that it came from";

impl Node {
    pub(crate) fn leaf(array: Array, axes: Option<ShapeInfo>) -> Self {
        Node(Kind::Leaf(Leaf { array, axes: axes.map(Cow::Borrowed) }))
    }

    pub(super) fn constant(value: Arc<dyn Value>) -> Self {
        Node(Kind::Constant(value))
    }

    pub(crate) fn optional(node: Option<Node>) -> Self {
        Node(Kind::Optional(node.map(Box::new)))
    }

    /// A struct, from the name and the node of each field.
    pub fn fields(fields: impl IntoIterator<Item = (&'static str, Node)>) -> Self {
        Self::branch(fields.into_iter().map(|(name, node)| (Step::Field(name), node)))
    }

    /// An enum, from the name and the [fields](Node::fields) of its variant.
    pub fn variant(name: &'static str, fields: Node) -> Self {
        Node(Kind::Branch(vec![(Step::Variant(name), fields)]))
    }

    pub(crate) fn sequence(nodes: impl IntoIterator<Item = Node>) -> Self {
        Self::branch((0..).map(Step::Position).zip(nodes))
    }

    pub(crate) fn entries<'a, K: MapKey>(entries: impl IntoIterator<Item = (&'a K, Node)>) -> Self {
        let show = |key: &dyn Value| downcast::<K>(key).to_string();
        let step = |key: &K| Step::Key { key: Arc::new(key.clone()), show };
        Self::branch(entries.into_iter().map(|(key, node)| (step(key), node)))
    }

    fn branch(children: impl Iterator<Item = (Step, Node)>) -> Self {
        Node(Kind::Branch(children.collect()))
    }

    pub(crate) fn into_array(self) -> Array {
        let Kind::Leaf(leaf) = self.0 else { unreachable!("{MISMATCH}") };
        leaf.array
    }

    pub(super) fn into_constant(self) -> Arc<dyn Value> {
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

    /// Lets go of the tree, so that the arrays of one that was passed by value have no other handle.
    pub(crate) fn flatten(self) -> (Structure, Vec<Array>) {
        let mut arrays = Vec::new();
        (self.map(&mut |leaf| arrays.push(leaf.array.clone())), arrays)
    }
}

impl Structure {
    /// The path of each leaf, and the axes that its type promises.
    pub(crate) fn slots(&self) -> Vec<Slot> {
        let slot = |(path, leaf): (String, &mut Leaf<()>)| Slot { path, axes: leaf.axes.take() };
        self.clone().leaves().into_iter().map(slot).collect()
    }

    /// For each leaf, whether a struct holds it, at any depth.
    pub(crate) fn leaves_in_structs(&self) -> Vec<bool> {
        match &self.0 {
            Kind::Optional(Some(node)) => node.leaves_in_structs(),
            Kind::Branch(children) if !self.is_struct() => {
                children.iter().flat_map(|(_, node)| node.leaves_in_structs()).collect()
            }
            _ => vec![self.is_struct(); self.slots().len()],
        }
    }

    /// The tree with `arrays` in its leaves.
    pub(crate) fn fill(&self, arrays: impl IntoIterator<Item = Array>) -> Node {
        let mut arrays = arrays.into_iter();
        self.map(&mut |_| arrays.next().expect("there is an array for each leaf"))
    }
}

impl<A> Node<A> {
    /// The same tree with `f` of each leaf in that leaf.
    fn map<B>(&self, f: &mut impl FnMut(&Leaf<A>) -> B) -> Node<B> {
        self.graft(&mut |node| {
            let Kind::Leaf(leaf) = &node.0 else { return None };
            Some(Node(Kind::Leaf(Leaf { array: f(leaf), axes: leaf.axes.clone() })))
        })
    }

    /// The same tree with each part replaced for which `f` has a replacement, as it must for leaves.
    pub(crate) fn graft<B>(&self, f: &mut impl FnMut(&Self) -> Option<Node<B>>) -> Node<B> {
        if let Some(replacement) = f(self) {
            return replacement;
        }
        Node(match &self.0 {
            Kind::Leaf(_) => unreachable!("every leaf is replaced"),
            Kind::Constant(value) => Kind::Constant(Arc::clone(value)),
            Kind::Optional(node) => Kind::Optional(node.as_ref().map(|node| node.graft(f).into())),
            Kind::Branch(children) => {
                Kind::Branch(children.iter().map(|(step, n)| (step.clone(), n.graft(f))).collect())
            }
        })
    }

    pub(crate) fn is_leaf(&self) -> bool {
        matches!(self.0, Kind::Leaf(_))
    }

    pub(crate) fn is_struct(&self) -> bool {
        matches!(&self.0, Kind::Branch(children) if matches!(children[..], [(Step::Field(_) | Step::Variant(_), _), ..]))
    }

    /// The items of a tuple, an array or a vector.
    pub(crate) fn items(&self) -> Option<Vec<&Self>> {
        let Kind::Branch(children) = &self.0 else { return None };
        children.iter().map(|(step, n)| matches!(step, Step::Position(_)).then_some(n)).collect()
    }

    /// Every leaf with its path, in order.
    pub(crate) fn leaves(&mut self) -> Vec<(String, &mut Leaf<A>)> {
        let mut leaves = Vec::new();
        self.visit(String::new(), &mut |path, leaf| leaves.push((path, leaf)), &mut |_, _| ());
        leaves
    }

    /// Every constant with its path, in order.
    pub(crate) fn constants(&mut self) -> Vec<(String, &mut Arc<dyn Value>)> {
        let mut constants = Vec::new();
        self.visit(String::new(), &mut |_, _| (), &mut |path, value| constants.push((path, value)));
        constants
    }

    /// The path and the variant of every enum, if this node is at `path`.
    pub(crate) fn variants(&self, path: &str) -> Vec<(String, &'static str)> {
        let of_child = |(step, child): &(Step, Self)| {
            let own =
                if let Step::Variant(name) = step { Some((path.to_owned(), *name)) } else { None };
            own.into_iter().chain(child.variants(&step.after(path)))
        };
        match &self.0 {
            Kind::Optional(Some(node)) => node.variants(path),
            Kind::Branch(children) => children.iter().flat_map(of_child).collect(),
            _ => Vec::new(),
        }
    }

    fn visit<'a>(
        &'a mut self,
        path: String,
        on_leaf: &mut impl FnMut(String, &'a mut Leaf<A>),
        on_constant: &mut impl FnMut(String, &'a mut Arc<dyn Value>),
    ) {
        match &mut self.0 {
            Kind::Leaf(leaf) => on_leaf(path, leaf),
            Kind::Constant(value) => on_constant(path, value),
            Kind::Optional(None) => {}
            Kind::Optional(Some(node)) => node.visit(path, on_leaf, on_constant),
            Kind::Branch(children) => {
                for (step, child) in children {
                    child.visit(step.after(&path), on_leaf, on_constant);
                }
            }
        }
    }

    /// Where two trees of one type first differ in anything but their leaves, and how.
    pub(crate) fn difference<B>(&self, other: &Node<B>) -> Option<Difference> {
        let differ = |how: String| Some(Difference { steps: Vec::new(), how });
        match (&self.0, &other.0) {
            (Kind::Constant(a), Kind::Constant(b)) if !a.is(&**b) => {
                differ(format!("{a:?} and {b:?}"))
            }
            (Kind::Optional(a), Kind::Optional(b)) => match (a, b) {
                (Some(a), Some(b)) => a.difference(b),
                (Some(_), None) => differ("`Some` and `None`".into()),
                (None, Some(_)) => differ("`None` and `Some`".into()),
                (None, None) => None,
            },
            (Kind::Branch(a), Kind::Branch(b)) if a.len() != b.len() => {
                differ(format!("lengths {} and {}", a.len(), b.len()))
            }
            (Kind::Branch(a), Kind::Branch(b)) => a.iter().zip(b).find_map(|pair| match pair {
                ((Step::Key { key: a, .. }, _), (Step::Key { key: b, .. }, _)) if !a.is(&**b) => {
                    differ(format!("the keys {a:?} and {b:?}"))
                }
                ((Step::Variant(a), _), (Step::Variant(b), _)) if a != b => {
                    differ(format!("the variants `{a}` and `{b}`"))
                }
                ((step, a), (_, b)) => {
                    let mut difference = a.difference(b)?;
                    difference.steps.push(step.clone());
                    Some(difference)
                }
            }),
            _ => None,
        }
    }

    /// Panics, in the name of `operation`, if there is a [difference](Node::difference).
    #[track_caller]
    pub(crate) fn assert_matches<B>(&self, other: &Node<B>, operation: &str) {
        if let Some(difference) = self.difference(other) {
            panic!("{operation}: {difference}");
        }
    }
}

/// How two trees differ, and the way there, last step first.
pub(crate) struct Difference {
    steps: Vec<Step>,
    how: String,
}

impl Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.steps.iter().rev().fold(String::new(), |path, step| step.after(&path));
        write!(f, "the trees differ{}: {}", At(&path), self.how)
    }
}

impl Children {
    /// The next child, which the type being put together knows to exist.
    pub fn next_node(&mut self) -> Node {
        self.0.next().expect(MISMATCH).1
    }

    /// The fields of an enum, if it has the variant called `name`.
    pub fn variant(&mut self, name: &str) -> Option<Children> {
        let is_it = matches!(self.0.as_slice(), [(Step::Variant(own), _)] if *own == name);
        is_it.then(|| self.next_node().into_children())
    }

    pub(crate) fn nodes(self) -> impl Iterator<Item = Node> {
        self.0.map(|(_, node)| node)
    }

    pub(crate) fn entries<K: MapKey>(self) -> impl Iterator<Item = (K, Node)> {
        self.0.map(|(step, node)| {
            let Step::Key { key, .. } = step else { unreachable!("{MISMATCH}") };
            (downcast::<K>(&*key).clone(), node)
        })
    }
}

impl Step {
    fn after(&self, path: &str) -> String {
        let dot = if path.is_empty() { "" } else { "." };
        match self {
            Step::Field(name) | Step::Variant(name) => format!("{path}{dot}{name}"),
            Step::Position(position) => format!("{path}{dot}{position}"),
            Step::Key { key, show } => format!("{path}{dot}{}", show(&**key)),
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

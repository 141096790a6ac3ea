//! Formulas with their arguments, and storing one at each index.

use isoshard_kernels::{DType, Dims};
use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Operand, Session};
use smallvec::SmallVec;

use super::Launcher;
use super::axes::{Axes, Words};
use crate::Terms;
use crate::text::{Formula, GROUP_SIZE, Leaf, Source, Template};

/// The longest formula, in bytes of text, that is worth repeating in a kernel. A longer one is not bound by memory.
const SHORT: usize = 2048;

/// A formula with all that it is given.
pub(super) struct Values<'a> {
    pub(super) dtype: DType,
    text: &'a str,
    /// The types of the factors, if it is a leaf of a product.
    factors: Option<[DType; 2]>,
    inputs: SmallVec<[DType; 4]>,
    arrays: SmallVec<[&'a Operand; 4]>,
    /// The first place and the strides of each leaf, the arrays first.
    pub(super) leaves: SmallVec<[(usize, Dims); 4]>,
    constants: Dims,
}

impl<'a> Values<'a> {
    pub(super) fn new(dtype: DType, text: &'a str) -> Self {
        let (inputs, arrays, leaves, constants) = Default::default();
        Values { dtype, text, factors: None, inputs, arrays, leaves, constants }
    }

    /// `terms`, over a space of the given shape.
    pub(super) fn of(terms: &'a Terms, shape: &[usize]) -> Self {
        let Formula { dtype, inputs, text } = terms.function.formula();
        let constants = terms.function.constants.iter().map(|&word| word as usize);
        let values = Values::new(dtype, text).given(constants);
        terms.function.leaves.iter().enumerate().fold(
            values,
            |values, (number, &leaf)| match leaf {
                Leaf::Input(input) => values.reading(inputs[number], &terms.inputs[input]),
                Leaf::Index(axis) => {
                    let strides = (0..shape.len()).map(|other| usize::from(other == axis));
                    values.counting(strides.collect()).given_wide(terms.corner[axis] as u64)
                }
            },
        )
    }

    /// Adds an array of `dtype`, whose elements it reads at the places of its leaf.
    pub(super) fn reading(mut self, dtype: DType, array: &'a Operand) -> Self {
        assert_eq!(dtype.size(), array.element_size(), "an input has elements of another size");
        self.inputs.push(dtype);
        self.arrays.push(array);
        self.leaves.push((array.first(), array.strides().into()));
        self
    }

    /// Adds a leaf that is only a number, after all arrays.
    pub(super) fn counting(mut self, strides: Dims) -> Self {
        self.leaves.push((0, strides));
        self
    }

    /// Adds constants of one word each.
    pub(super) fn given(mut self, words: impl IntoIterator<Item = usize>) -> Self {
        self.constants.extend(words);
        self
    }

    /// Adds a constant of two.
    pub(super) fn given_wide(self, bits: u64) -> Self {
        self.given([bits as u32, (bits >> 32) as u32].map(|word| word as usize))
    }

    pub(super) fn multiplying(self, factors: [DType; 2]) -> Self {
        Values { factors: Some(factors), ..self }
    }

    /// How often a kernel is to repeat it, where `most` would be best for memory.
    pub(super) fn repeats(&self, most: usize) -> usize {
        if self.text.len() <= SHORT && self.factors.is_none() { most } else { 1 }
    }

    /// The axes of `out`, with the strides of that and of each leaf.
    pub(super) fn axes(&self, out: &Operand) -> Axes {
        assert_eq!(
            self.dtype.size(),
            out.element_size(),
            "the result has elements of another size"
        );
        let leaves = self.leaves.iter().map(|(_, strides)| &strides[..]);
        assert!(
            self.arrays.iter().all(|array| array.shape().starts_with(out.shape())),
            "the shapes differ"
        );
        Axes::joined(
            out.shape(),
            &[out.strides()].into_iter().chain(leaves).collect::<SmallVec<[_; 8]>>(),
        )
    }

    /// Whether each of its arrays has `len` terms along `axis`, or a product sees to that.
    pub(super) fn has_terms(&self, axis: usize, len: usize) -> bool {
        self.factors.is_some() || self.arrays.iter().all(|array| array.shape()[axis..] == [len])
    }

    /// C has no empty arrays.
    pub(super) fn leaf_count(&self) -> usize {
        self.leaves.len().max(1)
    }

    pub(super) fn source(&self, template: Template, axes: &Axes) -> Source {
        let formula = Formula { dtype: self.dtype, inputs: &self.inputs, text: self.text };
        let source = Source::new(template, axes.rank()).evaluating(
            formula,
            self.leaf_count(),
            self.constants.len().max(1),
        );
        self.factors.into_iter().fold(source, Source::multiplying)
    }

    /// Appends the shape, and the layouts of `out` and the leaves.
    pub(super) fn describe(&self, task: &mut Words, axes: &Axes, out: &Operand) {
        let space = (axes.rank(), axes);
        task.shape(axes.rank(), axes);
        task.layout(space, 0, out.first());
        for (leaf, (first, _)) in self.leaves.iter().enumerate() {
            task.layout(space, 1 + leaf, *first);
        }
        task.array((self.leaf_count() - self.leaves.len()) * (1 + axes.rank()), [], 0);
    }

    /// Ends `task` with the constants, and launches it.
    pub(super) fn launch(
        &self,
        (launcher, session): (Launcher, &mut Session),
        kernel: (Source, usize),
        mut task: Words,
        out: &Operand,
    ) -> Result<(), Cause> {
        task.array(self.constants.len().max(1), self.constants.iter().copied(), 0);
        launcher.launch(
            session,
            kernel,
            &task,
            [out].into_iter().chain(self.arrays.iter().copied()),
        )
    }
}

impl Launcher<'_> {
    pub(super) fn map(
        self,
        session: &mut Session,
        values: &Values,
        out: &Operand,
    ) -> Result<(), Cause> {
        let (axes, each, mut task) = (values.axes(out), values.repeats(4), Words::default());
        task.push([self.countable(axes.count())?]);
        values.describe(&mut task, &axes, out);
        let source = values.source(Template::Map, &axes).define("EACH", each);
        values.launch(
            (self, session),
            (source, axes.count().div_ceil(GROUP_SIZE * each)),
            task,
            out,
        )
    }
}

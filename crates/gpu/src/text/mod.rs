//! Kernel text, in the part of C that OpenCL and CUDA share.
//!
//! A kernel is the prelude, some definitions, and a file of this folder. Shapes, strides and a formula's
//! constants are arguments, so a program needs few kernels, and none anew as its sizes change.

mod function;
mod print;

use std::fmt::{Display, Write};

use isoshard_kernels::{DType, ReduceOp};

pub use self::function::Function;
pub(crate) use self::function::Leaf;
pub(crate) use self::print::{c_type, combine, finish, identity};

/// The items in a group of the library's kernels.
pub(crate) const GROUP_SIZE: usize = 256;

/// What tells a kernel from every other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    template: Template,
    group_size: usize,
    /// What goes before the library, and what goes between that and the template.
    definitions: String,
    body: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Template {
    Map,
    Reduce,
    Product,
    Scatter,
    /// The body has a kernel of this name.
    User(String),
}

/// What gives the elements that `map.c` stores and `reduce.c` reduces. `formula.c` says how.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Formula<'a> {
    pub(crate) dtype: DType,
    /// The types of the arrays that it reads.
    pub(crate) inputs: &'a [DType],
    /// The definition of the function.
    pub(crate) text: &'a str,
}

impl Source {
    /// One of the library's kernels, for spaces of up to `rank` axes.
    pub(crate) fn new(template: Template, rank: usize) -> Self {
        let (definitions, body) = Default::default();
        Source { template, group_size: GROUP_SIZE, definitions, body }.define("RANK", rank)
    }

    pub(crate) fn of_user(name: &str, text: &str, group_size: usize) -> Self {
        let template = Template::User(name.to_owned());
        Source { template, group_size, definitions: String::new(), body: text.to_owned() }
    }

    pub(crate) fn define(mut self, name: &str, value: impl Display) -> Self {
        let _ = writeln!(self.definitions, "#define {name} {value}");
        self
    }

    /// Defines how a tree of `dtype` is joined and finished.
    pub(crate) fn reducing(self, op: ReduceOp, dtype: DType) -> Self {
        self.define("COMBINE(a, b)", combine(op, dtype))
            .define("FINISH(a)", finish(op, dtype))
            .define("CANONICAL(a)", print::canonical(dtype, "a"))
            .define("IDENTITY", identity(op, dtype))
    }

    /// Defines how the factors of a product are widened.
    pub(crate) fn multiplying(self, factors: [DType; 2]) -> Self {
        let [a, b] = factors.map(|dtype| format!("widen_{}", print::suffix(dtype)));
        self.define("WIDEN_A", a).define("WIDEN_B", b)
    }

    /// Adds `formula`, with room for so many leaves and words of constants.
    pub(crate) fn evaluating(mut self, formula: Formula, leaves: usize, constants: usize) -> Self {
        let (mut declared, mut passed) = (String::new(), String::new());
        for (number, &dtype) in formula.inputs.iter().enumerate() {
            let _ = write!(declared, ", GLOBAL const {} *x{number}", c_type(dtype));
            let _ = write!(passed, ", x{number}");
        }
        self.body = [include_str!("formula.c"), formula.text].concat();
        (self
            .define("T", c_type(formula.dtype))
            .define("INPUTS", declared)
            .define("PASSED", passed))
        .define("LEAVES", leaves)
        .define("CONSTANTS", constants)
    }

    pub(crate) fn group_size(&self) -> usize {
        self.group_size
    }

    /// The name of its kernel.
    pub(crate) fn name(&self) -> &str {
        self.file().0
    }

    pub(crate) fn is_users(&self) -> bool {
        matches!(self.template, Template::User(_))
    }

    pub(crate) fn text(&self) -> String {
        let head = format!("#define GROUP_SIZE {}\n", self.group_size);
        let library =
            if self.is_users() { include_str!("user.c") } else { include_str!("library.c") };
        [
            &head,
            include_str!("prelude.c"),
            &self.definitions,
            library,
            &self.body,
            "\n",
            self.file().1,
        ]
        .concat()
    }

    fn file(&self) -> (&str, &'static str) {
        match &self.template {
            Template::Map => ("map", include_str!("map.c")),
            Template::Reduce => ("reduce", include_str!("reduce.c")),
            Template::Product => ("product", include_str!("product.c")),
            Template::Scatter => ("scatter", include_str!("scatter.c")),
            Template::User(name) => (name, ""),
        }
    }
}

/// Formulas that are written by hand.
pub(crate) mod formulas {
    pub(crate) const COPY: &str = "FORMULA { return x0[at.of[0]]; }";
    pub(crate) const CONSTANT: &str = "FORMULA { return (T)WIDE(0); }";
    pub(crate) const LEAF: &str = include_str!("leaf.c");
    pub(crate) const TAKE: &str = include_str!("take.c");
    pub(crate) const KEY: &str = include_str!("key.c");
    pub(crate) const MERGE_KEYS: &str = include_str!("merge_keys.c");
}

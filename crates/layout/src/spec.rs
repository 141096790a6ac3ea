//! Partition specs: the mesh axes that split each dimension.

use std::fmt;

use crate::error::text_of;

/// For each dimension of an array, the mesh axes that split it, major first.
///
/// Dimensions past the end of the spec are whole. A spec parses from the text that JAX users type,
/// `P('x', None)` or `PartitionSpec(("x", "y"))`, and from the bare forms `x,None` and `(x,y),None`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct PartitionSpec(Vec<Vec<String>>);

impl PartitionSpec {
    /// Lists the mesh axes of each dimension: `new([vec!["x", "y"], vec![]])` is
    /// `P(('x', 'y'), None)`, and `new([Some("x"), None])` is `P('x', None)`.
    pub fn new(
        dims: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<String>>>,
    ) -> Self {
        let dims = dims.into_iter().map(|axes| axes.into_iter().map(Into::into).collect());
        PartitionSpec(dims.collect())
    }

    /// The mesh axes that split dimension `dim`.
    pub fn axes(&self, dim: usize) -> &[String] {
        self.0.get(dim).map_or(&[], Vec::as_slice)
    }

    /// The mesh axes of each dimension that the spec has an entry for.
    pub fn dims(&self) -> impl ExactSizeIterator<Item = &[String]> {
        self.0.iter().map(Vec::as_slice)
    }
}

impl fmt::Display for PartitionSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = |axes: &[String]| {
            let quoted: Vec<_> = axes.iter().map(|axis| format!("'{}'", text_of(axis))).collect();
            match &quoted[..] {
                [] => "None".to_owned(),
                [axis] => axis.clone(),
                _ => format!("({})", quoted.join(", ")),
            }
        };
        f.pad(&format!("P({})", self.dims().map(entry).collect::<Vec<_>>().join(", ")))
    }
}

impl fmt::Debug for PartitionSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

//! Any mesh as a grid of rows and columns, for the classic layouts of matrices.

use isoshard::layout::Mesh;

/// The axes that play the parts of `x` and `y` in `x=4,y=2`: the first with several devices, and the
/// other such axes together.
pub(crate) fn axes(mesh: &Mesh) -> [Vec<&str>; 2] {
    let mut axes = mesh.axes().filter(|&(_, size)| size > 1).map(|(name, _)| name);
    [Vec::from_iter(axes.next()), axes.collect()]
}

/// The names of two layouts of a product: with the rows of one operand over `x` and the columns of
/// the other over `y`, and with both operands over both.
pub(crate) fn classic_names(y: &[&str]) -> [&'static str; 2] {
    if y.is_empty() { ["rows of lhs", "rows of both"] } else { ["rows by columns", "both tiled"] }
}

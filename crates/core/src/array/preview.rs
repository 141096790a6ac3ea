//! An array's values as text, for people.

use std::fmt::Write;

use super::Array;
use crate::dtype::with_type;
use crate::{DType, Error};

/// A longer dimension shows so many indices at each end.
const EDGE: usize = 3;
const WHOLE: usize = 8;

impl Array {
    /// The values in nested brackets. Of a dimension longer than eight, only three at each end are read.
    ///
    /// ```
    /// # use isoshard_core::{Array, DType};
    /// let x = Array::arange(0..20, DType::I32, None)?.reshape(&[2, 10]);
    /// assert_eq!(x.preview()?, "[[0, 1, 2, ..., 7, 8, 9],\n [10, 11, 12, ..., 17, 18, 19]]");
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Array::wait`]. On several ranks it is collective too.
    pub fn preview(&self) -> Result<String, Error> {
        let long = (0..self.rank()).filter(|&dim| self.shape()[dim] > WHOLE);
        let edges = long.fold(self.clone(), |x, dim| {
            Array::concatenate(&[x.slice(dim, ..EDGE), x.slice(dim, x.size(dim) - EDGE..)], dim)
        });
        let values = match self.dtype() {
            DType::Bool => shown(edges.to_vec::<bool>()?),
            dtype => with_type!(any T = dtype => shown(edges.to_vec::<T>()?)),
        };
        let mut text = String::new();
        nest(&mut text, self.shape(), 0, &mut values.iter());
        Ok(text)
    }
}

fn shown(values: Vec<impl std::fmt::Debug>) -> Vec<String> {
    values.iter().map(|value| format!("{value:?}")).collect()
}

/// Writes the dimensions from `depth` on.
fn nest(text: &mut String, shape: &[usize], depth: usize, values: &mut std::slice::Iter<String>) {
    let Some(&len) = shape.get(depth) else { return text.extend(values.next().cloned()) };
    let is_cut = len > WHOLE;
    text.push('[');
    for place in 0..if is_cut { 2 * EDGE + 1 } else { len } {
        match place {
            0 => {}
            _ if depth + 1 == shape.len() => text.push_str(", "),
            _ => _ = write!(text, ",\n{:1$}", "", depth + 1),
        }
        if is_cut && place == EDGE {
            text.push_str("...");
        } else {
            nest(text, shape, depth + 1, values);
        }
    }
    text.push(']');
}

//! Which stored tensor a leaf comes from, and how its axes differ from the leaf's.

use isoshard_checkpoint::model::{Entry, Layout, Stored};
use isoshard_checkpoint::quoted;
use isoshard_core::internal::Wanted;

use crate::layout::NamedSharding;
use crate::mesh::sharding_along;
use crate::{Array, DType, Error, ErrorKind};

/// A stored tensor, and how it differs from the leaf that is loaded from it. A name converts into one
/// that does not differ.
///
/// PyTorch keeps the query weights of attention as `[heads * width, embed]`. For a tensor with the axes
/// `(Embed, Heads, Width)`, that is:
///
/// ```
/// # use isoshard::checkpoint::Source;
/// let query = Source::new("q_proj.weight").order(&[1, 2, 0]).reshaped();
/// ```
///
/// Neither change costs a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Source {
    pub(super) name: String,
    pub(super) order: Option<Vec<usize>>,
    is_reshaped: bool,
}

impl Source {
    /// The tensor called `name`, after the loader's prefix.
    pub fn new(name: impl Into<String>) -> Self {
        Source { name: name.into(), order: None, is_reshaped: false }
    }

    /// Says that the stored tensor has the leaf's axes in this order, so `&[1, 0]` for a transpose.
    pub fn order(self, axes: &[usize]) -> Self {
        Source { order: Some(axes.to_vec()), ..self }
    }

    /// Says that the stored tensor has neighbouring axes of the leaf merged into one, or the reverse.
    pub fn reshaped(self) -> Self {
        Source { is_reshaped: true, ..self }
    }

    /// What to read from `entry` for a leaf, with the axes as they are stored.
    pub(super) fn wanted(
        &self,
        entry: &Entry,
        (dtype, shape, sharding): (DType, &[usize], &NamedSharding),
        may_cast: bool,
    ) -> Result<Wanted, Error> {
        let refuse =
            |kind, cause| Err(Error::new(kind, format!("{} {cause}", quoted(&entry.name))));
        let are_floats = entry.dtype.is_float() && dtype.is_float();
        if entry.dtype != dtype.into() && !(are_floats && may_cast) {
            let advice = if are_floats { "; the loader's `cast` converts it" } else { "" };
            let cause = format!("is stored as {}, and wanted as {dtype}{advice}", entry.dtype);
            return refuse(ErrorKind::DType, cause);
        }

        let (mut shape, mut sharding) = (shape.to_vec(), sharding.clone());
        if let Some(order) = &self.order {
            if order.len() != shape.len() || !(0..shape.len()).all(|axis| order.contains(&axis)) {
                let cause = format!("is given the order {order:?}, which does not fit {shape:?}");
                return refuse(ErrorKind::Argument, cause);
            }
            shape = order.iter().map(|&axis| shape[axis]).collect();
            sharding = sharding_along(&sharding, order);
        }

        let mut entry = entry.clone();
        if entry.shape[..] != shape {
            if !(self.is_reshaped && (merges(&shape, &entry.shape) || merges(&entry.shape, &shape)))
            {
                let cause = format!("has the shape {:?}, and is wanted as {shape:?}", entry.shape);
                return refuse(ErrorKind::Shape, cause);
            }
            let layout = entry.layout;
            entry.shape = shape[..].into();
            entry.layout = Layout::new(move || {
                let Stored { map, views } = layout.stored()?;
                Ok(Stored { map: map.reshaped(&shape).expect("the sizes were compared"), views })
            });
        }
        Ok(Wanted { entry, dtype, sharding })
    }

    /// The leaf, from the array that [`Source::wanted`] asked for.
    pub(super) fn arranged(&self, array: Array) -> Array {
        let Some(order) = &self.order else { return array };
        let mut inverse: Vec<_> = (0..order.len()).collect();
        inverse.sort_by_key(|&axis| order[axis]);
        array.transpose(&inverse[..])
    }
}

/// Whether each axis of `coarse` is a run of neighbouring axes of `fine`.
fn merges(fine: &[usize], coarse: &[usize]) -> bool {
    let ends = |shape: &[usize]| {
        let grow = |len: &mut usize, &size: &usize| {
            *len = len.saturating_mul(size);
            Some(*len)
        };
        [1].iter().chain(shape).scan(1, grow).collect::<Vec<_>>()
    };
    let (fine, coarse) = (ends(fine), ends(coarse));
    fine.last() == coarse.last() && coarse.iter().all(|end| fine.contains(end))
}

impl From<&str> for Source {
    fn from(name: &str) -> Self {
        Source::new(name)
    }
}

impl From<String> for Source {
    fn from(name: String) -> Self {
        Source::new(name)
    }
}

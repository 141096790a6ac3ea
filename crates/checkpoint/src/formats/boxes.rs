//! A tensor that is stored as boxes, each a view of its own, in a few words for each.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use isoshard_layout::affine::{Addresses, AffineMap, Sizes, Strides};

use crate::error::error;
use crate::io::BlobId;
use crate::model::{Layout, Stored, TensorView, View};

/// The boxes of one tensor, by ascending rank.
#[derive(Default, PartialEq)]
pub(super) struct Boxes(Vec<StoredBox>);

#[derive(PartialEq)]
struct StoredBox {
    rank: u32,
    blob: BlobId,
    offset: i64,
    form: Arc<Form>,
}

/// What the boxes that one rank has of tensors of one shape have in common.
#[derive(PartialEq, Eq, Hash)]
struct Form {
    corner: Sizes,
    shape: Sizes,
    strides: Strides,
    is_negated: bool,
}

/// The forms that a checkpoint's boxes share.
#[derive(Default)]
pub(super) struct Forms(HashSet<Arc<Form>>);

impl Boxes {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds the box that starts at `corner`, unless it is empty.
    pub(super) fn push(
        &mut self,
        rank: usize,
        corner: Sizes,
        tensor: &TensorView,
        forms: &mut Forms,
    ) {
        if tensor.elements() == 0 {
            return;
        }
        let View { blob, addresses: Addresses { offset, strides }, is_negated } =
            tensor.view.clone();
        let form = Form { corner, shape: tensor.shape.clone(), strides, is_negated };
        let form = forms.0.get(&form).cloned().unwrap_or_else(|| Arc::new(form));
        forms.0.insert(Arc::clone(&form));
        self.0.push(StoredBox { rank: rank as u32, blob, offset, form });
    }

    /// The layout, which blames `source` if the boxes leave a hole. Boxes that overlap are replicas.
    pub(super) fn layout(mut self, shape: &[usize], source: Arc<Path>) -> Layout {
        self.0.shrink_to_fit();
        let shape = Sizes::from(shape);
        Layout::new(move || {
            if shape.contains(&0) && self.0.is_empty() {
                return Ok(Stored { map: AffineMap::replicated(&shape, 1), views: vec![None] });
            }
            let regions = self.0.iter().map(|StoredBox { rank, form, .. }| {
                let ranges = form.corner.iter().zip(&form.shape);
                (*rank as usize, ranges.map(|(&start, &len)| start..start + len).collect())
            });
            let map = AffineMap::from_regions(&shape, regions).map_err(|cause| {
                error!(Format, "its parts do not make up the tensor: {cause}").in_file(&source)
            })?;
            let view = |StoredBox { blob, offset, form, .. }: &StoredBox| {
                let addresses = Addresses::new(*offset, &form.strides);
                Some(View { blob: *blob, addresses, is_negated: form.is_negated })
            };
            Ok(Stored { map, views: self.0.iter().map(view).collect() })
        })
    }
}

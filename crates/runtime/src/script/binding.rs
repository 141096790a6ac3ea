//! Parts, told apart from the buffers that they lie in.

use std::sync::{Arc, OnceLock};

use isoshard_kernels::Dims;
use isoshard_layout::Device;
use rustc_hash::FxHashMap;

use crate::Part;
use crate::data::{Buffer, Storage};
use crate::extent::Extent;

/// Some parts, as their distinct buffers and the [`Layout`] that relates the two.
#[derive(Debug, Default)]
pub struct Binding {
    pub(super) layout: Layout,
    pub(super) buffers: Vec<Arc<Buffer>>,
    numbers: FxHashMap<usize, usize>,
}

/// All that tasks on some parts depend on, but for the values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub(super) forms: Vec<Form>,
    windows: Vec<Window>,
}

/// What it takes to make a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Form {
    shape: Dims,
    element_size: usize,
    owner: Option<Device>,
}

/// A part of the buffer with some number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub(super) buffer: usize,
    extent: Extent,
    order: Dims,
    /// If it was reshaped: what from, to which form, and its first byte.
    alias: Option<Box<(Window, Form, usize)>>,
}

impl Binding {
    /// Returns `None` if one of the parts is stored in tiles.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Option<Self> {
        let mut binding = Binding::default();
        for part in parts {
            let window = binding.window(part)?;
            binding.layout.windows.push(window);
        }
        Some(binding)
    }

    /// How its parts lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Parts that lie in the same way, in new buffers.
    pub fn stand_ins(&self) -> Vec<Part> {
        let buffers: Vec<_> = self.layout.forms.iter().map(Form::make).collect();
        self.layout.windows.iter().map(|window| window.onto(&buffers[window.buffer])).collect()
    }

    /// The number of the buffer that holds `part`, which gets one if it is new.
    pub(super) fn number(&mut self, part: &Part) -> Option<usize> {
        let buffer = &part.original().buffer;
        let Storage::Whole(_) = buffer.storage else { return None };
        Some(*self.numbers.entry(Arc::as_ptr(buffer).addr()).or_insert_with(|| {
            self.buffers.push(Arc::clone(buffer));
            self.layout.forms.push(Form::of(buffer));
            self.buffers.len() - 1
        }))
    }

    pub(super) fn window(&mut self, part: &Part) -> Option<Window> {
        let alias = match &part.buffer.storage {
            Storage::Alias(original, start) => {
                Some(Box::new((self.window(original)?, Form::of(&part.buffer), *start)))
            }
            _ => None,
        };
        let (extent, order) = (part.extent.clone(), part.order.clone());
        Some(Window { buffer: self.number(part)?, extent, order, alias })
    }
}

impl Form {
    fn of(buffer: &Buffer) -> Self {
        Form { shape: buffer.shape.clone(), element_size: buffer.element_size, owner: buffer.owner }
    }

    pub(super) fn make(&self) -> Arc<Buffer> {
        self.stored(Storage::Whole(OnceLock::new()))
    }

    fn stored(&self, storage: Storage) -> Arc<Buffer> {
        Arc::new(Buffer::new((&self.shape, &self.shape), self.element_size, self.owner, storage))
    }
}

impl Window {
    pub(super) fn onto(&self, buffer: &Arc<Buffer>) -> Part {
        let buffer = match self.alias.as_deref() {
            Some((original, form, start)) => {
                form.stored(Storage::Alias(Box::new(original.onto(buffer)), *start))
            }
            None => Arc::clone(buffer),
        };
        Part { buffer, extent: self.extent.clone(), order: self.order.clone() }
    }
}

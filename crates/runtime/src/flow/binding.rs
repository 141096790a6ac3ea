//! Taking data into a flow.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Held, Part, ReadOnly, Scope};
use crate::data::{Buffer, Storage};

impl<'f, 'env> Scope<'f, 'env> {
    /// Borrows `data` as a row-major array of the given shape, which must fit it.
    #[track_caller]
    pub fn bind<T: Pod, const N: usize>(
        &self,
        data: &'env mut [T],
        shape: [usize; N],
    ) -> Part<'f, T, N> {
        self.borrow(data.as_mut_ptr(), data.len(), shape)
    }

    /// [`Scope::bind`], for reading.
    #[track_caller]
    pub fn bind_ref<T: Pod, const N: usize>(
        &self,
        data: &'env [T],
        shape: [usize; N],
    ) -> Part<'f, T, N, ReadOnly> {
        self.borrow(data.as_ptr().cast_mut(), data.len(), shape)
    }

    /// Borrows a whole value.
    pub fn bind_value<V>(&self, value: &'env mut V) -> Held<'f, V> {
        let address = std::ptr::from_mut(value).expose_provenance();
        Held {
            buffer: self.borrow::<u8, 0, ReadOnly>(std::ptr::dangling_mut(), 1, []).buffer,
            address,
            marker: PhantomData,
        }
    }

    /// Takes in a whole buffer of the runtime's own.
    pub fn bind_buffer<T: Pod, const N: usize, M>(&self, part: &crate::Part) -> Part<'f, T, N, M> {
        const { assert!(align_of::<T>() <= 64, "an element is aligned to at most 64 bytes") };
        assert!(
            part.is_whole()
                && part.order.iter().copied().eq(0..N)
                && part.buffer.element_size == size_of::<T>()
        );
        Part::all(
            self.add(part.clone()),
            0,
            part.buffer.shape[..].try_into().expect("the rank fits"),
        )
    }

    #[track_caller]
    fn borrow<T, const N: usize, M>(
        &self,
        first: *mut T,
        len: usize,
        shape: [usize; N],
    ) -> Part<'f, T, N, M> {
        const { assert!(size_of::<T>() > 0, "an element has at least one byte") };
        // The lengths of an empty array must be as modest as those of one that exists.
        let count = shape
            .iter()
            .try_fold(1_isize, |count, &len| count.checked_mul(len.max(1).try_into().ok()?));
        let fits = count.is_some_and(|count| count < isize::MAX / 4)
            && shape.iter().product::<usize>() == len;
        assert!(fits, "bind: the shape {shape:?} does not fit {len} elements");
        let storage = Storage::Borrowed;
        let part = crate::Part::all(Buffer::new((&shape, &shape), size_of::<T>(), None, storage));
        Part::all(self.add(part), first.expose_provenance(), shape)
    }

    fn add(&self, part: crate::Part) -> usize {
        let mut bound = self.bound.borrow_mut();
        bound.push((part, 0));
        bound.len() - 1
    }
}

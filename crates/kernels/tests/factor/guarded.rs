//! Triangles whose other half lies in pages that cannot be accessed.
//!
//! Comparing values cannot show a read that is discarded, or a write of what was there. Both would
//! race with a task that has the other half.

use isoshard_kernels::factor::{self, Diagonal, Order, Triangle};
use isoshard_kernels::{Isa, View, ViewMut};
use memmap2::MmapMut;

use crate::matrix::Element;
use crate::twin;

/// A row-major square whose rows each cross the edge of a page, just where the triangle ends.
struct Guarded {
    pages: MmapMut,
    page: usize,
    side: usize,
    triangle: Triangle,
    diagonal: Diagonal,
}

impl Guarded {
    fn new<T: Element>(side: usize, triangle: Triangle, diagonal: Diagonal) -> Self {
        // SAFETY: this only asks for a number.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut pages = MmapMut::map_anon(2 * side * page).unwrap();
        for (index, page) in pages.chunks_mut(page).enumerate() {
            bytemuck::cast_slice_mut(page).fill(T::from(0.01));
            if (index % 2 == 1) == (triangle == Triangle::Lower) {
                // SAFETY: the page is ours, and is never accessed again.
                let status = unsafe {
                    libc::mprotect(page.as_mut_ptr().cast(), page.len(), libc::PROT_NONE)
                };
                assert_eq!(status, 0);
            }
        }
        let mut guarded = Guarded { pages, page, side, triangle, diagonal };
        if diagonal == Diagonal::Stored {
            (0..side).for_each(|index| guarded.view_mut().set(&[index, index], T::from(3.0)));
        }
        guarded
    }

    fn view_mut<T: Element>(&mut self) -> ViewMut<'_, T> {
        let page = self.page / size_of::<T>();
        let is_before = (self.triangle == Triangle::Lower) == (self.diagonal == Diagonal::Stored);
        let (shape, strides) = ([self.side; 2], [2 * page - 1, 1]);
        // SAFETY: the rows lie apart in the mapping. To touch a guarded element is to fail the test.
        unsafe {
            let first = self.pages.as_mut_ptr().cast::<T>().add(page - usize::from(is_before));
            ViewMut::from_raw(first, shape[..].into(), strides[..].into())
        }
    }

    /// The matrix with its triangle where `triangle` says.
    fn turned<T: Element>(&mut self, triangle: Triangle) -> ViewMut<'_, T> {
        if triangle == self.triangle { self.view_mut() } else { self.view_mut().transposed() }
    }
}

fn check<T: Element>(isa: Isa, side: usize, stored: Triangle, triangle: Triangle) {
    let ones = vec![T::ONE; side * 64];
    for diagonal in [Diagonal::Stored, Diagonal::Unit] {
        let mut t = Guarded::new::<T>(side, stored, diagonal);
        let t = t.turned(triangle);
        for columns in [1, 5, 64] {
            let [mut got, mut wanted] = [(); 2].map(|()| ones[..side * columns].to_vec());
            let (t, shape) = (t.as_view(), [side, columns]);
            factor::solve(isa, &t, triangle, diagonal, ViewMut::new(&mut got, &shape));
            twin::solve(&t, triangle, diagonal, ViewMut::new(&mut wanted, &shape));
            assert_eq!(got, wanted);
        }
    }

    let [mut got, mut wanted] = [(); 2].map(|()| Guarded::new::<T>(side, stored, Diagonal::Stored));
    let (mut got, mut wanted) = (got.turned(triangle), wanted.turned(triangle));
    if triangle == Triangle::Lower {
        assert_eq!(factor::cholesky(isa, got.reborrow()), Ok(()));
        assert_eq!(twin::cholesky(wanted.reborrow()), Ok(()));
    }
    let a = View::new(&ones[..side * 9], &[side, 9]);
    let b = a.clone().transposed();
    factor::eliminate(isa, &a, &b, Order::Ascending, Some(triangle), got.reborrow());
    twin::eliminate(&a, &b, Order::Ascending, Some(triangle), wanted.reborrow());
    for index in 0..side {
        assert_eq!(got.as_view().get(&[index; 2]), wanted.as_view().get(&[index; 2]));
    }
}

#[test]
fn nothing_outside_a_triangle_is_touched() {
    let triangles = [Triangle::Lower, Triangle::Upper];
    for isa in Isa::available() {
        for side in [1, 7, 33, 128] {
            for (stored, triangle) in
                triangles.iter().flat_map(|&one| triangles.map(|other| (one, other)))
            {
                check::<f32>(isa, side, stored, triangle);
                check::<f64>(isa, side, stored, triangle);
            }
        }
    }
}

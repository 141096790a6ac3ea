//! Each [`ReduceOp`](super::ReduceOp) as a type, so that loops are compiled for one of them.

use crate::Float;
use crate::simd::Simd;

/// What happens at a node of the tree, and at its root.
pub(super) trait Combine: Copy {
    /// Whether the order of the terms can show in the result.
    const IS_ORDERED: bool = true;

    fn pair<T: Float, S: Simd<T>>(self, simd: S, left: S::Vector, right: S::Vector) -> S::Vector;

    #[inline(always)]
    fn root<T: Float, S: Simd<T>>(self, simd: S, node: S::Vector) -> S::Vector {
        simd.canonical(node)
    }

    /// The tree over a few nodes, at least one. It unrolls into straight code.
    #[inline(always)]
    fn tree<T: Float, S: Simd<T>, const N: usize>(
        self,
        simd: S,
        mut nodes: [S::Vector; N],
    ) -> S::Vector {
        for level in 0..N.next_power_of_two().ilog2() {
            let width = 1 << level;
            for pair in 0..(N - width).div_ceil(2 * width) {
                let left = 2 * width * pair;
                nodes[left] = self.pair(simd, nodes[left], nodes[left + width]);
            }
        }
        nodes[0]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sum;

impl Combine for Sum {
    #[inline(always)]
    fn pair<T: Float, S: Simd<T>>(self, simd: S, left: S::Vector, right: S::Vector) -> S::Vector {
        simd.add(left, right)
    }

    #[inline(always)]
    fn root<T: Float, S: Simd<T>>(self, simd: S, node: S::Vector) -> S::Vector {
        simd.root(node)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Prod;

impl Combine for Prod {
    #[inline(always)]
    fn pair<T: Float, S: Simd<T>>(self, simd: S, left: S::Vector, right: S::Vector) -> S::Vector {
        simd.mul(left, right)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Max;

impl Combine for Max {
    const IS_ORDERED: bool = false;

    #[inline(always)]
    fn pair<T: Float, S: Simd<T>>(self, simd: S, left: S::Vector, right: S::Vector) -> S::Vector {
        simd.maximum(left, right)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Min;

impl Combine for Min {
    const IS_ORDERED: bool = false;

    #[inline(always)]
    fn pair<T: Float, S: Simd<T>>(self, simd: S, left: S::Vector, right: S::Vector) -> S::Vector {
        simd.minimum(left, right)
    }
}

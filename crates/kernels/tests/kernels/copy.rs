//! Copies and fills keep every byte.

use bytemuck::Pod;
use isoshard_kernels::{Isa, View, ViewMut, copy, fill};

use crate::arrays::{Array, any_bits, cases, shape};

fn copies_and_fills<T: Pod>() {
    cases(400, |rng| {
        let shape = shape(rng, 5000);
        let (from, to) = (Array::input(rng, &shape, any_bits::<T>), Array::output(rng, &shape));
        let from = from.view();
        to.check("copy", |isa, to| copy(isa, &from, to), |index| from.get(index));
        let value = any_bits(rng);
        to.check("fill", |_, to| fill(value, to), |_| value);
    });
}

#[test]
fn elements_of_any_size_and_alignment_are_kept() {
    copies_and_fills::<u8>();
    copies_and_fills::<u16>();
    copies_and_fills::<[u8; 3]>();
    copies_and_fills::<[u8; 4]>();
    copies_and_fills::<f32>();
    copies_and_fills::<u64>();
    copies_and_fills::<[f64; 2]>();
}

#[test]
#[should_panic(expected = "the shapes differ")]
fn shapes_must_match() {
    copy(Isa::best(), &View::new(&[0; 6], &[2, 3]), ViewMut::new(&mut [0; 6], &[3, 2]));
}

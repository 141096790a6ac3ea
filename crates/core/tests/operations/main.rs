//! Every operation and its derivatives, on random layouts, eager and jitted: one set of bits.
//!
//! Each family lists its cases for the [`harness`], and tests what is its own beside them.

mod basics;
mod elements;
mod golden;
mod harness;
mod inputs;
#[path = "../common/layouts.rs"]
mod layouts;
mod linalg;
mod lookup;
#[path = "../../../../tests/mpirun.rs"]
mod mpirun;
#[path = "../../../../tests/needs.rs"]
mod needs;
mod order;
#[path = "../../../../tests/ptx.rs"]
mod ptx;
mod random;
mod reductions;
mod references;
mod shape;
mod values;
mod windows;

use std::collections::BTreeSet;

use isoshard_core::internal;

/// Gives each family's `cases` a test, and checks that together they use every primitive.
macro_rules! families {
    ($($family:ident),* $(,)?) => {
        mod one_set_of_bits {
            $(#[test]
            fn $family() {
                crate::harness::check_all(crate::$family::cases());
            })*
        }

        mod on_mock_gpus {
            $(#[test]
            fn $family() {
                crate::harness::check_on_mocks(crate::$family::cases());
            })*
        }

        mod on_opencl {
            $(#[test]
            #[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
            fn $family() {
                crate::harness::check_on_opencl(stringify!($family), crate::$family::cases());
            })*
        }

        mod on_several_ranks {
            $(#[test]
            fn $family() {
                crate::harness::check_on_ranks(crate::$family::cases);
            })*
        }

        #[test]
        fn every_primitive_is_in_the_harness() {
            let cases = [$($family::cases()),*].into_iter().flatten();
            let used: BTreeSet<_> = cases.flat_map(|case| case.primitives()).collect();
            let missing: Vec<_> = internal::primitives().into_iter().filter(|p| !used.contains(p)).collect();
            assert!(missing.is_empty(), "no case uses {missing:?}");
        }
    };
}
families! {
    basics,
    elements,
    random,
    reductions,
    shape,
    windows,
    lookup,
    order,
    linalg,
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn under_mpirun() {
    (1..=4).for_each(|ranks| mpirun::assert_own_tests_pass(ranks, "on_several_ranks::"));
}

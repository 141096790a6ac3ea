//! Repeated calls, which play a script, behave as the first does.

use isoshard_core::transform::Function;
use isoshard_core::{Array, ErrorKind, Runtime, internal};
use isoshard_runtime::Schedule;

use super::values;
use crate::support::sharding;

#[test]
fn a_failure_poisons_only_what_follows_from_it() {
    let table = values(0, &[5, 3], "x=2", "x");
    let indices = |last: i32| Array::from_slice(&[2], &[1, last], &sharding("x=2", "")).unwrap();
    let lookup = Function::trace("jit", &[table.clone(), indices(0)], |x| {
        vec![x[0].take(0, &x[1]).exp(), x[0].exp(), &x[1] + 1]
    });
    let faults = |table: &Array, last| {
        let results = lookup.call(vec![table.clone(), indices(last)]);
        results.iter().map(|result| result.wait().err()).collect::<Vec<_>>()
    };
    let first = faults(&table, 7);
    assert_eq!(first[0].as_ref().unwrap().kind(), ErrorKind::Index);
    assert_eq!(first[1..], [None, None]);
    for _ in 0..3 {
        assert_eq!(faults(&table, 4), [None, None, None]);
    }
    assert_eq!((lookup.scripts(), faults(&table, 7)), (1, first.clone()));

    let spoiled = &table + table.take(0, &indices(7)).sum(0);
    for _ in 0..3 {
        assert_eq!(faults(&spoiled, 4), [first[0].clone(), first[0].clone(), None]);
    }
}

#[test]
fn arguments_that_lie_otherwise_get_scripts_of_their_own() {
    let (a, wide) = (values(0, &[6, 6], "x=1", ""), values(1, &[9, 6], "x=1", ""));
    let body =
        |x: &[Array]| vec![&x[0] - &x[1] * 2.0, x[0].subscript(1..).reshape(&[30]), x[1].clone()];
    let function = Function::trace("jit", &[a.clone(), a.clone()], |x| body(&x));
    let others = [
        a.clone(),
        a.transpose([1, 0]),
        wide.subscript(3..),
        wide.ravel().subscript(..36),
        &a * 3.0,
    ];
    for other in others {
        let other = other.reshape(&[6, 6]).device_put(a.sharding()).unwrap();
        for x in [[a.clone(), other.clone()], [other, a.clone()]] {
            let prints =
                |results: Vec<Array>| results.iter().map(Array::fingerprint).collect::<Vec<_>>();
            (0..4).for_each(|_| assert_eq!(prints(function.call(x.to_vec())), prints(body(&x))));
        }
    }
    assert_eq!(function.scripts(), 4);
}

#[test]
fn threads_share_a_script_and_its_workers() {
    let w = values(0, &[24, 24], "x=3", "x");
    let body =
        |x: &Array| (0..4).fold(x.clone(), |x, _| (x.matmul(&w).softmax(-1) - x.mean(0)).tanh());
    let start = |seed| values(seed, &[40, 24], "x=3", "x");
    let function = Function::trace("jit", &[start(0)], |x| vec![body(&x[0])]);
    for schedule in [Schedule::Learned, Schedule::Random(1)] {
        let builder = Runtime::builder().threads(3).schedule(schedule);
        let runtime = internal::with_grain(builder, 64).build().unwrap();
        let check = |seed| {
            let expected = (0..6).fold(start(seed), |x, _| body(&x));
            let found = runtime.run(|| (0..6).fold(vec![start(seed)], |x, _| function.call(x)));
            assert_eq!(found[0].fingerprint(), expected.fingerprint());
        };
        std::thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || check(seed))));
    }
    assert!(function.scripts() > 0);
}

//! Ranks that take different turns are told where, and a panic ends them all.

use isoshard::cluster::{Simulation, is_leader, rank};
use isoshard::flow::{self, Tiled, Tiling, read, rw};
use isoshard::layout::Device;
use isoshard::{Error, ErrorKind, Runtime};

use crate::support::{normal, over_ranks};

/// The one message that all of so many ranks end with.
fn verdict<R: Send + std::fmt::Debug>(
    ranks: usize,
    program: impl Fn() -> Result<R, Error> + Sync,
) -> String {
    let errors: Vec<_> =
        Simulation::new(ranks).run(program).into_iter().map(Result::unwrap_err).collect();
    assert!(
        errors.iter().all(|error| *error == errors[0] && error.kind() == ErrorKind::Ranks),
        "{errors:#?}"
    );
    errors[0].to_string()
}

/// A chain of tasks around the ranks, in which rank 1 goes astray at the task numbered `odd`.
pub(crate) fn astray(odd: usize) -> Result<(), Error> {
    let mut data = vec![0_u8; 200_000];
    flow::run(|f| {
        let all = f.bind(&mut data, [200_000]);
        (0..odd + 5000).try_for_each(|number| {
            let task = f.task().on(Device::cpu(number as u32 / 10));
            if number == odd && rank() == 1 {
                task.spawn(read(all), |_| ())
            } else {
                task.spawn(rw(all), |_| ())
            }
        })
    })
}

#[test]
fn the_first_task_that_differs_is_named() {
    let line = line!() - 9;
    for (ranks, odd) in [(2, 0), (2, 37), (4, 1500)] {
        let text = verdict(ranks, || astray(odd));
        let place = |line| format!("task {odd} of a flow, at {}:{line}:", file!());
        assert!(
            text.contains(&format!("rank 1 {}", format_args!("came to {}", place(line - 1))))
                || text.contains(&format!("rank 1 to {}", place(line - 1))),
            "{text}"
        );
        assert!(text.contains(&place(line + 1)), "{text}");
    }
}

#[test]
fn the_first_operation_that_differs_is_named() {
    let start = || normal(0, &[600], Some(&over_ranks("x"))).tanh();
    let text =
        verdict(2, || if is_leader() { start().exp() } else { start().log() }.sum(0).item::<f32>());
    let of = "float32[600] P('x') on x=2";
    assert!(
        text.ends_with(&format!("rank 0 came to exp of {of}, and rank 1 to log of {of}")),
        "{text}"
    );

    let text = verdict(3, || normal(rank() as u64, &[600], Some(&over_ranks("x"))).wait());
    assert!(text.ends_with("but with different arguments or settings"), "{text}");
    let text =
        verdict(2, || Runtime::builder().isolated(is_leader()).build()?.run(|| start().wait()));
    assert!(text.ends_with("but with different arguments or settings"), "{text}");
}

#[test]
fn ranks_that_differ_on_who_owns_a_tile_are_told() {
    let text = verdict(2, || {
        let tiled = Tiled::<u8, 1>::zeros([4], Tiling::new([1]).block([1 + rank()]))?;
        flow::run(|f| f.get(f.bind_tiled_ref(&tiled)))
    });
    assert!(text.ends_with("but with different arguments or settings"), "{text}");
}

#[test]
fn reading_on_the_leader_alone_is_an_error_and_no_hang() {
    let text = verdict(2, || {
        let total = normal(0, &[600], Some(&over_ranks("x"))).sum(0);
        is_leader().then(|| total.item::<f32>()).transpose()
    });
    assert!(
        text.contains("rank 0 came to waiting for float32[]")
            && text.ends_with("rank 1 to the end of the program"),
        "{text}"
    );
}

#[test]
fn a_difference_that_nothing_reads_is_still_found() {
    let text =
        verdict(2, || Ok(is_leader().then(|| normal(0, &[600], Some(&over_ranks("x"))).len())));
    assert!(text.ends_with("rank 1 to the end of the program"), "{text}");
}

#[test]
fn a_program_that_gives_up_on_one_rank_says_why() {
    let text = verdict(2, || {
        flow::run(|f| {
            if is_leader() { f.spawn((), |()| ()) } else { Err(Error::other("no such file")) }
        })
    });
    assert!(text.ends_with("the end of a flow, with the error \"no such file\""), "{text}");
}

#[test]
fn an_array_of_other_ranks_is_refused() {
    let made = Simulation::new(2).run(|| Ok(normal(0, &[600], Some(&over_ranks("x")))));
    for result in Simulation::new(3).run(|| made[rank() % 2].as_ref().unwrap().to_vec::<f32>()) {
        assert!(result.unwrap_err().to_string().contains("has shards on other ranks"));
    }
}

#[test]
fn a_panic_ends_every_rank() {
    let large = || normal(0, &[600, 600], Some(&over_ranks("x"))).device_put(&over_ranks("None,x"));
    for is_in_flow in [false, true] {
        let panic = std::panic::catch_unwind(|| {
            Simulation::new(3).run(|| {
                let work = || -> Result<(), Error> {
                    let moving = large()?;
                    assert!(rank() != 1, "only here");
                    moving.sum(0).wait()?;
                    unreachable!("it needs rank 1")
                };
                if is_in_flow { flow::run(|_| work()) } else { work() }
            })
        });
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"only here"));
    }
}

//! Real ranks, under `mpirun`. The tests in `job` are what those run.

use std::process::Output;

use crate::mpirun::{assert_own_tests_pass, own_tests, printed};

fn run(ranks: usize, job: &str) -> Output {
    own_tests(ranks, &format!("launched::job::{job}")).output().unwrap()
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn what_runs_anywhere_runs_on_one_to_four_ranks() {
    (1..=4).for_each(|ranks| assert_own_tests_pass(ranks, "anywhere::"));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_panic_or_a_killed_rank_ends_the_job() {
    for job in ["panics_while_the_others_sleep", "panics_while_the_others_wait", "is_killed"] {
        let output = run(3, job);
        let text = printed(&output);
        assert!(
            !output.status.success() && text.contains("under way") && !text.contains("outlived"),
            "{job}: {text}"
        );
        assert!(!text.contains("time limit"), "{job}: {text}");
    }
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn ranks_that_differ_are_told_and_the_job_fails() {
    let output = run(3, "goes_astray");
    let text = printed(&output);
    assert_eq!(text.matches("told: ranks ").count(), 3, "{text}");
    assert!(!output.status.success() && text.contains("task 37 of a flow"), "{text}");
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_message_may_be_over_2_gib() {
    assert_own_tests_pass(2, "launched::job::sends_2_gib");
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_program_can_hand_over_its_communicator() {
    assert_own_tests_pass(4, "launched::job::splits_its_world");
    assert_own_tests_pass(2, "launched::job::has_too_few_threads");
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn the_environment_deals_devices_or_keeps_ranks_apart() {
    for (name, value, expected) in [
        ("ISOSHARD_DEVICES_PER_RANK", "2", "[0, 0, 1, 1, 0]"),
        ("ISOSHARD_MPI", "0", "[0, 0, 0, 0, 0]"),
    ] {
        let output =
            own_tests(2, "launched::job::lists_its_devices").env(name, value).output().unwrap();
        assert!(
            output.status.success() && printed(&output).matches(expected).count() == 2,
            "{}",
            printed(&output)
        );
    }
    let output = own_tests(2, "launched::job::lists_its_devices")
        .env("ISOSHARD_DEVICES_PER_RANK", "two")
        .output()
        .unwrap();
    assert!(
        !output.status.success() && printed(&output).contains("must be a whole number"),
        "{}",
        printed(&output)
    );
}

#[cfg(feature = "mpi")]
mod job {
    use std::time::Duration;

    use isoshard::cluster::{self, rank};
    use isoshard::flow::{self, Tiled, Tiling, read, rw};
    use isoshard::layout::Device;
    use isoshard::{ErrorKind, Runtime};
    use mpi::Threading;
    use mpi::topology::Color;
    use mpi::traits::{Communicator, CommunicatorCollectives};

    use crate::support::{normal, over_ranks};

    /// Has rank 1 `end`, while the others do as `others` says.
    fn end_early(end: fn(), others: fn()) {
        normal(0, &[600], Some(&over_ranks("x"))).sum(0).wait().unwrap();
        println!("under way");
        if rank() == 1 {
            end()
        } else {
            others()
        }
        println!("outlived");
    }

    /// Prints a line in one write, so that those of several ranks do not mix.
    fn say(line: &str) {
        std::io::Write::write_all(&mut std::io::stdout(), format!("{line}\n").as_bytes()).unwrap();
    }

    fn wait_for_all() {
        normal(1, &[600], Some(&over_ranks("x"))).sum(0).wait().unwrap();
    }

    #[test]
    #[ignore = "a job for mpirun"]
    fn panics_while_the_others_sleep() {
        end_early(|| panic!("only here"), || std::thread::sleep(Duration::from_secs(60)));
    }

    #[test]
    #[ignore = "a job for mpirun"]
    fn panics_while_the_others_wait() {
        end_early(|| panic!("only here"), wait_for_all);
    }

    #[test]
    #[ignore = "a job for mpirun"]
    fn is_killed() {
        let kill = || {
            let line = format!("kill -KILL {}", std::process::id());
            std::process::Command::new("sh").args(["-c", &line]).status().unwrap();
            std::thread::sleep(Duration::from_secs(60));
        };
        end_early(kill, wait_for_all);
    }

    /// It passes, and the process fails as it exits.
    #[test]
    #[ignore = "a job for mpirun"]
    fn goes_astray() {
        say(&format!("told: {}", crate::disagreement::astray(37).unwrap_err()));
    }

    #[test]
    #[ignore = "a job for mpirun"]
    fn sends_2_gib() {
        const LEN: usize = (2 << 30) + 12_345;
        const MARKS: [usize; 5] = [0, (1 << 30) - 1, 1 << 30, 2 << 30, LEN - 1];
        let mut tile = Tiled::<u8, 1>::zeros([LEN], Tiling::new([LEN]).block([1])).unwrap();
        let found = flow::run(|f| {
            let all = f.bind_tiled(&mut tile);
            f.spawn(rw(all), |mut all| {
                MARKS.into_iter().zip(1..).for_each(|(at, mark)| all[at] = mark)
            })?;
            f.take(f.task().on(Device::cpu(1)).future(read(all), |all| MARKS.map(|at| all[at]))?)
        });
        assert_eq!(found, Ok([1, 2, 3, 4, 5]));
        assert!(rank() == 0 || Runtime::current().bytes_received() == LEN as u64);
    }

    #[test]
    #[ignore = "a job for mpirun"]
    fn splits_its_world() {
        let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
        let world = universe.world();
        let (half, seed) = (
            world.split_by_color(Color::with_value(world.rank() % 2)).unwrap(),
            world.rank() as u64 % 2,
        );
        let sum =
            |layout: Option<&_>| normal(seed, &[600, 600], layout).sum(0).fingerprint().unwrap();
        for _ in 0..2 {
            let found = cluster::on_communicator(&half, || {
                // The program may go on using its own.
                half.barrier();
                (rank(), cluster::ranks(), sum(Some(&over_ranks("x"))))
            });
            assert_eq!(found, Ok((world.rank() as usize / 2, 2, sum(None))));
        }
        assert_eq!(cluster::ranks(), 1);
    }

    #[test]
    #[ignore = "a job for mpirun"]
    fn has_too_few_threads() {
        let universe = mpi::initialize().unwrap();
        let error = cluster::on_communicator(&universe.world(), || ()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Ranks && error.to_string().contains("Threading::Multiple"),
            "{error}"
        );
    }

    #[test]
    #[ignore = "a job for mpirun"]
    fn lists_its_devices() {
        say(&format!("{:?}", [0, 1, 2, 3, 4].map(|id| cluster::rank_of(Device::cpu(id)))));
    }
}

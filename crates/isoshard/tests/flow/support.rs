use isoshard::flow::Schedule;
use isoshard::layout::NamedSharding;
use isoshard::{Runtime, RuntimeBuilder};

pub(crate) fn threads(threads: usize) -> RuntimeBuilder {
    Runtime::builder().threads(threads)
}

/// Runs `test` on one to three threads under each schedule.
pub(crate) fn everywhere(test: impl Fn()) {
    let random = (0..3).map(Schedule::Random);
    for schedule in
        [Schedule::Learned, Schedule::WorkStealing, Schedule::Serial].into_iter().chain(random)
    {
        for count in 1..=3 {
            threads(count).schedule(schedule).build().unwrap().run(&test);
        }
    }
}

pub(crate) fn sharding(mesh: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap()
}

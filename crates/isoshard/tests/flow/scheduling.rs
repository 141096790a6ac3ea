//! The order of tasks, learned costs, and timelines. Costs are loaded, so that no test depends on a clock.

use std::sync::Mutex;

use isoshard::flow::{self, CostModel, Link, Schedule, read, rw};
use isoshard::{ErrorKind, RuntimeBuilder};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::threads;

fn load(text: &str) -> Result<CostModel, isoshard::Error> {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    CostModel::load(file.path())
}

/// A file of version 1, in which tasks on one byte take so many seconds.
fn model(costs: &[(&str, f64)]) -> Value {
    let device = format!("cpu/{}", isoshard::Runtime::current().instruction_set());
    let task = |(name, seconds): &(&str, f64)| json!({ "device": device, "name": name, "size": 1, "seconds": seconds, "runs": 20 });
    let links = json!([{ "link": "to_disk", "latency": 0.5, "bytes_per_second": 1000.0 }]);
    json!({ "format": "isoshard-costs", "version": 1, "tasks": costs.iter().map(task).collect::<Value>(), "links": links })
}

/// The order in which one thread runs tasks, each given as its name, its byte and its priority.
fn order(builder: RuntimeBuilder, tasks: &[(&'static str, usize, i32)]) -> String {
    let (order, mut data) = (&Mutex::new(String::new()), [0_u8; 8]);
    let result = builder.threads(1).build().unwrap().run(|| {
        flow::run(|f| {
            let all = f.bind(&mut data, [8]);
            tasks.iter().try_for_each(|&(name, at, priority)| {
                let task = f.task().name(name).priority(priority);
                task.spawn(rw(all.slice(at..at + 1)), move |_| order.lock().unwrap().push_str(name))
            })
        })
    });
    result.map(|()| order.lock().unwrap().clone()).unwrap()
}

#[test]
fn the_longest_path_by_learned_cost_goes_first() {
    let tasks = [("a", 0, 0), ("a", 0, 0), ("b", 1, 0), ("c", 1, 0), ("d", 2, 0)];
    let first = |costs: &[_]| {
        order(threads(1).cost_model(load(&model(costs).to_string()).unwrap()), &tasks).remove(0)
    };
    assert_eq!(first(&[("a", 2.0), ("b", 1.0), ("c", 1.0), ("d", 3.0)]), 'a');
    assert_eq!(first(&[("a", 2.0), ("b", 1.0), ("c", 4.0), ("d", 3.0)]), 'b');
    assert_eq!(first(&[("a", 2.0), ("b", 1.0), ("c", 4.0), ("d", 6.0)]), 'd');
}

#[test]
fn each_schedule_has_its_order_and_priority_comes_first() {
    let tasks = [("a", 0, 0), ("b", 1, 0), ("c", 2, 0), ("d", 3, 0), ("e", 4, 0)];
    let under = |schedule| order(threads(1).schedule(schedule), &tasks);
    assert_eq!([Schedule::Serial, Schedule::WorkStealing].map(under), ["abcde", "edcba"]);
    let random: std::collections::HashSet<_> = (0..20).map(Schedule::Random).map(under).collect();
    assert!(random.len() > 10 && under(Schedule::Random(7)) == under(Schedule::Random(7)));

    for schedule in [Schedule::Learned, Schedule::WorkStealing] {
        assert_eq!(
            order(
                threads(1).schedule(schedule),
                &[("a", 0, -1), ("b", 1, 1), ("c", 2, 0), ("d", 3, 2)]
            ),
            "dbca"
        );
    }
}

#[test]
fn a_task_runs_on_the_thread_that_it_is_given() {
    let names = threads(3).build().unwrap().run(|| {
        flow::run(|f| {
            let name = |thread| {
                f.take(
                    f.task()
                        .on_thread(thread)
                        .future((), |()| std::thread::current().name().map(String::from))?,
                )
            };
            (0..40).map(name).collect::<Result<Vec<_>, _>>()
        })
    });
    let expected =
        [std::thread::current().name().unwrap(), "isoshard-1", "isoshard-2"].map(String::from);
    assert!(names.unwrap().into_iter().flatten().eq(expected.into_iter().cycle().take(40)));
}

#[cfg(target_os = "linux")]
#[test]
fn idle_workers_sleep() {
    let runtime = threads(2).build().unwrap();
    let own_folder = || {
        Ok::<_, std::io::Error>(std::fs::canonicalize("/proc/thread-self")?.display().to_string())
    };
    let worker = runtime
        .run(|| flow::run(|f| f.take(f.task().on_thread(1).future((), |()| own_folder())?)))
        .unwrap();
    let status = || {
        std::thread::sleep(std::time::Duration::from_millis(20));
        std::fs::read_to_string(format!("{worker}/status")).unwrap()
    };
    let switches = |status: &str| {
        status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    assert!(
        (0..1000)
            .map(|_| [status(), status()])
            .any(|[a, b]| a.contains("State:\tS") && switches(&a) == switches(&b))
    );
}

#[test]
fn a_model_is_learned_saved_and_loaded() {
    let start = load(&format!("\u{feff}{:#}\r\n", model(&[("old", 0.25)]))).unwrap();
    assert_eq!((start.task_seconds("old", 1), start.task_seconds("old", 2)), (Some(0.25), None));
    assert_eq!(
        (start.link_seconds(Link::ToDisk, 2000), start.link_seconds(Link::FromDisk, 1)),
        (Some(2.5), None)
    );

    let (runtime, data) = (threads(2).cost_model(start).build().unwrap(), [0_u8; 100]);
    runtime
        .run(|| {
            flow::run(|f| {
                f.task().name("new \"one\"").spawn(read(f.bind_ref(&data, [100])), |_| ())
            })
        })
        .unwrap();
    let (learned, file) = (runtime.cost_model(), NamedTempFile::new().unwrap());
    assert!(
        learned.task_seconds("new \"one\"", 127).is_some()
            && learned.task_seconds("old", 1) == Some(0.25)
    );
    learned.save(file.path()).unwrap();
    assert_eq!(CostModel::load(file.path()), Ok(learned));
}

#[test]
fn a_bad_model_is_refused_with_its_cause() {
    let good = model(&[("a", 0.25)]).to_string();
    for (text, cause) in [
        (good[..40].to_owned(), "not a cost model: EOF"),
        ("[]".to_owned(), "not a cost model"),
        ("[".repeat(100_000), "not a cost model"),
        (good.replace("\"version\":1", "\"version\":2"), "its version is 2"),
        (good.replace("0.25", "-1"), "tasks[0] has no valid \"seconds\""),
        (good.replace("1000.0", "0"), "links[0] has no valid \"bytes_per_second\""),
    ] {
        let error = load(&text).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_timeline_has_every_edge_and_bounds_its_run() {
    let (runtime, mut data) = (threads(2).build().unwrap(), [0_u8; 2]);
    let (result, timeline) = runtime.record(|| {
        flow::run(|f| {
            let all = f.bind(&mut data, [2]);
            for (name, range) in
                [("first", 0..2), ("left", 0..1), ("a \"b\" \\n &\n", 1..2), ("last", 0..2)]
            {
                f.task().name(name).spawn(rw(all.slice(range)), |_| std::thread::yield_now())?;
                // An edge from a task that has finished is an edge all the same.
                f.get(all)?;
            }
            Ok(())
        })
    });
    result.unwrap();
    let file = NamedTempFile::new().unwrap();
    timeline.save_graph(file.path()).unwrap();
    let graph = std::fs::read_to_string(file.path()).unwrap();
    let edges: Vec<_> = graph.lines().filter(|line| line.contains("->")).map(str::trim).collect();
    assert_eq!(edges, ["t0 -> t1;", "t0 -> t2;", "t0 -> t3;", "t1 -> t3;", "t2 -> t3;"]);
    assert!(graph.contains(r#"t2 [label="a \"b\" \\n &amp;\\n\n"#), "{graph}");

    timeline.save_trace(file.path()).unwrap();
    let trace: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
    let slices: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X")
        .collect();
    assert_eq!(
        (slices.len(), &slices[2]["name"], &slices[3]["args"]["after"]),
        (4, &json!("a \"b\" \\n &\n"), &json!([0, 1, 2]))
    );
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|task| (slices[task]["dur"].as_f64().unwrap() * 1e3).round() as u128);
    assert_eq!(
        (timeline.work().as_nanos(), timeline.critical_path().as_nanos()),
        (a + b + c + d, a + b.max(c) + d)
    );
    assert!(
        timeline.lower_bound() == timeline.critical_path()
            && timeline.lower_bound() <= timeline.elapsed()
    );
}

#[test]
fn what_the_program_waits_for_goes_first() {
    let costs = load(&model(&[("long", 5.0), ("short", 1.0)]).to_string()).unwrap();
    let (order, mut data) = (&Mutex::new(Vec::new()), [0_u8; 4]);
    let seen = threads(1).cost_model(costs).build().unwrap().run(|| {
        flow::run(|f| {
            let all = f.bind(&mut data, [4]);
            for (name, at) in [("long", 0), ("short", 1), ("long", 2), ("short", 1), ("short", 3)] {
                f.task()
                    .name(name)
                    .spawn(rw(all.slice(at..at + 1)), move |_| order.lock().unwrap().push(at))?;
            }
            f.get(all.slice(1..2)).map(|_| order.lock().unwrap().clone())
        })
    });
    assert_eq!(seen, Ok(vec![1, 1]));
}

#[test]
fn a_stencils_edges_grow_no_faster_than_its_tasks() {
    let (runtime, mut data) = (threads(1).build().unwrap(), [0_u8; 2 * 32]);
    let (result, timeline) = runtime.record(|| {
        flow::run(|f| {
            let plates = f.bind(&mut data, [2, 32]);
            (0..4000_usize).try_for_each(|task| {
                let (old, top) = (task / 8 % 2, task % 8 * 4);
                let with_halo =
                    plates.slice([old..old + 1, top.saturating_sub(1)..32.min(top + 5)]);
                f.spawn(
                    (read(with_halo), rw(plates.slice([1 - old..2 - old, top..top + 4]))),
                    |_| (),
                )
            })
        })
    });
    let file = NamedTempFile::new().unwrap();
    result.and_then(|()| timeline.save_graph(file.path())).unwrap();
    let edges = std::fs::read_to_string(file.path()).unwrap().matches("->").count();
    assert!((2 * 4000..16 * 4000).contains(&edges), "{edges}");
}

#[test]
fn the_released_cost_model_opens_whole() {
    let text = include_str!("../../../../tests/data/released/v1/costs.json");
    let (costs, again) = (load(text).unwrap(), NamedTempFile::new().unwrap());
    assert_eq!(costs.link_seconds(Link::ToDisk, 2000), Some(2.5));
    costs.save(again.path()).unwrap();
    let saved: Value = serde_json::from_slice(&std::fs::read(again.path()).unwrap()).unwrap();
    assert_eq!(saved, serde_json::from_str::<Value>(text).unwrap());
}

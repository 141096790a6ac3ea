//! Programs against their serial run.

use isoshard::ErrorKind;
use isoshard::flow::{self, Schedule, Tiled, read, rw, write};

use crate::random::check_program;
use crate::support::{everywhere, threads};

#[test]
fn random_programs_give_the_serial_result() {
    let mut spilled = 0;
    for used in (0..150).filter_map(check_program) {
        assert!(used.peak <= 2600);
        spilled += usize::from(used.written > 0 && used.read > 0);
    }
    assert!(spilled > 25, "only {spilled} programs spilled");
}

#[test]
fn a_box_across_tiles_gives_the_serial_result() {
    everywhere(|| {
        let mut matrix = Tiled::from_fn([10, 10], [2, 2], |[i, j]| (10 * i + j) as i32).unwrap();
        flow::run(|f| {
            let inside = f.bind_tiled(&mut matrix).slice([0..5, 2..6]);
            f.spawn(rw(inside), |mut view| (0..5).for_each(|i| view.row_mut(i).reverse()))
        })
        .unwrap();
        let expected = |at: i32| {
            if at < 50 && (2..6).contains(&(at % 10)) { at / 10 * 10 + 7 - at % 10 } else { at }
        };
        assert_eq!(matrix.to_vec().unwrap(), (0..100).map(expected).collect::<Vec<_>>());
    });
}

#[test]
fn one_tiling_writes_and_another_updates() {
    everywhere(|| {
        let mut matrix = Tiled::<u64>::zeros([12, 12], [5, 5]).unwrap();
        let sums = flow::run(|f| {
            let (all, mut sums) = (f.bind_tiled(&mut matrix), Vec::new());
            for round in 0..4 {
                for tile in 0..12 {
                    f.spawn(write(all.tile([3, 4], [tile / 3, tile % 3])), move |mut view| {
                        view.fill(round)
                    })?;
                }
                sums.push(f.future(read(all), |view| view.to_vec().iter().sum::<u64>())?);
                for column in 0..6 {
                    f.spawn(rw(all.tile([12, 2], [0, column])), |mut view| {
                        view.for_each_mut(|_, x| *x += 10)
                    })?;
                }
            }
            sums.into_iter().map(|sum| f.take(sum)).collect::<Result<Vec<_>, _>>()
        });
        assert_eq!(
            (sums.unwrap(), matrix.to_vec().unwrap()),
            (vec![0, 144, 288, 432], vec![13; 144])
        );
    });
}

#[test]
fn boxes_have_any_rank() {
    everywhere(|| {
        let mut tiled = Tiled::<u8, 7>::zeros([3; 7], [2; 7]).unwrap();
        let (mut scalar, mut borrowed) = ([0_u32], vec![0_u8; 2187]);
        flow::run(|f| {
            let (parts, scalar) = (
                [f.bind_tiled(&mut tiled), f.bind(&mut borrowed, [3; 7])],
                f.bind(&mut scalar, []),
            );
            for (axis, part) in (0..7).flat_map(|axis| parts.map(|part| (axis, part))) {
                let last = part
                    .slice(std::array::from_fn(|other| if other == axis { 2..3 } else { 0..3 }));
                f.spawn((rw(last), rw(scalar)), |(mut view, mut count)| {
                    view.for_each_mut(|_, x| *x += 1);
                    count[[]] += 1;
                })?;
            }
            Ok(())
        })
        .unwrap();
        let twos = |at: u32| (0..7).filter(|digit| at / 3_u32.pow(*digit) % 3 == 2).count() as u8;
        assert_eq!(borrowed, (0..2187).map(twos).collect::<Vec<_>>());
        assert_eq!((tiled.to_vec().unwrap(), scalar), (borrowed, [14]));
    });
}

#[test]
fn a_recurrence_of_100_000_terms_finishes() {
    let step = |a: f64, b: f64| 0.3 * a + 0.7 * b;
    let serial = (2..100_000).fold((0.0, 1.0), |(a, b), _| (b, step(a, b))).1;
    for schedule in [Schedule::Learned, Schedule::WorkStealing] {
        let last = threads(2).schedule(schedule).build().unwrap().run(|| {
            flow::run(|f| {
                let mut pair = (f.future((), |()| [0.0; 10])?, f.future((), |()| [1.0; 10])?);
                for _ in 2..100_000 {
                    let next = f.future((read(&pair.0), read(&pair.1)), move |(a, b)| {
                        std::array::from_fn::<f64, 10, _>(|i| step(a[i], b[i]))
                    })?;
                    pair = (pair.1, next);
                }
                f.take(pair.1)
            })
        });
        assert_eq!(last, Ok([serial; 10]));
    }
}

#[test]
fn reads_of_growing_prefixes_depend_on_the_writer_alone() {
    let (runtime, mut data) = (threads(2).build().unwrap(), vec![0_u32; 10_000]);
    let (result, timeline) = runtime.record(|| {
        flow::run(|f| {
            let all = f.bind(&mut data, [10_000]);
            f.spawn(rw(all), |mut view| view.fill(7))?;
            (1..=10_000).try_for_each(|len| {
                f.spawn(read(all.slice(0..len)), move |view| assert_eq!(view[len - 1], 7))
            })
        })
    });
    result.unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    timeline.save_graph(file.path()).unwrap();
    let graph = std::fs::read_to_string(file.path()).unwrap();
    assert_eq!((graph.matches("->").count(), graph.matches("t0 ->").count()), (10_000, 10_000));
}

#[test]
fn overlapping_arguments_are_refused_and_interleaved_ones_are_not() {
    everywhere(|| {
        let mut data = [0_u8; 400];
        let error = flow::run(|f| {
            let a = f.bind(&mut data, [20, 20]);
            f.spawn((rw(a.lower()), rw(a.strictly_upper())), |(mut l, mut u)| {
                (l.fill(1), u.fill(2)).0
            })?;
            let (even, odd) = (a.step_by([1, 2]), a.slice([0..20, 1..20]).step_by([1, 2]));
            f.spawn((read(even), rw(odd)), |(even, mut odd)| odd.copy_from(even))?;
            let rows = |last: usize| {
                (0..19).chain([last]).map(|i| rw(a.slice([i..i + 1, 0..20]))).collect::<Vec<_>>()
            };
            f.spawn(rows(19), |rows| assert_eq!(rows.len(), 20))?;
            f.spawn(rows(4), |_| ())
        });
        let error = error.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Argument
                && error.to_string().starts_with("arguments 4 and 19 of"),
            "{error}"
        );
        assert_eq!(data[20..26], [1, 1, 2, 2, 2, 2]);

        // Tiny tasks come to run as they are spawned, and are checked there too.
        let error = flow::run(|f| {
            let a = f.bind(&mut data, [400]);
            (0..200).try_for_each(|i| {
                f.spawn((read(a.slice(199..200)), rw(a.slice(i..i + 1))), |_| ())?;
                f.get(a).map(drop)
            })
        });
        assert!(error.unwrap_err().to_string().starts_with("arguments 0 and 1 of"));
    });
}

#[test]
fn a_halo_ends_where_the_data_does() {
    let (old, mut new): (Vec<u32>, _) = ((0..35).collect(), [0; 35]);
    flow::run(|f| {
        let (old, new) = (f.bind_ref(&old, [5, 7]), f.bind(&mut new, [5, 7]));
        for index in [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]] {
            let halo = old.tile([3, 3], index).with_halo([1, 0]);
            let above = 3 * index[0] - halo.origin()[0];
            f.spawn((read(halo), write(new.tile([3, 3], index))), move |(old, mut new)| {
                for (row, sums) in (above..).zip(new.rows_mut()) {
                    for near in old.rows().take(row + 2).skip(row.saturating_sub(1)) {
                        sums.iter_mut().zip(near).for_each(|(sum, term)| *sum += term);
                    }
                }
            })?;
        }
        let strided =
            old.slice([0..5, 1..7]).step_by([2, 2]).at([1, 1]).transposed().with_halo([9, 0]);
        assert_eq!((strided.origin(), f.get(strided)?), ([1, 2], vec![15, 17, 19]));
        assert_eq!(f.get(old.slice([0..1, 2..4]).step_by([1, 2]).with_halo([0, 1]))?, [0, 2, 4]);
        let lower =
            f.with(read(old.slice([0..2, 0..3]).lower()), |it| Vec::from_iter(it.iter().copied()))?;
        assert_eq!(lower, [0, 7, 8]);
        Ok(())
    })
    .unwrap();
    let sum = |at: usize| {
        (0..35).filter(|near: &usize| [0, 7].contains(&near.abs_diff(at))).sum::<usize>()
    };
    assert_eq!(new, std::array::from_fn(|at| sum(at) as u32));
}

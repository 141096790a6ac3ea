//! Random programs, beside a serial run that does without the library.

use std::ops::Range;

use isoshard::flow::{self, Part, Schedule, Tiled, Tiling, View, ViewMut, read, rw, write};
use isoshard::layout::Device;
use isoshard::{MemoryUse, Runtime};
use rand::prelude::*;

const SIDE: usize = 12;

/// A region, in a form that the serial program can follow without the library.
#[derive(Clone, Debug)]
struct Region {
    buffer: usize,
    ranges: [Range<usize>; 2],
    steps: [usize; 2],
    is_transposed: bool,
    diagonals: Option<Range<isize>>,
}

impl Region {
    fn random(rng: &mut SmallRng) -> Self {
        let most = *[2, 5, SIDE].choose(rng).unwrap();
        let ranges = [(); 2].map(|()| {
            let start = rng.random_range(0..SIDE);
            start..SIDE.min(start + rng.random_range(0..=most))
        });
        let steps = [(); 2].map(|()| *[1, 1, 1, 2, 3].choose(rng).unwrap());
        let low = isize::from(rng.random_range(-5..3_i8));
        let diagonals =
            rng.random_bool(0.4).then(|| low..low + isize::from(rng.random_range(0..7_i8)));
        Region {
            buffer: rng.random_range(0..3),
            ranges,
            steps,
            is_transposed: rng.random(),
            diagonals,
        }
    }

    fn of<'f>(&self, buffers: &[Part<'f, u64>]) -> Part<'f, u64> {
        let part = buffers[self.buffer].slice(self.ranges.clone()).step_by(self.steps);
        let part = if self.is_transposed { part.transposed() } else { part };
        self.diagonals.clone().map_or(part, |diagonals| part.diagonals(diagonals))
    }

    /// Its places in the serial program's memory, in the order of its view.
    fn places(&self) -> Vec<usize> {
        let offsets = |axis: usize| {
            let indices = self.ranges[axis].clone().step_by(self.steps[axis]);
            (0..).zip(indices.map(move |index| index * [SIDE, 1][axis]))
        };
        let outer = usize::from(self.is_transposed);
        let all = offsets(outer)
            .flat_map(|(i, row)| offsets(1 - outer).map(move |(j, column)| (j - i, row + column)));
        all.filter(|(diagonal, _)| {
            self.diagonals.as_ref().is_none_or(|band| band.contains(diagonal))
        })
        .map(|(_, offset)| self.buffer * SIDE * SIDE + offset)
        .collect()
    }
}

fn mix(hash: u64, value: u64) -> u64 {
    (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
}

/// Mixes all of `from` into each element of `to`, so that any wrong order shows.
fn mix_views(salt: u64, from: View<u64>, mut to: ViewMut<u64>) {
    let mut hash = from.to_vec().into_iter().fold(salt, mix);
    to.for_each_mut(|_, value| {
        hash = mix(hash, *value);
        *value = hash;
    });
}

fn random_tiling(rng: &mut SmallRng) -> Tiling {
    let [tile, grid] = [6, 3].map(|most| [(); 2].map(|()| rng.random_range(1..=most)));
    let tiling = Tiling::new(tile);
    *[tiling, tiling.block(grid), tiling.cyclic(grid)].choose(rng).unwrap()
}

/// Checks the program that `seed` draws, and tells how it used its budget, if it had one.
pub(crate) fn check_program(seed: u64) -> Option<MemoryUse> {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let schedules = [
        Schedule::Learned,
        Schedule::WorkStealing,
        Schedule::Serial,
        Schedule::Random(seed),
        Schedule::Random(!seed),
    ];
    let builder = Runtime::builder()
        .threads(rng.random_range(1..=4))
        .schedule(*schedules.choose(rng).unwrap());
    // The largest task takes two whole buffers and a tile.
    let runtime =
        if seed.is_multiple_of(3) { builder.memory(2600) } else { builder }.build().unwrap();
    runtime.run(|| {
        let start =
            |buffer: usize| move |[i, j]: [usize; 2]| (buffer * SIDE * SIDE + i * SIDE + j) as u64;
        let mut serial: Vec<u64> = (0..3 * (SIDE * SIDE) as u64).collect();
        let mut borrowed = serial[..SIDE * SIDE].to_vec();
        let mut tiled = [1, 2]
            .map(|buffer| Tiled::from_fn([SIDE; 2], random_tiling(rng), start(buffer)).unwrap());
        let result = flow::run(|f| {
            let [first, second] = &mut tiled;
            let buffers =
                [f.bind(&mut borrowed, [SIDE; 2]), f.bind_tiled(first), f.bind_tiled(second)];
            for salt in 0..400 {
                let (from, to) = (Region::random(rng), Region::random(rng));
                let (sources, targets) = (from.places(), to.places());
                if rng.random_bool(0.02) {
                    let expected: Vec<_> = sources.iter().map(|&at| serial[at]).collect();
                    assert_eq!(f.get(from.of(&buffers))?, expected, "seed {seed}");
                }
                // A band on a stride may be refused though it only comes near.
                let is_exact = [&from, &to].iter().all(|r| r.steps == [1, 1])
                    || [&from, &to].iter().all(|r| r.diagonals.is_none());
                if from.buffer == to.buffer
                    && (!is_exact || sources.iter().any(|at| targets.contains(at)))
                {
                    continue;
                }
                let (replaces, dawdles) = (rng.random_bool(0.1), rng.random_bool(0.1));
                let mut hash = sources.iter().map(|&at| serial[at]).fold(salt, mix);
                for &at in &targets {
                    hash = mix(hash, if replaces { 0 } else { serial[at] });
                    serial[at] = hash;
                }
                let task = f.task().priority(if dawdles { rng.random_range(-1..=1) } else { 0 });
                let task = if rng.random_bool(0.3) {
                    task.on(Device::cpu(rng.random_range(0..4)))
                } else {
                    task
                };
                let (from, to) = (read(from.of(&buffers)), to.of(&buffers));
                if replaces {
                    task.on_thread(salt as usize)
                        .spawn((from, write(to)), move |(from, to)| mix_views(salt, from, to))?;
                } else {
                    task.spawn((from, rw(to)), move |(from, to)| {
                        dawdles.then(std::thread::yield_now);
                        mix_views(salt, from, to);
                    })?;
                }
            }
            Ok(())
        });
        assert_eq!(result, Ok(()), "seed {seed}");
        let all = [borrowed, tiled[0].to_vec().unwrap(), tiled[1].to_vec().unwrap()];
        assert!(all.concat() == serial, "seed {seed}");
    });
    runtime.memory_use()
}

//! Heat spreading over a plate, in strips with halos. A strip starts its next step as soon as its two
//! neighbours have finished theirs, so there is no barrier between steps.

#![forbid(unsafe_code)]

use isoshard::Error;
use isoshard::cluster::is_leader;
use isoshard::flow::{self, View, ViewMut, read, rw};

const SIDE: usize = 258;

/// One Jacobi step for the rows of `new`. `old` has them too, with one more above and below.
fn relax(old: View<f32>, mut new: ViewMut<f32>) {
    for i in 0..new.shape()[0] {
        let (above, level, below, new) =
            (old.row(i), old.row(i + 1), old.row(i + 2), new.row_mut(i));
        for j in 1..SIDE - 1 {
            new[j] = 0.25 * (above[j] + below[j] + level[j - 1] + level[j + 1]);
        }
    }
}

/// Heats the top edge until a point inside is warm, and returns the plate and the number of steps.
pub(crate) fn simulate(strip: usize) -> Result<(Vec<f32>, usize), Error> {
    let mut even: Vec<f32> = (0..SIDE * SIDE).map(|at| f32::from(at < SIDE)).collect();
    let mut odd = even.clone();
    let steps = flow::run(|f| {
        let plates = [f.bind(&mut even, [SIDE, SIDE]), f.bind(&mut odd, [SIDE, SIDE])];
        let mut steps = 0;
        // This waits for the one strip that has the point, while the others go on.
        while f.get(plates[0].slice([20..21, 128..129]))?[0] < 0.3 {
            for step in steps..steps + 50 {
                let (old, new) = (plates[step % 2], plates[1 - step % 2]);
                for top in (1..SIDE - 1).step_by(strip) {
                    let end = (top + strip).min(SIDE - 1);
                    let with_halo = old.slice([top - 1..end + 1, 0..SIDE]);
                    f.spawn(
                        (read(with_halo), rw(new.slice([top..end, 0..SIDE]))),
                        |(old, new)| relax(old, new),
                    )?;
                }
            }
            steps += 50;
        }
        Ok(steps)
    })?;
    Ok((even, steps))
}

fn main() -> Result<(), Error> {
    let (plate, steps) = simulate(32)?;
    assert!(plate == simulate(SIDE)?.0);
    if is_leader() {
        println!("warm after {steps} steps, with the same bits in 8 strips as in one");
    }
    Ok(())
}

//! Measures the worst error of each math function, for the table in `docs/numerics.md`.
//!
//! `cargo run --release -p isoshard-kernels --example math_errors -- SAMPLES STRIDE [NAME...]`
//!
//! It fails if an error is past its documented bound. A stride of 1 tries every `f32`.

#[path = "../tests/math/exact.rs"]
mod exact;
#[path = "../tests/math/survey.rs"]
mod survey;
#[path = "../tests/math/wide.rs"]
mod wide;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let mut number = || arguments.next()?.parse().ok().filter(|&number| number > 0);
    let (Some(count), Some(stride)) = (number(), number()) else {
        eprintln!("usage: math_errors SAMPLES STRIDE [NAME...]");
        return ExitCode::FAILURE;
    };
    let (names, mut outcome) = (arguments.collect::<Vec<_>>(), ExitCode::SUCCESS);
    for (op, bounds) in survey::BOUNDS {
        if !names.is_empty() && !names.iter().any(|name| name == op.name()) {
            continue;
        }
        let worst = survey::survey(op, count, stride);
        for ((format, worst), bound) in ["f32", "f64"].into_iter().zip(worst).zip(bounds) {
            let at = &worst.at[..op.arity()];
            println!("{:8} {format}  {:.3} ulp (bound {bound}) at {at:?}", op.name(), worst.error);
            if worst.error > bound {
                outcome = ExitCode::FAILURE;
            }
        }
    }
    outcome
}

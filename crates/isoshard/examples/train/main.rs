//! Trains a classifier with Adam, and prints a fingerprint of its weights: the same on every mesh.

mod model;
mod options;

use std::io::{self, Write};
use std::process::ExitCode;

use isoshard::cluster::is_leader;
use isoshard::{Error, Runtime, Tree};

use crate::model::{Meshes, train};
use crate::options::{Options, USAGE};

fn main() -> ExitCode {
    let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let (fault, code) = match Options::parse(arguments).map(run) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (error.to_string(), 1),
        Err(misuse) => (format!("{misuse}\n\n{USAGE}"), 2),
    };
    // Under `mpirun`, all ranks have the same one.
    if is_leader() {
        eprintln!("error: {fault}");
    }
    ExitCode::from(code)
}

fn run(Options { mesh, steps, wants_help }: Options) -> Result<(), Error> {
    let print = |line: &str| {
        if is_leader() {
            // `println!` would panic once a reader such as `head` has gone.
            let _ = writeln!(io::stdout(), "{line}");
        }
    };
    if wants_help {
        print(USAGE);
        return Ok(());
    }
    Runtime::current().open(&mesh)?;
    print(&format!("mesh {mesh}"));
    let state = train(&Meshes::new(&mesh)?, steps, |step, loss| {
        if step == 1 || step % 20 == 0 || step == steps {
            print(&format!("step {step:>3}  loss {loss:.7}"));
        }
    })?;
    print(&format!("fingerprint {}", state.mlp.fingerprint()?));
    Ok(())
}

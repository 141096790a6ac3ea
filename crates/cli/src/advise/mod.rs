//! `isoshard advise`: the layouts of a contraction, ranked without running it.

mod classics;
mod report;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use isoshard::advise::{Advisor, Calibration, stand_in};
use isoshard::layout::NamedSharding;
use isoshard::{Array, Error, RuntimeBuilder};
use isoshard_core::advice::classes;
use isoshard_core::internal::{account, poisoned};
use isoshard_core::transform::Function;

use self::report::{Advice, Study};
use crate::failure::Failure;
use crate::measure::{ArrayType, Machine};
use crate::options::{self, FloatType};
use crate::progress::Progress;
use crate::report::Report;
use crate::{outputs, parse};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Subscripts as in NumPy, such as 'ij,jk->ik'
    subscripts: String,

    /// Size of each dimension of an operand, as in 8,4 or 8x4, once for each operand
    #[arg(long = "shape", required = true, value_name = "SHAPE")]
    shapes: Vec<String>,

    /// Names and sizes of the mesh's axes [default: x=4,y=2]
    #[arg(long)]
    mesh: Option<String>,

    /// Leave out layouts under which a device would hold more than this, such as 256MiB or 2GB
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    memory: Option<usize>,

    /// Element type of the operands
    #[arg(long, value_name = "TYPE", default_value = "float32")]
    dtype: FloatType,

    /// List only the best N layouts [default: 8 and the worst, or with --json all]
    #[arg(long, value_name = "N", value_parser = parse::count::<NonZeroUsize>)]
    top: Option<NonZeroUsize>,

    /// Take the machine's figures from this file instead of measuring them
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    calibration: Option<PathBuf>,

    /// Save the figures that were measured
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with = "calibration")]
    save_calibration: Option<PathBuf>,

    /// Estimate for devices with private memory, as is done without this flag too
    #[arg(long)]
    isolated: bool,

    /// Leave out layouts under which an operand would move between devices
    #[arg(long)]
    forbid_gathers: bool,

    /// Measure the portable kernels instead of the processor's fastest
    #[arg(long, conflicts_with = "calibration")]
    portable: bool,
}

const EXAMPLES: &str = "\
Examples:
  isoshard advise 'ij,jk->ik' --shape 8192,8192 --shape 8192,8192 --mesh x=4,y=2
  isoshard advise 'bij,jk->bik' --shape 6x512x1024 --shape 1024x4096 --mesh x=8 --memory 20MiB";

impl Arguments {
    pub(crate) fn run(&self, runtime: RuntimeBuilder) -> Result<impl Report + use<>, Failure> {
        let runtime = runtime.isolated(true).forbid_gathers(self.forbid_gathers);
        runtime.portable(self.portable).build()?.run(|| self.advise())
    }

    fn advise(&self) -> Result<Advice, Failure> {
        let mesh = options::mesh(self.mesh.as_deref())?;
        let operand = |text: &String| Ok(stand_in(&parse::shape(text)?, self.dtype.into())?);
        let operands: Result<Vec<_>, Failure> = self.shapes.iter().map(operand).collect();
        let operands = operands.map_err(|failure| failure.about("--shape"))?;
        let mut outcome = None;
        let function = Function::trace("advise", &operands, |operands| {
            outcome.insert(self.contract(&operands)).iter().cloned().collect()
        });
        let result = ArrayType::of(&outcome.expect("the function was called")?);
        outputs::check(self.save_calibration.as_slice(), &[])?;

        let progress = Progress::start();
        progress.step("measuring the machine");
        let calibration = match &self.calibration {
            Some(path) => Calibration::load(path)?,
            None => Calibration::measure()?,
        };
        progress.step("ranking the layouts");
        let (mut advisor, budget) = (
            Advisor::with_calibration(&mesh, calibration.clone()),
            self.memory.map(|it| it as u64),
        );
        if let Some(bytes) = budget {
            advisor = advisor.memory(bytes);
        }
        let ranking = advisor.shardings(&operands, |operands| self.contract(operands).ok())?;

        let study = |name, shardings: &[NamedSharding]| {
            let explanation = isoshard::explain(placed(&operands, shardings)?, |operands| {
                self.contract(&operands).ok()
            })?;
            let (estimate, account) = (calibration.estimate(&explanation), account(&explanation));
            Ok::<_, Error>(Study { name, shardings: shardings.to_vec(), estimate, account })
        };
        let best = study("first choice", ranking.best().layout.as_slice())?;
        // Those that need a forbidden gather have nothing to show.
        let classics = classics::of(&mesh, &operands, classes(&function));
        let classics =
            classics.into_iter().filter_map(|(name, it)| study(name, &it).ok()).collect();
        if let Some(path) = &self.save_calibration {
            calibration.save(path)?;
        }
        Ok(Advice {
            operands: operands.iter().map(ArrayType::of).collect(),
            result,
            ranking,
            best,
            classics,
            budget,
            top: self.top.map(usize::from),
            machine: Machine::own(),
        })
    }

    fn contract(&self, operands: &[Array]) -> Result<Array, Error> {
        Array::einsum(&self.subscripts, &Vec::from_iter(operands))
    }
}

/// Stand-ins like `operands`, under `shardings`.
fn placed(operands: &[Array], shardings: &[NamedSharding]) -> Result<Vec<Array>, Error> {
    let place = |(operand, sharding): (&Array, _)| {
        let cause = operand.wait().expect_err("a stand-in has no values");
        poisoned(cause, operand.dtype(), operand.shape(), sharding)
    };
    operands.iter().zip(shardings).map(place).collect()
}

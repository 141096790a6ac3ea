//! `isoshard matmul`: one product under one layout or several, and whether the bits agree.

mod comparison;
mod layouts;
mod operands;

use std::path::PathBuf;

use clap::{Args, ValueHint};
use isoshard::layout::Mesh;
use isoshard::{Array, Error, ErrorKind, RuntimeBuilder};

use self::comparison::{Comparison, Run};
use self::layouts::Layout;
use self::operands::Operands;
use crate::failure::Failure;
use crate::inputs;
use crate::measure::{self, ArrayType, Job, Machine};
use crate::options::{self, Compute, FloatType};
use crate::progress::Progress;
use crate::report::Report;

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The left operand [default: seeded normal numbers]
    #[arg(value_name = "A.npy", value_hint = ValueHint::FilePath)]
    #[arg(requires = "right", conflicts_with_all = ["size", "dtype", "seed"])]
    left: Option<PathBuf>,

    /// The right operand
    #[arg(value_name = "B.npy", value_hint = ValueHint::FilePath)]
    right: Option<PathBuf>,

    /// Rows and columns of the seeded matrices
    #[arg(long, value_name = "N", default_value_t = 2048)]
    size: usize,

    /// Element type of the seeded matrices
    #[arg(long, value_name = "TYPE", value_enum, default_value_t = FloatType::Float32)]
    dtype: FloatType,

    /// Seed of the seeded matrices
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    seed: i64,

    /// Names and sizes of the mesh's axes [default: x=4,y=2; on several ranks, a grid over them]
    #[arg(long)]
    mesh: Option<String>,

    /// Partition spec of the left operand; with neither spec, several layouts are compared
    #[arg(long, value_name = "SPEC")]
    lhs: Option<String>,

    /// Partition spec of the right operand; a spec left out is replicated
    #[arg(long, value_name = "SPEC")]
    rhs: Option<String>,

    #[command(flatten)]
    compute: Compute,
}

const EXAMPLES: &str = "\
Examples:
  isoshard matmul --size 256
  isoshard matmul --size 256 --mesh x=3 --lhs None,x --rhs x,None --explain
  isoshard matmul A.npy B.npy -o C.npy";

impl Arguments {
    pub(crate) fn run(&self, runtime: RuntimeBuilder) -> Result<impl Report + use<>, Failure> {
        let mesh = self.compute.mesh(self.mesh.as_deref())?;
        let given = self.given_layout(&mesh)?;
        let paths: Vec<_> = self.left.iter().chain(&self.right).cloned().collect();
        self.compute.check_outputs(&paths)?;

        self.compute.start(runtime, &mesh)?.run(|| {
            let progress = Progress::start();
            let operands = self.operands(&paths, &mesh, given.as_ref(), &progress)?;
            let layouts = given
                .map_or_else(|| Layout::comparable(&mesh, operands.ranks()), |given| vec![given]);
            let subject = if paths.is_empty() {
                format!("--size {}", self.size)
            } else {
                inputs::names(&paths)
            };
            let (result, comparison) = self
                .compare(&operands, layouts, &progress)
                .map_err(|failure| failure.about(subject))?;
            if comparison.agrees() {
                measure::save(&result, self.compute.output.as_deref(), &progress)?;
            }
            Ok(comparison)
        })
    }

    fn given_layout(&self, mesh: &Mesh) -> Result<Option<Layout>, Failure> {
        if self.lhs.is_none() && self.rhs.is_none() {
            return Ok(None);
        }
        let lhs = options::sharding(mesh, "--lhs", self.lhs.as_deref())?;
        let rhs = options::sharding(mesh, "--rhs", self.rhs.as_deref())?;
        Ok(Some(Layout { name: "as given", shardings: [lhs, rhs] }))
    }

    fn operands(
        &self,
        paths: &[PathBuf],
        mesh: &Mesh,
        given: Option<&Layout>,
        progress: &Progress,
    ) -> Result<Operands, Failure> {
        if paths.is_empty() {
            let dtype = self.dtype.into();
            return Ok(Operands::Seeded { size: self.size, dtype, seed: self.seed });
        }
        progress.step("reading the files");
        // Layouts to compare depend on the ranks, which only the files can tell.
        let shardings =
            given.map_or_else(|| Layout::one_device().shardings, |given| given.shardings.clone());
        let is_isolated = self.compute.isolated;
        let check = |headers: &[Array]| {
            Job::plan(headers, product)?.check_memory(is_isolated)?;
            let others = match given {
                Some(_) => Vec::new(),
                None => Layout::comparable(mesh, [headers[0].rank(), headers[1].rank()]),
            };
            others.iter().try_for_each(|layout| operands::check_files(headers, layout, is_isolated))
        };
        Ok(Operands::Loaded(inputs::load(paths, &shardings, check)?))
    }

    /// Multiplies under each layout, and gives the last product too.
    fn compare(
        &self,
        operands: &Operands,
        layouts: Vec<Layout>,
        progress: &Progress,
    ) -> Result<(Array, Comparison), Failure> {
        layouts.iter().try_for_each(|layout| operands.check(layout, self.compute.isolated))?;
        let (mut runs, mut skipped, mut last) = (Vec::new(), Vec::new(), None);
        for layout in layouts {
            let placed = operands.place(&layout)?;
            let job = match Job::plan(&placed, product) {
                // A comparison starts on one device, and goes on with the layouts that are allowed.
                Err(error) if error.kind() == ErrorKind::Gather && !runs.is_empty() => {
                    skipped.push(layout.name);
                    continue;
                }
                job => job?,
            };
            // There may be no room for two products.
            drop(last.take());
            let (result, measurement) = job.run(&self.compute, progress, layout.name)?;
            let operands = [0, 1].map(|side| ArrayType::of(&placed[side]));
            runs.push(Run { name: layout.name, operands, measurement });
            last = Some(result);
        }
        let result = last.expect("the first layout is never skipped");
        let machine = Machine::of(result.sharding().mesh());
        Ok((result, Comparison { runs, skipped, machine }))
    }
}

fn product(pair: &[Array]) -> Result<Array, Error> {
    pair[0].try_matmul(&pair[1])
}

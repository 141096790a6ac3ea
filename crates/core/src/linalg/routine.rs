//! The primitives of linear algebra: what each is called, takes and gives, and its algorithm.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_kernels::factor::{Diagonal, Triangle};
use isoshard_layout::{Mesh, NamedSharding, PartitionSpec, Placement};

use super::orthogonal::Orthogonal;
use super::program::{Block, Cargo, Machine, Movement, Operand, Program};
use super::{checks, cholesky, lu, solve, structure};
use crate::array_type::ArrayType;
use crate::dtype::{Literal, with_type};
use crate::error::refuse;
use crate::lower::Shards;
use crate::primitive::Call;
use crate::{Array, DType, Error, Runtime};

/// A primitive that lowers to a tiled program. Its first operand is a matrix, and those of its
/// operands that are floats have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Routine {
    /// `a -> l`.
    Cholesky,
    /// `a -> factors, permutation`.
    Lu,
    /// `t, b -> x`.
    SolveTriangular(Triangle, Diagonal),
    /// `factors, b, permutation -> x`.
    LuSolve,
    /// `factors, permutation -> inverse`.
    LuInverse,
    /// `factors, permutation -> determinant, sign, logarithm`, in `f64`.
    Determinant,
    /// `a -> t`, without the rows or columns that are all zero.
    Triangle(Triangle, Diagonal),
    /// `a -> s`: symmetric with the lower triangle of `a`, and this number added to the diagonal.
    Mirror(Literal),
    /// `a -> not finite, asymmetric`: a mark for each row.
    Flaws,
    Orthogonal(Orthogonal),
}

impl Routine {
    /// Whether it spends its time in updates, which GPUs have a kernel for.
    pub(crate) fn eliminates(self) -> bool {
        use Routine::*;
        matches!(self, Cholesky | Lu | SolveTriangular(..) | LuSolve | LuInverse)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Routine::Cholesky => "cholesky",
            Routine::Lu => "lu",
            Routine::SolveTriangular(..) => "solve_triangular",
            Routine::LuSolve => "lu_solve",
            Routine::LuInverse => "lu_inverse",
            Routine::Determinant => "determinant",
            Routine::Triangle(Triangle::Lower, _) => "tril",
            Routine::Triangle(Triangle::Upper, _) => "triu",
            Routine::Mirror(_) => "mirror",
            Routine::Flaws => "flaws",
            Routine::Orthogonal(routine) => routine.name(),
        }
    }

    /// The textbook count of arithmetic operations, for operands of these types.
    pub(crate) fn flops(self, operands: &[ArrayType]) -> u128 {
        let elements = |of: &ArrayType| of.shape.iter().map(|&len| len as u128).product::<u128>();
        let (a, sides) = (&operands[0], operands[0].shape.iter().map(|&len| len as u128));
        let short = sides.min().unwrap_or(0);
        match self {
            Routine::Cholesky => short.pow(3) / 3,
            Routine::Lu => elements(a) * short - short.pow(3) / 3,
            Routine::SolveTriangular(..) => short * elements(&operands[1]),
            Routine::LuSolve => 2 * short * elements(&operands[1]),
            Routine::LuInverse => 2 * short.pow(3),
            // That of a QR factorisation, which is a lower bound for the others.
            Routine::Orthogonal(_) => 2 * elements(a) * short - 2 * short.pow(3) / 3,
            Routine::Determinant | Routine::Triangle(..) | Routine::Mirror(_) | Routine::Flaws => 0,
        }
    }

    /// The types of the results, for operands whose shapes the public functions have checked.
    pub(super) fn types(self, operands: &[ArrayType], mesh: &Mesh) -> Vec<ArrayType> {
        let a = &operands[0];
        let same = |model: &ArrayType| like(model, model.dtype, &model.shape, mesh);
        let sharding = NamedSharding::replicated(mesh);
        let indices = ArrayType { dtype: DType::U64, shape: a.shape[..1].into(), sharding };
        match self {
            Routine::Cholesky | Routine::LuInverse | Routine::Mirror(_) => vec![same(a)],
            Routine::Lu => vec![same(a), indices],
            Routine::SolveTriangular(..) | Routine::LuSolve => vec![same(&operands[1])],
            Routine::Determinant => vec![like(a, DType::F64, &[], mesh); 3],
            Routine::Triangle(triangle, _) => {
                vec![like(a, a.dtype, &structure::triangle_shape(triangle, &a.shape), mesh)]
            }
            Routine::Flaws => vec![indices; 2],
            Routine::Orthogonal(routine) => routine.results(operands, mesh),
        }
    }

    /// States the tasks, and names the block that holds each result.
    fn algorithm(self, program: &mut Program) -> Vec<Block> {
        with_type!(float T = program.type_of(0).dtype => match self {
            Routine::Cholesky => vec![cholesky::factor::<T>(program)],
            Routine::Lu => lu::factor::<T>(program),
            Routine::SolveTriangular(triangle, diagonal) => {
                vec![solve::triangular::<T>(program, triangle, diagonal)]
            }
            Routine::LuSolve => vec![solve::with_lu::<T>(program)],
            Routine::LuInverse => vec![solve::inverse::<T>(program)],
            Routine::Determinant => lu::determinant::<T>(program),
            Routine::Triangle(triangle, diagonal) => {
                vec![structure::triangle::<T>(program, triangle, diagonal)]
            }
            Routine::Mirror(shift) => vec![structure::mirror::<T>(program, shift)],
            Routine::Flaws => checks::flaws::<T>(program),
            Routine::Orthogonal(routine) => routine.algorithm::<T>(program),
        })
    }
}

/// A type on `mesh` whose leading dimensions are split as those of `model` are.
fn like(model: &ArrayType, dtype: DType, shape: &[usize], mesh: &Mesh) -> ArrayType {
    let spec = PartitionSpec::new(model.sharding.spec().dims().take(shape.len()));
    let sharding = NamedSharding::new(mesh, spec).expect("the model is on the mesh, or is whole");
    ArrayType { dtype, shape: Dims::from(shape), sharding }
}

impl Array {
    /// Records `routine` if an operand is traced, and otherwise queues its tasks. It does not wait.
    pub(super) fn call<const RESULTS: usize>(
        routine: Routine,
        operands: &[&Array],
    ) -> Result<[Array; RESULTS], Error> {
        let results = Array::bind(routine, operands)?.into_iter().map(Array::known_good);
        Ok(results
            .collect::<Result<Vec<_>, _>>()?
            .try_into()
            .expect("the caller knows their number"))
    }
}

impl Routine {
    /// Submits the tasks of `call`, given each operand's shards, and returns each result's.
    pub(crate) fn lower(
        self,
        call: &Arc<Call>,
        shards: &[&Shards],
        runtime: &Runtime,
    ) -> Result<Vec<(Arc<Placement>, Shards)>, Error> {
        if runtime.forbids_gathers() {
            self.rehearse(call, runtime)?;
        }
        let shards = shards.iter().map(|&shards| shards.clone()).collect();
        let (made, _) = self.perform(call, &self.machine(call, runtime, false), shards);
        Ok(call.results.iter().map(placement).zip(made).collect())
    }

    fn machine<'a>(
        self,
        call: &Arc<Call>,
        runtime: &'a Runtime,
        is_rehearsal: bool,
    ) -> Machine<'a> {
        let a = &call.operands[0];
        let panel_rows = match self {
            Routine::Orthogonal(routine) => routine.panel_rows(&a.shape),
            Routine::Lu | Routine::LuSolve | Routine::LuInverse => Some(a.shape[0]),
            _ => None,
        };
        Machine::new(runtime, call, panel_rows, is_rehearsal)
    }

    /// The transfers that isolated devices would make, sorted by their cargo.
    ///
    /// # Errors
    /// If one of them takes a part of an operand from its device, and the runtime forbids that.
    pub(crate) fn rehearse(
        self,
        call: &Arc<Call>,
        runtime: &Runtime,
    ) -> Result<Vec<Movement>, Error> {
        let devices = call.results[0].mesh().devices();
        if devices.len() == 1
            && call.operands.iter().all(|o| o.sharding.mesh().devices() == devices)
        {
            return Ok(Vec::new());
        }
        let machine = self.machine(call, runtime, true);
        let (_, mut movements) =
            self.perform(call, &machine, vec![Shards::default(); call.operands.len()]);
        movements.sort_by_key(|(cargo, _)| *cargo);
        for (cargo, _) in movements.iter().filter(|_| runtime.forbids_gathers()) {
            if let &Cargo::Gathered(operand) = cargo {
                refuse!(
                    Gather,
                    "{} would move parts of operand {operand}, {}, and gathers are forbidden; \
                     `explain` shows them, and the manual says which layouts stay in place",
                    self.name(),
                    call.operands[operand]
                );
            }
        }
        Ok(movements)
    }

    fn perform(
        self,
        call: &Call,
        machine: &Machine,
        shards: Vec<Shards>,
    ) -> (Vec<Shards>, Vec<Movement>) {
        // Beside a side of 0, the other may be too long even to list its tiles.
        if call.results.iter().all(|of| of.shape.contains(&0)) {
            return (vec![Shards::default(); call.results.len()], Vec::new());
        }
        let operand = |(of, shards): (&ArrayType, _)| Operand {
            of: of.clone(),
            placement: placement(of),
            shards: machine.adopt(of, shards),
        };
        let operands: Vec<_> = call.operands.iter().zip(shards).map(operand).collect();
        let mut program = Program::new(machine, call.results[0].mesh(), &operands);
        let blocks = self.algorithm(&mut program);
        program.finish(blocks.iter().zip(&call.results).map(|(b, of)| (b, of, placement(of))))
    }
}

fn placement(of: &ArrayType) -> Arc<Placement> {
    Arc::new(of.placement())
}

//! Holding a card to the CPU's bits: every kernel, on seeded data with all the awkward values.
//!
//! A case is an operation on some arrays. It runs on the card and on the mock, and all bytes of the output's
//! buffer must agree, those that the operation is to leave alone too.

mod data;
mod elements;
mod products;
mod rows;

use std::num::NonZeroUsize;
use std::sync::Arc;

use isoshard_kernels::DType;
use isoshard_layout::{Device, DeviceKind};
use isoshard_runtime::gpu::Operand;
use isoshard_runtime::{Access, Cause, Costs, Executor, Monitor, Part, Schedule};

use self::data::Data;
use crate::mock::{self, Mock};
use crate::{Card, Operation};

/// How a card did on one family of kernels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The family.
    pub name: &'static str,
    /// The number of its cases.
    pub cases: usize,
    /// What went wrong in each that failed.
    pub failures: Vec<String>,
}

type Build = Arc<dyn Fn(&[Operand], &mut Operand) -> Operation + Send + Sync>;

struct Case {
    name: String,
    /// The inputs, then what the output holds at first.
    arrays: Vec<Data>,
    /// What each index of the output's first axis stands for, if it is worth telling.
    rows: Vec<String>,
    build: Build,
}

impl Case {
    fn new(
        name: impl Into<String>,
        arrays: impl IntoIterator<Item = Data>,
        build: impl Fn(&[Operand], &mut Operand) -> Operation + Send + Sync + 'static,
    ) -> Self {
        Case {
            name: name.into(),
            arrays: arrays.into_iter().collect(),
            rows: Vec::new(),
            build: Arc::new(build),
        }
    }

    /// The bytes of the output.
    fn run(&self, card: &Card) -> Result<Vec<u8>, Cause> {
        let monitor = Monitor::new("", &Costs::default());
        let executor = Executor::new(NonZeroUsize::MIN, Schedule::Serial, monitor, None, None);
        let (executor, build) = (executor.expect("it starts no thread"), Arc::clone(&self.build));
        let stored = self.arrays.iter().map(|data| data.store(card.info().device));
        let mut parts: Vec<Part> = stored.collect::<Result<_, _>>()?;
        let out = parts.pop().expect("a case has an output");
        card.spawn(&executor, Access::new(parts, [out.clone()]), move |reads, out| {
            build(reads, out)
        });
        data::load(out)
    }

    /// How `card` departs from the `twin`, if it does.
    fn flaw(&self, card: &Card, twin: &Card) -> Result<Option<String>, Cause> {
        let (out, got, expected) =
            (self.arrays.last().expect("it has an output"), self.run(card)?, self.run(twin)?);
        let [got, expected] = [got, expected].map(|bytes| out.elements(&bytes));
        let Some(at) = got.iter().zip(&expected).position(|(got, expected)| got != expected) else {
            return Ok(None);
        };
        let row = self.rows.get(at * self.rows.len() / got.len()).map(|row| format!(", in {row}"));
        let (name, row) = (&self.name, row.unwrap_or_default());
        Ok(Some(format!(
            "{name} gives the bits {:#x} for {:#x} at element {at}{row}",
            got[at], expected[at]
        )))
    }
}

fn twin() -> Card {
    Card::untested(Arc::new(Mock::new(mock::list().remove(0))))
}

/// What a quick test of the basic arithmetic finds wrong with `card`.
pub(crate) fn known_answers(card: &Card) -> Result<Option<String>, Cause> {
    if card.info().device.kind() == DeviceKind::Mock {
        return Ok(None);
    }
    let twin = twin();
    let flaws = [DType::F32, DType::F64].map(|dtype| elements::arithmetic(dtype).flaw(card, &twin));
    flaws.into_iter().find_map(Result::transpose).transpose()
}

/// Runs the whole suite on `device`, and tells `begin` of each family before it.
///
/// # Errors
/// If the device cannot be opened.
pub fn check(device: Device, begin: impl FnMut(&'static str)) -> Result<Vec<Verdict>, Cause> {
    Ok(check_card(&Card::open(device)?, begin))
}

pub(crate) fn check_card(card: &Card, mut begin: impl FnMut(&'static str)) -> Vec<Verdict> {
    type Family = (&'static str, fn() -> Vec<Case>);
    const FAMILIES: [Family; 8] = [
        ("arithmetic and casts", elements::basic),
        ("math functions and random bits", elements::functions),
        ("strided copies", rows::copies),
        ("reductions", rows::reductions),
        ("products", products::dots),
        ("Cholesky's updates", products::updates),
        ("gathers", rows::gathers),
        ("scatters", rows::scatters),
    ];
    let twin = twin();
    let verdict = |(name, cases): Family| {
        begin(name);
        let cases = cases();
        let failure = |case: &Case| {
            case.flaw(card, &twin).unwrap_or_else(|cause| Some(format!("{}: {cause}", case.name)))
        };
        Verdict { name, cases: cases.len(), failures: cases.iter().filter_map(failure).collect() }
    };
    FAMILIES.map(verdict).into()
}

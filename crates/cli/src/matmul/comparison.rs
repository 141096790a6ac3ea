//! The report of `matmul`: a row for each layout, and the verdict.

use std::fmt;

use isoshard::layout::Drawing;
use isoshard_core::internal::ByteSize;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::measure::{ArrayType, Machine, Measurement};
use crate::report::Report;
use crate::text::{merged, side_by_side, table};

#[derive(Debug)]
pub(super) struct Comparison {
    /// There is at least one.
    pub(super) runs: Vec<Run>,
    /// The names of the layouts that needed a forbidden gather.
    pub(super) skipped: Vec<&'static str>,
    pub(super) machine: Machine,
}

/// The product under one layout.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) name: &'static str,
    pub(super) operands: [ArrayType; 2],
    pub(super) measurement: Measurement,
}

impl Comparison {
    pub(super) fn agrees(&self) -> bool {
        let first = self.runs[0].measurement.fingerprint;
        self.runs.iter().all(|run| run.measurement.fingerprint == first)
    }
}

impl Run {
    /// The mesh and the two specs.
    fn layout(&self) -> [String; 3] {
        let [lhs, rhs] = self.operands.each_ref().map(|operand| &operand.sharding);
        [lhs.mesh().to_string(), lhs.spec().to_string(), rhs.spec().to_string()]
    }

    fn to_json(&self) -> Value {
        let [mesh, lhs, rhs] = self.layout();
        let layout = json!({ "name": self.name, "mesh": mesh, "lhs": lhs, "rhs": rhs });
        merged([layout, self.measurement.to_json()])
    }

    fn row(&self) -> [String; 7] {
        let [mesh, lhs, rhs] = self.layout();
        let Measurement { time, bytes_moved, fingerprint, .. } = self.measurement;
        let (time, moved) = (format!("{time:.1?}"), ByteSize(bytes_moved).to_string());
        [self.name.to_owned(), mesh, lhs, rhs, time, moved, fingerprint.to_string()]
    }

    /// Both operands side by side, if there is more than one device to show and room to do it.
    fn drawing(&self) -> Option<String> {
        let draw = |operand: &ArrayType| Drawing::new(&operand.sharding, &operand.shape).ok();
        let [lhs, rhs] = &self.operands;
        let drawings = [draw(lhs)?, draw(rhs)?];
        side_by_side(&drawings).filter(|_| lhs.sharding.mesh().devices().len() > 1)
    }
}

impl Report for Comparison {
    fn to_json(&self) -> Value {
        let runs: Value = self.runs.iter().map(Run::to_json).collect();
        let verdict = json!({ "runs": runs, "skipped": self.skipped, "agree": self.agrees() });
        merged([verdict, self.runs[0].measurement.result.to_json(), self.machine.to_json()])
    }

    fn fault(&self) -> Option<Failure> {
        let message = "the layouts gave different bits, which is a bug in isoshard";
        (!self.agrees()).then(|| Failure::new(message))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Run { operands: [lhs, rhs], measurement, .. } = &self.runs[0];
        writeln!(f, "{lhs} @ {rhs} -> {}, with {}\n", measurement.result, self.machine)?;
        if let [only] = &self.runs[..]
            && let Some(drawing) = only.drawing()
        {
            writeln!(f, "{drawing}\n")?;
        }
        for run in &self.runs {
            if let Some(explanation) = &run.measurement.explanation {
                writeln!(f, "{}:\n{explanation}\n", run.name)?;
            }
            let effort = run.measurement.effort.to_string();
            if !effort.is_empty() {
                writeln!(f, "{}:\n{effort}", run.name)?;
            }
        }

        let heading = ["layout", "mesh", "lhs", "rhs", "time", "moved", "fingerprint"];
        let rows = std::iter::once(heading.map(String::from)).chain(self.runs.iter().map(Run::row));
        f.write_str(&table(&rows.collect::<Vec<_>>(), &[4, 5]))?;
        for name in &self.skipped {
            write!(f, "\n{name}: skipped, since it needs a gather")?;
        }
        match self.runs.len() {
            1 => Ok(()),
            count if self.agrees() => write!(f, "\n\nAll {count} layouts agree, bit for bit."),
            count => write!(f, "\n\nThe {count} layouts do NOT agree."),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use isoshard::Array;

    use super::*;

    fn run_giving(value: f32) -> Run {
        let array = Array::full(&[1, 1], value, None).unwrap();
        let measurement = Measurement {
            result: ArrayType::of(&array),
            time: Duration::ZERO,
            effort: Default::default(),
            bytes_moved: 0,
            fingerprint: array.fingerprint().unwrap(),
            explanation: None,
        };
        Run { name: "made up", operands: [&array; 2].map(ArrayType::of), measurement }
    }

    /// No input can bring this about, so the tests that run the command cannot see it.
    #[test]
    fn one_differing_bit_is_a_fault() {
        let runs = [0.0, -0.0, 0.0].map(run_giving).into();
        let comparison = Comparison { runs, skipped: Vec::new(), machine: Machine::own() };
        assert!(comparison.fault().is_some());
        assert_eq!(comparison.to_json()["agree"], false);
        assert!(comparison.to_string().ends_with("The 3 layouts do NOT agree."));
    }
}

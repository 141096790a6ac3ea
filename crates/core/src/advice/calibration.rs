//! What each unit of work takes on a machine, and the file that keeps it.

use std::path::Path;

use serde_json::{Map, json};
use strum::VariantArray;

use super::{Estimate, probes};
use crate::document::read_document;
use crate::error::refuse;
use crate::file::{display_path, write_atomically};
use crate::lower::forecast::{Rates, Unit};
use crate::{Error, Explanation, Runtime, cluster};

const FORMAT: &str = "isoshard-calibration";
const VERSION: u64 = 1;

/// The time that one thread of a machine takes for a task, a multiply-add, a copied byte, and each
/// other unit in which estimates count work.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration(Rates);

impl Calibration {
    /// Times small products, copies and passes over memory, with the kernels of the
    /// [current runtime](Runtime::current) and up to 8 of its threads. It takes about a third of a
    /// second, and at most 128 MiB. On several ranks it is collective: the leader measures for all, so that
    /// they rank layouts alike.
    ///
    /// # Errors
    /// If there is not that much memory, or the threads cannot be started.
    pub fn measure() -> Result<Self, Error> {
        let figures =
            |rates: Rates| Unit::VARIANTS.iter().map(|&unit| rates[unit]).collect::<Vec<_>>();
        let (figures, mut rates) =
            (cluster::on_leader(|| probes::measure().map(figures))?, Rates::default());
        Unit::VARIANTS.iter().zip(figures).for_each(|(&unit, seconds)| rates[unit] = seconds);
        Ok(Calibration(rates))
    }

    /// What the explained function would cost in [isolated](crate::RuntimeBuilder::isolated) mode,
    /// on the threads of the current runtime.
    pub fn estimate(&self, explanation: &Explanation) -> Estimate {
        explanation.estimate(&self.0, &Runtime::current())
    }

    /// Writes it as a JSON file, which appears whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let entry = |&unit: &Unit| (<&str>::from(unit).to_owned(), json!(self.0[unit]));
        let seconds: Map<_, _> = Unit::VARIANTS.iter().map(entry).collect();
        let document = json!({ "format": FORMAT, "version": VERSION, "seconds": seconds });
        write_atomically(path.as_ref(), |file| writeln!(file, "{document:#}"))
    }

    /// Reads what [`save`](Calibration::save) wrote.
    ///
    /// # Errors
    /// If the file cannot be read, is no calibration, has another version, lacks a figure or has one
    /// that is not from 0 to 1 second, or is over 16 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        load(path.as_ref())
            .map(Calibration)
            .map_err(|error| error.about(display_path(path.as_ref())))
    }
}

fn load(path: &Path) -> Result<Rates, Error> {
    let document = read_document(path, "calibration", (FORMAT, VERSION))?;
    let mut rates = Rates::default();
    for &unit in Unit::VARIANTS {
        let name = <&str>::from(unit);
        match document["seconds"][name].as_f64() {
            Some(seconds) if (0.0..=1.0).contains(&seconds) => rates[unit] = seconds.abs(),
            _ => refuse!(Format, "\"seconds\" needs a number from 0 to 1 for \"{name}\""),
        }
    }
    Ok(rates)
}

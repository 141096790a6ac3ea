//! `isoshard devices`: what there is to compute on, and whether it keeps the contract.

mod check;

use std::fmt;

use clap::Args;
use isoshard::gpu::{self, GpuInfo};
use isoshard::layout::{Device, DeviceKind};
use isoshard::{Runtime, RuntimeBuilder};
use isoshard_core::internal::ByteSize;
use serde_json::{Value, json};

use self::check::Check;
use crate::failure::{Failure, refuse};
use crate::progress::Progress;
use crate::report::Report;
use crate::text::{counted, merged, table};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Hold each device to the CPU's bits on every kernel, and time a matrix product on it
    #[arg(long)]
    check: bool,

    /// Only these kinds or devices, such as cuda or opencl:1,cpu [default: all that there are]
    #[arg(long, value_name = "DEVICES", value_delimiter = ',')]
    devices: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  isoshard devices
  isoshard devices --check --devices cpu";

struct Survey {
    devices: Vec<Entry>,
    /// Why there is none of a kind.
    missing: Vec<(DeviceKind, String)>,
}

struct Entry {
    device: Device,
    name: String,
    driver: Option<String>,
    memory: usize,
    flaw: Option<String>,
    check: Option<Check>,
}

impl Arguments {
    pub(crate) fn run(&self, builder: RuntimeBuilder) -> Result<impl Report + use<>, Failure> {
        let runtime = builder.clone().build()?;
        let mut survey = self.survey(&runtime).map_err(|failure| failure.about("--devices"))?;
        let progress = Progress::start();
        for entry in survey.devices.iter_mut().filter(|_| self.check) {
            match check::run(entry.device, (&runtime, &builder), &progress) {
                Ok(check) => entry.check = Some(check),
                Err(failure) => entry.flaw = Some(failure.to_string()),
            }
        }
        Ok(Verdict { survey, is_checked: self.check })
    }

    fn survey(&self, runtime: &Runtime) -> Result<Survey, Failure> {
        let mut survey = Survey { devices: Vec::new(), missing: Vec::new() };
        if self.devices.is_empty() {
            for kind in [DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl] {
                match entries(kind, runtime) {
                    Ok(entries) => survey.devices.extend(entries),
                    Err(failure) => survey.missing.push((kind, failure.to_string())),
                }
            }
        }
        for text in &self.devices {
            let Some(device) = text.contains(':').then(|| text.parse::<Device>()).transpose()?
            else {
                survey.devices.extend(entries(text.parse()?, runtime)?);
                continue;
            };
            let mut all = entries(device.kind(), runtime)?;
            let Some(place) =
                all.iter().position(|entry| entry.device == device || !device.is_gpu())
            else {
                refuse!("there is no {device}, among {}", counted(all.len(), "device"));
            };
            survey.devices.push(all.swap_remove(place));
        }
        Ok(survey)
    }
}

/// The devices of one kind. Any number of CPU devices are the same threads, and count as one.
fn entries(kind: DeviceKind, runtime: &Runtime) -> Result<Vec<Entry>, Failure> {
    if kind == DeviceKind::Cpu {
        let name = format!(
            "{} kernels on {}",
            runtime.instruction_set(),
            counted(runtime.threads(), "thread")
        );
        let (device, memory) = (Device::cpu(0), runtime.memory_limit());
        return Ok(vec![Entry { device, name, driver: None, memory, flaw: None, check: None }]);
    }
    let entry = |GpuInfo { device, name, driver, memory, flaw, .. }| Entry {
        device,
        name,
        driver: Some(driver),
        memory,
        flaw,
        check: None,
    };
    Ok(gpu::list(kind)?.into_iter().map(entry).collect())
}

struct Verdict {
    survey: Survey,
    is_checked: bool,
}

impl Entry {
    fn has_passed(&self) -> bool {
        self.check.as_ref().is_some_and(Check::has_passed)
    }
}

impl Report for Verdict {
    fn to_json(&self) -> Value {
        let entry = |entry: &Entry| {
            let Entry { device, name, driver, memory, flaw, check } = entry;
            let own = json!({
                "device": device.to_string(),
                "name": name,
                "driver": driver,
                "memory": memory,
                "flaw": flaw,
            });
            let passed = self.is_checked.then(|| json!({ "passed": entry.has_passed() }));
            merged([own].into_iter().chain(passed).chain(check.as_ref().map(Check::to_json)))
        };
        let Survey { devices, missing } = &self.survey;
        let absence = |(kind, why): &(DeviceKind, _)| json!({ "kind": kind.name(), "reason": why });
        json!({
            "devices": devices.iter().map(entry).collect::<Value>(),
            "missing": missing.iter().map(absence).collect::<Value>(),
        })
    }

    fn fault(&self) -> Option<Failure> {
        let failed =
            self.survey.devices.iter().filter(|entry| self.is_checked && !entry.has_passed());
        let failed: Vec<_> = failed.map(|entry| entry.device.to_string()).collect();
        (!failed.is_empty())
            .then(|| Failure::new(format_args!("the check has failed on {}", failed.join(", "))))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Survey { devices, missing } = &self.survey;
        let row = |entry: &Entry| {
            let driver = entry.driver.as_deref().unwrap_or_default().escape_debug().to_string();
            [
                entry.device.to_string(),
                entry.name.escape_debug().to_string(),
                ByteSize(entry.memory as u64).to_string(),
                driver,
            ]
        };
        let heading = ["device", "name", "memory", "driver"].map(String::from);
        f.write_str(&table(
            &[heading].into_iter().chain(devices.iter().map(row)).collect::<Vec<_>>(),
            &[2],
        ))?;
        missing.iter().try_for_each(|(_, reason)| write!(f, "\n{reason}"))?;
        for Entry { device, flaw, check, .. } in devices {
            flaw.iter().try_for_each(|flaw| write!(f, "\n\n{device} is refused: {flaw}"))?;
            check.iter().try_for_each(|check| write!(f, "\n\n{device}\n{check}"))?;
        }
        Ok(())
    }
}

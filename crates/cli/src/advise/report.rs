//! The ranking, the drawings and the reasons.

use std::fmt;
use std::time::Duration;

use isoshard::advise::{Choice, Estimate, Ranking, Shardings};
use isoshard::layout::{Drawing, NamedSharding};
use isoshard_core::internal::ByteSize;
use serde_json::{Value, json};

use crate::measure::{ArrayType, Machine};
use crate::report::Report;
use crate::text::{counted, merged, side_by_side, table};

/// The rows of the text, beside the worst.
const TOP: usize = 8;

pub(super) struct Advice {
    pub(super) operands: Vec<ArrayType>,
    pub(super) result: ArrayType,
    pub(super) ranking: Ranking<Shardings>,
    pub(super) best: Study,
    pub(super) classics: Vec<Study>,
    pub(super) budget: Option<u64>,
    pub(super) top: Option<usize>,
    pub(super) machine: Machine,
}

/// A layout that is looked at closely.
pub(super) struct Study {
    pub(super) name: &'static str,
    pub(super) shardings: Vec<NamedSharding>,
    pub(super) estimate: Estimate,
    /// What its plan does, in sentences.
    pub(super) account: Vec<String>,
}

impl Advice {
    /// The first choice, and the classics that are not it.
    fn studies(&self) -> impl Iterator<Item = &Study> {
        let is_classic = self.classics.iter().any(|study| study.shardings == self.best.shardings);
        (!is_classic).then_some(&self.best).into_iter().chain(&self.classics)
    }

    /// The place of a layout in the ranking, from 1.
    fn rank(&self, shardings: &[NamedSharding]) -> Option<usize> {
        let mut choices = self.ranking.choices().iter();
        choices.position(|choice| choice.layout.as_slice() == shardings).map(|place| place + 1)
    }

    fn row(&self, place: usize) -> [String; 7] {
        let Choice { layout, estimate, .. } = &self.ranking.choices()[place];
        let classic = self.classics.iter().find(|study| study.shardings == layout.as_slice());
        [
            (place + 1).to_string(),
            layout.to_string(),
            time(estimate.seconds),
            format!("{:.2}x", ratio(estimate, &self.best.estimate)),
            ByteSize(estimate.bytes_moved).to_string(),
            ByteSize(estimate.peak_memory).to_string(),
            classic.map_or("", |study| study.name).to_owned(),
        ]
    }

    fn table(&self) -> String {
        let count = self.ranking.choices().len();
        let mut places: Vec<_> = (0..count.min(self.top.unwrap_or(TOP))).collect();
        if self.top.is_none() {
            let classics = self.classics.iter().filter_map(|study| self.rank(&study.shardings));
            places.extend(classics.chain([count]).map(|rank| rank - 1));
            places.sort_unstable();
            places.dedup();
        }
        let heading =
            ["rank", "specs", "time", "/ best", "moved", "per device", ""].map(String::from);
        let rows = std::iter::once(heading).chain(places.into_iter().map(|place| self.row(place)));
        table(&rows.collect::<Vec<_>>(), &[0, 2, 3, 4, 5])
    }

    fn extent(&self) -> String {
        let over = self.ranking.over_budget();
        let tried = counted(self.ranking.choices().len() + over, "layout");
        let tried = match self.ranking.is_exhaustive() {
            true => format!("Weighed all {tried} that can run"),
            false => format!("Searched {tried} of too many to try"),
        };
        match self.budget {
            Some(bytes) => format!("{tried}, and left out {over} over {}.", ByteSize(bytes)),
            None => format!("{tried}."),
        }
    }

    fn write_study(&self, f: &mut fmt::Formatter<'_>, study: &Study) -> fmt::Result {
        let Estimate { computing_seconds, copying_seconds, peak_memory, .. } = study.estimate;
        let standing = match self.rank(&study.shardings) {
            Some(rank) => format!("rank {rank}"),
            None if self.budget.is_some_and(|bytes| peak_memory > bytes) => {
                format!("over the budget, at {}", ByteSize(peak_memory))
            }
            None => "not among those searched".to_owned(),
        };
        let [computing, copying] = [computing_seconds, copying_seconds].map(time);
        write!(f, "\n\n{} ({standing}): {computing} computing, {copying} copying\n\n", study.name)?;
        let draw =
            |(operand, sharding): (&ArrayType, _)| Drawing::new(sharding, &operand.shape).ok();
        let drawings: Vec<_> =
            self.operands.iter().zip(&study.shardings).filter_map(draw).collect();
        match side_by_side(&drawings) {
            Some(all) => write!(f, "{all}\n\n")?,
            None => drawings.iter().try_for_each(|drawing| write!(f, "{drawing}\n\n"))?,
        }
        f.write_str(&study.account.join("\n"))
    }

    /// Why the quicker classic beats the other, and why the first choice beats both.
    fn verdicts(&self) -> Vec<String> {
        let mut classics: Vec<_> = self.classics.iter().collect();
        classics.sort_by(|a, b| a.estimate.seconds.total_cmp(&b.estimate.seconds));
        let mut pairs: Vec<_> = classics.windows(2).map(|pair| (pair[0], pair[1])).collect();
        let beaten = classics.first().filter(|it| it.estimate.seconds > self.best.estimate.seconds);
        pairs.extend(beaten.map(|classic| (&self.best, *classic)));
        pairs.into_iter().map(|(quick, slow)| verdict(quick, slow)).collect()
    }
}

fn verdict(quick: &Study, slow: &Study) -> String {
    let (a, b) = (&quick.estimate, &slow.estimate);
    let gap = b.seconds - a.seconds;
    if gap == 0.0 {
        return format!("{} and {} take the same time.", quick.name, slow.name);
    }
    let [less, more] = [a, b].map(|estimate| ByteSize(estimate.bytes_moved));
    let causes = [
        (
            b.copying_seconds - a.copying_seconds,
            format!("copying, for {more} moved against {less}"),
        ),
        (b.computing_seconds - a.computing_seconds, "computing".to_owned()),
        (b.scheduling_seconds - a.scheduling_seconds, "making tasks".to_owned()),
    ];
    let weighty = causes.iter().filter(|(seconds, _)| seconds.abs() >= gap / 10.0);
    let causes = weighty.map(|(seconds, cause)| {
        format!("{} {} {cause}", time(seconds.abs()), if *seconds > 0.0 { "more" } else { "less" })
    });
    let (causes, percent) = (causes.collect::<Vec<_>>().join("; "), 100.0 * gap / b.seconds);
    let lead = if percent < 0.1 { "under 0.1".to_owned() } else { format!("{percent:.1}") };
    format!("{} beats {} by {lead}%: the latter spends {causes}.", quick.name, slow.name)
}

fn ratio(estimate: &Estimate, best: &Estimate) -> f64 {
    if estimate.seconds == best.seconds { 1.0 } else { estimate.seconds / best.seconds }
}

fn time(seconds: f64) -> String {
    match Duration::try_from_secs_f64(seconds) {
        Ok(duration) if seconds > 0.0 && seconds < 1e6 => format!("{duration:.1?}"),
        _ if seconds == 0.0 => "0s".to_owned(),
        _ => format!("{seconds:.2e}s"),
    }
}

fn layout_json(shardings: &[NamedSharding], estimate: &Estimate) -> Value {
    json!({
        "specs": shardings.iter().map(|sharding| sharding.spec().to_string()).collect::<Value>(),
        "estimated_seconds": estimate.seconds,
        "computing_seconds": estimate.computing_seconds,
        "copying_seconds": estimate.copying_seconds,
        "scheduling_seconds": estimate.scheduling_seconds,
        "bytes_moved": estimate.bytes_moved,
        "peak_memory": estimate.peak_memory,
    })
}

impl Report for Advice {
    fn to_json(&self) -> Value {
        let choices = self.ranking.choices().iter().take(self.top.unwrap_or(usize::MAX));
        let layouts = choices.map(|choice| layout_json(choice.layout.as_slice(), &choice.estimate));
        let study = |Study { name, shardings, estimate, account }: &Study| {
            let place = self.rank(shardings);
            let words = json!({ "name": name, "place": place, "account": account });
            merged([words, layout_json(shardings, estimate)])
        };
        let advice = json!({
            "mesh": self.best.shardings[0].mesh().to_string(),
            "layouts": layouts.collect::<Value>(),
            "exhaustive": self.ranking.is_exhaustive(),
            "over_budget": self.ranking.over_budget(),
            "studies": self.studies().map(study).collect::<Value>(),
            "why": self.verdicts(),
        });
        merged([advice, self.result.to_json(), self.machine.to_json()])
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands: Vec<_> = self.operands.iter().map(ToString::to_string).collect();
        let (operands, mesh) = (operands.join(", "), self.best.shardings[0].mesh());
        writeln!(f, "{operands} -> {} on {mesh}", self.result)?;
        writeln!(
            f,
            "Estimates are for isolated devices, with {}. {}\n",
            self.machine,
            self.extent()
        )?;
        f.write_str(&self.table())?;
        self.studies().try_for_each(|study| self.write_study(f, study))?;
        self.verdicts().iter().try_for_each(|verdict| write!(f, "\n\nWhy: {verdict}"))
    }
}

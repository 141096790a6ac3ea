//! The bound on the work of a validation.

/// The steps that remain. They are counted, not timed, so a verdict is the same on every machine.
#[derive(Debug)]
pub(super) struct Budget(u64);

/// The budget has run out.
#[derive(Debug)]
pub(super) struct Spent;

// Each is a fixed allowance and one for each piece. They are stated in docs/maps.md.
const LEDGER_STEPS: (u64, u64) = (1 << 20, 256);
const SWEEP_STEPS: (u64, u64) = (1 << 24, 1024);

impl Budget {
    /// For ledgers. It is small, since a step may keep a term in memory, and a sweep can take over.
    pub(super) fn for_ledgers(pieces: usize) -> Self {
        Budget(LEDGER_STEPS.0 + LEDGER_STEPS.1 * pieces as u64)
    }

    /// For sweeps and searches, after which a map is undecided.
    pub(super) fn for_sweeps(pieces: usize) -> Self {
        Budget(SWEEP_STEPS.0 + SWEEP_STEPS.1 * pieces as u64)
    }

    /// Once this has failed it always does, so that work which was skipped cannot go unnoticed.
    #[inline]
    pub(super) fn spend(&mut self, steps: u64) -> Result<(), Spent> {
        self.0 = self.0.saturating_sub(steps);
        if self.0 == 0 { Err(Spent) } else { Ok(()) }
    }
}

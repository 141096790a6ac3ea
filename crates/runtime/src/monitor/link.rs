//! The learned latency and rate of each way that bytes travel.

/// A way for bytes to travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Link {
    /// From one device's private memory to another's.
    Devices,
    /// From memory to the spill file.
    ToDisk,
    /// From the spill file to memory.
    FromDisk,
    /// From another rank to this one.
    Ranks,
    /// From the host's memory to a GPU's.
    ToGpu,
    /// From a GPU's memory to the host's.
    FromGpu,
}

impl Link {
    /// Every link, in the order of the variants. Users cannot count on the list staying as it is.
    #[doc(hidden)]
    pub const ALL: &[Link] =
        &[Link::Devices, Link::ToDisk, Link::FromDisk, Link::Ranks, Link::ToGpu, Link::FromGpu];

    /// Its name in files: `devices`, `to_disk`, `from_disk`, `ranks`, `to_gpu` or `from_gpu`.
    pub fn name(self) -> &'static str {
        ["devices", "to_disk", "from_disk", "ranks", "to_gpu", "from_gpu"][self as usize]
    }
}

/// What a transfer over one link costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkCost {
    /// The link.
    pub link: Link,
    /// The seconds that any transfer takes.
    pub latency: f64,
    /// The rate on top of that.
    pub bytes_per_second: f64,
}

impl LinkCost {
    /// How long so many `bytes` take.
    pub fn seconds(&self, bytes: usize) -> f64 {
        self.latency + bytes as f64 / self.bytes_per_second
    }
}

/// A least-squares line through bytes and seconds, in which older samples fade.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fit {
    weight: f64,
    bytes: f64,
    seconds: f64,
    bytes_squared: f64,
    product: f64,
}

impl Fit {
    const FADE: f64 = 63.0 / 64.0;

    /// The line of `cost`, held as loosely as two samples would hold it.
    pub(super) fn seeded(cost: &LinkCost) -> Self {
        let mut fit = Fit::default();
        for bytes in [0, 1 << 20] {
            fit.observe(bytes as f64, cost.seconds(bytes));
        }
        fit
    }

    pub(super) fn observe(&mut self, bytes: f64, seconds: f64) {
        let add = |sum: &mut f64, term: f64| *sum = *sum * Self::FADE + term;
        add(&mut self.weight, 1.0);
        add(&mut self.bytes, bytes);
        add(&mut self.seconds, seconds);
        add(&mut self.bytes_squared, bytes * bytes);
        add(&mut self.product, bytes * seconds);
    }

    pub(super) fn cost(&self, link: Link) -> Option<LinkCost> {
        let spread = self.weight * self.bytes_squared - self.bytes * self.bytes;
        let slope = (self.weight * self.product - self.bytes * self.seconds) / spread;
        let latency = (self.seconds - slope * self.bytes) / self.weight;
        // Transfers of nearly one size say nothing of latency.
        let is_sound = spread > 0.01 * self.bytes * self.bytes && slope > 0.0 && latency >= 0.0;
        let (latency, slope) =
            if is_sound { (latency, slope) } else { (0.0, self.seconds / self.bytes) };
        slope.is_normal().then(|| LinkCost { link, latency, bytes_per_second: 1.0 / slope })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_recovered_and_follows_a_change() {
        let mut fit = Fit::default();
        assert_eq!(fit.cost(Link::ToDisk), None);
        for (latency, rate) in [(1e-4, 2e9), (3e-3, 1e8)] {
            for bytes in (0..2000).map(|n| f64::from(n % 7) * 1e5) {
                fit.observe(bytes, latency + bytes / rate);
            }
            let cost = Fit::seeded(&fit.cost(Link::ToDisk).unwrap()).cost(Link::ToDisk).unwrap();
            assert!((cost.latency / latency - 1.0).abs() < 1e-6, "{cost:?}");
            assert!((cost.bytes_per_second / rate - 1.0).abs() < 1e-6, "{cost:?}");
        }
    }
}

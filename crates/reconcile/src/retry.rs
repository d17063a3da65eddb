use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_DELAY: Duration = Duration::from_millis(60);

/// Delays that double, with jitter, up to a ceiling.
#[derive(Debug)]
pub(crate) struct Retry {
    ceiling: Duration,
    delays: ExponentialBackoff,
}

impl Retry {
    pub(crate) fn up_to(ceiling: Duration) -> Self {
        // The jitter adds up to as much again.
        let delays = ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_delay(ceiling / 2);
        let delays = delays.with_jitter().with_jitter_seed(fastrand::u64(..)).without_max_times();
        Self { ceiling, delays: delays.build() }
    }

    pub(crate) fn next_delay(&mut self) -> Duration {
        self.delays.next().unwrap_or(self.ceiling)
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::up_to(self.ceiling);
    }
}

//! The only user of the `backoff` crate, which is no longer maintained.

use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

const FIRST_DELAY: Duration = Duration::from_millis(100);

/// Delays that double, with jitter, up to about a ceiling.
#[derive(Debug)]
pub(crate) struct Retry(ExponentialBackoff);

impl Retry {
    pub(crate) fn up_to(ceiling: Duration) -> Self {
        Self(
            ExponentialBackoffBuilder::new()
                .with_initial_interval(FIRST_DELAY)
                .with_multiplier(2.0)
                .with_randomization_factor(0.25)
                .with_max_interval(ceiling)
                .with_max_elapsed_time(None)
                .build(),
        )
    }

    pub(crate) fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }

    pub(crate) fn reset(&mut self) {
        self.0.reset();
    }
}

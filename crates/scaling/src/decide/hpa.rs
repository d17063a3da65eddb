//! Kubernetes' HorizontalPodAutoscaler, with no `behavior`.

use std::collections::VecDeque;
use std::time::Duration;

use super::ratio::{self, Tolerance};
use super::{Decision, Moment};
use crate::Amount;

const STABILIZATION: Duration = Duration::from_secs(300);
const TOLERANCE: Tolerance = Tolerance { up: Amount(100), down: Amount(100) };

#[derive(Default)]
pub(super) struct Hpa {
    wishes: VecDeque<(Duration, u32)>,
}

impl Hpa {
    pub(super) fn decide(&mut self, moment: &Moment<'_>) -> Option<Decision> {
        let (now, current) = (moment.now, moment.fleet.replicas);
        self.wishes.retain(|(time, _)| now.saturating_sub(*time) <= STABILIZATION);
        if self.wishes.is_empty() {
            self.wishes.push_back((now, current));
        }
        let wish = ratio::largest(moment.metrics, moment.readings, moment.fleet, TOLERANCE)?;
        // Old wishes must not go on raising the count when the metric has failed.
        if wish.load.is_none() {
            self.wishes.push_back((now, current));
            return moment.conclude(current, || format!("HPA: {wish}"));
        }
        self.wishes.push_back((now, wish.replicas));
        let stable = self.wishes.iter().map(|(_, replicas)| *replicas).max()?;
        let allowed = stable.min(current.saturating_mul(2).max(4));
        moment.conclude(allowed, || match allowed {
            _ if allowed < stable => format!("HPA: {wish}; one step goes to {allowed} at most"),
            _ if stable > wish.replicas => format!("HPA: {wish}; it asked for {stable} within 300 s"),
            _ => format!("HPA: {wish}"),
        })
    }
}

//! The Queue rule, for replicas that take minutes to start.
//!
//! Each second, each metric's [`Demand`] says how many replicas it needs. The count rises to the
//! largest at once, and falls only to what was enough for the whole of a delay.

mod demand;
mod level;

use std::collections::VecDeque;

use super::{Decision, Moment};
use crate::policy;
use demand::Demand;

pub(super) struct Queue {
    settings: policy::Queue,
    demands: Vec<Demand>,
    /// Recent needs, with their times. Each is larger than all that came after it.
    peaks: VecDeque<(f64, u32)>,
}

impl Queue {
    pub(super) fn new(settings: &policy::Queue, metrics: usize) -> Self {
        Self { settings: settings.clone(), demands: vec![Demand::default(); metrics], peaks: VecDeque::new() }
    }

    pub(super) fn awaits_confirmation(&self) -> bool {
        self.demands.iter().any(|demand| demand.is_unconfirmed)
    }

    pub(super) fn decide(&mut self, moment: &Moment<'_>) -> Option<Decision> {
        let (now, current) = (moment.now.as_secs_f64(), moment.fleet.replicas);
        let inputs = self.demands.iter_mut().zip(moment.metrics).zip(moment.readings);
        let needs =
            inputs.map(|((demand, metric), reading)| demand.need(metric, reading, moment, &self.settings));
        let need = needs.max_by_key(|need| need.replicas)?;

        if need.replicas == 0 && moment.limits.min == 0 {
            // It has waited for a delay of its own.
            return moment.conclude(0, || format!("Queue: {need}"));
        }
        let latest = if self.peaks.is_empty() { need.replicas.max(current) } else { need.replicas };
        self.peaks.retain(|(time, replicas)| *replicas > latest && now - time < self.settings.down_delay);
        self.peaks.push_back((now, latest));
        let peak = self.peaks.front()?.1;
        moment.conclude(peak.min(current).max(need.replicas), || match need.replicas < current {
            true => format!(
                "Queue: {need}, and {peak} would have done for the last {} s",
                self.settings.down_delay
            ),
            false => format!("Queue: {need}"),
        })
    }
}

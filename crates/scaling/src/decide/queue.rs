//! The Queue rule: the mean load over a window.

use super::ratio::shared_total;
use super::{Decision, Moment, Reading};
use crate::policy;

pub(super) struct Queue {
    settings: policy::Queue,
    means: Vec<Option<f64>>,
}

impl Queue {
    pub(super) fn new(settings: &policy::Queue, metrics: usize) -> Self {
        Self { settings: settings.clone(), means: vec![None; metrics] }
    }

    pub(super) fn decide(&mut self, moment: &Moment<'_>) -> Option<Decision> {
        let mut wanted = 0;
        for ((mean, metric), reading) in self.means.iter_mut().zip(moment.metrics).zip(moment.readings) {
            let total = match reading {
                Reading::Failed => None,
                Reading::Total(value) => shared_total(metric, (*value)?, moment.fleet),
                Reading::Pods(pods) => Some(pods.iter().filter_map(|pod| pod.1).sum()),
            };
            let load = total?.as_f64() / metric.target.as_f64();
            let mean = mean.get_or_insert(load);
            *mean += (load - *mean) / self.settings.window;
            wanted = wanted.max(mean.ceil() as u32);
        }
        moment.conclude(wanted, || format!("Queue: the mean load asks for {wanted}"))
    }
}

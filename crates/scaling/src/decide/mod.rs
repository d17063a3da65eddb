//! From readings to a replica count. A [`Decider`] holds the history; with none, it does not shrink
//! an HPA's or a Queue's target.

mod apa;
mod hpa;
mod queue;
mod ratio;
mod smoothing;

use std::sync::Arc;
use std::time::Duration;

use crate::Amount;
use crate::limits::Limits;
use crate::policy::{Algorithm, LoadPolicy, Metric};

/// How often HPA and APA decide. A little under 15 s, so that a sample that comes early counts.
const PERIOD: Duration = Duration::from_millis(14_500);

/// The target as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fleet {
    /// The count in its spec.
    pub replicas: u32,
    pub ready_pods: u32,
    /// 1, except for a group.
    pub pods_per_replica: u32,
}

impl Fleet {
    fn ready_replicas(&self) -> u32 {
        self.ready_pods.div_ceil(self.pods_per_replica.max(1))
    }
}

/// One metric at one moment. `None` is a sample that is absent, NaN, infinite or negative.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// Its source did not answer.
    Failed,
    Total(Option<Amount>),
    /// Every pod that is not leaving, by name.
    Pods(Vec<(Arc<str>, Option<Amount>)>),
}

/// A change of count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub replicas: u32,
    /// With its numbers.
    pub why: String,
}

pub struct Decider {
    metrics: Vec<Metric>,
    rule: Rule,
}

enum Rule {
    Hpa(hpa::Hpa),
    Apa(apa::Apa),
    Queue(queue::Queue),
}

/// What the rules are given.
struct Moment<'a> {
    now: Duration,
    fleet: Fleet,
    limits: Limits,
    metrics: &'a [Metric],
    readings: &'a [Reading],
}

impl Decider {
    pub fn new(policy: &LoadPolicy) -> Self {
        let rule = match &policy.algorithm {
            Algorithm::Hpa => Rule::Hpa(hpa::Hpa::default()),
            Algorithm::Apa(settings) => Rule::Apa(apa::Apa::new(settings, policy.metrics.len())),
            Algorithm::Queue(settings) => Rule::Queue(queue::Queue::new(settings, policy.metrics.len())),
        };
        Self { metrics: policy.metrics.clone(), rule }
    }

    /// Takes a reading of each metric, once a sampling period. `now` is from any fixed start.
    /// `None` means that the count stays.
    pub fn decide(
        &mut self,
        now: Duration,
        fleet: Fleet,
        limits: Limits,
        readings: &[Reading],
    ) -> Option<Decision> {
        let moment = Moment { now, fleet, limits, metrics: &self.metrics, readings };
        match &mut self.rule {
            Rule::Hpa(rule) => rule.decide(&moment),
            Rule::Apa(rule) => rule.decide(&moment),
            Rule::Queue(rule) => rule.decide(&moment),
        }
    }

    /// The last sample showed a heavy overload that the next has to confirm, so that is worth taking early.
    pub fn awaits_confirmation(&self) -> bool {
        matches!(&self.rule, Rule::Queue(rule) if rule.awaits_confirmation())
    }
}

impl Moment<'_> {
    /// Applies the limits to what a rule allows. Words are made only for a change.
    fn conclude(&self, allowed: u32, why: impl FnOnce() -> String) -> Option<Decision> {
        let replicas = self.limits.clamp(allowed);
        (replicas != self.fleet.replicas).then(|| {
            let limit = match replicas.cmp(&allowed) {
                std::cmp::Ordering::Less => format!("; maxReplicas is {replicas}"),
                std::cmp::Ordering::Equal => String::new(),
                std::cmp::Ordering::Greater => format!("; the minimum is {replicas}"),
            };
            Decision { replicas, why: why() + &limit }
        })
    }
}

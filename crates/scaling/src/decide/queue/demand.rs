//! How many replicas one metric needs. Loads here are in replicas: the value over the target.
//!
//! A backlog grows for as long as new pods load, so its size says how long the shortage has lasted,
//! not how large it is. Demand is therefore what the pods serve, plus what the backlog gained lately.

use std::collections::VecDeque;
use std::fmt;

use super::super::ratio::shared_total;
use super::super::{Fleet, Moment, Reading};
use super::level::Level;
use crate::policy::{self, Metric, Source};

/// What a pod has beyond this many times its target is backlog.
const FULL: f64 = 1.25;
/// "Lately", in samples: about twice as long as a chat request takes.
const GAIN_SAMPLES: usize = 15;
/// Any source but an engine repeats its reading for about this long.
const QUERY_SECONDS: f64 = 4.5;
/// A surge is this many times what the ready pods should carry,
const SURGE: f64 = 1.5;
/// and either this many deviations above the level,
const SURGE_DEVIATIONS: f64 = 5.0;
/// or this many times what they should carry, however noisy the load.
const SURE_SURGE: f64 = 3.0;
/// The most that a need must be below a count, in replicas, for the count to fall to it.
const FALL_MARGIN: f64 = 0.5;
/// Less than this much of a replica is what a mean has left over of an earlier load.
const RESIDUE: f64 = 0.02;

#[derive(Clone, Default)]
pub(super) struct Demand {
    /// Their median is used, so that one stray sample moves nothing.
    last_three: VecDeque<Load>,
    last_taken: Option<f64>,
    backlogs: VecDeque<f64>,
    /// For how many samples every replica has been ready and full.
    full_for: usize,
    level: Level,
    last_busy: Option<f64>,
    pub is_unconfirmed: bool,
}

#[derive(Clone, Copy)]
struct Load {
    total: f64,
    backlog: f64,
    all_full: bool,
    all_answered: bool,
}

pub(super) struct Need<'a> {
    pub replicas: u32,
    metric: &'a Metric,
    ground: Ground,
}

enum Ground {
    NoSample,
    Idle { seconds: f64 },
    Surge { total: f64, demand: f64, ready: u32 },
    Level { mean: f64 },
}

impl Demand {
    pub(super) fn need<'a>(
        &mut self,
        metric: &'a Metric,
        reading: &Reading,
        moment: &Moment<'_>,
        settings: &policy::Queue,
    ) -> Need<'a> {
        let (now, fleet) = (moment.now.as_secs_f64(), moment.fleet);
        let Some(latest) = Load::of(metric, reading, fleet) else {
            self.last_three.clear();
            self.is_unconfirmed = false;
            self.last_busy = Some(now);
            return Need { replicas: fleet.replicas, metric, ground: Ground::NoSample };
        };
        // A replica that somebody has just woken gets the whole delay, from when it is ready.
        let is_waking = fleet.ready_pods == 0 || fleet.replicas == 0;
        if latest.total > 0.0 || !latest.all_answered || is_waking {
            self.last_busy = Some(now);
        }
        let seconds = now - *self.last_busy.get_or_insert(now);
        let is_new = matches!(metric.source, Source::Engine { .. })
            || self.last_taken.is_none_or(|then| now - then >= QUERY_SECONDS);
        if is_new || self.last_three.is_empty() {
            self.take(latest, now);
        }
        let load = self.median().unwrap_or(latest);
        // An absurd value must not linger in the mean.
        let demand = self.demand(load, fleet).min(2.0 * f64::from(moment.limits.max));

        let ready = f64::from(fleet.ready_replicas());
        self.is_unconfirmed = is_new && load.total <= ready * SURE_SURGE && latest.total > ready * SURE_SURGE;
        let is_unusual = demand > self.level.mean + SURGE_DEVIATIONS * self.level.deviation();
        let is_surge = demand > ready * if is_unusual { SURGE } else { SURE_SURGE };
        self.level.add(demand, settings.window);
        if latest.total == 0.0
            && latest.all_answered
            && (seconds >= settings.zero_delay || fleet.replicas == 0)
        {
            return Need { replicas: 0, metric, ground: Ground::Idle { seconds } };
        }

        let (mean, deviation) = (self.level.mean, self.level.deviation());

        // Pods that are loading for a backlog must not be given up while it lasts.
        let present = if fleet.ready_replicas() < fleet.replicas { load.total } else { load.total / FULL };
        let enough = (mean + deviation.min(FALL_MARGIN)).max(present);
        let kept = if latest.all_answered { whole(enough).min(fleet.replicas) } else { fleet.replicas };
        let replicas = whole(mean).max(kept);
        if is_surge && whole(demand) > replicas {
            let ground = Ground::Surge { total: load.total, demand, ready: fleet.ready_pods };
            return Need { replicas: whole(demand), metric, ground };
        }
        Need { replicas, metric, ground: Ground::Level { mean } }
    }

    fn take(&mut self, latest: Load, now: f64) {
        if self.last_three.len() == 3 {
            self.last_three.pop_front();
        }
        self.last_three.push_back(latest);
        self.last_taken = Some(now);
    }

    fn median(&self) -> Option<Load> {
        let mut sorted = Vec::from_iter(&self.last_three);
        sorted.sort_by(|a, b| a.total.total_cmp(&b.total));
        Some(*sorted[sorted.len().checked_sub(1)? / 2])
    }

    fn demand(&mut self, load: Load, fleet: Fleet) -> f64 {
        let ready = f64::from(fleet.ready_replicas());
        self.backlogs.push_back(load.backlog);
        let earlier = (self.backlogs.len() > GAIN_SAMPLES).then(|| self.backlogs.pop_front()).flatten();
        let (served, gain) = (load.total - load.backlog, load.backlog - earlier.unwrap_or(0.0));
        self.full_for =
            if load.all_full && fleet.ready_replicas() >= fleet.replicas { self.full_for + 1 } else { 0 };
        match self.full_for > GAIN_SAMPLES {
            _ if gain < 0.0 && load.all_full => served.min(ready),
            // Clients that wait for their answers keep a backlog from growing, however short we are.
            true => (served + gain).max(load.total.min(2.0 * ready)),
            false => served + gain.max(0.0),
        }
    }
}

impl Load {
    fn of(metric: &Metric, reading: &Reading, fleet: Fleet) -> Option<Self> {
        let target = metric.target.as_f64();
        match reading {
            Reading::Failed => None,
            Reading::Total(value) => {
                let total = shared_total(metric, (*value)?, fleet)?.as_f64() / target;
                let backlog = (total - FULL * f64::from(fleet.ready_replicas())).max(0.0);
                Some(Self { total, backlog, all_full: backlog > 0.0, all_answered: true })
            }
            Reading::Pods(pods) => {
                let loads = pods.iter().filter_map(|(_, sample)| Some(sample.as_ref()?.as_f64() / target));
                let (sampled, each) =
                    (loads.clone().count() as u32, f64::from(fleet.pods_per_replica.max(1)));
                (sampled > 0).then(|| Self {
                    total: loads.clone().sum::<f64>() / each,
                    backlog: loads.clone().map(|load| (load - FULL).max(0.0)).sum::<f64>() / each,
                    all_full: loads.clone().all(|load| load > FULL),
                    all_answered: sampled >= fleet.ready_pods,
                })
            }
        }
    }
}

fn whole(replicas: f64) -> u32 {
    ((replicas - RESIDUE).ceil() as u32).max(1)
}

impl fmt::Display for Need<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Metric { name, target, .. }, replicas) = (self.metric, self.replicas);
        let value = |load: f64| {
            crate::Amount::measured((load * target.as_f64() * 100.0).round() / 100.0).unwrap_or_default()
        };
        match self.ground {
            Ground::NoSample => return write!(out, "{name:.63} has no usable sample"),
            Ground::Idle { seconds } => return write!(out, "{name:.63} has been 0 for {seconds:.0} s"),
            Ground::Surge { total, demand, ready } => {
                write!(
                    out,
                    "{name:.63} surged to {} with {ready} ready, of which {} counts as demand",
                    value(total),
                    value(demand)
                )?;
            }
            Ground::Level { mean } => write!(out, "{name:.63} averages {}", value(mean))?,
        }
        write!(out, "; at a target of {target} that takes {replicas}")
    }
}

//! One replay of one trace under one way of scaling.

use std::time::Duration;

use jiff::Timestamp;
use slipway_scaling::Amount;
use slipway_scaling::decide::{Decider, Fleet, Reading};
use slipway_scaling::limits::{Limits, Scheduled};
use slipway_scaling::policy::{Gauge, Lead, LoadPolicy, Metric, Source};
use slipway_scaling::schedule::Schedule;

use crate::engines::{EngineModel, Engines};
use crate::trace::Request;

/// A request that waits longer than this has been kept waiting.
const LONG_WAIT_SECONDS: f32 = 1.0;
/// The replay starts with the replicas that this much of the trace needs.
const OPENING: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Scenario {
    /// In order of time.
    pub requests: Vec<Request>,
    /// The clock's time when the trace starts, for schedules.
    pub start: Timestamp,
    pub engine: EngineModel,
}

#[derive(Clone, Debug)]
pub struct Strategy {
    pub limits: Limits,
    pub load: Option<LoadPolicy>,
    pub schedule: Option<(Schedule, Lead)>,
}

impl Strategy {
    pub fn fixed(replicas: u32) -> Self {
        Self { limits: Limits { min: replicas, max: replicas }, load: None, schedule: None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub gpu_hours: f64,
    /// In seconds. A request that never found a replica waits for ever.
    waits: Vec<f32>,
    pub changes: u32,
    /// For each second, the replicas that hold GPUs.
    pub replicas: Vec<u32>,
}

impl Outcome {
    /// The share of requests that waited for over a second.
    pub fn kept_waiting(&self) -> f64 {
        self.waits.iter().filter(|wait| **wait > LONG_WAIT_SECONDS).count() as f64
            / self.waits.len().max(1) as f64
    }

    /// In seconds, by nearest rank.
    pub fn wait_percentile(&mut self, percent: usize) -> f64 {
        let rank = (self.waits.len() * percent).div_ceil(100).checked_sub(1);
        rank.map_or(0.0, |rank| (*self.waits.select_nth_unstable_by(rank, f32::total_cmp).1).into())
    }
}

impl Scenario {
    pub fn seconds(&self) -> u64 {
        self.requests.last().map_or(0, |last| last.at.as_secs() + 1)
    }

    /// For each span of `step`, how many requests would run at once if none had to wait.
    pub fn offered_load(&self, step: Duration) -> Vec<f64> {
        let mut load = vec![0.0; self.seconds().div_ceil(step.as_secs()) as usize];
        for request in &self.requests {
            let index = request.at.as_secs() / step.as_secs();
            let span = step.as_secs().min(self.seconds() - index * step.as_secs());
            load[index as usize] += self.engine.service_time(request).as_secs_f64() / span as f64;
        }
        load
    }

    pub fn run(&self, strategy: &Strategy) -> Outcome {
        let startup = self.engine.startup.as_secs() as u32;
        let scheduled_at = |now: Duration| {
            let (schedule, lead) = strategy.schedule.as_ref()?;
            Scheduled::at(schedule, self.start.checked_add(now).ok()?, lead.seconds(Some(startup)))
        };
        let mut scheduled = scheduled_at(Duration::ZERO);
        let limits = |scheduled: &Option<Scheduled>| {
            strategy.limits.above(scheduled.as_ref().map_or(0, |it| it.replicas))
        };
        let mut engines = Engines::new(self.engine, limits(&scheduled).clamp(self.opening_size(strategy)));
        let mut decider = strategy.load.as_ref().map(|load| (Decider::new(load), load));
        let mut requests = self.requests.iter().peekable();
        let mut outcome = Outcome::default();
        for second in 1..=self.seconds() {
            let now = Duration::from_secs(second);
            outcome.replicas.push(engines.paid(now - Duration::from_secs(1)));
            while let Some(request) = requests.next_if(|request| request.at < now) {
                engines.accept(*request);
            }
            engines.advance(now);
            if scheduled
                .as_ref()
                .and_then(|it| it.until)
                .is_some_and(|until| until.duration_since(self.start).as_secs() <= second as i64)
            {
                scheduled = scheduled_at(now);
            }
            let (limits, current) = (limits(&scheduled), engines.replicas.len() as u32);
            let wanted = match &mut decider {
                None => limits.min,
                Some((decider, load)) if second % load.algorithm.sampling_period().as_secs() == 0 => {
                    let ready_pods =
                        engines.replicas.iter().filter(|replica| replica.is_ready(now)).count() as u32;
                    let fleet = Fleet { replicas: current, ready_pods, pods_per_replica: 1 };
                    let readings: Vec<_> =
                        load.metrics.iter().map(|metric| self.read(metric, &engines, now)).collect();
                    decider
                        .decide(now, fleet, limits, &readings)
                        .map_or(current, |decision| decision.replicas)
                }
                Some(_) => current,
            };
            engines.resize(limits.clamp(wanted), now);
            outcome.changes += u32::from(limits.clamp(wanted) != current);
        }
        // Requests that are held for a replica which is loading get it.
        engines.advance(Duration::from_secs(self.seconds()) + self.engine.startup);
        outcome.gpu_hours = outcome.replicas.iter().map(|count| f64::from(*count)).sum::<f64>()
            * f64::from(self.engine.gpus)
            / 3600.0;
        outcome.waits = engines.waits;
        outcome.waits.extend(engines.held.iter().map(|_| f32::INFINITY));
        outcome
    }

    fn opening_size(&self, strategy: &Strategy) -> u32 {
        let Some(load) = &strategy.load else { return 0 };
        let counts_requests =
            |metric: &&Metric| !matches!(metric.source, Source::Engine { gauge: Gauge::Waiting, .. });
        let targets = load.metrics.iter().filter(counts_requests).map(|metric| metric.target.as_f64());
        let each = targets.fold(self.engine.slots.into(), f64::min);
        (self.offered_load(OPENING).first().unwrap_or(&0.0) / each).ceil() as u32
    }

    /// A metric that is not an engine's gauge is taken to be running plus waiting.
    fn read(&self, metric: &Metric, engines: &Engines, now: Duration) -> Reading {
        let value = |requests: u32| match metric.source {
            Source::Engine { gauge: Gauge::Running, .. } => requests.min(self.engine.slots),
            Source::Engine { gauge: Gauge::Waiting, .. } => requests.saturating_sub(self.engine.slots),
            _ => requests,
        };
        let replicas = engines.replicas.iter();
        if !metric.source.is_per_pod() {
            let total = replicas.map(|replica| u64::from(replica.requests())).sum::<u64>()
                + engines.held.len() as u64;
            return Reading::Total(Some(Amount::whole(total)));
        }
        let sample = |replica: &crate::engines::Replica| {
            replica.is_ready(now).then(|| Amount::whole(value(replica.requests()).into()))
        };
        Reading::Pods(replicas.map(|replica| (replica.name.clone(), sample(replica))).collect())
    }
}

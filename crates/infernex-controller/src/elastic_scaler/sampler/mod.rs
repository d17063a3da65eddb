//! One task for each scaler that follows load. It reads the metrics, runs the algorithm, and wakes the
//! scaler only if the count or a metric's health should change. So a slow source holds up nobody else.

mod apis;
mod engine;
mod held;
mod probes;
mod source;

pub(super) use apis::MetricsApis;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slipway_api::scaling_group::PodSelector;
use slipway_reconcile::{Context, Key, Problem, Waker};
use slipway_scaling::Amount;
use slipway_scaling::decide::{Decider, Decision, Fleet, Reading};
use slipway_scaling::limits::Limits;
use slipway_scaling::policy::LoadPolicy;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

use super::pod::Pods;
use crate::reach::Reach;
use crate::workloads::Target;
use probes::Probes;
use source::Source;

/// After a longer pause, as when the lease was lost, the history no longer describes the target.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The target as the last pass saw it.
pub(super) struct Scene {
    pub fleet: Fleet,
    pub limits: Limits,
    pub selectors: Vec<PodSelector>,
    pub pods: Pods,
    /// While it is at zero, the admin addresses of the routers in front of it.
    pub routers: Vec<std::net::SocketAddr>,
}

#[derive(Clone, Default)]
pub(super) struct Findings {
    /// A change from the count in the scene.
    pub advice: Option<Decision>,
    /// For each metric, or empty before the first round.
    pub health: Vec<Health>,
    /// The first metric that is read for each pod, as of the advice.
    loads: Vec<(Arc<str>, Option<Amount>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Health {
    /// Its first answer is on its way.
    Unread,
    Fine,
    NoReplica,
    NoReadyPod,
    /// Some pods gave no sample.
    Patchy(Problem),
    Failed(Problem),
}

/// The task ends when this is dropped.
pub(super) struct Sampler {
    policy: LoadPolicy,
    target: Target,
    shared: Arc<Mutex<(Arc<Scene>, Findings)>>,
    _task: AbortOnDropHandle<()>,
}

impl Findings {
    pub(super) fn load_of(&self, pod: &str) -> Option<Amount> {
        self.loads.iter().find(|(name, _)| **name == *pod)?.1
    }
}

impl Sampler {
    pub(super) fn start(
        policy: &LoadPolicy,
        target: &Target,
        scene: Scene,
        reach: &Reach,
        apis: MetricsApis,
        context: &Context,
    ) -> Result<Self, Problem> {
        let source = |(index, metric)| Source::new(index, metric, target, reach, apis, context);
        let sources = policy.metrics.iter().enumerate().map(source).collect::<Result<_, _>>()?;
        let shared = Arc::new(Mutex::new((Arc::new(scene), Findings::default())));
        let task = tokio::spawn(run(
            policy.clone(),
            sources,
            shared.clone(),
            context.waker(),
            context.key().clone(),
        ));
        Ok(Self {
            policy: policy.clone(),
            target: target.clone(),
            shared,
            _task: AbortOnDropHandle::new(task),
        })
    }

    pub(super) fn follows(&self, policy: &LoadPolicy, target: &Target) -> bool {
        self.policy == *policy && self.target == *target
    }

    pub(super) fn update(&self, scene: Scene) -> Findings {
        let (known, findings) = &mut *self.shared.lock();
        findings.advice.take_if(|_| known.fleet.replicas != scene.fleet.replicas);
        *known = Arc::new(scene);
        findings.clone()
    }
}

async fn run(
    policy: LoadPolicy,
    sources: Vec<Source>,
    shared: Arc<Mutex<(Arc<Scene>, Findings)>>,
    waker: Waker,
    scaler: Key,
) {
    let (period, started) = (policy.algorithm.sampling_period(), Instant::now());
    let (mut decider, mut probes, mut last_round) = (Decider::new(&policy), Probes::new(period), started);
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        tokio::select! { _ = ticks.tick() => {} () = wake_for_held_requests(&shared, &waker, &scaler) => {} }
        waker.leading().await;
        let now = Instant::now();
        if now - std::mem::replace(&mut last_round, now) > period + LONGEST_PAUSE {
            (decider, probes) = (Decider::new(&policy), Probes::new(period));
        }
        let scene = shared.lock().0.clone();
        probes.round(&sources, &scene).await;
        let (readings, health): (Vec<_>, Vec<_>) =
            sources.iter().map(|source| source.read(&probes, &scene)).unzip();
        let advice = decider.decide(now - started, scene.fleet, scene.limits, &readings);

        if decider.awaits_confirmation() {
            ticks.reset_at(now + period / 2);
        }

        let (latest, findings) = &mut *shared.lock();
        let advice = advice.filter(|_| latest.fleet.replicas == scene.fleet.replicas);
        // A waking that no pass has acted on yet stands.
        let advice = advice
            .or(findings.advice.clone().filter(|_| latest.fleet.replicas == 0 && !latest.routers.is_empty()));
        let count = |advice: &Option<Decision>| advice.as_ref().map(|it| it.replicas);
        if count(&advice) != count(&findings.advice) || health != findings.health {
            waker.wake(scaler.clone());
        }
        let loads = readings
            .into_iter()
            .find_map(|reading| if let Reading::Pods(pods) = reading { Some(pods) } else { None });
        *findings = Findings { advice, health, loads: loads.unwrap_or_default() };
    }
}

/// Never ends.
async fn wake_for_held_requests(shared: &Mutex<(Arc<Scene>, Findings)>, waker: &Waker, scaler: &Key) {
    loop {
        let scene = shared.lock().0.clone();
        if scene.routers.is_empty() && scene.limits.min > 0 {
            return std::future::pending().await;
        }
        waker.leading().await;
        if let Some(count) = held::requests(&scene.routers).await {
            let (latest, findings) = &mut *shared.lock();
            if latest.fleet.replicas == 0 && findings.advice.is_none() {
                findings.advice =
                    Some(Decision { replicas: 1, why: format!("Router: {count} waiting for an engine") });
                waker.wake(scaler.clone());
            }
        }
        tokio::time::sleep(held::PERIOD).await;
    }
}

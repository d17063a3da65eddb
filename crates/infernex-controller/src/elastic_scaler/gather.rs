use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use slipway_api::ElasticScaler;
use slipway_engine::router;
use slipway_reconcile::{Context, Error, Key, Problem};
use slipway_scaling::decide::Fleet;
use slipway_scaling::limits::{Limits, Scheduled};
use slipway_scaling::policy::Policy;

use super::ScalerController;
use super::pod::{self, Pods};
use super::sampler::{Findings, Sampler, Scene};
use crate::workloads::{
    Claimant, Kind, MOST_SETS, Obstacle, Selector, Target, Timetable, Workload, existing,
};

const TARGET_REF: &str = "spec.targetRef";
const TIDAL_REF: &str = "spec.floor.tidalRef";
const MOST_ROUTERS: usize = 32;

pub(crate) struct Seen {
    /// Its name and its count, if it was found, whatever else is wrong.
    pub(super) target: Option<(String, u32)>,
    pub(super) situation: Result<Situation, Problem>,
}

/// A valid scaler, whose target is its own to resize.
pub(super) struct Situation {
    pub policy: Policy,
    pub workload: Workload,
    pub pods: Pods,
    /// With a valid schedule. A floor that is at fault does not stop the load from being followed.
    pub timetable: Option<Result<Arc<Timetable>, Problem>>,
    pub startup_seconds: Option<u32>,
    /// `None` with a StateTrigger.
    pub findings: Option<Findings>,
    pub superseded_autoscalers: Vec<(Key, String)>,
}

impl Situation {
    pub(super) fn scheduled(&self, now: Timestamp) -> Option<Scheduled> {
        let schedule = self.timetable.as_ref()?.as_ref().ok()?.schedule.as_ref().ok()?;
        Scheduled::at(schedule, now, self.policy.lead.seconds(self.startup_seconds))
    }

    /// While the floor is unknown, it may be anything up to the present count.
    pub(super) fn limits(&self, scheduled: Option<&Scheduled>) -> Limits {
        let unknown = matches!(self.timetable, Some(Err(_))).then_some(self.workload.part.replicas);
        self.policy.limits.above(scheduled.map(|it| it.replicas).or(unknown).unwrap_or(0))
    }
}

impl ScalerController {
    pub(super) async fn see(&self, scaler: &ElasticScaler, context: &Context) -> Result<Seen, Error> {
        let mut target = None;
        let situation = Obstacle::sort(self.situation(scaler, context, &mut target).await)?;
        if !situation.as_ref().is_ok_and(|situation| situation.findings.is_some()) {
            // Ends the sampler.
            context.remember(());
        }
        Ok(Seen { target, situation })
    }

    async fn situation(
        &self,
        scaler: &ElasticScaler,
        context: &Context,
        found: &mut Option<(String, u32)>,
    ) -> Result<Situation, Obstacle> {
        let home = context.key().namespace();
        let mut policy = Policy::of(scaler)?;
        let named = Target::new(&scaler.spec.target_ref, TARGET_REF, home)?;
        let (workload, timetable) = match policy.load {
            None => {
                let (target, timetable) = self.target_of_tidal(context, &named)?;
                (
                    self.workloads.find(context, "the Tidal's spec.targetRef", &target).await?,
                    Some(Ok(timetable)),
                )
            }
            Some(_) => {
                let floor = scaler.spec.floor.as_ref().map(|floor| {
                    let namespace =
                        floor.tidal_ref.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(home);
                    let tidal = Target {
                        kind: Kind::Tidal,
                        key: Key::new(namespace, &floor.tidal_ref.name),
                        role: None,
                    };
                    self.timetable(context, TIDAL_REF, &tidal)
                });
                (self.workloads.find(context, TARGET_REF, &named).await?, floor)
            }
        };
        *found = Some((workload.target.to_string(), workload.part.replicas));
        self.workloads.claim(context, Claimant::Scaler, &workload)?;
        if workload.part.field.as_ref().is_some_and(|field| field.contains("groupConfig"))
            && policy.limits.max > MOST_SETS
        {
            policy.limits = Limits { min: policy.limits.min.min(MOST_SETS), max: MOST_SETS };
            policy
                .ignored
                .push(format!("spec.maxReplicas above {MOST_SETS}, the most groups that there can be"));
        }

        let mut situation = Situation {
            pods: self.pods_of(context, &workload).await?,
            startup_seconds: scaler.status.as_ref().and_then(|status| status.startup_seconds),
            findings: None,
            superseded_autoscalers: self
                .workloads
                .superseded_autoscalers(context, &scaler.uid().unwrap_or_default()),
            policy,
            workload,
            timetable,
        };
        let (now, measured) = (Timestamp::now(), pod::startup_seconds(&situation.pods));
        // Pods that were started early and came up fast must not shorten the lead that is keeping them.
        let is_ahead = situation.scheduled(now).is_some_and(|it| it.is_ahead());
        situation.startup_seconds = if is_ahead {
            situation.startup_seconds.max(measured)
        } else {
            measured.or(situation.startup_seconds)
        };
        situation.findings = self.sample(context, &situation, now)?;
        Ok(situation)
    }

    fn target_of_tidal(
        &self,
        context: &Context,
        tidal: &Target,
    ) -> Result<(Target, Arc<Timetable>), Problem> {
        if tidal.kind != Kind::Tidal {
            let fix = "name the Tidal here, and the workload in the Tidal's own targetRef";
            return Err(Problem::new(
                "ValidationFailed",
                format!("{TARGET_REF} is {tidal}, but a StateTrigger follows a Tidal"),
                fix,
            ));
        }
        let timetable = self.timetable(context, TARGET_REF, tidal)?;
        let target = timetable.target.clone().map_err(|problem| in_tidal(tidal, &problem))?;
        // Whoever may edit the Tidal chooses the target.
        let allowed =
            self.workloads.reach.check_namespace(TARGET_REF, tidal.key.namespace(), target.key.namespace());
        allowed.map(|()| (target, timetable)).map_err(|problem| in_tidal(tidal, &problem))
    }

    fn timetable(&self, context: &Context, field: &str, tidal: &Target) -> Result<Arc<Timetable>, Problem> {
        self.workloads.reach.check_namespace(field, context.key().namespace(), tidal.key.namespace())?;
        let timetable = existing(self.workloads.tidals.get(context, &tidal.key), field, tidal)?;
        timetable.schedule.as_ref().map_err(|problem| in_tidal(tidal, problem))?;
        Ok(timetable)
    }

    async fn pods_of(&self, context: &Context, workload: &Workload) -> Result<Pods, Error> {
        let mut pods = Pods::new();
        for these in workload
            .part
            .pods
            .iter()
            .filter(|it| self.workloads.reach.allows(context.key().namespace(), &it.namespace))
        {
            // No workload means every pod.
            if !these.selector.is_empty() {
                pods.extend(self.pods.find(context, &these.namespace, &these.selector).await?);
            }
        }
        pods.sort_by(|one, other| one.0.cmp(&other.0));
        pods.dedup_by(|one, other| one.0 == other.0);
        Ok(pods)
    }

    fn routers_of(&self, context: &Context, workload: &Workload) -> Vec<SocketAddr> {
        let reachable = workload
            .part
            .pods
            .iter()
            .filter(|it| self.workloads.reach.allows(context.key().namespace(), &it.namespace));
        let routers = reachable.filter_map(|these| {
            let selector = Selector::parse(&these.selector)?;
            Some(self.routers.find(context, Some(&these.namespace), move |_, pod| {
                pod.routes_to.iter().any(|labels| selector.matches(labels))
            }))
        });
        let addresses = routers.flatten().map(|router| SocketAddr::new(router.view.ip, router::ADMIN_PORT));
        addresses.collect::<BTreeSet<_>>().into_iter().take(MOST_ROUTERS).collect()
    }

    /// Tells the scaler's sampler how things stand, starting a new one if its orders have changed.
    fn sample(
        &self,
        context: &Context,
        situation: &Situation,
        now: Timestamp,
    ) -> Result<Option<Findings>, Problem> {
        let Situation {
            policy: Policy { load: Some(policy), .. },
            workload: Workload { target, part, .. },
            pods,
            ..
        } = situation
        else {
            return Ok(None);
        };
        let reach = &self.workloads.reach;
        let ready_pods = pods.iter().filter(|(_, pod)| pod.ready).count() as u32;
        let scene = Scene {
            fleet: Fleet {
                replicas: part.replicas,
                // What has no selector is taken at its word.
                ready_pods: if part.pods.is_empty() { part.replicas } else { ready_pods },
                pods_per_replica: part.pods_per_replica,
            },
            limits: situation.limits(situation.scheduled(now).as_ref()),
            selectors: part
                .pods
                .iter()
                .filter(|it| reach.allows(context.key().namespace(), &it.namespace))
                .cloned()
                .collect(),
            pods: pods.clone(),
            routers: if part.replicas == 0 {
                self.routers_of(context, &situation.workload)
            } else {
                Vec::new()
            },
        };
        if let Some(sampler) = context.recall::<Sampler>().filter(|sampler| sampler.follows(policy, target)) {
            return Ok(Some(sampler.update(scene)));
        }
        context.remember(Sampler::start(policy, target, scene, reach, self.apis, context)?);
        Ok(Some(Findings::default()))
    }
}

fn in_tidal(tidal: &Target, problem: &Problem) -> Problem {
    Problem::new(problem.reason().to_owned(), format!("in {tidal}, {}", problem.evidence()), problem.fix())
}

//! What `slipway status` shows, as `-o json` has it. A figure that is not known is `null`, never 0.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use slipway_api::vllm_service::{CanaryPhase, ClusterStatus, RolloutStatus};

use super::pods::{Pod, Pods, Role};
use super::traffic::{Traffic, has_metrics};
use crate::cluster::text;
use crate::listing::Kind;
use crate::why::{Chain, NOT_OBSERVED};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub problems: Vec<Problem>,
    /// VLLMServices and stacks.
    pub services: Vec<Service>,
    pub gateways: Vec<Gateway>,
    pub scalers: Vec<Scaler>,
    pub nodes: Vec<Node>,
    /// What could not be read.
    pub notes: Vec<String>,
    /// Whether latency and errors are of the last minute, and not of each pod's whole life.
    #[serde(skip)]
    pub is_recent: bool,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Name {
    /// Set when several were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// `None` is a cluster that could not be read.
    pub kind: Option<Kind>,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Serialize)]
pub(super) struct Problem {
    #[serde(flatten)]
    pub of: Name,
    /// As in `slipway why`. On Karmada it may be a member cluster.
    pub part: String,
    pub reason: String,
    pub evidence: String,
    pub fix: Option<String>,
}

/// An object, and its `Ready` condition.
#[derive(Serialize)]
pub(super) struct Head {
    #[serde(flatten)]
    pub of: Name,
    pub ready: bool,
    pub reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Service {
    #[serde(flatten)]
    pub head: Head,
    pub replicas: Option<u64>,
    pub ready_replicas: Option<u64>,
    pub gpus: Option<u64>,
    /// The GPUs of ready replicas that have no request.
    pub idle_gpus: Option<u64>,
    /// The GPU-hours of the current pods, since each started.
    pub gpu_hours: Option<f64>,
    #[serde(flatten)]
    pub requests: Requests,
    pub rollout: Option<String>,
    pub clusters: Vec<ClusterStatus>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Gateway {
    #[serde(flatten)]
    pub head: Head,
    pub replicas: Option<u64>,
    pub ready_replicas: u64,
    pub models: Option<u64>,
    pub tenants: Option<u64>,
    #[serde(flatten)]
    pub requests: Requests,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Requests {
    pub running: Option<f64>,
    pub waiting: Option<f64>,
    pub first_token_p95_seconds: Option<f64>,
    pub answers: Option<f64>,
    pub errors: Option<f64>,
    /// Ready pods whose metrics are not in these figures.
    pub pods_unread: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scaler {
    #[serde(flatten)]
    pub head: Head,
    pub target: Option<String>,
    pub replicas: Option<u64>,
    pub desired_replicas: Option<u64>,
    /// An ElasticScaler's last decision, or a Tidal's next change.
    pub change: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Node {
    #[serde(flatten)]
    pub head: Head,
    pub model: Option<String>,
    pub gpus: Option<u64>,
    /// The GPUs that the services in this report hold.
    pub held_gpus: Option<u64>,
    pub repair: Option<String>,
}

/// What is known of one cluster beside its objects.
pub(super) struct Sources<'a> {
    pub context: Option<&'a str>,
    pub pods: &'a Pods,
    /// By pod uid.
    pub traffic: &'a HashMap<String, Traffic>,
}

impl Report {
    pub(super) fn new(is_recent: bool) -> Self {
        Self { is_recent, ..Self::default() }
    }

    pub(super) fn of(objects: &[(Kind, DynamicObject)], sources: &Sources<'_>, notes: Vec<String>) -> Self {
        let prefix = sources.context.map(|context| format!("{context}: ")).unwrap_or_default();
        let mut report =
            Self { notes: notes.iter().map(|note| format!("{prefix}{note}")).collect(), ..Self::default() };
        let mut held = HashMap::<&str, u64>::new();
        for pod in sources.pods.by_owner.values().flatten() {
            *held.entry(pod.node.as_deref().unwrap_or_default()).or_default() += u64::from(pod.gpus);
        }
        for &(kind, ref object) in objects {
            let (chain, data) = (Chain::of(&String::from(kind), object), &object.data);
            let head = Head::of(kind, object, sources.context);
            report.problems.extend(chain.broken_links().map(|link| Problem {
                of: head.of.clone(),
                part: link.name.clone(),
                reason: link.reason.clone(),
                evidence: link.evidence.clone(),
                fix: link.fix.clone(),
            }));
            let pods = sources.pods.of(&(kind, object.namespace().unwrap_or_default(), object.name_any()));
            match kind {
                Kind::Service | Kind::Stack => report.services.push(Service::of(head, data, pods, sources)),
                Kind::Gateway => report.gateways.push(Gateway::of(head, data, pods, sources)),
                Kind::Scaler | Kind::Tidal | Kind::Group => report.scalers.push(Scaler::of(head, kind, data)),
                Kind::Node => {
                    let held = sources.pods.are_all_known().then(|| *held.get(&*head.of.name).unwrap_or(&0));
                    report.nodes.push(Node::of(head, &data["status"], held));
                }
                // A policy gets no row, because its nodes have theirs.
                Kind::Policy => {}
            }
        }
        report
    }

    pub(super) fn append(&mut self, other: Self) {
        self.problems.extend(other.problems);
        self.services.extend(other.services);
        self.gateways.extend(other.gateways);
        self.scalers.extend(other.scalers);
        self.nodes.extend(other.nodes);
        self.notes.extend(other.notes);
    }

    /// Adds a cluster that could not be read. It is listed first, because all its objects are missing.
    pub(super) fn add_unread(&mut self, context: Option<String>, error: &anyhow::Error) {
        let problem = Problem {
            of: Name { context, ..Name::default() },
            part: "context".to_owned(),
            reason: "NotRead".to_owned(),
            evidence: format!("{error:#}"),
            fix: None,
        };
        self.problems.insert(0, problem);
    }
}

impl Head {
    fn of(kind: Kind, object: &DynamicObject, context: Option<&str>) -> Self {
        let status = &object.data["status"];
        let is_current = status["observedGeneration"].as_i64() == object.metadata.generation;
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let ready = conditions.find(|condition| is_current && condition["type"] == "Ready");
        let (namespace, name) = (object.namespace(), object.name_any());
        Self {
            of: Name { context: context.map(String::from), kind: Some(kind), namespace, name },
            ready: ready.is_some_and(|ready| ready["status"] == "True"),
            reason: ready.map_or(NOT_OBSERVED, |ready| text(&ready["reason"])).to_owned(),
        }
    }
}

impl Service {
    fn of(head: Head, object: &Value, pods: Option<&[Pod]>, sources: &Sources<'_>) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        let clusters = Vec::<ClusterStatus>::deserialize(&status["clusters"]).unwrap_or_default();
        // On Karmada, the pods are in the member clusters.
        let pods = pods.filter(|_| clusters.is_empty());
        let engines = |only_ready: bool| {
            let serving =
                pods?.iter().filter(|pod| pod.role != Role::Router && !pod.is_worker && !pod.is_leaving);
            Some(serving.filter(|pod| pod.is_ready || !only_ready).count() as u64)
        };
        let (replicas, ready_replicas) = match head.of.kind {
            Some(Kind::Stack) => (engines(false), engines(true)),
            _ if !clusters.is_empty() => (
                Some(clusters.iter().map(|it| u64::from(it.replicas)).sum()),
                Some(clusters.iter().map(|it| u64::from(it.ready_replicas)).sum()),
            ),
            _ => (
                if spec["suspend"] == true { Some(0) } else { wanted_replicas(object) },
                status["readyReplicas"].as_u64().or(Some(0)),
            ),
        };
        let hours = |pod: &Pod| {
            let age = pod.started.map_or(0.0, |time| Timestamp::now().duration_since(time).as_secs_f64());
            f64::from(pod.gpus) * age.max(0.0) / 3600.0
        };
        Self {
            head,
            replicas,
            ready_replicas,
            gpus: pods.map(|pods| gpus(pods.iter())),
            idle_gpus: pods.and_then(|pods| idle_gpus(pods, sources)),
            gpu_hours: pods
                .map(|pods| (pods.iter().map(hours).fold(0.0, |a, b| a + b) * 100.0).round() / 100.0),
            requests: Requests::of(pods.unwrap_or_default(), sources),
            rollout: canary(&status["rollout"]).or_else(|| update(pods?)),
            clusters,
        }
    }
}

/// The spec's count. If something else scales the workload, that count does not hold, so it is the count that exists.
fn wanted_replicas(object: &Value) -> Option<u64> {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let is_yielded = conditions.any(|condition| condition["type"] == "ReplicasYielded");
    object[if is_yielded { "status" } else { "spec" }]["replicas"].as_u64()
}

fn gpus<'a>(pods: impl Iterator<Item = &'a Pod>) -> u64 {
    pods.map(|pod| u64::from(pod.gpus)).sum()
}

/// `None` if there are ready engines, and none has said what it runs.
fn idle_gpus(pods: &[Pod], sources: &Sources<'_>) -> Option<u64> {
    let engines = Vec::from_iter(pods.iter().filter(|pod| pod.role != Role::Router && has_metrics(pod)));
    let loads = Vec::from_iter(engines.iter().filter_map(|pod| {
        let traffic = sources.traffic.get(&pod.uid)?;
        Some((&pod.replica, traffic.running? + traffic.waiting.unwrap_or(0.0)))
    }));
    let idle: HashSet<_> =
        loads.iter().filter(|(_, load)| *load == 0.0).map(|(replica, _)| *replica).collect();
    (engines.is_empty() || !loads.is_empty())
        .then(|| gpus(pods.iter().filter(|pod| idle.contains(&pod.replica))))
}

fn canary(rollout: &Value) -> Option<String> {
    let rollout = RolloutStatus::deserialize(rollout).ok()?;
    let what = if rollout.mirrored == Some(true) { "mirror" } else { "canary" };
    let step = rollout.step.zip(rollout.steps).map(|(step, steps)| format!(", step {step}/{steps}"));
    let share = format!("{what} {}%{}", rollout.percent.unwrap_or(0), step.unwrap_or_default());
    Some(match rollout.phase? {
        CanaryPhase::Promoted => return None,
        CanaryPhase::Starting => "canary starting".to_owned(),
        CanaryPhase::Paused => format!("{share}, paused"),
        CanaryPhase::Promoting => "canary passed, promoting".to_owned(),
        CanaryPhase::RolledBack => "canary rolled back".to_owned(),
        _ => share,
    })
}

/// How many engines have the template of their role's newest pod, unless all do.
fn update(pods: &[Pod]) -> Option<String> {
    let (mut updated, mut all) = (0, 0);
    for role in [Role::Engine, Role::Prefill] {
        let own = pods.iter().filter(|pod| pod.role == role && !pod.is_worker && !pod.is_canary);
        // If every pod is stopping, as after a suspend, nothing replaces the old ones.
        let Some(newest) = own.clone().filter(|pod| !pod.is_leaving).max_by_key(|pod| pod.created) else {
            continue;
        };
        updated += own.clone().filter(|pod| pod.revision == newest.revision).count();
        all += own.count();
    }
    (updated < all).then(|| format!("updating, {updated} new and {} old", all - updated))
}

impl Requests {
    fn of(pods: &[Pod], sources: &Sources<'_>) -> Self {
        let sum = |role| {
            Traffic::sum(
                pods.iter().filter(move |it| it.role == role).filter_map(|it| sources.traffic.get(&it.uid)),
            )
        };
        let (engines, prefill, routers) = (sum(Role::Engine), sum(Role::Prefill), sum(Role::Router));
        let behind = || engines.iter().chain(&prefill);
        // Routers see what clients see: the time spent waiting, and only the failures that no retry hid.
        let front = routers.as_ref().or(engines.as_ref());
        Self {
            running: behind()
                .filter_map(|it| it.running)
                .reduce(|a, b| a + b)
                .or_else(|| routers.as_ref().map(|it| it.running.unwrap_or(0.0))),
            waiting: behind().chain(&routers).filter_map(|it| it.waiting).reduce(|a, b| a + b),
            first_token_p95_seconds: front.and_then(|it| it.first_token_seconds(0.95)),
            answers: front.map(|it| it.answers),
            errors: front.map(|it| it.errors),
            pods_unread: pods
                .iter()
                .filter(|pod| has_metrics(pod) && !sources.traffic.contains_key(&pod.uid))
                .count(),
        }
    }
}

impl Gateway {
    fn of(head: Head, object: &Value, pods: Option<&[Pod]>, sources: &Sources<'_>) -> Self {
        let status = &object["status"];
        Self {
            head,
            replicas: wanted_replicas(object).or(status["replicas"].as_u64()),
            ready_replicas: status["readyReplicas"].as_u64().unwrap_or(0),
            models: status["models"].as_u64(),
            tenants: status["tenants"].as_u64(),
            requests: Requests::of(pods.unwrap_or_default(), sources),
        }
    }
}

impl Scaler {
    fn of(head: Head, kind: Kind, object: &Value) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        let named = |target: &Value| format!("{}/{}", text(&target["kind"]), text(&target["name"]));
        let members = spec["targetResources"].as_array().into_iter().flatten();
        let next = status["nextChangeReplicas"].as_u64().zip(status["nextChangeTime"].as_str());
        Self {
            head,
            target: Some(match kind {
                Kind::Group => Vec::from_iter(members.map(|it| named(&it["resourceRef"]))).join(","),
                _ => status["target"].as_str().map_or_else(|| named(&spec["targetRef"]), String::from),
            }),
            replicas: status["currentReplicas"].as_u64(),
            desired_replicas: status["desiredReplicas"].as_u64().or(status["lastDesiredReplicas"].as_u64()),
            change: next
                .map(|(count, time)| format!("to {count} at {time}"))
                .or(status["lastDecision"].as_str().map(String::from)),
        }
    }
}

impl Node {
    fn of(head: Head, status: &Value, held_gpus: Option<u64>) -> Self {
        let offered =
            status["resources"].as_object().into_iter().flatten().filter_map(|(_, count)| count.as_u64());
        let found = status["gpus"].as_array().map(|gpus| gpus.len() as u64);
        Self {
            head,
            model: status["gpus"][0]["name"].as_str().map(String::from),
            gpus: found.or(offered.max()),
            held_gpus,
            repair: status["repair"]["phase"].as_str().map(String::from),
        }
    }
}

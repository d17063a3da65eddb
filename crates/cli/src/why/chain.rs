//! An object's status, as a chain. A VLLMService's runs from its spec to its route.
//!
//! `status.problem` and `status.otherProblems` give the broken links, and the conditions give the others.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use slipway_api::problem::{StatusProblem, part};
use slipway_api::vllm_service::ClusterStatus;
use slipway_engine::failure::Reason;
use slipway_process::Problem;

use crate::output::printable;

/// The link of a cluster that could not be read.
const CONTEXT: &str = "context";
const NOT_READ: &str = "NotRead";
/// The reason of an object whose status is not of its current spec.
pub(crate) const NOT_OBSERVED: &str = "NotObserved";

/// The conditions that are shown as notes, whatever their status.
const NOTES: [&str; 9] = [
    "SmallDefaults",
    "PodDefaultsPending",
    "ReplicasYielded",
    "HubCacheReadOnly",
    "DeviceCountUnknown",
    "OverLimits",
    "EarlierEnginesKept",
    "PresetsUntrimmed",
    "FieldsIgnored",
];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Chain {
    /// Set when several were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    kind: String,
    namespace: String,
    name: String,
    ready: bool,
    url: Option<String>,
    first_broken: Option<String>,
    links: Vec<Link>,
    notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Link {
    pub name: String,
    state: LinkState,
    pub reason: String,
    pub evidence: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum LinkState {
    Ok,
    Waiting,
    Broken,
}

impl Link {
    fn new(name: &str, state: LinkState, evidence: &str) -> Self {
        Self { name: name.to_owned(), state, reason: String::new(), evidence: evidence.to_owned(), fix: None }
    }

    fn broken(name: &str, problem: &Problem) -> Self {
        Self {
            reason: problem.reason().to_owned(),
            fix: Some(problem.fix().to_owned()),
            ..Self::new(name, LinkState::Broken, problem.evidence())
        }
    }

    /// Its text is kept as it is, so that a control character in it is shown.
    fn stored(name: &str, problem: &StatusProblem) -> Self {
        // A GPU node's evidence begins with the link's name, which is printed anyway.
        let evidence = problem.evidence.strip_prefix(&format!("{name}: ")).unwrap_or(&problem.evidence);
        Self {
            reason: problem.reason.clone(),
            fix: Some(problem.fix.clone()),
            ..Self::new(name, LinkState::Broken, evidence)
        }
    }

    fn of(name: &str, condition: &Condition) -> Self {
        let state = if condition.status == "True" { LinkState::Ok } else { LinkState::Waiting };
        Self { reason: condition.reason.clone(), ..Self::new(name, state, &condition.message) }
    }
}

struct Status {
    conditions: Vec<Condition>,
    /// `status.problem` comes first.
    broken: Vec<Link>,
    clusters: Vec<ClusterStatus>,
}

impl Status {
    fn of(status: &Value) -> Self {
        let others = status["otherProblems"].as_array().into_iter().flatten();
        let problems = [&status["problem"]].into_iter().chain(others).flat_map(StatusProblem::deserialize);
        Self {
            conditions: Vec::deserialize(&status["conditions"]).unwrap_or_default(),
            clusters: Vec::deserialize(&status["clusters"]).unwrap_or_default(),
            broken: problems.map(|it| Link::stored(&it.part, &it)).collect(),
        }
    }

    fn condition(&self, condition_type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == condition_type)
    }

    fn problem(&self, name: &str) -> Option<Link> {
        self.broken.iter().find(|link| link.name == name).cloned()
    }

    fn link(&self, name: &str, condition_type: &str) -> Option<Link> {
        self.problem(name).or_else(|| Some(Link::of(name, self.condition(condition_type)?)))
    }

    fn links(mut self, kind: &str, ready: &Condition, components: &Value) -> Vec<Link> {
        // An older controller writes no `status.problem`. What its conditions say is shown whole.
        let is_untyped = self.broken.is_empty();
        if let Some(failure) = self.condition("EngineHealthy").filter(|it| is_untyped && it.status == "False")
        {
            let is_the_pods = kind == "VLLMService" && Reason::is_before_the_engine(&failure.reason);
            let link = Link::of(if is_the_pods { part::PODS } else { part::ENGINE }, failure);
            self.broken.push(Link { state: LinkState::Broken, ..link });
        }
        let mut links = match kind {
            _ if self.problem(part::CONTROLLER).is_some() => Vec::new(),
            "VLLMService" if !self.clusters.is_empty() => return self.cluster_links(),
            "VLLMService" => self.service_links(ready),
            "InferNexService" => self.stack_links(components),
            "ModelGateway" => self.gateway_links(),
            _ => Vec::from_iter(
                self.link(part::SPEC, "Validated")
                    .into_iter()
                    .chain(self.link(part::METRICS, "MetricsPipeline")),
            ),
        };
        let unplaced = self.broken.iter().filter(|broken| links.iter().all(|link| link.name != broken.name));
        links.extend(unplaced.cloned().collect::<Vec<_>>());
        // `Ready` covers any problem that has no link of its own.
        if links.iter().all(|link| link.state == LinkState::Ok) {
            links.extend(match kind {
                "VLLMService" => None,
                "ModelGateway" => (ready.status != "True").then(|| Link::of("gateway", ready)),
                "InferNexService" => (ready.status != "True").then(|| Link::of("stack", ready)),
                "GPUNodeReport" | "GPUReadinessPolicy" => Some(Link::of("gpus", ready)),
                _ => Some(Link::of(part::COUNT, ready)),
            });
        }
        if self.broken.is_empty() && self.condition("Stalled").is_some_and(|it| it.status == "True") {
            let waiting = links.iter_mut().filter(|link| link.state == LinkState::Waiting);
            if let Some(link) = waiting.min_by_key(|link| link.reason != ready.reason) {
                *link = Link { state: LinkState::Broken, ..Link::of(&link.name, ready) };
            }
        }
        links
    }

    fn service_links(&self, ready: &Condition) -> Vec<Link> {
        const SUMS: [&str; 3] = ["Ready", "Reconciling", "Stalled"];
        // A reason that no part has comes from the plan itself.
        let is_a_parts = ready.status == "True"
            || self.conditions.iter().any(|it| it.reason == ready.reason && !SUMS.contains(&&*it.type_));
        let spec = self.problem(part::SPEC).unwrap_or_else(|| match is_a_parts {
            true => Link::new(part::SPEC, LinkState::Ok, ""),
            false => Link::of(part::SPEC, ready),
        });
        let engine = self.link(part::ENGINE, "DeploymentReady");
        let has_failed = self.condition("EngineHealthy").is_some_and(|it| it.status != "True");
        let (pods, engine) = match (self.problem(part::PODS), self.problem(part::ENGINE)) {
            (pods @ Some(_), None) => {
                (pods, Some(Link::new(part::ENGINE, LinkState::Waiting, "waits for its pod")))
            }
            (None, Some(_)) if has_failed => (Some(Link::new(part::PODS, LinkState::Ok, "")), engine),
            (pods, _) => (pods, engine),
        };
        let mut storage = self.link(part::STORAGE, "StorageReady");
        // A PVC that waits for its first pod is not the cause when that pod has no node.
        let blames_pods = self
            .broken
            .first()
            .is_some_and(|it| [part::PODS, part::ENGINE, part::PREFILL].contains(&&*it.name));
        if let Some(claim) = storage.as_mut().filter(|claim| blames_pods && claim.reason == "PVCNotBound") {
            (claim.state, claim.fix) = (LinkState::Waiting, None);
        }
        let others = [
            (part::ADAPTERS, "AdaptersReady"),
            (part::PREFILL, "PrefillReady"),
            (part::ROUTER, "RouterReady"),
            (part::CANARY, "CanaryPassed"),
            (part::ROUTE, "RouteReady"),
            (part::MONITORING, "MonitoringReady"),
        ];
        let others = others.map(|(name, condition_type)| self.link(name, condition_type));
        [Some(spec), storage, pods, engine].into_iter().chain(others).flatten().collect()
    }

    /// On Karmada's API server there is a link for each member cluster.
    fn cluster_links(&self) -> Vec<Link> {
        let of_cluster = |cluster: &ClusterStatus| {
            let counts = format!("{}/{}", cluster.ready_replicas, cluster.replicas);
            match &cluster.problem {
                Some(it) => {
                    let evidence = format!("{} ({counts} ready)", it.evidence);
                    Link { evidence, ..Link::stored(&cluster.name, it) }
                }
                None if cluster.ready => Link::new(&cluster.name, LinkState::Ok, &cluster.message),
                None => Link::new(
                    &cluster.name,
                    LinkState::Waiting,
                    &format!("{} ({counts} ready)", cluster.message),
                ),
            }
        };
        let is_a_clusters = |link: &Link| {
            self.clusters.iter().any(|it| it.problem.as_ref().is_some_and(|it| it.evidence == link.evidence))
        };
        let spec = self.problem(part::SPEC).filter(|link| !is_a_clusters(link));
        let spec = spec.unwrap_or_else(|| Link::new(part::SPEC, LinkState::Ok, ""));
        [spec].into_iter().chain(self.clusters.iter().map(of_cluster)).collect()
    }

    fn gateway_links(&self) -> Vec<Link> {
        let parts = [
            (part::ROUTER, "RouterReady"),
            (part::CONFIG, "ConfigApplied"),
            (part::BACKENDS, "BackendsReady"),
            (part::TENANTS, "TenantsReady"),
            (part::STORE, "StoreReady"),
            (part::ROUTE, "RouteReady"),
            (part::MONITORING, "MonitoringReady"),
        ];
        let spec = self.problem(part::SPEC).unwrap_or_else(|| Link::new(part::SPEC, LinkState::Ok, ""));
        [spec]
            .into_iter()
            .chain(parts.into_iter().filter_map(|(name, condition_type)| self.link(name, condition_type)))
            .collect()
    }

    fn stack_links(&self, components: &Value) -> Vec<Link> {
        let parts = [
            (part::ENGINE, "inferenceEngine"),
            (part::PROXY, "proxyServer"),
            (part::ROUTER, "hermesRouter"),
            (part::INDEXER, "cacheIndexer"),
            (part::MOONCAKE, "mooncake"),
            ("scalers", "pdOrchestrator"),
            (part::EAGLE_EYE, "eagleEye"),
        ];
        let parts = parts.map(|(name, field)| {
            let state =
                if components[field]["ready"].as_bool()? { LinkState::Ok } else { LinkState::Waiting };
            let message = components[field]["message"].as_str().unwrap_or_default();
            Some(self.problem(name).unwrap_or_else(|| Link::new(name, state, message)))
        });
        let (spec, route) =
            (self.link(part::SPEC, "SpecValidated"), self.link(part::ROUTE, "GatewayRoutingReady"));
        [spec].into_iter().chain(parts).chain([route]).flatten().collect()
    }
}

impl Chain {
    pub(crate) fn of(kind: &str, object: &DynamicObject) -> Self {
        let stored = &object.data["status"];
        let status = Status::of(stored);
        let autoscaler = status.condition("AutoScalingActive").filter(|it| it.status != "True");
        let notes = NOTES.into_iter().filter_map(|note| status.condition(note)).chain(autoscaler);
        let decision = stored["lastDecision"].as_str().zip(stored["lastScaleTime"].as_str());
        let decision = decision.map(|(decision, time)| format!("at {time} it {decision}"));
        // A gateway's links show only the first fault of each part.
        let faults = Vec::<StatusProblem>::deserialize(&stored["faults"]).unwrap_or_default();
        let unshown = faults
            .iter()
            .filter(|fault| status.broken.iter().all(|link| !link.evidence.starts_with(&fault.evidence)));
        let faults = unshown.map(|fault| format!("{}: {}; fix: {}", fault.reason, fault.evidence, fault.fix));
        let notes = notes.map(|condition| condition.message.clone()).chain(decision).chain(faults).collect();
        let is_current = stored["observedGeneration"].as_i64() == object.metadata.generation;
        let ready = status.condition("Ready").filter(|_| is_current).cloned();
        let links = match &ready {
            Some(ready) => status.links(kind, ready, &stored["components"]),
            None => {
                let evidence = "no Slipway controller has acted on the current spec";
                let fix = "if this lasts, check that the controller runs (kubectl -n slipway-system get pods) and watches this namespace";
                vec![Link::broken(part::CONTROLLER, &Problem::new(NOT_OBSERVED, evidence, fix))]
            }
        };
        Self {
            context: None,
            kind: kind.to_owned(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            ready: ready.is_some_and(|ready| ready.status == "True"),
            url: stored["url"].as_str().map(String::from),
            first_broken: links
                .iter()
                .find(|link| link.state == LinkState::Broken)
                .map(|link| link.name.clone()),
            links,
            notes,
        }
    }

    /// The chain for a context in which the object could not be read.
    pub(super) fn unread(kind: &str, name: &str, error: &str) -> Self {
        Self {
            context: None,
            kind: kind.to_owned(),
            namespace: String::new(),
            name: name.to_owned(),
            ready: false,
            url: None,
            first_broken: Some(CONTEXT.to_owned()),
            links: vec![Link { reason: NOT_READ.to_owned(), ..Link::new(CONTEXT, LinkState::Broken, error) }],
            notes: Vec::new(),
        }
    }

    pub(super) fn in_context(self, context: Option<&str>) -> Self {
        Self { context: context.map(String::from), ..self }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.ready
    }

    pub(crate) fn broken_links(&self) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(|link| link.state == LinkState::Broken)
    }

    /// Adds a broken link for a problem that is not in the status.
    pub(super) fn add_broken(&mut self, name: &str, problem: &Problem) {
        self.first_broken.get_or_insert_with(|| name.to_owned());
        self.links.push(Link::broken(name, problem));
    }

    /// Whether the scheduler has found no node for some of its pods.
    pub(super) fn waits_for_a_node(&self) -> bool {
        self.links.iter().any(is_unschedulable)
    }

    /// Adds the broken nodes that could hold its pods, after the last part that waits for one.
    pub(super) fn follow_to(&mut self, nodes: &[Problem]) {
        let Some(last) = self.links.iter().rposition(is_unschedulable).filter(|_| !nodes.is_empty()) else {
            return;
        };
        for link in self.links.iter_mut().filter(|link| is_unschedulable(link)) {
            // A toleration would only put the model on a broken node.
            link.fix = Some("fix a node below; if the pod still waits, run this again".to_owned());
        }
        self.links.splice(last + 1..last + 1, nodes.iter().map(|problem| Link::broken("node", problem)));
    }
}

fn is_unschedulable(link: &Link) -> bool {
    [part::PODS, part::PREFILL].contains(&&*link.name) && link.reason == Reason::Unschedulable.name()
}

impl fmt::Display for Chain {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Whoever can write a status must not be able to write to this terminal.
        let plain = printable;
        let summary = match (&self.url, self.ready) {
            (Some(url), true) => format!("is ready at {}", plain(url)),
            (_, ready) => (if ready { "is ready" } else { "is not ready" }).to_owned(),
        };
        self.context.iter().try_for_each(|context| write!(out, "{context}: "))?;
        match self.links.iter().any(|link| link.reason == NOT_READ) {
            true => writeln!(out, "cannot be read")?,
            false if self.namespace.is_empty() => {
                writeln!(out, "{}/{} {summary}", self.kind.to_lowercase(), self.name)?
            }
            false => {
                writeln!(out, "{}/{} in {} {summary}", self.kind.to_lowercase(), self.name, self.namespace)?
            }
        }
        for (index, link) in self.links.iter().enumerate() {
            let (branch, trunk) =
                if index + 1 == self.links.len() { ("└─", "  ") } else { ("├─", "│ ") };
            let (mark, reason) = match link.state {
                LinkState::Ok => ('✓', String::new()),
                LinkState::Waiting => ('·', String::new()),
                LinkState::Broken => ('✗', format!("{}: ", plain(&link.reason))),
            };
            writeln!(
                out,
                "{}",
                format!("{branch} {mark} {:<10} {reason}{}", plain(&link.name), plain(&link.evidence))
                    .trim_end()
            )?;
            if let Some(fix) = &link.fix {
                writeln!(out, "{trunk}   {:<11}fix: {}", "", plain(fix))?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "note: {}", plain(note)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each condition is `Type Status Reason`.
    fn chain(kind: &str, conditions: &[&str], mut status: Value) -> Chain {
        let condition = |text: &&str| {
            let words: Vec<_> = text.split(' ').collect();
            let message = format!("{} says. Fix: something.", words[0]);
            json!({ "type": words[0], "status": words[1], "reason": words[2], "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z" })
        };
        status["conditions"] = conditions.iter().map(condition).collect();
        Chain::of(
            kind,
            &serde_json::from_value(json!({ "metadata": { "name": "a" }, "status": status })).unwrap(),
        )
    }

    fn problem(part: &str, reason: &str) -> Value {
        json!({ "part": part, "reason": reason, "evidence": "seen", "fix": "do" })
    }

    fn outline(chain: &Chain) -> String {
        let links = chain.links.iter().map(|link| match link.state {
            LinkState::Ok => link.name.clone(),
            LinkState::Waiting => format!("{}?", link.name),
            LinkState::Broken => format!("{}:{}", link.name, link.reason),
        });
        links.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_broken_part_comes_from_the_typed_status_even_one_that_this_release_does_not_know() {
        let conditions = [
            "Ready False Unschedulable",
            "StorageReady False PVCNotBound",
            "EngineHealthy False Unschedulable",
        ];
        let others =
            [problem("storage", "PVCNotBound"), problem("route", "HostTaken"), problem("new", "Odd")];
        let chain = chain(
            "VLLMService",
            &conditions,
            json!({ "problem": problem("pods", "Unschedulable"), "otherProblems": others }),
        );
        assert_eq!(outline(&chain), "spec storage? pods:Unschedulable engine? route:HostTaken new:Odd");
        assert_eq!(
            (chain.first_broken.as_deref(), chain.links[2].fix.as_deref()),
            (Some("pods"), Some("do"))
        );
    }

    #[test]
    fn prefill_pods_with_no_node_lead_to_the_broken_nodes_and_leave_decode_alone() {
        let conditions = [
            "Ready False Unschedulable",
            "EngineHealthy False Unschedulable",
            "DeploymentReady True Up",
            "RouterReady True Up",
        ];
        let mut chain =
            chain("VLLMService", &conditions, json!({ "problem": problem("prefill", "Unschedulable") }));
        assert!(chain.waits_for_a_node());
        chain.follow_to(&[Problem::new("SmiFailed", "seen", "reboot")]);
        assert_eq!(outline(&chain), "spec engine prefill:Unschedulable node:SmiFailed router");
    }

    #[test]
    fn an_older_controllers_message_is_shown_whole() {
        let cases: [(_, &[_], _); 5] = [
            (
                "VLLMService",
                &["Ready False InvalidSpec", "Stalled True InvalidSpec", "DeploymentReady False Absent"],
                "spec:InvalidSpec engine?",
            ),
            (
                "VLLMService",
                &[
                    "Ready False HostTaken",
                    "Stalled True HostTaken",
                    "DeploymentReady False Slow",
                    "RouteReady False HostTaken",
                ],
                "spec engine? route:HostTaken",
            ),
            (
                "VLLMService",
                &["Ready False Evicted", "EngineHealthy False Evicted"],
                "spec pods:Evicted engine?",
            ),
            (
                "ElasticScaler",
                &["Ready False TargetTaken", "Stalled True TargetTaken", "Validated False ValidationFailed"],
                "spec:TargetTaken",
            ),
            ("Tidal", &["Ready False BadRule", "Stalled True BadRule"], "count:BadRule"),
        ];
        for (kind, conditions, expected) in cases {
            let chain = chain(kind, conditions, json!({}));
            assert_eq!(outline(&chain), expected);
            let broken = chain.links.iter().find(|link| link.state == LinkState::Broken).unwrap();
            assert!(broken.evidence.ends_with("says. Fix: something.") && broken.fix.is_none(), "{broken:?}");
        }
    }
}

//! One served model on simulated engines, whichever kind and shape it has.

use std::fmt;
use std::time::Duration;

use anyhow::ensure;
use slipway_e2e::wait_up_to;

use super::watched::Watched;
use super::*;

/// Four replicas may each wait for a node, drain and start, one after another. On two busy cores each takes a minute.
const WAIT_TIMEOUT: Duration = Duration::from_secs(600);
/// Marks a prefill engine's arguments.
const PREFILL_FLAG: &str = "--seed=7";
/// What a broken engine prints.
pub(super) const BROKEN: &str = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Service,
    Stack,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape {
    pub nodes: usize,
    pub has_prefill: bool,
}

pub(super) const ONE_NODE: Shape = Shape { nodes: 1, has_prefill: false };
pub(super) const NODES: Shape = Shape { nodes: 2, has_prefill: false };
pub(super) const PREFILL: Shape = Shape { nodes: 1, has_prefill: true };
pub(super) const BOTH: Shape = Shape { nodes: 2, has_prefill: true };

impl Shape {
    pub(super) fn roles(self) -> usize {
        1 + usize::from(self.has_prefill)
    }

    /// For one replica of each role. Each pod takes one GPU.
    pub(super) fn pods(self) -> usize {
        self.nodes * self.roles()
    }

    /// Round the four shapes, so that nodes and prefill are each added once and removed once.
    pub(super) fn next(self) -> Self {
        match self {
            ONE_NODE => NODES,
            NODES => BOTH,
            BOTH => PREFILL,
            _ => ONE_NODE,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match (self.nodes > 1, self.has_prefill) {
            (false, false) => "one-node",
            (true, false) => "nodes",
            (false, true) => "prefill",
            (true, true) => "both",
        })
    }
}

/// What a user asks for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spec {
    pub shape: Shape,
    /// The image's tag.
    pub version: u32,
    pub replicas: usize,
    /// The engine's last rank fails as it starts.
    pub is_broken: bool,
}

impl Spec {
    pub(super) fn of(shape: Shape) -> Self {
        Self { shape, version: 1, replicas: 1, is_broken: false }
    }

    pub(super) fn updated(self) -> Self {
        Self { version: self.version + 1, ..self }
    }

    pub(super) fn broken(self) -> Self {
        Self { is_broken: true, ..self.updated() }
    }

    fn image(self) -> String {
        format!("simulator:{}", self.version)
    }

    fn env(self) -> Value {
        let rank = (self.shape.nodes - 1).to_string();
        let all = [("SIM_TOKEN_MS", "100"), ("SIM_FAIL", BROKEN), ("SIM_FAIL_RANK", &rank)];
        env(&all[..if self.is_broken { 3 } else { 1 }])
    }

    fn as_service(self) -> Value {
        let prefill = json!({ "extraArgs": [PREFILL_FLAG], "replicas": self.replicas });
        json!({
            "image": self.image(),
            "env": self.env(),
            "resources": gpus(1),
            "replicas": self.replicas,
            "nodes": (self.shape.nodes > 1).then_some(self.shape.nodes),
            "prefill": self.shape.has_prefill.then_some(prefill),
        })
    }

    fn as_stack(self, pool: &str) -> Value {
        let is_group = self.shape.nodes > 1;
        let template = |flags: &[&str]| {
            let ranks = [
                "--nnodes=$(LWS_GROUP_SIZE)",
                "--node-rank=$(LWS_WORKER_INDEX)",
                "--master-addr=$(LWS_LEADER_ADDRESS)",
            ];
            let arguments = [flags, if is_group { &ranks } else { &[] }].concat();
            let container = json!({
                "name": "main", "image": self.image(), "env": self.env(), "resources": gpus(1),
                "command": ["vllm", "serve", "chat", "--host", "0.0.0.0"], "args": arguments,
                "ports": [{ "name": "http", "containerPort": 8000 }],
            });
            json!({ "spec": { "containers": [container], "nodeSelector": { "pool": pool } } })
        };
        let role = |flags: &[&str]| {
            json!({
                // A single replica's count is left to scalers, as it is by default.
                "replicas": (self.replicas > 1).then_some(self.replicas),
                "dataParallelSize": self.shape.nodes,
                "template": template(flags),
                "worker": is_group.then(|| template(&[flags, &["--headless"]].concat())),
            })
        };
        let mut engine = role(&[]);
        engine["prefill"] = self.shape.has_prefill.then(|| role(&[PREFILL_FLAG])).into();
        let off = json!({ "enabled": false });
        json!({ "engine": engine, "components": { "cacheIndexer": off, "mooncake": off } })
    }
}

pub(super) struct Model {
    pub tenant: Tenant,
    pub kind: Kind,
    pub pods: Watched,
    pub services: Watched,
}

/// Its pods would take CPU from the rows that follow.
impl Drop for Model {
    fn drop(&mut self) {
        _ = self.tenant.lab.request(http::Method::DELETE, &self.tenant.path(self.plural(), NAME), None);
    }
}

impl Model {
    /// Has `gpus` nodes of one GPU each, and serves when this returns.
    pub(super) fn serve(kind: Kind, spec: Spec, gpus: usize) -> Self {
        let tenant = (0..gpus).fold(Tenant::within(&SHARED.0), |tenant, _| tenant.with_node("1"));
        match kind {
            Kind::Service => tenant.declare(spec.as_service()),
            Kind::Stack => {
                drop(tenant.add(STACKS, "InferNexService", NAME.into(), spec.as_stack(&tenant.namespace)))
            }
        }
        let [pods, services] = ["Pod", "Service"].map(|kind| Watched::new(&tenant, kind));
        let model = Self { tenant, kind, pods, services };
        model.until_serving(spec);
        model
    }

    fn plural(&self) -> &'static str {
        if self.kind == Kind::Service { SERVICES } else { STACKS }
    }

    pub(super) fn change(&self, spec: Spec) {
        self.edit(match self.kind {
            Kind::Service => spec.as_service(),
            Kind::Stack => spec.as_stack(&self.tenant.namespace),
        });
    }

    pub(super) fn edit(&self, spec: Value) {
        self.tenant.patch(self.plural(), NAME, json!({ "spec": spec }));
    }

    /// Those that are being deleted too.
    pub(super) fn engines(&self) -> Vec<Arc<Value>> {
        self.pods.all().into_iter().filter(|pod| is_engine(pod)).collect()
    }

    /// Waits until the status is that of the present spec, and `holds`.
    #[track_caller]
    pub(super) fn until_status(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let attempt = || {
            let mut object = self.tenant.get(self.plural(), NAME);
            let status = object["status"].take();
            ensure!(
                status["observedGeneration"] == object["metadata"]["generation"] && holds(&status),
                "{status}"
            );
            Ok(status)
        };
        wait_up_to(WAIT_TIMEOUT, "the status", attempt).unwrap()
    }

    /// Waits until `status.problem` has these words, and a fix.
    #[track_caller]
    pub(super) fn until_problem(&self, words: &[&str]) -> Value {
        let says_so = |status: &Value| {
            let problem = &status["problem"];
            words.iter().all(|word| problem.to_string().contains(word)) && !text(&problem["fix"]).is_empty()
        };
        self.until_status(says_so)["problem"].take()
    }

    /// Waits until the only engines are ready ones of `spec`.
    #[track_caller]
    pub(super) fn until_engines(&self, spec: Spec) {
        let attempt = || {
            let pods = self.engines();
            let count = |holds: fn(&Value) -> bool| pods.iter().filter(|pod| holds(pod)).count();
            let roles = spec.shape.roles() * spec.replicas;
            ensure!(
                pods.iter().all(|pod| is_serving(pod) && image(pod) == spec.image())
                    && (pods.len(), count(is_worker))
                        == (roles * spec.shape.nodes, roles * (spec.shape.nodes - 1))
                    && count(is_prefill) == (roles - spec.replicas) * spec.shape.nodes,
                "not yet"
            );
            Ok(())
        };
        let result = wait_up_to(WAIT_TIMEOUT, &format!("the engines of {spec:?}"), attempt);
        result.unwrap_or_else(|error| panic!("{error}\n{}", self.describe()));
    }

    #[track_caller]
    pub(super) fn until_serving(&self, spec: Spec) {
        self.until_engines(spec);
        self.until_status(|status| {
            condition(status, "Ready")["status"] == "True" && status["problem"].is_null()
        });
    }

    fn describe(&self) -> String {
        let line = |pod: &Value| {
            let (name, state) =
                (text(&pod["metadata"]["name"]), &pod["status"]["containerStatuses"][0]["state"]);
            format!("{name} {} deleted={} {state}\n", image(pod), pod["metadata"]["deletionTimestamp"])
        };
        let status = self.tenant.get(self.plural(), NAME)["status"].take();
        let pods: String = self.tenant.list("pods").iter().map(line).collect();
        let mut events = self.tenant.list("events");
        events.retain(|it| it["involvedObject"]["kind"] != "Pod");
        events.sort_by_key(|it| text(&it["metadata"]["creationTimestamp"]));
        let event = |it: &Value| format!("{} {}\n", it["metadata"]["creationTimestamp"], it["message"]);
        let events: String = events[events.len().saturating_sub(16)..].iter().map(event).collect();
        format!("{pods}{events}{}", condition(&status, "Ready")["message"])
    }
}

pub(super) fn is_engine(pod: &Value) -> bool {
    image(pod).starts_with("simulator")
}

pub(super) fn is_prefill(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["args"].as_array().is_some_and(|words| words.contains(&PREFILL_FLAG.into()))
}

pub(super) fn is_serving(pod: &Value) -> bool {
    is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null()
}

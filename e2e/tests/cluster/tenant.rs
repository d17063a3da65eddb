//! What every test starts from: a namespace and a node of its own, in the shared lab or another.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};
use slipway_e2e::http::Endpoint;
use slipway_e2e::node::{Image, NodeSpec};
use slipway_e2e::workspace::{self, Profile};
use slipway_e2e::{Controller, Lab, Operator, Options, real_model, wait_for};

/// The VLLMService that most tests have one of.
pub(crate) const NAME: &str = "model";
pub(crate) const SERVICES: &str = "vllmservices";

/// Another project's real CRDs. If they are absent, the test is reported as skipped.
pub(crate) fn real_crds(project: &str) -> Option<PathBuf> {
    slipway_testing::input(&format!("crds/{project}"))
}

pub(crate) fn stand_in_crds(project: &str) -> PathBuf {
    workspace::root().join(format!("e2e/fixtures/stand-in-crds/{project}.yaml"))
}

pub(crate) fn crds_of(project: &str) -> PathBuf {
    slipway_testing::find_input(&format!("crds/{project}")).unwrap_or_else(|| {
        slipway_testing::skip(&format!(
            "the input crds/{project} is absent, so every test in its lab has stand-ins"
        ));
        stand_in_crds(project)
    })
}

pub(crate) fn optional_crds() -> Vec<PathBuf> {
    ["gateway-api", "prometheus-operator"].map(crds_of).into()
}

/// A lab with no controller yet.
pub(crate) fn lab(options: Options) -> Arc<Lab> {
    let workloads = options.workloads;
    let lab = Lab::start(options).unwrap();
    if workloads {
        lab.add_image("inert", Image::Inert).unwrap();
        lab.add_image("vllm/vllm-openai", Image::Inert).unwrap();
        lab.add_image("silent", Image::Silent).unwrap();
        lab.add_image("slipway-router", Image::router().unwrap()).unwrap();
        lab.add_image("simulator", Image::simulator(lab.folder().join("simulator")).unwrap()).unwrap();
    }
    Arc::new(lab)
}

pub(crate) fn operator(lab: &Lab) -> Operator {
    Operator::new(lab, "vllm-controller", Profile::Debug).unwrap()
}

/// Short enough to test, and longer than any pause of a healthy simulator.
pub(crate) const STALL_TIMEOUT: &str = "--stall-timeout=20";

static SHARED: LazyLock<(Arc<Lab>, Controller)> = LazyLock::new(|| {
    let lab = lab(Options { crds: [optional_crds(), vec![crds_of("lws")]].concat(), ..Options::default() });
    let controller = operator(&lab).with_arguments(&[STALL_TIMEOUT]).start().unwrap();
    (lab, controller)
});

pub(crate) fn shared_controller() -> &'static Controller {
    &SHARED.1
}

pub(crate) struct Tenant {
    pub lab: Arc<Lab>,
    pub namespace: String,
}

impl Tenant {
    /// In the shared lab, with a node that has one GPU.
    pub(crate) fn new() -> Self {
        Self::in_the_shared_lab().with_node("1")
    }

    pub(crate) fn in_the_shared_lab() -> Self {
        Self::within(&SHARED.0)
    }

    pub(crate) fn within(lab: &Arc<Lab>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self::called(lab, &format!("tenant-{}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    pub(crate) fn called(lab: &Arc<Lab>, namespace: &str) -> Self {
        let namespace = namespace.to_owned();
        lab.request(Method::POST, "/api/v1/namespaces", Some(&json!({ "metadata": { "name": namespace } })))
            .unwrap();
        let tenant = Self { lab: lab.clone(), namespace };
        // Pods are refused until it exists; the controller manager may get there first.
        _ = lab.request(
            Method::POST,
            &tenant.path("serviceaccounts", ""),
            Some(&json!({ "metadata": { "name": "default" } })),
        );
        tenant
    }

    /// Adds a node with this many GPUs, which only this tenant's pods select.
    pub(crate) fn with_node(self, gpus: &str) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let node = NodeSpec::new(&format!("node-{}", NEXT.fetch_add(1, Ordering::Relaxed)));
        self.lab.add_node(node.label("pool", &self.namespace).resource("nvidia.com/gpu", gpus)).unwrap();
        self
    }

    pub(crate) fn path(&self, plural: &str, name: &str) -> String {
        let api = match plural {
            "vllmservices" | "modelgateways" | "businessapps" => "apis/aiinfra.example.com/v1alpha1",
            "daemonsets" | "deployments" | "replicasets" | "statefulsets" | "controllerrevisions" => {
                "apis/apps/v1"
            }
            "tidals" => "apis/tidal.io/v1alpha1",
            "elasticscalers" => "apis/elasticscaler.io/v1alpha1",
            "resourcescalinggroups" => "apis/autoscaling.openfuyao.com/v1alpha1",
            "leaderworkersets" => "apis/leaderworkerset.x-k8s.io/v1",
            "rolebasedgroups" | "rolebasedgroupscalingadapters" => "apis/workloads.x-k8s.io/v1alpha2",
            "infernexservices" | "infernexserviceconfigs" => "apis/infernex.infernex.io/v1alpha1",
            "llminferenceservices" | "llminferenceserviceconfigs" => "apis/serving.kserve.io/v1alpha2",
            "inferencepools" => "apis/inference.networking.k8s.io/v1",
            "envoyproxies" => "apis/gateway.envoyproxy.io/v1alpha1",
            "roles" | "rolebindings" => "apis/rbac.authorization.k8s.io/v1",
            "podgroups" => "apis/scheduling.volcano.sh/v1beta1",
            "localqueues" | "workloads" => "apis/kueue.x-k8s.io/v1beta2",
            "widgets" => "apis/example.com/v1",
            "gateways" | "httproutes" => "apis/gateway.networking.k8s.io/v1",
            "servicemonitors" | "prometheusrules" => "apis/monitoring.coreos.com/v1",
            "horizontalpodautoscalers" => "apis/autoscaling/v2",
            "networkpolicies" => "apis/networking.k8s.io/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            _ => "api/v1",
        };
        format!("/{api}/namespaces/{}/{plural}/{name}", self.namespace).trim_end_matches('/').to_owned()
    }

    /// A small VLLMService, with `spec` laid over its own.
    pub(crate) fn manifest(&self, name: &str, spec: Value) -> Value {
        let mut manifest = json!({
            "apiVersion": "aiinfra.example.com/v1alpha1",
            "kind": "VLLMService",
            "metadata": { "name": name, "namespace": self.namespace },
            "spec": { "image": "inert:1", "modelPath": "org/model", "modelName": "chat", "resources": {}, "nodeSelector": { "pool": self.namespace } },
        });
        manifest["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        manifest
    }

    /// Creates the service, and does not wait.
    pub(crate) fn declare(&self, spec: Value) {
        self.create(SERVICES, self.manifest(NAME, spec));
    }

    /// Creates the service, waits until it is ready, and gives its pods' names.
    pub(crate) fn serve(&self, spec: Value) -> Vec<String> {
        self.declare(spec);
        self.expect("Serving");
        self.pod_names()
    }

    pub(crate) fn edit(&self, spec: Value) {
        self.patch(SERVICES, NAME, json!({ "spec": spec }));
    }

    pub(crate) fn create(&self, plural: &str, object: Value) -> Value {
        serde_json::from_str(&self.lab.request(Method::POST, &self.path(plural, ""), Some(&object)).unwrap())
            .unwrap()
    }

    pub(crate) fn add(&self, plural: &str, kind: &str, metadata: Value, spec: Value) -> Value {
        let path = self.path(plural, "");
        let version = path
            .split("/namespaces/")
            .next()
            .unwrap()
            .trim_start_matches("/apis/")
            .trim_start_matches("/api/");
        let metadata = if metadata.is_string() { json!({ "name": metadata }) } else { metadata };
        self.create(
            plural,
            json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec }),
        )
    }

    #[track_caller]
    pub(crate) fn until_size(&self, plural: &str, name: &str, replicas: u32) {
        self.until(plural, name, |object| object["spec"]["replicas"] == replicas);
    }

    /// Waits until `Ready` has this reason and these words, and gives the status.
    #[track_caller]
    pub(crate) fn says(&self, plural: &str, name: &str, reason: &str, words: &[&str]) -> Value {
        let holds = |object: &Value| {
            let ready = condition(&object["status"], "Ready");
            ready["observedGeneration"] == object["metadata"]["generation"]
                && ready["reason"] == reason
                && words.iter().all(|word| text(&ready["message"]).contains(word))
        };
        self.until(plural, name, holds)["status"].take()
    }

    pub(crate) fn patch(&self, plural: &str, name: &str, patch: Value) {
        self.lab.request(Method::PATCH, &self.path(plural, name), Some(&patch)).unwrap();
    }

    pub(crate) fn delete(&self, plural: &str, name: &str) {
        self.lab.request(Method::DELETE, &self.path(plural, name), None).unwrap();
    }

    pub(crate) fn get(&self, plural: &str, name: &str) -> Value {
        self.lab.get(&self.path(plural, name)).unwrap()
    }

    pub(crate) fn list(&self, plural: &str) -> Vec<Value> {
        self.get(plural, "")["items"].as_array().unwrap().clone()
    }

    pub(crate) fn kubectl(&self, line: &str) -> String {
        self.lab
            .kubectl(&["-n", &self.namespace].into_iter().chain(line.split(' ')).collect::<Vec<_>>(), "")
            .unwrap()
    }

    /// Runs the CLI, and gives its output or its error.
    pub(crate) fn slipway(&self, line: &str, input: &str) -> Result<String, String> {
        let file = self.lab.folder().join(format!("{}.input", self.namespace));
        std::fs::write(&file, input).unwrap();
        let mut command = Command::new(workspace::binary("slipway", Profile::Debug).unwrap());
        command
            .env_clear()
            .env("KUBECONFIG", self.lab.kubeconfig())
            .args(line.split(' '))
            .stdin(std::fs::File::open(file).unwrap());
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Waits until the object exists and `holds`.
    #[track_caller]
    pub(crate) fn until(&self, plural: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let attempt = || {
            let mut object = self.lab.get(&self.path(plural, name))?;
            object["metadata"]["managedFields"].take();
            ensure!(holds(&object), "it is {object}");
            Ok(object)
        };
        wait_for(&format!("{plural}/{name}"), attempt).unwrap()
    }

    #[track_caller]
    pub(crate) fn until_gone(&self, plural: &str, name: &str) {
        self.until(plural, "", |all| {
            all["items"].as_array().unwrap().iter().all(|item| item["metadata"]["name"] != name)
        });
    }

    /// Waits until `Ready` has this reason for the current spec, and gives the status.
    #[track_caller]
    pub(crate) fn expect(&self, reason: &str) -> Value {
        self.expect_of(NAME, "Ready", reason)
    }

    #[track_caller]
    pub(crate) fn expect_of(&self, name: &str, condition_type: &str, reason: &str) -> Value {
        self.expect_in(SERVICES, name, condition_type, reason)
    }

    #[track_caller]
    pub(crate) fn expect_in(&self, plural: &str, name: &str, condition_type: &str, reason: &str) -> Value {
        let says_so = |service: &Value| {
            service["status"]["observedGeneration"] == service["metadata"]["generation"]
                && condition(&service["status"], condition_type)["reason"] == reason
        };
        self.until(plural, name, says_so)["status"].take()
    }

    /// Those that are not being deleted, oldest first.
    pub(crate) fn pods(&self) -> Vec<Value> {
        let mut pods = self.list("pods");
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods.sort_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]));
        pods
    }

    pub(crate) fn pod_names(&self) -> Vec<String> {
        self.pods().iter().map(|pod| text(&pod["metadata"]["name"])).collect()
    }

    /// Waits for a pod that `holds`.
    #[track_caller]
    pub(crate) fn pod(&self, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for("a pod", || self.pods().into_iter().find(&holds).context("none yet")).unwrap()
    }

    /// The engine of the oldest pod that has an address.
    pub(crate) fn engine(&self) -> Endpoint {
        self.pods().iter().find_map(|pod| real_model::endpoint(pod).ok()).expect("no pod has an address")
    }

    /// The messages of the service's Events with this reason, once there is one.
    #[track_caller]
    pub(crate) fn events(&self, reason: &str) -> Vec<String> {
        self.events_of("VLLMService", reason)
    }

    #[track_caller]
    pub(crate) fn events_of(&self, kind: &str, reason: &str) -> Vec<String> {
        let messages = || -> Result<Vec<String>> {
            let all = self
                .list("events")
                .into_iter()
                .filter(|event| event["involvedObject"]["kind"] == kind && event["reason"] == reason);
            Some(all.map(|event| text(&event["message"])).collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
                .context("none yet")
        };
        wait_for(&format!("an Event {reason}"), messages).unwrap()
    }

    /// An Event that a kubelet or an autoscaler would record.
    pub(crate) fn pod_event(&self, pod: &Value, reason: &str, message: &str) {
        let about = json!({ "kind": "Pod", "namespace": self.namespace, "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"] });
        self.create("events", json!({ "metadata": { "generateName": "told-" }, "involvedObject": about, "reason": reason, "message": message }));
    }

    /// Waits until the controller has reconciled this namespace again, by creating a service that it must
    /// report on. Anything that has not happened by then will not happen.
    pub(crate) fn settle(&self) {
        self.create(SERVICES, self.manifest("marker", json!({ "modelPath": "/nowhere" })));
        self.expect_of("marker", "Ready", "ModelPathOutsideMount");
        self.delete(SERVICES, "marker");
    }
}

pub(crate) fn condition<'a>(status: &'a Value, condition_type: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == condition_type)
        .unwrap_or(&Value::Null)
}

/// Kubernetes' times are in whole seconds, so only what happens after this counts as later.
pub(crate) fn until_the_next_second() {
    let next_second = jiff::Timestamp::now().as_second() + 1;
    let has_come = || (jiff::Timestamp::now().as_second() >= next_second).then_some(()).context("not yet");
    wait_for("the next second", has_come).unwrap();
}

pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(crate) fn engine_container(deployment: &Value) -> &Value {
    deployment["spec"]["template"]["spec"]["containers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|container| container["name"] == "vllm")
        .unwrap()
}

pub(crate) fn gpus(count: u32) -> Value {
    json!({ "limits": { "nvidia.com/gpu": count } })
}

pub(crate) fn env(variables: &[(&str, &str)]) -> Value {
    variables.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
}

#[track_caller]
pub(crate) fn assert_says(status: &Value, words: &[&str]) {
    let message = text(&status["message"]);
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

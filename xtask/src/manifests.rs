//! What it takes to run a controller in a cluster.

use serde_json::{Value, json};
use slipway_gpu_controller::{AGENT_NAME, DEFAULT_AGENT_NAMESPACE, INTAKE_PORT, PROCESS_NAME, TEST_PRIORITY};
use slipway_reconcile::{Key, Manager, Rights};

const NAMESPACE: &str = "slipway-system";
const RBAC: &str = "rbac.authorization.k8s.io";
const ADMIN_PORT: u16 = 8081;
const WEBHOOK_PORT: u16 = 9443;

pub(crate) fn namespace() -> Value {
    let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE, "labels": labels } })
}

pub(crate) fn rbac(name: &str, rights: &Rights) -> Vec<Value> {
    let mut objects =
        vec![json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(name) })];
    let cluster_wide = json!({ "name": format!("slipway-{name}"), "labels": labels(name) });
    for (kind, metadata, rules) in
        [("ClusterRole", cluster_wide, &rights.cluster), ("Role", metadata(name), &rights.lease)]
    {
        objects.push(
            json!({ "apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": rules }),
        );
        objects.push(json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": { "apiGroup": RBAC, "kind": kind, "name": metadata["name"] },
            "subjects": [{ "kind": "ServiceAccount", "name": name, "namespace": NAMESPACE }],
        }));
    }
    objects
}

pub(crate) fn deployment(name: &str) -> Value {
    let probe = |path| json!({ "httpGet": { "path": path, "port": "admin" }, "timeoutSeconds": 5 });
    let container = json!({
        "name": "controller",
        "image": format!("slipway/{name}:{}", env!("CARGO_PKG_VERSION")),
        "args": [format!("--admin-addr=:{ADMIN_PORT}"), "--log-format=json"],
        "env": [{ "name": "POD_NAMESPACE", "valueFrom": { "fieldRef": { "fieldPath": "metadata.namespace" } } }],
        "ports": [{ "name": "admin", "containerPort": ADMIN_PORT }],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": { "requests": { "cpu": "20m", "memory": "32Mi" }, "limits": { "memory": "256Mi" } },
        "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "readOnlyRootFilesystem": true },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(name),
        "spec": {
            "replicas": 1,
            "selector": { "matchLabels": labels(name) },
            "template": {
                "metadata": { "labels": labels(name) },
                "spec": {
                    "serviceAccountName": name,
                    "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
                    "containers": [container],
                },
            },
        },
    })
}

/// Agents are privileged, so they have a namespace apart. Their account has no rights.
pub(crate) fn gpu_agent_home(rights: &Rights) -> Vec<Value> {
    let there =
        |name: &str| json!({ "name": name, "namespace": DEFAULT_AGENT_NAMESPACE, "labels": labels(name) });
    let privileged = json!({ "pod-security.kubernetes.io/enforce": "privileged" });
    vec![
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": DEFAULT_AGENT_NAMESPACE, "labels": privileged } }),
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": there(AGENT_NAME) }),
        json!({ "apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": there(PROCESS_NAME), "rules": rights.namespaced }),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": there(PROCESS_NAME),
            "roleRef": { "apiGroup": RBAC, "kind": "Role", "name": PROCESS_NAME },
            "subjects": [{ "kind": "ServiceAccount", "name": PROCESS_NAME, "namespace": NAMESPACE }],
        }),
        json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": TEST_PRIORITY }, "value": 0, "preemptionPolicy": "Never" }),
    ]
}

pub(crate) fn gpu_controller() -> Vec<Value> {
    let flag = format!("--agent-image=slipway/{AGENT_NAME}:{}", env!("CARGO_PKG_VERSION"));
    let [mut deployment, service] =
        serving(PROCESS_NAME, flag, json!({ "name": "intake", "port": INTAKE_PORT }), INTAKE_PORT);
    deployment["spec"]["template"]["spec"]["tolerations"] =
        json!([{ "key": slipway_api::gpu::DEFAULT_TAINT_KEY, "operator": "Exists" }]);
    vec![deployment, service]
}

/// It issues its own certificate, and puts that in the configurations.
pub(crate) fn with_webhooks(name: &str, manager: &Manager) -> Vec<Value> {
    let port = json!({ "name": "webhook", "port": 443, "targetPort": "webhook" });
    let objects = serving(name, format!("--webhook-addr=:{WEBHOOK_PORT}"), port, WEBHOOK_PORT);
    objects.into_iter().chain(manager.webhook_configurations(&Key::new(NAMESPACE, name))).collect()
}

/// A controller with one more flag and one more port, and the Service for that.
fn serving(name: &str, flag: String, service_port: Value, container_port: u16) -> [Value; 2] {
    let mut deployment = deployment(name);
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    for (list, more) in [
        ("args", json!(flag)),
        ("ports", json!({ "name": service_port["name"], "containerPort": container_port })),
    ] {
        container[list].as_array_mut().into_iter().for_each(|items| items.push(more.clone()));
    }
    let spec = json!({ "selector": labels(name), "ports": [service_port] });
    [deployment, json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata(name), "spec": spec })]
}

fn metadata(name: &str) -> Value {
    json!({ "name": name, "namespace": NAMESPACE, "labels": labels(name) })
}

fn labels(name: &str) -> Value {
    json!({ "app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "slipway" })
}

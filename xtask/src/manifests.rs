//! What it takes to run a controller in a cluster. The charts and the bundle are made from these objects.

use serde_json::{Value, json};
use slipway_gpu_controller::{AGENT_NAME, DEFAULT_AGENT_NAMESPACE, INTAKE_PORT, TEST_PRIORITY};
use slipway_install::{Controller, PART_OF};
use slipway_reconcile::Key;

pub(crate) const NAMESPACE: &str = "slipway-system";
pub(crate) const WEBHOOK_PORT: u16 = 9443;
const RBAC: &str = "rbac.authorization.k8s.io";
const ADMIN_PORT: u16 = 8081;

pub(crate) fn namespace(name: &str, security_level: &str) -> Value {
    let labels = json!({ "pod-security.kubernetes.io/enforce": security_level });
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } })
}

pub(crate) fn rbac(controller: Controller) -> Vec<Value> {
    let (name, rights) = (controller.name(), controller.manager().rights());
    let mut objects = vec![account(metadata(name))];
    objects.extend(bound("ClusterRole", cluster_wide(name, ""), json!(rights.cluster), name));
    objects.extend(bound("Role", metadata(name), json!(rights.lease), name));
    if controller == Controller::Gpu {
        // Agents are privileged, so they have a namespace apart. Their account has no rights.
        let there =
            |name| json!({ "name": name, "namespace": DEFAULT_AGENT_NAMESPACE, "labels": labels(name) });
        objects.extend([namespace(DEFAULT_AGENT_NAMESPACE, "privileged"), account(there(AGENT_NAME))]);
        objects.extend(bound("Role", there(name), json!(rights.namespaced), name));
        objects.push(json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": TEST_PRIORITY }, "value": 0, "preemptionPolicy": "Never" }));
    }
    objects
}

/// For people. Namespaced kinds join Kubernetes' own `view`, `edit` and `admin`.
pub(crate) fn user_roles(controller: Controller) -> [Value; 2] {
    let crds = controller.crds();
    let is_namespaced = crds.iter().all(|crd| crd.spec.scope == "Namespaced");
    let read = ["get", "list", "watch"];
    let write = [&read[..], &["create", "update", "patch", "delete", "deletecollection"]].concat();
    [("view", &["view"][..], read.to_vec()), ("edit", &["edit", "admin"], write)].map(|(role, joins, verbs)| {
        let mut metadata = cluster_wide(controller.name(), &format!("-{role}"));
        for joined in joins.iter().filter(|_| is_namespaced) {
            metadata["labels"][format!("{RBAC}/aggregate-to-{joined}")] = "true".into();
        }
        let rules = crds.iter().map(|crd| {
            let (spec, plural) = (&crd.spec, &crd.spec.names.plural);
            let scales = spec.versions[0].subresources.as_ref().is_some_and(|parts| parts.scale.is_some());
            let resources = [plural.clone()].into_iter().chain(scales.then(|| format!("{plural}/scale")));
            let verbs = if spec.names.kind == "GPUNodeReport" { &read[..] } else { &verbs };
            json!({ "apiGroups": [spec.group], "resources": Vec::from_iter(resources), "verbs": verbs })
        });
        json!({ "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": metadata, "rules": Vec::from_iter(rules) })
    })
}

/// The Deployment first, and then what leads to it.
pub(crate) fn workload(controller: Controller) -> Vec<Value> {
    let (name, mut deployment) = (controller.name(), deployment(controller));
    let (flag, port, container_port) = match controller {
        Controller::Vllm => return vec![deployment],
        Controller::InferNex => (
            format!("--webhook-addr=:{WEBHOOK_PORT}"),
            json!({ "name": "webhook", "port": 443, "targetPort": "webhook" }),
            WEBHOOK_PORT,
        ),
        Controller::Gpu => {
            pod(&mut deployment)["tolerations"] =
                json!([{ "key": slipway_api::gpu::DEFAULT_TAINT_KEY, "operator": "Exists" }]);
            let flag = format!("--intake-service={name}.$(POD_NAMESPACE).svc:{INTAKE_PORT}");
            (flag, json!({ "name": "intake", "port": INTAKE_PORT }), INTAKE_PORT)
        }
    };
    push(&mut container(&mut deployment)["args"], flag);
    push(
        &mut container(&mut deployment)["ports"],
        json!({ "name": port["name"], "containerPort": container_port }),
    );
    let spec = json!({ "selector": labels(name), "ports": [port] });
    let service = json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata(name), "spec": spec });
    let webhooks = controller.manager().webhook_configurations(&Key::new(NAMESPACE, name));
    [deployment, service].into_iter().chain(webhooks).collect()
}

fn deployment(controller: Controller) -> Value {
    let name = controller.name();
    let probe = |path| json!({ "httpGet": { "path": path, "port": "admin" }, "timeoutSeconds": 5 });
    let own_namespace = json!({ "name": "POD_NAMESPACE", "valueFrom": { "fieldRef": { "fieldPath": "metadata.namespace" } } });
    let related =
        controller.related_images().into_iter().map(|it| json!({ "name": it.variable, "value": it.default }));
    let container = json!({
        "name": "controller",
        "image": slipway_install::image(name),
        "args": [format!("--admin-addr=:{ADMIN_PORT}"), "--log-format=json"],
        "env": Vec::from_iter([own_namespace].into_iter().chain(related)),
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
                    "nodeSelector": { "kubernetes.io/os": "linux" },
                    "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
                    "containers": [container],
                },
            },
        },
    })
}

pub(crate) fn pod(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]
}

pub(crate) fn container(workload: &mut Value) -> &mut Value {
    &mut pod(workload)["containers"][0]
}

pub(crate) fn push(list: &mut Value, item: impl Into<Value>) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item.into()]).collect();
}

pub(crate) fn account(metadata: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata })
}

/// A role, and its binding to an account in our namespace.
pub(crate) fn bound(kind: &str, metadata: Value, rules: Value, account: &str) -> [Value; 2] {
    [
        json!({ "apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": rules }),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": { "apiGroup": RBAC, "kind": kind, "name": metadata["name"] },
            "subjects": [{ "kind": "ServiceAccount", "name": account, "namespace": NAMESPACE }],
        }),
    ]
}

pub(crate) fn metadata(name: &str) -> Value {
    json!({ "name": name, "namespace": NAMESPACE, "labels": labels(name) })
}

pub(crate) fn cluster_wide(name: &str, suffix: &str) -> Value {
    json!({ "name": format!("slipway-{name}{suffix}"), "labels": labels(name) })
}

pub(crate) fn labels(name: &str) -> Value {
    json!({ "app.kubernetes.io/name": name, PART_OF.0: PART_OF.1 })
}

//! Taking over from the earlier Go operator.

use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};
use slipway_e2e::node::NodeSpec;
use slipway_e2e::{Lab, Options, install};

use crate::process::rest;
use crate::tenant::*;

const QWEN: &str = "qwen-demo";

/// What the Go operator leaves behind, with its pod running.
fn left_behind(lab: &Arc<Lab>) -> Tenant {
    let tenant = Tenant::within(lab);
    lab.add_claim(&tenant.namespace, "qwen-model-pvc", lab.folder()).unwrap();
    let file =
        include_str!("../../fixtures/takeover-from-go-operator.yaml").replace("ai-demo", &tenant.namespace);
    let documents = |text: &str| serde_saphyr::from_multiple::<Value>(text).unwrap();
    let uid = text(&tenant.create(SERVICES, documents(&file).remove(0))["metadata"]["uid"]);
    for (child, plural) in
        documents(&file.replace("OWNER-UID", &uid))[1..].iter().zip(["deployments", "services"])
    {
        lab.request(Method::POST, &format!("{}?fieldManager=manager", tenant.path(plural, "")), Some(child))
            .unwrap();
    }
    schedule(&tenant);
    tenant.until("deployments", QWEN, |deployment| deployment["status"]["availableReplicas"] == 1);
    tenant
}

/// Does what Volcano would.
fn schedule(tenant: &Tenant) {
    let name = text(&tenant.pod(|pod| pod["spec"]["nodeName"].is_null())["metadata"]["name"]);
    let binding = json!({ "metadata": { "name": name }, "target": { "name": "master-01" } });
    tenant
        .lab
        .request(Method::POST, &tenant.path("pods", &format!("{name}/binding")), Some(&binding))
        .unwrap();
}

fn takes_over(options: Options) {
    let lab = lab(options);
    lab.add_node(NodeSpec::new("master-01")).unwrap();
    let [tenant, edited_meanwhile, tampered] = [(); 3].map(|()| left_behind(&lab));
    edited_meanwhile.patch(SERVICES, QWEN, json!({ "spec": { "engineArgs": { "maxModelLen": 8192 } } }));
    let template = |tenant: &Tenant| tenant.get("deployments", QWEN)["spec"]["template"].take();
    let (before, pods, address) =
        (template(&tenant), tenant.pod_names(), tenant.get("services", QWEN)["spec"]["clusterIP"].take());

    let controller = operator(&lab).start().unwrap();
    assert_eq!(
        condition(&tenant.expect_of(QWEN, "Ready", "Serving"), "PodDefaultsPending")["status"],
        "True"
    );
    edited_meanwhile.until("deployments", QWEN, |deployment| {
        engine_container(deployment)["args"].to_string().contains("8192")
    });

    // Neither a restart of the controller nor scaling touches the adopted template.
    controller.stop().unwrap();
    let controller = operator(&lab).start().unwrap();
    rest(&lab, &controller, 1);
    tenant.kubectl("scale vllm/qwen-demo --replicas=2");
    schedule(&tenant);
    tenant.expect_of(QWEN, "Ready", "Serving");
    assert_eq!((template(&tenant), tenant.list("replicasets").len()), (before, 1));
    assert!(tenant.pod_names().contains(&pods[0]));
    assert_eq!(tenant.get("services", QWEN)["spec"]["clusterIP"], address);

    tampered.expect_of(QWEN, "Ready", "Serving");
    tampered.kubectl("set image deployment/qwen-demo vllm=other");
    tampered.until("deployments", QWEN, |deployment| engine_container(deployment)["image"] != "other");

    // The user's next change brings our template, and removes what only the Go operator had set.
    tenant.patch(
        SERVICES,
        QWEN,
        json!({ "spec": { "nodeSelector": null, "labels": { "aiinfra.example.com/team": null } } }),
    );
    let deployment = tenant.until("deployments", QWEN, |deployment| {
        engine_container(deployment)["command"] == json!(["vllm", "serve"])
    });
    let ours = &deployment["spec"]["template"];
    assert_eq!(
        [&ours["spec"]["nodeSelector"], &ours["metadata"]["labels"]["aiinfra.example.com/team"]],
        [&Value::Null; 2]
    );
    tenant.until("services", QWEN, |service| {
        service["metadata"]["labels"]["aiinfra.example.com/team"].is_null()
    });
}

#[test]
fn the_go_operators_pods_run_on_until_the_user_changes_the_spec() {
    takes_over(Options::default());
}

#[test]
#[ignore = "slow"]
fn takeover_works_on_kubernetes_1_25() {
    takes_over(Options { kubernetes: install::OLDEST_KUBERNETES, ..Options::default() });
}

#[test]
fn what_the_earlier_schema_allowed_gets_a_status_and_can_be_deleted() {
    let lab = lab(Options { kubernetes: install::OLDEST_KUBERNETES, ..Options::default() });
    let tenant = Tenant::within(&lab);
    let rules = "/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-validations";
    tenant.kubectl(&format!(
        "patch crd vllmservices.aiinfra.example.com --type=json -p {}",
        json!([{ "op": "remove", "path": rules }])
    ));
    let stored = [
        ("qwen2.5", json!({}), "InvalidName"),
        ("no-share", json!({ "engineArgs": { "gpuMemoryUtilization": "0" } }), "InvalidArguments"),
    ];
    for (name, spec, _) in &stored {
        slipway_e2e::wait_for("the earlier schema", || {
            lab.apply(&tenant.manifest(name, spec.clone()).to_string())
        })
        .unwrap();
    }
    tenant.kubectl(&format!("apply -f {}", slipway_e2e::workspace::root().join("deploy/crds").display()));
    let refuses = || {
        lab.kubectl(
            &["create", "--dry-run=server", "-f", "-"],
            &tenant.manifest("a.b", json!({})).to_string(),
        )
        .is_err()
    };
    slipway_e2e::wait_for("our schema", || refuses().then_some(()).ok_or(anyhow::anyhow!("not yet")))
        .unwrap();

    let _controller = operator(&lab).start().unwrap();
    for (name, _, reason) in stored {
        tenant.expect_of(name, "Ready", reason);
        tenant.kubectl(&format!("delete vllm/{name} --cascade=foreground --timeout=120s"));
    }
}

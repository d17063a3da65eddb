//! The framework's example, under the roles that it prints.

use std::process::Command;

use serde_json::{Value, json};
use slipway_e2e::workspace::{self, Profile};
use slipway_e2e::{Operator, Options};

use crate::tenant::*;

const APPS: &str = "businessapps";

#[test]
fn the_example_runs_an_app_from_creation_to_its_finalizer() {
    let manifests = Command::new(workspace::binary("business-app", Profile::Debug).unwrap())
        .arg("--print-manifests")
        .output()
        .unwrap();
    let scratch = slipway_e2e::process::Scratch::new().unwrap();
    let crds =
        optional_crds().into_iter().skip(1).chain([scratch.write("app.yaml", manifests.stdout).unwrap()]);
    let lab = lab(Options { crds: crds.collect(), ..Options::default() });
    let system = Tenant { lab: lab.clone(), namespace: "slipway-system".into() };
    system.kubectl("create serviceaccount business-app");
    system.kubectl("create clusterrolebinding business-app --clusterrole=business-app --serviceaccount=slipway-system:business-app");
    system.kubectl("create rolebinding business-app --clusterrole=business-app-lease --serviceaccount=slipway-system:business-app");
    let _controller = Operator::new(&lab, "business-app", Profile::Debug).unwrap().start().unwrap();

    let tenant = Tenant::within(&lab).with_node("0");
    let edit = |spec: Value| {
        tenant.patch(APPS, "shop", json!({ "spec": spec }));
        let is_ready = |app: &Value| {
            app["status"]["observedGeneration"] == app["metadata"]["generation"]
                && condition(&app["status"], "Ready")["status"] == "True"
        };
        tenant.until(APPS, "shop", is_ready);
        tenant.pod_names()
    };
    let spec = json!({ "image": "inert:1", "featureFlags": { "beta": false } });
    tenant.create(APPS, json!({ "apiVersion": "aiinfra.example.com/v1alpha1", "kind": "BusinessApp", "metadata": { "name": "shop" }, "spec": spec }));
    let first = edit(json!({}));
    assert_ne!(edit(json!({ "featureFlags": { "beta": true } })), first);
    let reloading = edit(json!({ "reloadFlagsInPlace": true }));
    assert_eq!(edit(json!({ "featureFlags": { "beta": null, "dark": true } })), reloading);
    assert_eq!(tenant.get("configmaps", "shop-config")["data"], json!({ "dark": "true" }));

    let metric = |name: &str| json!({ "name": name, "query": "up", "targetValue": "0.5" });
    let rules = || {
        tenant.list("prometheusrules").iter().map(|rule| text(&rule["metadata"]["name"])).collect::<Vec<_>>()
    };
    edit(
        json!({ "autoScaling": { "enabled": true, "maxReplicas": 3, "customMetrics": [metric("open_carts"), metric("rps")] } }),
    );
    assert_eq!(rules(), ["shop-open-carts", "shop-rps"]);
    edit(json!({ "autoScaling": { "customMetrics": [metric("rps")] } }));
    assert_eq!((rules(), tenant.list("horizontalpodautoscalers").len()), (vec!["shop-rps".to_owned()], 1));
    edit(json!({ "autoScaling": { "enabled": false } }));
    assert_eq!(rules().len() + tenant.list("horizontalpodautoscalers").len(), 0);

    tenant.kubectl("create configmap app-registry --from-literal=other=theirs");
    tenant.until("configmaps", "app-registry", |registry| registry["data"]["shop"] == "http://shop:8080");
    tenant.kubectl("delete businessapp/shop --timeout=120s");
    assert_eq!(tenant.get("configmaps", "app-registry")["data"], json!({ "other": "theirs" }));
    tenant.until_gone("deployments", "shop");
    assert_eq!(lab.requests().unwrap().iter().find(|request| request.code == 403), None);
}

//! What people have already must work unchanged.

use super::sources;
use super::*;
use crate::docs;

const MANIFESTS: &str = include_str!("../../../fixtures/scaling-manifests.yaml");

#[test]
fn existing_manifests_apply_unchanged_and_do_what_they_say() {
    let tenant = Tenant { lab: SHARED.lab.clone(), namespace: "default".to_owned() };
    tenant.deployment("helpdesk", 3);
    tenant.stateful_set("embedder", 1);
    ["large-prefill", "large-decode"].iter().for_each(|name| drop(tenant.leader_worker_set(name, 1)));
    tenant.deployment("small-prefill", 1);
    tenant.role_based_group("small");
    tenant.serve_external("queue_depth", &["100"]);
    tenant.lab.kubectl(&["apply", "--validate=strict", "-f", "-"], MANIFESTS).unwrap();

    let scheduled = || {
        serde_json::from_str::<Value>(&tenant.slipway("schedule -f - -o json", MANIFESTS).unwrap()).unwrap()
            [0]["replicas"]
            .take()
    };
    tenant.until(DEPLOYMENTS, "helpdesk", |it| it["spec"]["replicas"] == scheduled());
    tenant.until("tidals", "office-hours", |it| it["status"]["desiredReplicas"] == scheduled());

    tenant.until("statefulsets", "embedder", |it| it["status"]["readyReplicas"] == 4);
    tenant.says(SCALERS, "by-hpa", "MetricsPartialSuccess", &["cpu"]);
    let pods: Vec<_> =
        tenant.pods().into_iter().filter(|pod| pod["metadata"]["labels"]["app"] == "embedder").collect();
    tenant.serve_cpu(&pods, "10m");
    tenant.serve_custom("requests_per_second", &pods, "3750m");
    tenant.until_size("statefulsets", "embedder", 6);

    tenant.until_size(DEPLOYMENTS, "small-prefill", 2);
    tenant.until("rolebasedgroups", "small", |it| it["spec"]["roles"][1]["replicas"] == 6);
    ["pd-large-prefill-1", "pd-large-decode-1"]
        .iter()
        .for_each(|name| tenant.until_size("leaderworkersets", name, 1));

    // The lab has no DNS, so this one's Prometheus is moved.
    tenant.says(
        SCALERS,
        "by-prometheus",
        "ServerNotAllowed",
        &["--metrics-server=prometheus.monitoring.svc:9090"],
    );
    sources::export("manifests", "vllm:num_requests_running 48");
    tenant
        .lab
        .apply(&MANIFESTS.replace("prometheus.monitoring.svc:9090", &SHARED.prometheus.address.to_string()))
        .unwrap();
    ["pd-large-prefill-2", "pd-large-decode-2"]
        .iter()
        .for_each(|name| tenant.until_size("leaderworkersets", name, 1));
    assert!(
        condition(&tenant.says(SCALERS, "by-prometheus", "Scaling", &["APA"]), "FieldsIgnored").is_null()
    );
}

#[test]
fn every_example_in_the_docs_is_accepted_and_valid() {
    let examples: Vec<_> =
        docs::examples().into_iter().filter(|(_, block)| docs::is_about_scaling(block)).collect();
    assert!(examples.len() >= 4);
    for (page, manifest) in examples {
        let tenant = tenant();
        tenant.create(SERVICES, tenant.manifest("qwen", json!({ "replicas": 0 })));
        tenant.deployment("qwen-prefill", 1);
        tenant
            .lab
            .kubectl(&["apply", "-n", &tenant.namespace, "-f", "-"], &manifest)
            .unwrap_or_else(|error| panic!("{page}: {error}"));
        for plural in ["tidals", SCALERS, GROUPS] {
            // Examples name a Prometheus that the lab does not have.
            let is_valid = |it: &Value| {
                condition(&it["status"], "Stalled")["status"] == "False"
                    || condition(&it["status"], "Ready")["reason"] == "ServerNotAllowed"
            };
            tenant.until(plural, "", |all| all["items"].as_array().unwrap().iter().all(is_valid));
        }
    }
}

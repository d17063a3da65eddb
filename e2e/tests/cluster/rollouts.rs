//! Rollouts with nothing to spare, under the real scheduler, Deployment controller and quotas.

use serde_json::{Value, json};

use crate::tenant::*;

fn images(tenant: &Tenant) -> Vec<String> {
    tenant.pods().iter().map(|pod| text(&pod["spec"]["containers"][0]["image"])).collect()
}

fn most_unavailable(tenant: &Tenant) -> Value {
    tenant.get("deployments", NAME)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"].take()
}

/// Waits until a blocked pod is well past the age at which it could have been given room.
pub(crate) fn outwait_the_autoscaler(tenant: &Tenant) {
    tenant.pod(|pod| {
        let created: jiff::Timestamp = text(&pod["metadata"]["creationTimestamp"]).parse().unwrap();
        pod["spec"]["nodeName"].is_null() && jiff::Timestamp::now().duration_since(created).as_secs() > 22
    });
    tenant.settle();
}

#[test]
fn a_rollout_with_no_spare_gpu_completes_and_a_broken_one_is_undone() {
    let tenant = Tenant::new();
    tenant.serve(json!({ "resources": gpus(1) }));
    tenant.edit(json!({ "image": "inert:2" }));
    tenant.expect("Serving");
    assert_eq!(images(&tenant), ["inert:2"]);
    tenant.until("deployments", NAME, |_| most_unavailable(&tenant) == 0);

    let good = tenant.get("deployments", NAME)["spec"]["template"].take();
    tenant.edit(json!({ "image": "typo:3" }));
    let is_back = |service: &Value| {
        service["status"]["phase"] == "Running" && text(&service["status"]["message"]).contains("rolled back")
    };
    tenant.until(SERVICES, NAME, is_back);
    let status = tenant.expect("ImagePullFailed");
    assert_says(&status, &["typo:3", "imagePullSecrets"]);
    assert_eq!(condition(&status, "Stalled")["status"], "True");
    assert_eq!(tenant.get("deployments", NAME)["spec"]["template"], good);

    // Undoing the edit restarts nothing.
    let restored = tenant.pod_names();
    tenant.edit(json!({ "image": "inert:2" }));
    assert!(condition(&tenant.expect("Serving"), "PodDefaultsPending").is_null());
    assert_eq!(tenant.pod_names(), restored);
}

#[test]
fn several_replicas_on_full_nodes_are_replaced_one_at_a_time() {
    let tenant = Tenant::new().with_node("2");
    tenant.serve(json!({ "resources": gpus(1), "replicas": 3 }));
    tenant.edit(json!({ "image": "inert:2" }));
    tenant.until(SERVICES, NAME, |service| {
        assert!(service["status"]["readyReplicas"].as_i64() >= Some(2), "{service}");
        service["status"]["observedGeneration"] == 2
            && condition(&service["status"], "Ready")["status"] == "True"
    });
    assert_eq!(images(&tenant), ["inert:2"; 3]);
}

#[test]
fn a_rollout_completes_when_the_pod_grows_or_more_replicas_are_wanted_than_fit() {
    let [grows, overfull] = [(); 2].map(|()| Tenant::in_the_shared_lab().with_node("2"));
    grows.serve(json!({ "resources": gpus(1) }));
    grows.edit(json!({ "resources": gpus(2) }));
    overfull.declare(json!({ "resources": gpus(1), "replicas": 3 }));
    overfull.until(SERVICES, NAME, |service| service["status"]["readyReplicas"] == 2);
    overfull.edit(json!({ "image": "inert:2" }));

    // The third replica never comes, and that must not leave a rollback armed.
    overfull.until("deployments", NAME, |deployment| {
        let status = &deployment["status"];
        assert!(status["readyReplicas"].as_i64() >= Some(1), "{status}");
        images(&overfull) == ["inert:2"; 3]
            && status["readyReplicas"] == 2
            && !deployment["metadata"]["annotations"].to_string().contains("/roll")
    });
    grows.expect("Serving");
}

#[test]
fn the_edit_that_fixes_a_refusal_is_not_taken_for_its_cause() {
    let tenant = Tenant::new();
    tenant.kubectl("create serviceaccount gone");
    let pods = tenant.serve(json!({ "replicas": 2, "serviceAccountName": "gone" }));
    tenant.delete("serviceaccounts", "gone");
    slipway_e2e::wait_for("a refusal", || {
        tenant.pod_names().iter().filter(|pod| **pod != pods[0]).for_each(|pod| tenant.delete("pods", pod));
        (tenant.get("deployments", NAME).to_string().contains("ReplicaFailure"))
            .then_some(())
            .ok_or(anyhow::anyhow!("not yet"))
    })
    .unwrap();
    tenant.edit(json!({ "serviceAccountName": null }));
    tenant.expect("Serving");
}

#[test]
fn a_broken_update_with_room_to_spare_never_touches_the_old_pod() {
    let tenant = Tenant::new();
    let old = tenant.serve(json!({ "image": "simulator" }));
    tenant.edit(json!({ "extraArgs": ["--enable-metrics"] }));
    let status = tenant.expect("UnknownArgument");
    assert_eq!(
        [&condition(&status, "Stalled")["status"], &status["readyReplicas"]],
        [&json!("True"), &json!(1)]
    );
    assert!(tenant.pod_names().contains(&old[0]));
    tenant.edit(json!({ "extraArgs": null }));
    tenant.expect("Serving");
    assert_eq!(tenant.pod_names(), old);
}

#[test]
fn a_pod_that_never_served_gives_up_its_gpu_at_once() {
    let tenant = Tenant::new();
    tenant.declare(json!({ "image": "typo", "resources": gpus(1) }));
    tenant.expect("ImagePullFailed");
    tenant.edit(json!({ "image": "inert:1" }));
    tenant.expect("Serving");
}

#[test]
fn the_old_pod_stays_when_its_going_would_not_help_or_is_not_wanted() {
    let cases = [
        (json!({ "resources": gpus(2) }), None),
        (json!({ "nodeSelector": { "pool": "elsewhere" } }), None),
        (json!({ "image": "inert:2", "rollout": { "strategy": "Surge" } }), None),
        (json!({ "image": "inert:2" }), Some("cordon")),
        (json!({ "resources": gpus(2) }), Some("neighbour")),
        (json!({ "image": "inert:2" }), Some("TriggeredScaleUp")),
    ];
    let started = cases.map(|(edit, circumstance)| {
        let tenant = Tenant::in_the_shared_lab().with_node(if circumstance == Some("neighbour") { "2" } else { "1" });
        let old = tenant.serve(json!({ "resources": gpus(1) }));
        let node = text(&tenant.pods()[0]["spec"]["nodeName"]);
        let neighbour = json!({ "nodeName": node, "containers": [{ "name": "a", "image": "inert", "resources": gpus(1) }] });
        match circumstance {
            Some("cordon") => drop(tenant.kubectl(&format!("cordon {node}"))),
            Some("neighbour") => drop(Tenant::in_the_shared_lab().create("pods", json!({ "metadata": { "name": "a" }, "spec": neighbour }))),
            _ => {}
        }
        tenant.edit(edit);
        if let Some(reason @ "TriggeredScaleUp") = circumstance {
            tenant.pod_event(&tenant.pod(|pod| pod["spec"]["nodeName"].is_null()), reason, "pod triggered scale-up");
        }
        (tenant, old)
    });
    for (tenant, old) in &started {
        outwait_the_autoscaler(tenant);
        assert_eq!(
            (most_unavailable(tenant), tenant.expect("Unschedulable")["readyReplicas"].take()),
            (json!(0), json!(1))
        );
        assert!(tenant.pod_names().contains(&old[0]));
    }
    let [.., (promised, _)] = started;
    promised.with_node("1").expect("Serving");
}

#[test]
fn replace_stops_the_old_pod_first_and_still_comes_back_from_a_typo() {
    let tenant = Tenant::new();
    let old = tenant.serve(json!({ "rollout": { "strategy": "Replace" } }));
    tenant.edit(json!({ "image": "not-pushed" }));
    tenant.until(SERVICES, NAME, |service| {
        service["status"]["phase"] == "Running" && text(&service["status"]["message"]).contains("rolled back")
    });
    assert_eq!(images(&tenant), ["inert:1"]);
    assert_ne!(tenant.pod_names(), old);

    // The fix's own advice, once the image has been pushed.
    tenant.lab.add_image("not-pushed", slipway_e2e::node::Image::Inert).unwrap();
    tenant.kubectl("annotate deployment/model slipway.aiinfra.example.com/rolled-back-");
    tenant.expect("Serving");
    assert_eq!(images(&tenant), ["not-pushed"]);
}

#[test]
fn a_volume_that_the_old_pod_holds_is_released_or_named() {
    let attach_error = "Multi-Attach error for volume \"pv\" Volume is already used by pod(s) model-old";
    let is_new = |pod: &Value| {
        pod["spec"]["containers"][0]["image"] == "silent:2" && pod["spec"]["nodeName"].is_string()
    };
    let [alone, pair] = [1, 2].map(|replicas| {
        let tenant = Tenant::new();
        tenant.lab.add_claim(&tenant.namespace, "hub-cache", tenant.lab.folder()).unwrap();
        let old = tenant.serve(json!({ "cache": { "pvcName": "hub-cache" }, "replicas": replicas }));
        tenant.edit(json!({ "image": "silent:2" }));
        tenant.pod_event(&tenant.pod(is_new), "FailedAttachVolume", attach_error);
        tenant.pod_event(
            &tenant.pod(is_new),
            "SuccessfulAttachVolume",
            "Attach succeeded for volume \"another\"",
        );
        (tenant, old)
    });
    assert_says(&pair.0.expect("VolumeMountFailed"), &["Multi-Attach", "ReadWriteOnce claim hub-cache"]);
    assert_eq!(most_unavailable(&pair.0), 0);

    let (tenant, old) = alone;
    tenant.until_gone("pods", &old[0]);
    let mounted =
        json!({ "status": { "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] } });
    tenant.patch("pods", &format!("{}/status", text(&tenant.pod(is_new)["metadata"]["name"])), mounted);
    tenant.expect("Serving");
}

#[test]
fn a_full_quota_is_freed_unless_it_could_never_be_enough() {
    let tenant = Tenant::new().with_node("4");
    tenant.kubectl("create quota gpus --hard=requests.nvidia.com/gpu=1");
    tenant.until("resourcequotas", "gpus", |quota| quota["status"]["used"].is_object());
    tenant.serve(json!({ "resources": gpus(1) }));
    tenant.edit(json!({ "image": "inert:2" }));
    tenant.expect("Serving");
    let serving = tenant.pod_names();
    assert_eq!(images(&tenant), ["inert:2"]);

    tenant.edit(json!({ "resources": gpus(2) }));
    assert_says(&tenant.expect("PodsRefused"), &["exceeded quota", "ResourceQuota"]);
    tenant.settle();
    assert_eq!((tenant.pod_names(), most_unavailable(&tenant)), (serving.clone(), json!(0)));

    // The quota controller can miss a pod that was just created, until its next full count.
    let uncounted = json!({ "status": { "used": { "requests.nvidia.com/gpu": "0" } } });
    tenant.patch("resourcequotas", "gpus/status", uncounted);
    tenant.edit(json!({ "image": "inert:3" }));
    tenant.expect("PodsRefused");
    tenant.settle();
    assert_eq!((tenant.pod_names(), most_unavailable(&tenant)), (serving, json!(0)));
}

fn on_a_shared_gpu(tenant: &Tenant, more: &[(&str, &str)]) -> Value {
    let card = tenant.lab.folder().join(format!("{}.card", tenant.namespace));
    env(&[&[("SIM_CARD", card.to_str().unwrap())], more].concat())
}

#[test]
fn running_out_of_memory_beside_a_terminating_pod_is_no_reason_to_roll_back() {
    let tenant = Tenant::new();
    let variables = on_a_shared_gpu(
        &tenant,
        &[("SIM_CARD_ERROR", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB")],
    );
    tenant.serve(json!({ "image": "simulator:1", "env": variables, "rollout": { "strategy": "Replace" } }));
    tenant.edit(json!({ "image": "simulator:2" }));
    let status = tenant.expect("Serving");
    assert_eq!(images(&tenant), ["simulator:2"]);
    assert!(
        tenant.pods()[0]["status"]["containerStatuses"][0]["restartCount"].as_i64() > Some(0),
        "it never met the old pod"
    );
    assert!(!status.to_string().contains("memory"));
}

#[test]
fn an_old_pod_that_holds_a_shared_gpu_is_given_up_or_named() {
    let tenant = Tenant::new();
    let old = tenant.serve(json!({ "image": "simulator:1", "env": on_a_shared_gpu(&tenant, &[]), "rollout": { "strategy": "Surge" } }));
    tenant.edit(json!({ "image": "simulator:2" }));
    assert_says(&tenant.expect("GPUMemoryInUse"), &[&old[0], "rollout.strategy"]);
    tenant.edit(json!({ "rollout": null }));
    tenant.expect("Serving");
    assert_eq!(images(&tenant), ["simulator:2"]);
}

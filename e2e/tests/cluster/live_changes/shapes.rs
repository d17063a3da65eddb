//! Live adapters on replicas that span nodes, and with a prefill role. The engines are simulated, because
//! vLLM's CPU build cannot run a pipeline with LoRA.

use slipway_e2e::http::metric;
use slipway_e2e::is_oldest;

use super::*;

/// A tenant with two nodes and the claim `cache`, whose folder comes last.
fn with_groups() -> (Tenant, Controller, PathBuf) {
    let lab =
        lab(Options { crds: vec![crds_of("lws")], runs_leader_worker_sets: true, ..Options::default() });
    let (controller, tenant) =
        (operator(&lab).start().unwrap(), Tenant::within(&lab).with_node("1").with_node("1"));
    let cache = add_claim(&tenant, "cache");
    (tenant, controller, cache)
}

#[test]
#[ignore = "slow"]
fn an_adapter_reaches_the_prefill_engines_and_a_replica_that_spans_nodes() {
    if is_oldest() {
        return slipway_testing::opt_out("a LeaderWorkerSet needs Kubernetes 1.27");
    }
    let (tenant, _controller, cache) = with_groups();
    let pods = tenant.serve(json!({
        "image": "simulator", "nodes": 2, "prefill": { "nodes": 1 }, "router": { "replicas": 1, "splitFrom": 1 },
        "cache": { "pvcName": "cache" }, "lora": { "live": true },
    }));
    let client = router(&tenant, "any");
    let status_of = |model| client.call("/v1/chat/completions", Some(&ask(model))).unwrap().0;
    under_load(&client, "chat", || {
        tenant.edit(json!({ "loraAdapters": [{ "name": "sql", "path": cache.join("sql") }] }));
        tenant.says(SERVICES, NAME, "AdapterNotFound", &["sql"]);
        assert_eq!(status_of("sql"), 404);
        std::fs::create_dir(cache.join("sql")).unwrap();
        assert_eq!(tenant.expect("Serving")["adapters"][0]["loadedReplicas"], 2);
    });

    let prefill = real_model::endpoint(&pods_named(&tenant, "vllmservice-prefill")[0]).unwrap();
    let prefilled =
        || metric(&prefill.get("/metrics").unwrap(), "http_requests_total{handler=\"/v1/chat/completions\"");
    let before = prefilled();
    // The router trusts the list of models behind its last 404 for half a second.
    let status =
        wait_for("the adapter", || Some(status_of("sql")).filter(|it| *it != 404).context("it is unknown"));
    assert_eq!(status.unwrap(), 200);
    assert!(prefilled() > before, "the adapter's first request was not prefilled");

    tenant.edit(json!({ "loraAdapters": [] }));
    tenant.expect("Serving");
    assert_eq!((status_of("sql"), tenant.pod_names()), (404, pods));
}

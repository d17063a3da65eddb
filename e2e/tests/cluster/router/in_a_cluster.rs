//! A VLLMService's `router`, before simulated engines.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use slipway_e2e::real_model;

use super::*;
use crate::tenant::*;

const ROUTER: &str = "model-router";

impl Tenant {
    /// Its ready pods that the Service selects. The lab has no kube-proxy to choose among them.
    pub(super) fn behind_the_service(&self) -> Vec<Value> {
        let (selector, mut pods) = (self.get("services", NAME)["spec"]["selector"].take(), self.pods());
        let is_selected = |pod: &Value| {
            selector.as_object().unwrap().iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
        };
        pods.retain(|pod| is_selected(pod) && condition(&pod["status"], "Ready")["status"] == "True");
        pods
    }

    pub(super) fn engine_pods(&self) -> Vec<Value> {
        self.pods().into_iter().filter(|pod| pod["spec"]["containers"][0]["name"] == "vllm").collect()
    }

    /// Waits until the Service leads to the router.
    pub(super) fn router(&self) -> Endpoint {
        let front = || {
            self.behind_the_service()
                .into_iter()
                .find(|pod| pod["spec"]["containers"][0]["name"] == "router")
                .ok_or(anyhow::anyhow!("not yet"))
        };
        real_model::endpoint(&wait_for("the router", front).unwrap()).unwrap()
    }
}

#[test]
fn turning_the_router_on_and_off_restarts_no_engine_and_leaves_nothing() {
    let tenant = Tenant::new();
    let engines = tenant.serve(json!({ "image": "simulator" }));
    tenant.edit(json!({ "router": { "image": "missing" } }));
    tenant.until(SERVICES, NAME, |it| condition(&it["status"], "RouterReady")["status"] == "False");
    assert_eq!(tenant.behind_the_service(), tenant.engine_pods());

    tenant.edit(json!({ "router": { "image": null } }));
    assert_eq!(tenant.router().call(CHAT, Some(&ask("Hello"))).unwrap().0, 200);
    tenant.edit(json!({ "router": null }));
    ["deployments", "serviceaccounts", "roles", "rolebindings"]
        .into_iter()
        .for_each(|plural| tenant.until_gone(plural, ROUTER));
    assert_eq!(
        tenant.behind_the_service().iter().map(|pod| text(&pod["metadata"]["name"])).collect::<Vec<_>>(),
        engines
    );
}

#[test]
fn killed_engines_and_a_new_router_lose_no_request_that_had_not_begun() {
    let tenant = Tenant::new();
    tenant.serve(
        json!({ "image": "simulator", "replicas": 3, "engineArgs": { "maxNumSeqs": 1 }, "router": {} }),
    );
    tenant.router();
    let (is_done, whole) = (AtomicBool::new(false), AtomicUsize::new(0));
    let client = |number: usize| {
        let (mut lost, mut cut) = (Vec::new(), 0);
        for turn in (0..10_000).take_while(|_| !is_done.load(Relaxed)) {
            let mut has_begun = false;
            match tenant
                .router()
                .chat(&ask(&format!("{number} {turn}")), Duration::from_secs(120), |_| has_begun = true)
            {
                Ok(()) => drop(whole.fetch_add(1, Relaxed)),
                Err(_) if has_begun => cut += 1,
                Err(error) => lost.push(format!("{error:#}")),
            }
        }
        (lost, cut)
    };
    let some_more = || {
        let enough = whole.load(Relaxed) + 16;
        wait_for("answers", || {
            ensure!(whole.load(Relaxed) >= enough);
            Ok(())
        })
        .unwrap();
    };
    let disturb = || {
        for pod in &tenant.engine_pods()[..2] {
            some_more();
            real_model::endpoint(pod).unwrap().call("/sim/die", Some(&json!({}))).unwrap_err();
        }
        let old = tenant.behind_the_service().remove(0);
        tenant.edit(json!({ "router": { "policy": "least-load" } }));
        tenant.until_gone("pods", &text(&old["metadata"]["name"]));
        some_more();
    };
    let endings: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..8).map(|number| scope.spawn(move || client(number))).collect();
        let disturbed = scope.spawn(disturb).join();
        is_done.store(true, Relaxed);
        disturbed.unwrap();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    let cut: usize = endings.iter().map(|(_, cut)| cut).sum();
    eprintln!("{whole:?} answers were whole, and {cut} were cut");
    assert!(endings.iter().all(|(lost, _)| lost.is_empty()), "{endings:?}");
    assert!(cut <= 2, "each engine had one stream under way");
    tenant.delete(SERVICES, NAME);
}

//! No cluster is needed: a plan is data. `e2e/tests/cluster/business_app.rs` runs it against a real one.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use slipway_reconcile::{Outcome, render};

use crate::api::BusinessApp;
use crate::controller::{AppController, Rollout, Seen};
use crate::{plan, status};

fn app(mut spec: Value) -> BusinessApp {
    spec["image"] = "shop:1".into();
    BusinessApp::new("shop", serde_json::from_value(spec).unwrap())
}

fn children(spec: Value) -> Vec<Value> {
    let app = app(spec);
    render::<AppController>(&app, &plan::plan(&app, &Seen::default()).unwrap())
}

#[test]
fn autoscaling_adds_an_autoscaler_and_a_rule_for_each_metric() {
    let metric = json!({ "name": "open_carts", "query": "sum(carts)", "targetValue": "50" });
    let all =
        children(json!({ "autoScaling": { "enabled": true, "maxReplicas": 5, "customMetrics": [metric] } }));
    let names: Vec<_> = all.iter().map(|child| [&child["kind"], &child["metadata"]["name"]]).collect();
    let expected = [
        ["ConfigMap", "shop-config"],
        ["Deployment", "shop"],
        ["Service", "shop"],
        ["HorizontalPodAutoscaler", "shop"],
        ["PrometheusRule", "shop-open-carts"],
    ];
    assert_eq!(names, expected);
}

#[test]
fn a_flag_restarts_the_pods_unless_the_app_reloads_it() {
    let deployment = |on, in_place| {
        children(json!({ "featureFlags": { "beta": on }, "reloadFlagsInPlace": in_place })).remove(1)
    };
    assert_ne!(deployment(true, false)["spec"]["template"], deployment(false, false)["spec"]["template"]);
    assert_eq!(deployment(true, true), deployment(false, true));
}

#[test]
fn a_fault_in_the_spec_is_not_ready_even_while_the_old_pods_serve() {
    let app = app(json!({ "autoScaling": { "enabled": true, "minReplicas": 3, "maxReplicas": 2 } }));
    let seen =
        Seen { rollout: Some(Arc::new(Rollout { replicas: 1, is_complete: true })), ..Seen::default() };
    let outcome = Outcome::stalled(plan::plan(&app, &seen).unwrap_err(), Timestamp::UNIX_EPOCH);
    assert_eq!(status::report(&app, &seen, &outcome).conditions.verdict().reason(), "InvalidRange");
}

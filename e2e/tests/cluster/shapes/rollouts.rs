//! One table of rollout scenarios, for every shape of both kinds. `SLIPWAY_ROWS=Stack/both` runs only the rows whose
//! names contain that.

use parking_lot::Mutex;
use slipway_e2e::real_model;

use super::model::*;
use super::traffic::{Seen, is_for_clients};
use super::*;

type Scenario = fn(Kind, Spec);

const SCENARIOS: [(&str, Scenario); 10] = [
    ("broken-no-spare", a_broken_update_with_no_spare_gpu_is_rolled_back),
    ("two-replicas", two_replicas_with_no_spare_gpu_are_replaced_in_turn),
    ("update-no-spare", an_update_with_no_spare_gpu_completes),
    ("update-spare", an_update_with_spare_gpus_leaves_no_gap),
    ("broken-spare", a_broken_update_with_spare_gpus_touches_no_old_pod),
    ("reshape-spare", a_change_of_shape_leaves_no_gap),
    ("reshape-broken", a_shape_that_cannot_start_leaves_the_old_one_serving),
    ("death", the_pod_that_died_first_is_named_and_replaced),
    ("suspend", suspending_frees_every_gpu_and_cuts_no_stream),
    ("start", only_leaders_are_sent_requests),
];

/// The rows of plain CI.
const QUICK: [&str; 6] = [
    "Service/nodes/update-spare",
    "Service/nodes/death",
    "Service/one-node/reshape-spare",
    "Service/both/suspend",
    "Stack/one-node/update-no-spare",
    "Stack/nodes/broken-spare",
];
const ROWS_AT_ONCE: usize = 10;

#[test]
fn some_rollouts_of_each_kind_cut_no_stream() {
    run(|row| QUICK.contains(&row));
}

#[test]
#[ignore = "runs 74 rollouts"]
fn every_other_rollout_of_every_shape_cuts_no_stream() {
    run(|row| !QUICK.contains(&row));
}

fn run(is_chosen: impl Fn(&str) -> bool) {
    if !has_groups() {
        return;
    }
    LazyLock::force(&SHARED);
    let filter = std::env::var("SLIPWAY_ROWS").unwrap_or_default();
    let mut rows = Vec::new();
    for (name, scenario) in SCENARIOS {
        for kind in [Kind::Service, Kind::Stack] {
            rows.extend(
                [BOTH, NODES, PREFILL, ONE_NODE]
                    .map(|shape| (format!("{kind:?}/{shape}/{name}"), scenario, kind, shape)),
            );
        }
    }
    rows.retain(|(row, ..)| is_chosen(row) && filter.split(',').any(|part| row.contains(part)));
    let (rows, failed) = (Mutex::new(rows.into_iter()), Mutex::new(Vec::new()));
    let next = || rows.lock().next();
    std::thread::scope(|threads| {
        for _ in 0..ROWS_AT_ONCE {
            threads.spawn(|| {
                while let Some((row, scenario, kind, shape)) = next() {
                    // A panic's message then starts with the row's name.
                    let thread = std::thread::Builder::new().name(row.clone());
                    match thread.spawn(move || scenario(kind, Spec::of(shape))).unwrap().join() {
                        Ok(()) => eprintln!("passed: {row}"),
                        Err(_) => failed.lock().push(row),
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner(), [""; 0], "these rows failed");
}

fn only_leaders_are_sent_requests(kind: Kind, spec: Spec) {
    let model = Model::serve(kind, spec, spec.shape.pods());
    model.under_load(|| {}).assert_no_gap(1, spec.shape.roles() - 1);
    let pods = model.engines();
    for service in model.tenant.list("services").iter().filter(|it| is_for_clients(it)) {
        let selector = service["spec"]["selector"].as_object().unwrap();
        let is_selected =
            |pod: &Value| selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value);
        assert!(!pods.iter().any(|pod| is_worker(pod) && is_selected(pod)), "{service}");
    }
    // Both roles have done their part.
    for leader in pods.iter().filter(|pod| !is_worker(pod)) {
        let scrape = real_model::endpoint(leader).unwrap().get("/metrics").unwrap();
        assert!(
            slipway_e2e::http::metric(&scrape, "vllm:prompt_tokens_total") > 100.0,
            "{}",
            leader["metadata"]["name"]
        );
    }
}

fn an_update_with_spare_gpus_leaves_no_gap(kind: Kind, spec: Spec) {
    let model = Model::serve(kind, spec, 2 * spec.shape.pods());
    update(&model, spec.updated()).assert_no_gap(1, spec.shape.roles() - 1);
}

fn an_update_with_no_spare_gpu_completes(kind: Kind, spec: Spec) {
    let model = Model::serve(kind, spec, spec.shape.pods());
    let seen = update(&model, spec.updated());
    assert!(!spec.shape.has_prefill || !seen.replicas.contains(&[0, 0]), "both roles were down at once");
    model.until_it_answers();
}

fn two_replicas_with_no_spare_gpu_are_replaced_in_turn(kind: Kind, spec: Spec) {
    let spec = Spec { replicas: 2, ..spec };
    let model = Model::serve(kind, spec, 2 * spec.shape.pods());
    update(&model, spec.updated()).assert_no_gap(1, spec.shape.roles() - 1);
}

fn a_broken_update_with_no_spare_gpu_is_rolled_back(kind: Kind, spec: Spec) {
    let model = Model::serve(kind, spec, spec.shape.pods());
    model.under_load(|| {
        model.change(spec.broken());
        model.until_status(|status| {
            let mut waiting = model.engines();
            waiting.retain(|pod| pod["spec"]["nodeName"].is_null());
            assert!(
                waiting.iter().all(|pod| is_prefill(pod) == is_prefill(&waiting[0])),
                "either role could get the GPU that one of them frees"
            );
            status.to_string().contains("rolled back")
        });
        model.until_engines(spec);
        model.until_problem(&["out of memory"]);
    });
    model.until_it_answers();
}

fn a_broken_update_with_spare_gpus_touches_no_old_pod(kind: Kind, spec: Spec) {
    stays_as_it_was(&Model::serve(kind, spec, 2 * spec.shape.pods()), spec, spec.broken());
}

fn a_change_of_shape_leaves_no_gap(kind: Kind, spec: Spec) {
    let next = Spec { shape: spec.shape.next(), ..spec };
    let model = Model::serve(kind, spec, spec.shape.pods() + next.shape.pods());
    update(&model, next).assert_no_gap(1, 0);
    model.until_it_answers();
}

fn a_shape_that_cannot_start_leaves_the_old_one_serving(kind: Kind, spec: Spec) {
    let next = Spec { shape: spec.shape.next(), ..spec.broken() };
    stays_as_it_was(&Model::serve(kind, spec, spec.shape.pods() + next.shape.pods()), spec, next);
}

fn the_pod_that_died_first_is_named_and_replaced(kind: Kind, spec: Spec) {
    let model = Model::serve(kind, spec, spec.shape.pods());
    let (pods, is_group) = (model.engines(), spec.shape.nodes > 1);
    let decode = |worker| pods.iter().find(|pod| !is_prefill(pod) && is_worker(pod) == worker).unwrap();
    let path = if is_group { "/sim/die/1" } else { "/sim/die" };
    _ = real_model::endpoint(decode(false)).unwrap().call(path, Some(&json!({})));
    if is_group {
        let culprit = format!("rank 1 on node {}", text(&decode(true)["spec"]["nodeName"]));
        let problem = model.until_problem(&[&culprit, "illegal memory access"]);
        assert!(!problem.to_string().contains("timed out"), "{problem}");
    } else {
        model.until_problem(&["illegal memory access"]);
    }
    model.until_engines(spec);
    model.until_status(|status| condition(status, "Ready")["status"] == "True");
    model.until_it_answers();
}

fn suspending_frees_every_gpu_and_cuts_no_stream(kind: Kind, spec: Spec) {
    let model = Model::serve(kind, spec, spec.shape.pods());
    model.under_load(|| {
        model.edit(json!({ "suspend": true }));
        model.until_engines(Spec { replicas: 0, ..spec });
        model.until_status(|status| condition(status, "Ready")["reason"] == "Suspended");
        model.edit(json!({ "suspend": null }));
        model.until_serving(spec);
    });
    model.until_it_answers();
}

#[track_caller]
fn update(model: &Model, spec: Spec) -> Seen {
    model.under_load(|| {
        model.change(spec);
        model.until_serving(spec);
    })
}

/// Makes a change that fails, and then undoes it. The old engines serve throughout.
#[track_caller]
fn stays_as_it_was(model: &Model, spec: Spec, broken: Spec) {
    // A VLLMService's prefill engines go with `spec.prefill`, at once. Its decode engines then do the whole job.
    let keeps_prefill = spec.shape.has_prefill && (broken.shape.has_prefill || model.kind == Kind::Stack);
    let mut old = model.engines();
    old.retain(|pod| keeps_prefill || !is_prefill(pod));
    let seen = model.under_load(|| {
        model.change(broken);
        model.until_problem(&["out of memory"]);
        model.change(spec);
        model.until_serving(spec);
    });
    seen.assert_no_gap(1, keeps_prefill.into());
    assert!(uids(&model.engines()).is_superset(&uids(&old)), "an old pod was replaced");
}

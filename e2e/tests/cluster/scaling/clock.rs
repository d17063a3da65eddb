use super::sources::{Gauges, waiting};
use super::*;

#[test]
fn a_tidal_drives_every_kind_of_target_and_not_before_its_time() {
    let tenant = tenant();
    tenant.declare(json!({ "nodeSelector": {} }));
    let role = |group: &str| {
        let mut target = tenant.role_based_group(group);
        target["fieldPath"] = "spec.roles{decode}".into();
        target
    };
    let (plain_role, adapted_role) = (role("plain"), role("adapted"));
    let adapter = json!({ "replicas": 1, "scaleTargetRef": { "name": "adapted", "role": "decode" } });
    tenant.add("rolebasedgroupscalingadapters", "RoleBasedGroupScalingAdapter", "any-name".into(), adapter);
    let mut widget = tenant.workload("widgets", "Widget", "widget", json!({ "replicas": 1 }));
    widget["kind"] = "wIdGeT".into();
    let service =
        json!({ "apiVersion": "aiinfra.example.com/v1alpha1", "kind": "vllmservice", "name": NAME });
    let targets = [
        tenant.deployment("a", 1),
        tenant.stateful_set("b", 1),
        tenant.leader_worker_set("c", 1),
        plain_role,
        adapted_role,
        widget,
        service,
    ];
    let names = || (0..targets.len()).map(|index| format!("clock-{index}"));
    for (name, target) in names().zip(&targets) {
        tenant.tidal(&name, target.clone(), json!([rule("before", -60, 2)]));
        tenant.scaler(&name, by_tidal(&name));
    }
    let all_reach = |replicas: u32| {
        for (plural, name) in [
            (DEPLOYMENTS, "a"),
            ("statefulsets", "b"),
            ("leaderworkersets", "c"),
            ("rolebasedgroupscalingadapters", "any-name"),
            ("widgets", "widget"),
            (SERVICES, NAME),
            (DEPLOYMENTS, NAME),
        ] {
            tenant.until_size(plural, name, replicas);
        }
        tenant.until("rolebasedgroups", "plain", |it| {
            it["spec"]["roles"][1]["replicas"] == replicas && it["spec"]["roles"][0]["replicas"] == 1
        });
    };
    all_reach(2);

    let rules =
        json!([rule("before", -60, 2), rule("night", 5, 0), rule("same", 3600, 0), rule("day", 7200, 3)]);
    names().for_each(|name| tenant.set_rules(&name, rules.clone()));
    all_reach(0);
    assert_eq!(tenant.get("rolebasedgroups", "adapted")["metadata"]["generation"], 1);
    let tidal = tenant.says(
        "tidals",
        "clock-0",
        "Scheduled",
        &["the rule night asks for 0", "the rule day asks for 3"],
    );
    let fields =
        ["activeRule", "lastTriggerRule", "nextTriggerRule", "desiredReplicas", "nextChangeReplicas"]
            .map(|field| &tidal[field]);
    assert_eq!(json!(fields), json!(["night", "before", "same", 0, 3]));
    assert!(time(&tidal["nextTriggerTime"]) < time(&tidal["nextChangeTime"]));
    let scaler = tenant.until(SCALERS, "clock-0", |it| it["status"]["currentReplicas"] == 0)["status"].take();
    assert!(time(&scaler["lastScaleTime"]) >= time(&tidal["activeRuleEffectiveTime"]));
    assert_eq!(
        scaler["lastDecision"],
        "scaled Deployment/a from 2 to 0. Schedule: the rule night asks for 0"
    );
    assert!(tenant.events_of("ElasticScaler", "ScaledDown").contains(&text(&scaler["lastDecision"])));

    tenant.kubectl("scale deployment/a --replicas=5");
    tenant.until_size(DEPLOYMENTS, "a", 0);
}

#[test]
fn the_default_limits_cut_a_schedule_off_and_say_so() {
    let tenant = tenant();
    tenant.tidal("clock", tenant.leader_worker_set("chat", 3), json!([rule("peak", -60, 20)]));
    tenant.scaler(
        "clock",
        json!({ "targetRef": named("Tidal", "clock"), "trigger": { "type": "StateTrigger" } }),
    );
    let status =
        tenant.says(SCALERS, "clock", "Scaling", &["held at 10", "asks for 20", "maxReplicas is 10"]);
    assert_eq!(condition(&status, "ScalingLimited")["status"], "True");
    tenant.until_size("leaderworkersets", "chat", 10);
    tenant.set_rules("clock", json!([rule("off", -60, 0)]));
    tenant.says(SCALERS, "clock", "Scaling", &["minReplicas is 1"]);
    tenant.until_size("leaderworkersets", "chat", 1);
}

#[test]
fn a_schedule_is_the_floor_the_load_adds_to_it_and_a_broken_floor_blocks_a_fall() {
    let tenant = tenant();
    let target = tenant.deployment("chat", 1);
    tenant.tidal("floor", target.clone(), json!([rule("open", -60, 3)]));
    tenant.serve_external("load", &["1"]);
    let mut spec = by_queue(target, json!([external("load", 10)]));
    spec["floor"] = json!({ "tidalRef": { "name": "floor" } });
    tenant.scaler("both", spec);
    tenant.until_pods("chat", 3);
    tenant.serve_external("load", &["45"]);
    tenant.until_pods("chat", 5);

    tenant.set_rules(
        "floor",
        json!([{ "name": "open", "cron": "CRON_TZ=Mars/Base 0 8 * * *", "replicas": 3 }]),
    );
    tenant.says(SCALERS, "both", "ValidationFailed", &["Tidal/floor", "Mars/Base", "may rise but not fall"]);
    tenant.serve_external_items("load", Vec::new());
    tenant.expect_in(SCALERS, "both", "MetricsPipeline", "MetricsUnavailable");
    tenant.serve_external("load", &["1"]);
    tenant.expect_in(SCALERS, "both", "MetricsPipeline", "MetricsCollected");
    assert_eq!(tenant.get(DEPLOYMENTS, "chat")["spec"]["replicas"], 5);
    tenant.set_rules("floor", json!([rule("open", -60, 3)]));
    tenant.until_size(DEPLOYMENTS, "chat", 3);
}

#[test]
fn pods_start_ahead_of_a_rise_by_their_measured_start_up_even_from_zero() {
    let tenant = tenant();
    let target = tenant.deployment("chat", 1);
    let pod = tenant.until_pods("chat", 1).remove(0);
    // The pod is made to have taken ten minutes. Those that follow it take none.
    let ready = time(&pod["metadata"]["creationTimestamp"]) + jiff::SignedDuration::from_mins(10);
    let conditions = json!({ "status": { "conditions": [{ "type": "Ready", "status": "True", "lastTransitionTime": ready }] } });
    tenant.patch("pods", &format!("{}/status", text(&pod["metadata"]["name"])), conditions);
    let _gauges = Gauges::at(&pod, waiting("0"));

    tenant.tidal("floor", target.clone(), json!([rule("closed", -60, 0), rule("open", 900, 3)]));
    let mut spec = by_queue(target, json!([engine(8)]));
    (spec["floor"], spec["minReplicas"]) = (json!({ "tidalRef": { "name": "floor" } }), 0.into());
    tenant.scaler("both", spec);
    tenant.until_size(DEPLOYMENTS, "chat", 0);
    let asleep = tenant.until(SCALERS, "both", |it| {
        text(&condition(&it["status"], "MetricsPipeline")["message"]).contains("no pod to read")
    });
    assert_eq!(asleep["status"]["startupSeconds"], 600);

    tenant.set_rules("floor", json!([rule("closed", -60, 0), rule("open", 603, 3)]));
    let idle: Vec<_> = tenant.until_pods("chat", 3).iter().map(|pod| Gauges::at(pod, waiting("0"))).collect();
    idle[0].wait_for_scrapes(7);
    let status = tenant.says(SCALERS, "both", "Scaling", &["pods start 600 s ahead"]);
    assert!(
        text(&status["lastDecision"]).contains("from 0 to 3. Schedule: the rule open asks for 3 at"),
        "{status}"
    );
}

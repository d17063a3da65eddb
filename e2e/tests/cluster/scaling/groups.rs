use super::sources::{self, Gauges, waiting};
use super::*;

fn members(targets: &[(&str, Value)]) -> Value {
    targets.iter().map(|(name, target)| json!({ "name": name, "resourceRef": target })).collect()
}

/// The first leads.
pub(super) fn in_ratio(targets: &[(&str, Value)], replicas: u32, ratio: u32) -> Value {
    let followers: Vec<_> =
        targets[1..].iter().map(|(name, _)| json!({ "resourceName": name, "followRatio": ratio })).collect();
    let config = json!({ "leader": { "resourceName": targets[0].0, "replicas": replicas }, "follower": (!followers.is_empty()).then_some(followers) });
    json!({ "targetResources": members(targets), "scalingStrategy": { "type": "InplaceScaling", "leaderFollowerConfig": config } })
}

fn replicated(targets: &[(&str, Value)], config: Value) -> Value {
    json!({ "targetResources": members(targets), "scalingStrategy": { "type": "GroupReplication", "groupConfig": config } })
}

fn role(group: &Value, name: &str) -> Value {
    let mut target = group.clone();
    target["subresource"] = json!({ "type": "RoleBasedGroup", "roleName": name });
    target
}

impl Tenant {
    fn group(&self, spec: Value) {
        self.add(GROUPS, "ResourceScalingGroup", "pairs".into(), spec);
    }

    /// Through the scale subresource.
    #[track_caller]
    fn scale_group(&self, sets: u32) -> Value {
        self.kubectl(&format!("scale rsg/pairs --replicas={sets}"));
        self.says(GROUPS, "pairs", "Reconciled", &[&format!("groups is {sets}")])
    }

    fn names(&self, plural: &str) -> Vec<String> {
        self.list(plural).iter().map(|object| text(&object["metadata"]["name"])).collect()
    }
}

#[test]
fn copies_of_the_whole_set_come_and_go_and_the_originals_pods_are_never_restarted() {
    let tenant = tenant();
    let targets =
        [("prefill", tenant.deployment("prefill", 1)), ("decode", tenant.stateful_set("decode", 2))];
    let service = |name: &str, more: Value| {
        let mut spec = json!({ "selector": { "app": name }, "ports": [{ "port": 8000 }] });
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        tenant.add("services", "Service", name.into(), spec)
    };
    service("prefill", json!({ "type": "NodePort" }));
    service("decode", json!({ "clusterIP": "None" }));
    service("unrelated", json!({}));
    let managed = json!({ "labels": { "app.kubernetes.io/managed-by": "Helm", "team": "chat" } });
    let paired = json!({ "template": { "metadata": { "labels": { "openfuyao.com/pdGroupID": "chat" } } } });
    tenant.patch(DEPLOYMENTS, "prefill", json!({ "metadata": managed, "spec": paired }));
    let before = tenant.get(DEPLOYMENTS, "prefill");
    tenant.group(replicated(&targets, json!({ "groupName": "pd", "replicas": 2 })));

    let status = tenant.says(GROUPS, "pairs", "Reconciled", &[]);
    assert_eq!(
        json!([status["currentReplicas"], status["lastDesiredReplicas"], status["podsPerReplica"]]),
        json!([2, 2, 3])
    );
    assert_eq!(tenant.names("services"), ["decode", "decode-pd-1", "prefill", "prefill-pd-1", "unrelated"]);
    assert_eq!(
        tenant.get("services", "prefill-pd-1")["spec"]["selector"],
        json!({ "app": "prefill", "rsg.io/group-id": "1" })
    );
    let copy = tenant.until(DEPLOYMENTS, "pd-prefill-1", |it| it["status"]["readyReplicas"] == 1);
    let uid = &tenant.get(GROUPS, "pairs")["metadata"]["uid"];
    let marks = json!({ "rsg.io/name": "pairs", "rsg.io/group-id": "1", "rsg.io/group-name": "pd", "rsg.io/target-name": "prefill", "rsg-uid": uid, "team": "chat" });
    assert_eq!(copy["metadata"]["labels"], marks);
    assert_eq!(copy["spec"]["template"]["metadata"]["labels"]["openfuyao.com/pdGroupID"], "chat");
    let set = tenant.until("statefulsets", "pd-decode-1", |it| it["status"]["readyReplicas"] == 2);
    assert_eq!(set["spec"]["serviceName"], "decode-pd-1");
    let original = tenant.get(DEPLOYMENTS, "prefill");
    assert!(original["spec"] == before["spec"] && original["metadata"]["labels"]["rsg.io/group-id"] == "0");

    // Sizes are the user's to edit, a lost copy is made again, and new copies follow the original.
    tenant.patch("configmaps", "pairs-replica-config", json!({ "data": { "prefill": "many" } }));
    tenant.says(GROUPS, "pairs", "ValidationFailed", &["pairs-replica-config", "many"]);
    tenant.patch("configmaps", "pairs-replica-config", json!({ "data": { "prefill": "2" } }));
    tenant.until_size(DEPLOYMENTS, "pd-prefill-1", 2);
    tenant.delete("services", "prefill-pd-1");
    tenant.until("services", "prefill-pd-1", |_| true);
    tenant.kubectl("set image deployment/prefill engine=inert:2");
    tenant.scale_group(3);
    let image = |spec: &Value| text(&spec["spec"]["template"]["spec"]["containers"][0]["image"]);
    assert_eq!(
        ["pd-prefill-1", "pd-prefill-2"].map(|name| image(&tenant.get(DEPLOYMENTS, name))),
        ["inert", "inert:2"]
    );
    assert_eq!(image(&tenant.get("controllerrevisions", "pairs-prefill-snapshot")["data"]), "inert:2");

    tenant.scale_group(2);
    assert_eq!(tenant.names(DEPLOYMENTS), ["pd-prefill-1", "prefill"]);
    tenant.scale_group(0);
    assert_eq!(
        [tenant.names("statefulsets"), tenant.names("services")].concat(),
        ["decode", "decode", "prefill", "unrelated"]
    );
    tenant.until_size("statefulsets", "decode", 0);
    tenant.scale_group(2);
    tenant.until_size("statefulsets", "decode", 2);

    tenant.delete(GROUPS, "pairs");
    tenant.until_gone("configmaps", "pairs-replica-config");
    assert_eq!(
        [tenant.names(DEPLOYMENTS), tenant.names("statefulsets")].concat(),
        ["pd-prefill-1", "prefill", "decode", "pd-decode-1"]
    );
}

#[test]
fn the_set_that_goes_is_chosen_by_prometheus_then_by_annotation_then_by_id() {
    let tenant = tenant();
    let scale_down = json!({ "metric": { "expr": "busy", "aggregator": "max" }, "order": "ascending" });
    tenant.group(replicated(
        &[("engine", tenant.leader_worker_set("chat", 1))],
        json!({ "replicas": 5, "scaleDown": scale_down }),
    ));
    tenant.says(GROUPS, "pairs", "Reconciled", &[]);
    // LeaderWorkerSet's controller makes a StatefulSet with the same name and labels.
    let copy = tenant.get("leaderworkersets", "pairs-chat-1");
    let owner = json!({ "apiVersion": copy["apiVersion"], "kind": copy["kind"], "name": "pairs-chat-1", "uid": copy["metadata"]["uid"], "controller": true });
    tenant.stateful_set("pairs-chat-1", 0);
    tenant.patch("statefulsets", "pairs-chat-1", json!({ "metadata": { "ownerReferences": [owner] } }));
    tenant.patch(
        "statefulsets",
        "pairs-chat-1",
        json!({ "metadata": { "labels": copy["metadata"]["labels"] } }),
    );
    tenant.scaler(
        "on-a-copy",
        by_metrics(named("LeaderWorkerSet", "pairs-chat-1"), "Queue", json!([engine(8)])),
    );
    tenant.says(SCALERS, "on-a-copy", "TargetTaken", &["ResourceScalingGroup pairs"]);
    let copies = || {
        tenant
            .names("leaderworkersets")
            .iter()
            .filter_map(|name| name.strip_prefix("pairs-chat-"))
            .collect::<String>()
    };
    let export = |values: &[u32]| {
        let series: Vec<_> = values
            .iter()
            .enumerate()
            .map(|(id, value)| format!("busy{{group_id=\"{id}\"}} {value}"))
            .collect();
        sources::export("ranking", &series.join("\n"));
        let scraped = || {
            (SHARED.prometheus.query("busy")?.len() == values.len())
                .then_some(())
                .ok_or(anyhow::anyhow!("not yet"))
        };
        slipway_e2e::wait_for("a scrape", scraped).unwrap();
    };
    export(&[9, 9, 1, 9, 9]);
    tenant.scale_group(4);
    assert_eq!(copies(), "134");

    export(&[1]);
    tenant.scale_group(3);
    assert_eq!(copies(), "13");
    tenant.kubectl("annotate leaderworkersets --all autoscaling.rsg.metric.values=5");
    tenant.kubectl("annotate leaderworkersets chat --overwrite autoscaling.rsg.metric.values=0.5");
    tenant.scale_group(2);
    assert_eq!(copies(), "13");
    tenant.until_size("leaderworkersets", "chat", 0);
    let events = tenant.events_of("ResourceScalingGroup", "ScaledDown").join("\n");
    assert!(
        [
            "away 2: ranked by the metric",
            "away 4: the highest id first, as the metric lacks",
            "away 0: ranked by autoscaling"
        ]
        .iter()
        .all(|words| events.contains(words)),
        "{events}"
    );

    tenant.scale_group(4);
    assert_eq!(copies(), "123");
    assert_eq!(
        tenant.get("statefulsets", "pairs-chat-1")["metadata"]["ownerReferences"][0]["uid"],
        tenant.get("leaderworkersets", "pairs-chat-1")["metadata"]["uid"]
    );
    tenant.until_size("leaderworkersets", "chat", 1);
}

#[test]
fn two_roles_of_one_object_are_resized_in_ratio_or_copied() {
    let tenant = tenant();
    let roles = tenant.role_based_group("chat");
    let targets = [("p", role(&roles, "prefill")), ("d", role(&roles, "decode"))];
    tenant.group(in_ratio(&targets, 2, 3));
    tenant.says(GROUPS, "pairs", "Reconciled", &[]);
    let sizes = |name: &str| {
        tenant.get("rolebasedgroups", name)["spec"]["roles"]
            .as_array()
            .unwrap()
            .iter()
            .map(|role| role["replicas"].clone())
            .collect::<Value>()
    };
    assert_eq!(sizes("chat"), json!([2, 6]));

    tenant.patch(GROUPS, "pairs", json!({ "spec": replicated(&targets, json!({ "replicas": 2 })) }));
    assert_says(
        condition(&tenant.says(GROUPS, "pairs", "Reconciled", &["groups"]), "FieldsIgnored"),
        &["leaderFollowerConfig"],
    );
    assert_eq!([sizes("pairs-chat-prefill-1"), sizes("pairs-chat-decode-1")], [json!([2]), json!([6])]);
    tenant.scale_group(0);
    assert_eq!((tenant.names("rolebasedgroups").len(), sizes("chat")), (1, json!([0, 0])));
}

#[test]
fn a_scaler_counts_groups_and_leaders_not_pods() {
    for strategy in ["replicated", "in ratio"] {
        let tenant = tenant();
        let targets =
            [("prefill", tenant.deployment("prefill", 1)), ("decode", tenant.deployment("decode", 2))];
        tenant.group(if strategy == "replicated" {
            replicated(&targets, json!({ "replicas": 1 }))
        } else {
            in_ratio(&targets, 1, 2)
        });
        tenant.says(GROUPS, "pairs", "Reconciled", &[]);
        let pods = [tenant.until_pods("prefill", 1), tenant.until_pods("decode", 2)].concat();
        let _gauges: Vec<_> = pods.iter().map(|pod| Gauges::at(pod, waiting("16"))).collect();
        tenant.scaler("load", by_metrics(named("resourcescalinggroup", "pairs"), "APA", json!([engine(8)])));
        tenant.until("pods", "", |all| all["items"].as_array().unwrap().len() == 6);
        assert!(
            tenant.events_of("ElasticScaler", "ScaledUp")[0]
                .contains("from 1 to 2. APA: requests sums to 48 over 3 of 3 pods"),
            "{strategy}"
        );
        tenant.until(GROUPS, "pairs", |group| group["status"]["currentReplicas"] == 2);
    }
}

#[test]
fn a_bad_group_names_the_cause_and_changes_nothing() {
    let tenant = tenant();
    let (one, other) = (tenant.deployment("one", 1), tenant.deployment("other", 1));
    let absent = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "absent" });
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "name": "one" });
    let mut unknown_follower = in_ratio(&[("a", one.clone()), ("b", other.clone())], 2, 2);
    unknown_follower["targetResources"][1]["name"] = "c".into();
    let counter = json!({ "replicas": 2, "scaleDown": { "metric": { "expr": "x", "type": "Counter", "window": "1m]) or up[1m" } } });
    let cases = [
        (in_ratio(&[("a", one.clone()), ("a", other.clone())], 2, 2), "ValidationFailed", "duplicate"),
        (in_ratio(&[("a", one.clone()), ("b", one.clone())], 2, 2), "ValidationFailed", "listed twice"),
        (in_ratio(&[("a", one.clone()), ("b", absent)], 2, 2), "TargetRefNotFound", "targetResources[1]"),
        (in_ratio(&[("a", one.clone()), ("b", pod)], 2, 2), "ValidationFailed", "cannot be in a group"),
        (in_ratio(&[("a", one.clone()), ("b", other)], 70_000, 70_000), "ValidationFailed", "too large"),
        (unknown_follower, "ValidationFailed", "follower[0].resourceName"),
        (replicated(&[("a", one.clone())], Value::Null), "ValidationFailed", "groupConfig is missing"),
        (replicated(&[("a", one.clone())], json!({ "replicas": 5000 })), "ValidationFailed", "256"),
        (
            replicated(&[("a", one.clone())], json!({ "replicas": 2, "groupName": "a b" })),
            "ValidationFailed",
            "groupName",
        ),
        (replicated(&[("a", one.clone())], counter), "ValidationFailed", "window"),
    ];
    for (spec, reason, word) in cases {
        tenant.group(spec);
        tenant.says(GROUPS, "pairs", reason, &[word]);
        tenant.delete(GROUPS, "pairs");
    }
    tenant.deployment("pairs-one-1", 1);
    tenant.group(replicated(&[("a", one.clone())], json!({ "replicas": 2 })));
    tenant.says(GROUPS, "pairs", "NameTaken", &["pairs-one-1"]);
    tenant.scale_group(1);
    tenant.add(GROUPS, "ResourceScalingGroup", "second".into(), in_ratio(&[("a", one)], 3, 1));
    tenant.says(GROUPS, "second", "TargetTaken", &["ResourceScalingGroup pairs"]);
    ["one", "other", "pairs-one-1"].iter().for_each(|name| tenant.assert_untouched(name));
}

//! What is shown of statuses that the tests write. No controller runs, so they stay as they are.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};

use anyhow::ensure;
use http::Method;
use serde_json::{Value, json};
use slipway_e2e::{Lab, Options, is_oldest, unused_address, wait_for, workspace};

use super::{assert_shows, command, named, slipway};
use crate::tenant::{SERVICES, Tenant, lab};

const REPORTS: &str = "/apis/aiinfra.example.com/v1alpha1/gpunodereports";
const HOSTILE: &str = "the log says \u{1b}]0;owned\u{7}\u{9b}2J\u{202e}";

fn status(reason: &str, mut rest: Value) -> Value {
    let is_ready = matches!(reason, "Serving" | "Ready");
    let holds = if is_ready { "True" } else { "False" };
    rest["observedGeneration"] = 1.into();
    rest["conditions"] = json!([{ "type": "Ready", "status": holds, "reason": reason, "message": "so", "lastTransitionTime": "2026-01-01T00:00:00Z" }]);
    json!({ "status": rest })
}

fn problem(part: &str, reason: &str, evidence: &str) -> Value {
    json!({ "part": part, "reason": reason, "evidence": evidence, "fix": format!("fix the {part}") })
}

fn service(tenant: &Tenant, name: &str, reason: &str, rest: Value) {
    tenant.create(SERVICES, tenant.manifest(name, json!({ "replicas": 2 })));
    tenant.patch(SERVICES, &format!("{name}/status"), status(reason, rest));
}

fn pod(tenant: &Tenant, name: &str, labels: Value, gpus: u32) {
    let container = json!({ "name": "vllm", "image": "vllm", "resources": crate::tenant::gpus(gpus) });
    tenant.add(
        "pods",
        "Pod",
        json!({ "name": name, "labels": labels }),
        json!({ "nodeName": "gpu-1", "containers": [container] }),
    );
    let started = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(10);
    let status = json!({ "phase": "Running", "startTime": started, "conditions": [{ "type": "Ready", "status": "True" }] });
    tenant.patch("pods", &format!("{name}/status"), json!({ "status": status }));
}

static FLEET: LazyLock<Arc<Lab>> = LazyLock::new(|| {
    let lab = lab(Options { workloads: false, audit: false, ..Options::default() });
    let [ai, search] = ["ai", "search"].map(|name| Tenant::called(&lab, name));
    let rollout = json!({ "phase": "Comparing", "percent": 20, "step": 2, "steps": 3 });
    service(&ai, "tried", "Serving", json!({ "readyReplicas": 2, "rollout": rollout }));
    service(&ai, "changing", "RollingOut", json!({ "readyReplicas": 2 }));
    for (name, hash) in [("changing-a", "old"), ("changing-b", "new")] {
        let labels = json!({ "app.kubernetes.io/name": "vllmservice", "app.kubernetes.io/instance": "changing", "pod-template-hash": hash });
        pod(&ai, name, labels, 2);
    }
    for name in ["crashed-1", "crashed-2"] {
        service(
            &ai,
            name,
            "EngineCrashed",
            json!({ "problem": problem("engine", "EngineCrashed", HOSTILE) }),
        );
    }
    let pull = problem("pods", "ImagePullFailed", "no such image");
    let clusters = json!([
        { "name": "east", "ready": true, "reason": "Serving", "message": "so", "replicas": 4, "readyReplicas": 4 },
        { "name": "west", "ready": false, "reason": "ImagePullFailed", "message": "so", "replicas": 2, "readyReplicas": 0, "problem": pull },
    ]);
    service(&search, "spread", "ImagePullFailed", json!({ "clusters": clusters }));
    search.add("infernexservices", "InferNexService", "stack".into(), json!({}));
    search.patch("infernexservices", "stack/status", status("Ready", json!({})));
    for (name, index) in [("leader", "0"), ("worker", "1")] {
        let labels = json!({ "infernex.io/owner": "stack", "infernex.io/component": "engine-aggregate", "leaderworkerset.sigs.k8s.io/worker-index": index });
        pod(&search, name, labels, 1);
    }
    let gpus = vec![json!({ "name": "H100" }); 8];
    let driver = problem("driver", "SmiFailed", "no devices were found");
    for (name, reason, rest) in
        [("gpu-1", "Ready", json!({ "gpus": gpus })), ("gpu-2", "SmiFailed", json!({ "problem": driver }))]
    {
        let report = json!({ "apiVersion": "aiinfra.example.com/v1alpha1", "kind": "GPUNodeReport", "metadata": { "name": name }, "spec": {} });
        lab.request(Method::POST, REPORTS, Some(&report)).unwrap();
        lab.request(Method::PATCH, &format!("{REPORTS}/{name}/status"), Some(&status(reason, rest))).unwrap();
    }
    // The API server's cache follows its writes.
    wait_for("the fleet to be listed", || {
        let report: Value =
            serde_json::from_str(&slipway(lab.kubeconfig(), "status -A --engine-timeout 0 -o json"))?;
        let holds = |kind: &str, name: &str, field: &str, value: Value| {
            report[kind]
                .as_array()
                .is_some_and(|rows| rows.iter().any(|it| it["name"] == name && it[field] == value))
        };
        ensure!(
            holds("nodes", "gpu-2", "reason", "SmiFailed".into())
                && holds("services", "stack", "gpus", 2.into())
                && named(&report["services"], "stack")["gpuHours"].as_f64() >= Some(20.0)
                && holds("services", "stack", "ready", true.into())
                && holds("services", "spread", "replicas", 6.into()),
            "{report}"
        );
        Ok(())
    })
    .unwrap();
    lab
});

/// The lab's kubeconfig, after `change`.
fn kubeconfig(name: &str, change: impl FnOnce(&mut Value)) -> PathBuf {
    let mut config = serde_json::from_slice(&std::fs::read(FLEET.kubeconfig()).unwrap()).unwrap();
    change(&mut config);
    let path = FLEET.folder().join(name);
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

#[test]
fn status_has_problems_first_and_then_rollouts_gpus_and_member_clusters() {
    let shown = slipway(FLEET.kubeconfig(), "status -A --engine-timeout 0");
    assert!(
        shown.starts_with(
            "✗ gpunodereport/gpu-2, driver: SmiFailed\n  no devices were found\n  fix: fix the driver\n"
        ),
        "{shown}"
    );
    assert_shows(
        &shown,
        &[
            "✗ vllmservice/crashed-1 in ai and 1 more, engine: EngineCrashed",
            r"the log says \u{1b}]0;owned\u{7}\u{9b}2J\u{202e}",
            "✗ vllmservice/spread in search, west: ImagePullFailed",
            "fix: fix the pods",
            "ai tried Serving 2/2 0 0 0.0 - - - - canary 20%, step 2/3",
            "ai changing RollingOut 2/2 4 - 40.",
            "search spread ImagePullFailed 4/6 - - -",
            "search └ east Serving 4/4",
            "search └ west ImagePullFailed 0/2",
            "search infernexservice/stack Ready 1/1 2 - 20.",
            "gpu-1 Ready 8 6 H100",
        ],
    );
    assert!(
        shown.contains("updating, 1 new and 1 old") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
        "{shown}"
    );
    let own = slipway(FLEET.kubeconfig(), "status -n search");
    assert!(own.contains("spread") && !own.contains("tried") && !own.contains("NAMESPACE"), "{own}");
}

#[test]
fn a_count_that_another_sets_is_the_wanted_one_and_stopping_pods_are_no_update() {
    let team = Tenant::called(&FLEET, "resized");
    let mut scaled = status("Serving", json!({ "replicas": 6, "readyReplicas": 5 }));
    let conditions = scaled["status"]["conditions"].as_array_mut().unwrap();
    conditions.push(conditions[0].clone());
    conditions[1]["type"] = "ReplicasYielded".into();
    service(&team, "scaled", "Serving", json!({}));
    team.patch(SERVICES, "scaled/status", scaled);
    service(&team, "stopped", "Serving", json!({}));
    for hash in ["old", "new"] {
        let labels = json!({ "app.kubernetes.io/name": "vllmservice", "app.kubernetes.io/instance": "stopped", "pod-template-hash": hash });
        // The pod stays, as its node has no kubelet.
        let name = format!("stopped-{hash}");
        let containers = json!([{ "name": "vllm", "image": "vllm", "resources": crate::tenant::gpus(1) }]);
        let spec = json!({ "nodeName": "gpu-4", "containers": containers });
        team.add("pods", "Pod", json!({ "name": name, "labels": labels }), spec);
        team.kubectl(&format!("delete pod {name} --wait=false"));
    }
    wait_for("both rows", || {
        let report: Value = serde_json::from_str(&slipway(FLEET.kubeconfig(), "status -n resized -o json"))?;
        let (scaled, stopped) = (&report["services"][0], &report["services"][1]);
        ensure!(scaled["replicas"] == 6 && scaled["readyReplicas"] == 5, "{report}");
        ensure!(stopped["gpus"] == 2 && stopped["rollout"].is_null(), "{report}");
        Ok(())
    })
    .unwrap();
}

#[test]
fn the_gpus_of_a_claim_count_for_its_pod() {
    if is_oldest() {
        return slipway_testing::opt_out("ResourceClaims need Kubernetes 1.34");
    }
    let team = Tenant::called(&FLEET, "claiming");
    service(&team, "model", "Serving", json!({}));
    let metadata = json!({ "name": "engine", "labels": { "app.kubernetes.io/name": "vllmservice", "app.kubernetes.io/instance": "model" } });
    let claims = json!([{ "name": "gpus", "resourceClaimName": "gpus" }]);
    let spec = json!({ "nodeName": "gpu-3", "containers": [{ "name": "vllm", "image": "vllm" }], "resourceClaims": claims });
    let pod = team.add("pods", "Pod", metadata, spec);
    let path = "/apis/resource.k8s.io/v1/namespaces/claiming/resourceclaims";
    let request =
        json!({ "name": "gpu", "exactly": { "deviceClassName": "gpu.nvidia.com", "allocationMode": "All" } });
    let claim = json!({ "metadata": { "name": "gpus" }, "spec": { "devices": { "requests": [request] } } });
    FLEET.request(Method::POST, path, Some(&claim)).unwrap();
    let results = ["gpu-0", "gpu-1", "gpu-2"]
        .map(|name| json!({ "request": "gpu", "driver": "gpu.nvidia.com", "pool": "gpu-3", "device": name }));
    let user = json!({ "resource": "pods", "name": "engine", "uid": pod["metadata"]["uid"] });
    let given =
        json!({ "status": { "allocation": { "devices": { "results": results } }, "reservedFor": [user] } });
    FLEET.request(Method::PATCH, &format!("{path}/gpus/status"), Some(&given)).unwrap();
    let counted = || {
        let report: Value = serde_json::from_str(&slipway(FLEET.kubeconfig(), "status -n claiming -o json"))?;
        ensure!(report["services"][0]["gpus"] == 3, "{report}");
        Ok(())
    };
    wait_for("the claim's GPUs", counted).unwrap();
}

#[test]
fn why_with_no_argument_shows_all_that_is_broken_and_nothing_else() {
    let broken: Vec<Value> = serde_json::from_str(&slipway(FLEET.kubeconfig(), "why -o json")).unwrap();
    // Other tests add to the lab's other namespaces.
    let ours =
        broken.iter().filter(|chain| ["", "ai", "search"].contains(&chain["namespace"].as_str().unwrap()));
    let names =
        Vec::from_iter(ours.map(|chain| chain["name"].as_str().unwrap()).filter(|name| *name != "gpus"));
    assert_eq!(names, ["gpu-2", "crashed-1", "crashed-2", "spread"]);
    let shown = slipway(FLEET.kubeconfig(), "why -n ai");
    assert_shows(
        &shown,
        &[
            "gpunodereport/gpu-2 is not ready",
            "vllmservice/crashed-2 in ai is not ready",
            "fix: fix the engine",
        ],
    );
    assert!(!shown.contains("spread") && !shown.contains('\u{1b}'), "{shown}");
}

#[test]
fn why_takes_a_name_alone_and_every_object_that_status_names() {
    for (line, expected) in [
        ("why crashed-1 -n ai", "vllmservice/crashed-1 in ai is not ready"),
        ("why stack -A", "infernexservice/stack in search is ready"),
        ("why gpu-2", "gpunodereport/gpu-2 is not ready"),
        ("why gpunodereport/gpu-2", "gpunodereport/gpu-2 is not ready"),
        ("why gpunodes", "gpunodereport/gpu-1 is ready"),
    ] {
        assert_shows(&slipway(FLEET.kubeconfig(), line), &[expected]);
    }
    // Several kinds may share a name, so the answer is a list even of one.
    let found: Value =
        serde_json::from_str(&slipway(FLEET.kubeconfig(), "why crashed-1 -n ai -o json")).unwrap();
    assert_eq!(found[0]["firstBroken"], "engine");
    for (line, words) in [
        ("why crashed-1", "there is no object crashed-1 in the namespace default"),
        ("why vllmservce -A", "in any namespace. For a kind, write vllmservice"),
        ("why vllmservce/a", "unknown kind"),
        ("why gpunode/gpu-9", "there is no GPUNodeReport gpu-9\n"),
    ] {
        let output = command(FLEET.kubeconfig(), line).output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
fn why_does_not_call_a_cluster_well_that_the_user_may_not_read() {
    let team = Tenant::called(&FLEET, "outside");
    team.kubectl("create serviceaccount stranger");
    let token = team.kubectl("create token stranger");
    let stranger = kubeconfig("stranger", |config| config["users"][0]["user"]["token"] = token.trim().into());
    assert_eq!(slipway(&stranger, "why"), "No object could be read, so nothing was checked.\n");
    let output = command(&stranger, "why crashed-1 -n ai").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("is forbidden"), "{output:?}");

    team.kubectl("create clusterrole services-only --verb=get,list --resource=vllmservices");
    team.kubectl(
        "create clusterrolebinding stranger --clusterrole=services-only --serviceaccount=outside:stranger",
    );
    let partly_read = || {
        let output = command(&stranger, "why crashed-1 -n ai").output()?;
        ensure!(String::from_utf8_lossy(&output.stdout).contains("is not ready"), "{output:?}");
        Ok(String::from_utf8_lossy(&output.stderr).into_owned())
    };
    let notes = wait_for("the role", partly_read).unwrap();
    assert!(notes.contains("not every kind could be searched") && notes.contains("forbidden"), "{notes}");
}

#[test]
fn a_user_sees_what_they_may_read_and_is_told_the_rest() {
    let team = Tenant { lab: FLEET.clone(), namespace: "ai".to_owned() };
    team.kubectl("create serviceaccount viewer");
    team.kubectl("create role viewer --verb=list --resource=vllmservices");
    team.kubectl("create rolebinding viewer --role=viewer --serviceaccount=ai:viewer");
    let token = team.kubectl("create token viewer");
    let viewer = kubeconfig("viewer", |config| {
        config["users"][0]["user"]["token"] = token.trim().into();
        config["contexts"][0]["context"]["namespace"] = "ai".into();
    });
    let once_granted = |what: &str, holds: &dyn Fn(&str) -> bool| {
        wait_for(what, || {
            let output = command(&viewer, "status -A").output()?;
            let shown = String::from_utf8_lossy(&output.stdout).into_owned();
            ensure!(output.status.success() && holds(&shown), "{output:?}");
            Ok(shown)
        })
        .unwrap()
    };
    let shown = once_granted("the role", &|shown| shown.contains("changing"));
    assert_shows(
        &shown,
        &[
            "ai changing RollingOut 2/2 - - - - - - -",
            "note: you may not list gpunodereports, gpureadinesspolicies, infernexservices, modelgateways, elasticscalers, tidals, resourcescalinggroups, pods,",
            "note: you may not list vllmservices across namespaces, so only those in ai are shown",
        ],
    );
    assert!(!shown.contains("spread"), "{shown}");

    team.kubectl("create role pods --verb=list --resource=pods");
    team.kubectl("create rolebinding pods --role=pods --serviceaccount=ai:viewer");
    let shown = once_granted("the second role", &|shown| shown.contains("2 need RBAC to get pods/proxy"));
    assert_shows(&shown, &["ai changing RollingOut 2/2 4 - 40."]);
}

#[test]
fn a_cluster_that_is_down_does_not_hide_the_others() {
    let both = kubeconfig("both", |config| {
        let cluster = json!({ "server": format!("https://{}", unused_address().unwrap()), "insecure-skip-tls-verify": true });
        config["clusters"].as_array_mut().unwrap().push(json!({ "name": "down", "cluster": cluster }));
        let context = json!({ "name": "down", "context": { "cluster": "down", "user": "lab" } });
        config["contexts"].as_array_mut().unwrap().push(context);
    });
    let shown = slipway(&both, "status -n ai --context lab --context down");
    assert!(
        shown.starts_with("✗ down: the cluster, context: NotRead\n  cannot reach https://127."),
        "{shown}"
    );
    assert_shows(&shown, &["CONTEXT SERVICE", "lab tried Serving"]);
    assert_shows(
        &slipway(&both, "why --context down --context lab"),
        &["down: cannot be read", "lab: vllmservice/spread"],
    );
    assert!(!command(&both, "status --context down").output().unwrap().status.success());
}

#[test]
fn a_watch_shows_a_change_and_ends_when_its_reader_does() {
    let team = Tenant::called(&FLEET, "watched");
    service(&team, "model", "Loading", json!({}));
    let mut watch = command(FLEET.kubeconfig(), "status -n watched --watch -o json")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let reports = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut reports = reports.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    reports.find(|report| report["services"][0]["reason"] == "Loading").unwrap();
    team.patch(SERVICES, "model/status", status("Serving", json!({ "readyReplicas": 2 })));
    let report = reports.find(|report| report["services"][0]["ready"] == true).unwrap();
    assert_eq!(named(&report["services"], "model")["readyReplicas"], 2);
    drop(reports);
    team.delete(SERVICES, "model");
    assert!(watch.wait().unwrap().success());
}

#[test]
fn kubectl_get_slipway_lists_every_kind_and_status_every_scaler() {
    let team = Tenant::called(&FLEET, "examples");
    let folder = workspace::root().join("deploy/examples");
    for file in ["from-the-hub", "gateway", "other-kinds", "scaling", "stack"] {
        let mut manifest = std::fs::read_to_string(folder.join(format!("{file}.yaml"))).unwrap();
        manifest = manifest
            .lines()
            .filter(|line| !line.starts_with("  namespace:"))
            .flat_map(|line| [line, "\n"])
            .collect();
        FLEET.kubectl(&["apply", "-n", "examples", "-f", "-"], &manifest).unwrap();
    }
    let listed = team.kubectl("get slipway -o name");
    for crd in std::fs::read_dir(workspace::root().join("deploy/crds")).unwrap() {
        let crd: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(crd.unwrap().path()).unwrap()).unwrap();
        let kind = format!("{}.", crd["spec"]["names"]["singular"].as_str().unwrap());
        assert!(listed.lines().any(|line| line.starts_with(&kind)), "no {kind} in\n{listed}");
    }
    let expected = [
        "qwen NotObserved VLLMService/qwen",
        "tidal/office-hours",
        "resourcescalinggroup/qwen NotObserved Deployment/qwen-engine-pd-prefill,Deployment/qwen-engine-pd-decode",
        "GATEWAY STATE",
    ];
    wait_for("the scalers and the gateway", || {
        let shown = slipway(FLEET.kubeconfig(), "status -n examples");
        let lines = super::lines(&shown);
        ensure!(expected.iter().all(|start| lines.iter().any(|line| line.starts_with(start))), "{shown}");
        Ok(())
    })
    .unwrap();
}

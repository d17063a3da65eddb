//! What a release has stored, and the pod templates that it made of that. If this fails, an upgrade would
//! lose a field or restart users' models: change the code, not the fixtures.

use std::path::{Path, PathBuf};

use http::Method;
use serde_json::{Value, json};
use slipway_e2e::gpu::{API, Intake};
use slipway_e2e::workspace::{self, Profile};
use slipway_e2e::{Controller, Operator, Options, wait_for};

use crate::scaling::deployment_for;
use crate::tenant::*;

#[rustfmt::skip]
const OURS: [&str; 8] = [
    "infernexserviceconfigs", SERVICES, "infernexservices", "tidals", "elasticscalers", "resourcescalinggroups", "gpureadinesspolicies", "gpunodereports",
];

fn fixtures() -> PathBuf {
    workspace::root().join("e2e/fixtures/released")
}

fn cluster() -> Tenant {
    let lab = lab(Options {
        crds: vec![stand_in_crds("prometheus-operator")],
        workloads: false,
        ..Options::default()
    });
    let tenant = Tenant::called(&lab, "released");
    lab.add_claim(&tenant.namespace, "models", Path::new("/models")).unwrap();
    let gpus = json!({ "nvidia.com/gpu": "1" });
    let node = json!({ "metadata": { "name": "gpu", "labels": { "pool": "gpu" } }, "status": { "capacity": gpus, "allocatable": gpus } });
    lab.request(Method::POST, "/api/v1/nodes", Some(&node)).unwrap();
    tenant
}

fn run_controllers(tenant: &Tenant) -> [Controller; 3] {
    let operator = |name| Operator::new(&tenant.lab, name, Profile::Debug).unwrap();
    let operators = [
        operator("vllm-controller"),
        operator("infernex-controller"),
        Intake::on(operator("gpu-controller")).unwrap().0,
    ];
    let controllers = operators.map(|operator| operator.start().unwrap());
    controllers.iter().chain(&controllers).for_each(|controller| controller.wait_until_idle().unwrap());
    controllers
}

fn path(tenant: &Tenant, plural: &str, name: &str) -> String {
    if plural.starts_with("gpu") {
        format!("{API}/{plural}/{name}").trim_end_matches('/').to_owned()
    } else {
        tenant.path(plural, name)
    }
}

/// The first field of `stored` that `now` lacks or has otherwise.
fn lost(stored: &Value, now: &Value) -> Option<String> {
    match (stored, now) {
        (Value::Object(fields), _) => {
            fields.iter().find_map(|(name, field)| Some(format!(".{name}{}", lost(field, &now[name])?)))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).find_map(|(item, other)| lost(item, other))
        }
        _ => (stored != now).then(|| format!(" was {stored}, and is {now}")),
    }
}

#[test]
fn what_a_release_stored_opens_whole_and_keeps_its_pod_templates() {
    let files = std::fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == "jsonl")).collect();
    assert!(!releases.is_empty());
    for file in releases {
        let (tenant, mut lines) = (cluster(), std::fs::read_to_string(&file).unwrap());
        let node =
            lines.split_once(r#""kind":"Node","name":"gpu","uid":""#).unwrap().1.split('"').next().unwrap();
        lines = lines.replace(node, &text(&tenant.lab.get("/api/v1/nodes/gpu").unwrap()["metadata"]["uid"]));
        let mut restored = Vec::new();
        while let Some((line, rest)) = lines.split_once('\n') {
            let (plural, mut object): (String, Value) = serde_json::from_str(line).unwrap();
            let (name, old_uid) =
                (text(&object["metadata"]["name"]), text(&object["metadata"]["uid"].take()));
            let send = |method, path: String, body: &Value| {
                serde_json::from_str::<Value>(&tenant.lab.request(method, &path, Some(body)).unwrap())
                    .unwrap()
            };
            let mut now = send(Method::POST, path(&tenant, &plural, ""), &object);
            if object["status"].is_object() {
                now = send(
                    Method::PATCH,
                    path(&tenant, &plural, &format!("{name}/status")),
                    &json!({ "status": object["status"] }),
                );
            }
            for part in ["spec", "status"].into_iter().filter(|part| object[part].is_object()) {
                assert_eq!(lost(&object[part], &now[part]), None, "in the {part} of {plural}/{name}");
            }
            lines = rest.replace(&old_uid, &text(&now["metadata"]["uid"]));
            restored.push((plural, name, now));
        }
        let _controllers = run_controllers(&tenant);
        for (plural, name, before) in &restored {
            let now = tenant.lab.get(&path(&tenant, plural, name)).unwrap();
            assert_eq!(now["metadata"]["uid"], before["metadata"]["uid"], "{plural}/{name} was replaced");
            let mut expected = before["spec"].clone();
            // A router's pod has the release's own image, so every upgrade rolls it.
            if expected["template"]["spec"]["containers"][0]["command"][0] == "slipway-router" {
                expected["template"]["spec"] = now["spec"]["template"]["spec"].clone();
            }
            assert_eq!(now["spec"], expected, "{plural}/{name} was changed");
            assert_ne!(
                condition(&now["status"], "Stalled")["status"],
                "True",
                "{plural}/{name}: {}",
                now["status"]
            );
        }
        // The templates are being looked after, and not only left alone.
        tenant.patch(SERVICES, "small", json!({ "spec": { "image": "vllm/vllm-openai:later" } }));
        tenant.until("deployments", "small", |deployment| {
            engine_container(deployment)["image"] == "vllm/vllm-openai:later"
        });
    }
}

#[test]
#[ignore = "writes a fixture"]
fn record_what_this_release_stores() {
    let Ok(release) = std::env::var("SLIPWAY_RECORD_RELEASE") else {
        return eprintln!("skipped: SLIPWAY_RECORD_RELEASE names no version");
    };
    let tenant = cluster();
    ["prefill", "decode"].iter().for_each(|name| drop(deployment_for(&tenant, name)));
    tenant.kubectl(&format!("apply --server-side -f {}", fixtures().join("objects.yaml").display()));
    let _controllers = run_controllers(&tenant);
    wait_for("a report", || tenant.lab.get(&path(&tenant, "gpunodereports", "gpu"))).unwrap();
    let mut lines = String::new();
    for plural in OURS.into_iter().chain(["deployments"]) {
        for mut object in
            tenant.lab.get(&path(&tenant, plural, "")).unwrap()["items"].as_array().unwrap().clone()
        {
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .retain(|field, _| !["resourceVersion", "creationTimestamp"].contains(&field.as_str()));
            lines += &format!("{}\n", json!([plural, object]));
        }
    }
    std::fs::write(fixtures().join(format!("{release}.jsonl")), lines).unwrap();
}

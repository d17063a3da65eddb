//! A release's objects are restored, and today's controllers are run on them.

use std::path::Path;

use http::Method;
use serde_json::{Value, json};

use super::{cluster, path, releases, run_controllers};
use crate::tenant::*;

struct Restored {
    plural: String,
    name: String,
    object: Value,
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

/// Creates each object with its status, and fails if the API server drops a field of either.
fn restore(tenant: &Tenant, file: &Path) -> Vec<Restored> {
    let mut lines = std::fs::read_to_string(file).unwrap();
    if let Some((_, rest)) = lines.split_once(r#""kind":"Node","name":"gpu","uid":""#) {
        let node = text(&tenant.lab.get("/api/v1/nodes/gpu").unwrap()["metadata"]["uid"]);
        lines = lines.replace(rest.split('"').next().unwrap(), &node);
    }
    let send = |method, path: String, body: &Value| {
        serde_json::from_str::<Value>(&tenant.lab.request(method, &path, Some(body)).unwrap()).unwrap()
    };
    let mut restored = Vec::new();
    while let Some((line, rest)) = lines.split_once('\n') {
        let (plural, mut object): (String, Value) = serde_json::from_str(line).unwrap();
        let (name, old_uid) = (text(&object["metadata"]["name"]), text(&object["metadata"]["uid"].take()));
        let mut now = send(Method::POST, path(tenant, &plural, ""), &object);
        if object["status"].is_object() {
            let status = json!({ "status": object["status"] });
            now = send(Method::PATCH, path(tenant, &plural, &format!("{name}/status")), &status);
        }
        // The recording is of a newer Kubernetes, whose pods have fields in their status that the oldest lacks.
        let parts =
            if slipway_e2e::is_oldest() && plural == "pods" { &["spec"][..] } else { &["spec", "status"] };
        for part in parts.iter().filter(|part| object[part].is_object()) {
            assert_eq!(lost(&object[part], &now[part]), None, "in the {part} of {plural}/{name}");
        }
        lines = rest.replace(&old_uid, &text(&now["metadata"]["uid"]));
        restored.push(Restored { plural, name, object: now });
    }
    restored
}

fn rollout_annotations(object: &Value) -> Vec<(&String, &Value)> {
    let all = object["metadata"]["annotations"].as_object().into_iter().flatten();
    all.filter(|(name, _)| name.starts_with("slipway.aiinfra.example.com/roll")).collect()
}

#[test]
fn what_a_release_stored_opens_whole_and_restarts_nothing() {
    for file in releases(|file| file.extension().is_some_and(|it| it == "jsonl")) {
        let tenant = cluster(false);
        let restored = restore(&tenant, &file);
        let _controllers = run_controllers(&tenant);
        for Restored { plural, name, object: before } in &restored {
            let now = tenant.lab.get(&path(&tenant, plural, name)).unwrap();
            assert_eq!(now["metadata"]["uid"], before["metadata"]["uid"], "{plural}/{name} was replaced");
            assert!(now["metadata"]["deletionTimestamp"].is_null(), "{plural}/{name} was deleted");
            let mut expected = before["spec"].clone();
            // A router's pod has the release's own image, so every upgrade rolls it.
            if expected["template"]["spec"]["containers"][0]["command"][0] == "slipway-router" {
                expected["template"]["spec"] = now["spec"]["template"]["spec"].clone();
                // Where there are several engines, it also gets a second replica.
                if expected["replicas"] == 1 && now["spec"]["replicas"] == 2 {
                    expected["replicas"] = 2.into();
                }
            }
            assert_eq!(now["spec"], expected, "{plural}/{name} was changed");
            assert_eq!(rollout_annotations(&now), rollout_annotations(before), "of {plural}/{name}");
            let is_stalled = |object: &Value| condition(&object["status"], "Stalled")["status"] == "True";
            assert!(!is_stalled(&now) || is_stalled(before), "{plural}/{name}: {}", now["status"]);
        }
        // The templates are being looked after, and not only left alone.
        tenant.patch(SERVICES, "small", json!({ "spec": { "image": "vllm/vllm-openai:later" } }));
        tenant.until("deployments", "small", |deployment| {
            engine_container(deployment)["image"] == "vllm/vllm-openai:later"
        });
    }
}

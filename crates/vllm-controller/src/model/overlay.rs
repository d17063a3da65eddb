//! Lays `spec.podTemplate` over ours, as a strategic merge patch would.
//!
//! k8s-openapi's `DeepMerge` cannot remove a field, nor swap a volume's source or a probe's handler.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Map, Value, json};
use slipway_reconcile::Problem;

use super::amounts;

const FIELD: &str = "spec.podTemplate";
const DIRECTIVE: &str = "$patch";
const HANDLERS: [&str; 5] = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"];

pub(super) fn lay_over(
    ours: &PodTemplateSpec,
    theirs: &Map<String, Value>,
) -> Result<PodTemplateSpec, Problem> {
    let mut theirs = Value::Object(theirs.clone());
    amounts::check_within(&mut theirs, FIELD, "")?;
    let mut merged = json!(ours);
    merge(&mut merged, &theirs, "");
    let mut template: PodTemplateSpec = serde_path_to_error::deserialize(&merged).map_err(|error| {
        // serde quotes the value, which may be a credential.
        let cause = error.inner().to_string();
        let wanted = cause.rsplit_once("expected ").map_or("another type", |(_, wanted)| wanted);
        invalid(
            format!("{FIELD}.{} has the wrong type (counting our own list items first)", error.path()),
            format!("write {wanted}"),
        )
    })?;
    // Decoding drops what it does not know, and no field may be silently ignored.
    if let Some(path) = first_lost(&merged, &json!(template), FIELD) {
        return Err(invalid(
            format!("{path} is not a field of a pod template"),
            "correct its spelling or its indentation".to_owned(),
        ));
    }
    // A volume of ours that the user has deleted takes its mounts with it.
    let volumes = |template: &PodTemplateSpec| {
        template
            .spec
            .iter()
            .flat_map(|pod| pod.volumes.iter().flatten())
            .map(|volume| volume.name.clone())
            .collect::<BTreeSet<_>>()
    };
    let deleted = &volumes(ours) - &volumes(&template);
    for mounts in template
        .spec
        .iter_mut()
        .flat_map(|pod| &mut pod.containers)
        .flat_map(|container| &mut container.volume_mounts)
    {
        mounts.retain(|mount| !deleted.contains(&mount.name));
    }
    Ok(template)
}

fn invalid(evidence: String, fix: String) -> Problem {
    Problem::new("InvalidPodTemplate", evidence, fix)
}

fn merge(ours: &mut Value, theirs: &Value, name: &str) {
    match theirs {
        Value::Object(patch) => {
            if !ours.is_object() || theirs[DIRECTIVE] == "replace" {
                *ours = json!({});
            }
            let Value::Object(fields) = ours else { return };
            fields.retain(|field, _| !is_displaced(name, field, patch));
            for (field, value) in patch.iter().filter(|(field, _)| *field != DIRECTIVE) {
                match value.is_null() || value[DIRECTIVE] == "delete" {
                    true => drop(fields.remove(field)),
                    false => merge(fields.entry(field).or_insert(Value::Null), value, field),
                }
            }
        }
        Value::Array(patches) => match (merge_key(name), ours.as_array_mut()) {
            (Some(key), Some(items)) => {
                for patch in patches {
                    let index = items.iter().position(|item| item[key] == patch[key]).unwrap_or_else(|| {
                        items.push(Value::Null);
                        items.len() - 1
                    });
                    match patch[DIRECTIVE] == "delete" {
                        true => drop(items.remove(index)),
                        false => merge(&mut items[index], patch, name),
                    }
                }
            }
            _ => *ours = theirs.clone(),
        },
        scalar => *ours = scalar.clone(),
    }
}

fn merge_key(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "resourceClaims"
        | "claims" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "ports" => Some("containerPort"),
        _ => None,
    }
}

/// Where only one of several fields may be set, the user's choice pushes ours out.
fn is_displaced(parent: &str, field: &str, patch: &Map<String, Value>) -> bool {
    let is_alternative = |name: &str| match parent {
        "volumes" | "env" | "valueFrom" => name != "name" && name != DIRECTIVE,
        "startupProbe" | "livenessProbe" | "readinessProbe" | "preStop" => HANDLERS.contains(&name),
        _ => false,
    };
    is_alternative(field)
        && !patch.contains_key(field)
        && patch.iter().any(|(name, value)| is_alternative(name) && !value.is_null())
}

fn first_lost(given: &Value, kept: &Value, path: &str) -> Option<String> {
    match given {
        Value::Object(fields) => {
            fields.iter().filter(|(_, field)| !field.is_null()).find_map(|(name, field)| {
                let path = format!("{path}.{name}");
                kept.get(name).map_or(Some(path.clone()), |kept| first_lost(field, kept, &path))
            })
        }
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let label = item["name"].as_str().map_or(index.to_string(), String::from);
            first_lost(item, &kept[index], &format!("{path}[{label}]"))
        }),
        _ => None,
    }
}

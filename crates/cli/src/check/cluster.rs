//! What a cluster has and lacks, whether or not Slipway is on it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;
use slipway_engine::accelerators;
use slipway_install::OLDEST_KUBERNETES_MINOR;

use super::Finding;
use crate::cluster::{each, get, text};

/// A name, the API and a resource in it, and what needs them.
const OPTIONAL: [[&str; 4]; 9] = [
    ["Gateway API", "gateway.networking.k8s.io/v1", "httproutes", "routes"],
    ["InferencePool", "inference.networking.k8s.io/v1", "inferencepools", "a stack's endpoint picker"],
    ["LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", "leaderworkersets", "engines on several nodes"],
    ["KServe", "serving.kserve.io/v1alpha2", "llminferenceservices", "stacks from LLMInferenceServices"],
    ["Prometheus Operator", "monitoring.coreos.com/v1", "podmonitors", "monitors and alerts"],
    ["Metrics API", "metrics.k8s.io/v1beta1", "pods", "scaling by CPU or memory"],
    ["GPU Operator", "nvidia.com/v1", "clusterpolicies", "drivers that the cluster installs"],
    [
        "cert-manager",
        "cert-manager.io/v1",
        "certificates",
        "a webhook certificate that Slipway does not issue",
    ],
    ["OLM", "operators.coreos.com/v1alpha1", "subscriptions", "an install from the bundle"],
];

pub(super) async fn version(client: &Client) -> Result<Finding> {
    let version = get(client, "/version").await?.context("the server is not Kubernetes")?;
    let (name, minor) = (text(&version["gitVersion"]), text(&version["minor"]).trim_end_matches('+'));
    Ok(match minor.parse::<u32>() {
        Ok(minor) if minor < OLDEST_KUBERNETES_MINOR => {
            let fix = format!("upgrade it to 1.{OLDEST_KUBERNETES_MINOR} or later");
            Finding::broken("Kubernetes", format!("{name} is too old"), fix)
        }
        _ => Finding::fine("Kubernetes", name),
    })
}

pub(super) async fn nodes(client: &Client) -> Result<Vec<Finding>> {
    let (mut platforms, mut devices) = (BTreeMap::<String, u64>::new(), BTreeMap::<String, u64>::new());
    each(client, "/api/v1/nodes", "", |node| {
        let (info, offered) = (&node["status"]["nodeInfo"], &node["status"]["allocatable"]);
        let platform = format!("{}/{}", text(&info["operatingSystem"]), text(&info["architecture"]));
        *platforms.entry(platform).or_default() += 1;
        for (name, amount) in offered.as_object().into_iter().flatten() {
            if let Some(count @ 1..) = text(amount)
                .parse::<u64>()
                .ok()
                .filter(|_| accelerators::needs_limit(name) && name.contains('/'))
            {
                *devices.entry(name.clone()).or_default() += count;
            }
        }
    })
    .await?;
    let counted = |counts: &BTreeMap<String, u64>| {
        counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
    };
    let nodes = match ["linux/amd64", "linux/arm64"].iter().any(|it| platforms.contains_key(*it)) {
        true => Finding::fine("Nodes", counted(&platforms)),
        false => {
            Finding::broken("Nodes", "none can run Slipway's images", "add a Linux node, amd64 or arm64")
        }
    };
    let devices = match devices.is_empty() {
        true => Finding::absent("Accelerators", "no node offers one; a GPUReadinessPolicy tells why"),
        false => Finding::fine("Accelerators", counted(&devices)),
    };
    Ok(vec![nodes, devices])
}

pub(super) async fn optional_kinds(client: &Client) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for [name, api, resource, purpose] in OPTIONAL {
        findings.push(match get(client, &format!("/apis/{api}")).await {
            Ok(Some(list))
                if list["resources"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|it| it["name"] == resource)) =>
            {
                Finding::fine(name, api)
            }
            Ok(_) => Finding::absent(name, format!("not installed; needed only for {purpose}")),
            Err(error) => {
                Finding::absent(name, format!("does not answer ({error}); needed only for {purpose}"))
            }
        });
    }
    Ok(findings)
}

pub(super) async fn right_to_install(client: &Client) -> Result<Finding> {
    let needs = [
        ("apiextensions.k8s.io", "customresourcedefinitions", "create"),
        ("rbac.authorization.k8s.io", "clusterroles", "escalate"),
        ("rbac.authorization.k8s.io", "clusterrolebindings", "create"),
        ("admissionregistration.k8s.io", "validatingwebhookconfigurations", "create"),
    ];
    for (group, resource, verb) in needs {
        let asked = json!({ "spec": { "resourceAttributes": { "group": group, "resource": resource, "verb": verb } } });
        let review: SelfSubjectAccessReview = serde_json::from_value(asked)?;
        let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
        if !answer.status.is_some_and(|status| status.allowed) {
            let evidence = format!("you may not {verb} {resource}");
            return Ok(Finding::broken("Your rights", evidence, "install as a cluster administrator"));
        }
    }
    Ok(Finding::fine("Your rights", "enough to install"))
}

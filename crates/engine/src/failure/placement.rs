//! Why a pod has not got as far as running.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use slipway_process::quantity;

use super::{Failure, PodEvent, PodFacts, Reason, Stage};

/// A scheduler that runs says something within seconds.
pub const SCHEDULER_PATIENCE_SECONDS: i64 = 60;

/// What is known beyond the pod itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Surroundings<'a> {
    pub events: &'a [PodEvent],
    /// The resources that some node has, if nodes could be read.
    pub offered: Option<&'a BTreeSet<String>>,
    /// The claims that only one node can mount, each with its access mode.
    pub exclusive_claims: &'a [String],
}

pub fn before_start(pod: &PodFacts, around: Surroundings<'_>, now: Timestamp) -> Option<Failure> {
    let name = &pod.name;
    match &pod.stage {
        Stage::Unseen { scheduler } if pod.age_seconds(now) >= SCHEDULER_PATIENCE_SECONDS => {
            Some(Failure::new(
                Reason::SchedulerNotRunning,
                format!("the scheduler {scheduler} has not looked at pod {name} for over a minute"),
                format!("install {scheduler}, or remove spec.schedulerName"),
            ))
        }
        Stage::Unschedulable { message, .. } => Some(unschedulable(name, message, around.offered)),
        Stage::Creating => mount_failure(name, around),
        Stage::Blocked { reason, message } => blocked(name, reason, message),
        Stage::Ended { reason, message } if !message.is_empty() => {
            let fix = match message.to_lowercase() {
                text if text.contains("ephemeral") || text.contains("emptydir") => {
                    "set spec.cache.pvcName, so that downloads leave the node's disk alone, or request ephemeral-storage in spec.resources"
                }
                text if text.contains("memory") => {
                    "raise spec.resources.requests.memory to what the engine uses"
                }
                _ => "check that node; the pod is being replaced",
            };
            Some(
                Failure::new(
                    Reason::Evicted,
                    format!("the node ended pod {name} ({reason}): {message}"),
                    fix,
                )
                .lasting_if(false),
            )
        }
        _ => None,
    }
}

/// From a workload's `ReplicaFailure` condition.
pub fn refused(message: &str) -> Failure {
    let fix = match message {
        _ if message.contains("quota") => {
            "raise the namespace's ResourceQuota, or ask for less in spec.resources"
        }
        _ if message.contains("PodSecurity") => {
            "set what the message asks for in spec.podTemplate, or relax the namespace's Pod Security level"
        }
        _ if message.contains("RuntimeClass") => "create that RuntimeClass, or correct spec.runtimeClassName",
        _ if message.contains("service account") || message.contains("serviceaccount") => {
            "create that ServiceAccount, or correct spec.serviceAccountName"
        }
        _ => "change what the refusal names",
    };
    // Each try has a new pod name, which would make each a new message.
    let refusal = message.split_once(" is forbidden: ").map_or(message, |(_, refusal)| refusal);
    Failure::new(Reason::PodsRefused, format!("the API server refuses the pods: {refusal}"), fix)
}

/// The resources that a scheduler's message calls insufficient.
pub fn short_resources(message: &str) -> BTreeSet<&str> {
    let after_each = message.split("Insufficient ").skip(1);
    after_each
        .filter_map(|rest| rest.split([' ', ',', ';']).next())
        .map(|name| name.trim_end_matches('.'))
        .collect()
}

/// One line of a quota that a new pod would pass, in thousandths.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaShortfall<'a> {
    /// As the quota names it, such as `requests.nvidia.com/gpu`.
    pub resource: &'a str,
    pub missing: u128,
}

/// Reads `exceeded quota: q, requested: a=1, used: a=1, limited: a=1`. Empty for any other message.
pub fn quota_shortfalls(message: &str) -> Vec<QuotaShortfall<'_>> {
    let list = |label: &str| {
        let items = message
            .split_once(label)
            .and_then(|(_, rest)| rest.split_whitespace().next())
            .unwrap_or_default();
        items
            .split(',')
            .filter_map(|item| item.split_once('='))
            .filter_map(|(name, amount)| Some((name, quantity::millis(amount).ok()?)))
    };
    let amount =
        |label, resource| list(label).find(|(name, _)| *name == resource).map_or(0, |(_, amount)| amount);
    let shortfall = |(resource, requested): (_, u128)| QuotaShortfall {
        resource,
        missing: (amount(" used: ", resource) + requested).saturating_sub(amount(" limited: ", resource)),
    };
    list(" requested: ").map(shortfall).collect()
}

const MEND_A_NODE: &str =
    "mend a node whose GPUs are not ready; `kubectl get gpunodereports` says what is wrong with each";

fn unschedulable(pod: &str, message: &str, offered: Option<&BTreeSet<String>>) -> Failure {
    // The rest is about preemption, and changes from try to try.
    let message = [" preemption: ", " no new claims"]
        .iter()
        .fold(message, |text, rest| text.split(rest).next().unwrap_or(text));
    let (short, is_kept_off) = (short_resources(message), message.contains("/gpu-not-ready"));
    let absent = offered.and_then(|offered| short.iter().find(|name| !offered.contains(**name)));
    let fix = if let Some(name) = absent {
        format!(
            "no node has {name} at all: add such a node, check its device plugin, or correct the name in spec.resources"
        )
    } else if !short.is_empty() {
        let names = Vec::from_iter(short).join(" and ");
        let or_mend = if is_kept_off { format!(", or {MEND_A_NODE}") } else { String::new() };
        format!("free or add {names}, or ask for less in spec.resources{or_mend}")
    } else if message.contains("volume node affinity") || message.contains("PersistentVolume's node affinity")
    {
        "the volume is tied to other nodes: make spec.nodeSelector agree with it, or use another claim"
            .to_owned()
    } else if message.to_lowercase().contains("persistentvolumeclaim")
        || message.contains("persistent volumes")
    {
        "give the claim a volume that this pod can use".to_owned()
    } else if is_kept_off {
        // A toleration would only put the model on a broken node.
        MEND_A_NODE.to_owned()
    } else if message.contains("untolerated taint(s)") {
        // Later schedulers do not say which taint.
        let or_else =
            if message.contains("affinity") { ", or correct spec.nodeSelector or spec.affinity" } else { "" };
        format!(
            "mend a node whose GPUs are not ready (`kubectl get gpunodereports`), or add any other taint to spec.tolerations{or_else}"
        )
    } else if message.contains("affinity") || message.contains("selector") {
        "correct spec.nodeSelector or spec.affinity, or label a node to match".to_owned()
    } else if message.contains("taint") {
        "add a toleration for that taint to spec.tolerations".to_owned()
    } else {
        "add a node that meets what the scheduler names".to_owned()
    };
    // A node may yet come, so this is never final.
    Failure::new(Reason::Unschedulable, format!("pod {pod} has no node: {message}"), fix).lasting_if(false)
}

fn mount_failure(pod: &str, around: Surroundings<'_>) -> Option<Failure> {
    let last = |reasons: &[&str]| {
        around
            .events
            .iter()
            .filter(|event| reasons.contains(&event.reason.as_str()))
            .max_by_key(|event| event.last_seen)
    };
    // Attaching comes first, and a mount that waits for it only says that it timed out.
    let is_mended = |failed: &PodEvent| {
        let mut attached = around.events.iter().filter(|event| event.reason == "SuccessfulAttachVolume");
        attached.any(|success| success.message.split('"').nth(1) == failed.message.split('"').nth(1))
    };
    let attach = around.events.iter().find(|event| event.reason == "FailedAttachVolume" && !is_mended(event));
    let event = attach.or(last(&["FailedMount"]))?;
    // Images are pulled only once every volume is mounted.
    if last(&["Pulling", "Pulled"]).is_some_and(|pull| pull.last_seen >= event.last_seen) {
        return None;
    }
    let fix = if event.message.contains("Multi-Attach") {
        let claims = if around.exclusive_claims.is_empty() {
            "the claim".to_owned()
        } else {
            around.exclusive_claims.join(" and ")
        };
        format!(
            "{claims} can be mounted on one node only: use a ReadWriteMany claim, or keep the pods on one node with spec.nodeSelector"
        )
    } else if event.message.contains("configmap") || event.message.contains("secret") {
        "create that object and key, or correct spec.chatTemplateRef".to_owned()
    } else {
        "check the claim, its access mode, and that the volume's path exists on that node".to_owned()
    };
    Some(
        Failure::new(
            Reason::VolumeMountFailed,
            format!("pod {pod} cannot mount a volume: {}", event.message),
            fix,
        )
        .lasting_if(false),
    )
}

fn blocked(pod: &str, reason: &str, message: &str) -> Option<Failure> {
    let evidence = format!("pod {pod} cannot start: {message}");
    match reason {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => Some(Failure::new(
            Reason::ImagePullFailed,
            evidence,
            "correct the image's name and tag, or give spec.imagePullSecrets",
        )),
        "CreateContainerConfigError" if message.contains("subPath") => {
            Some(Failure::new(Reason::VolumeMountFailed, evidence, "correct spec.storage.subPath"))
        }
        "CreateContainerConfigError"
            if message.contains("not found") || message.contains("couldn't find key") =>
        {
            Some(Failure::new(
                Reason::SecretMissing,
                evidence,
                "create that object and key in this namespace, or correct the reference to it",
            ))
        }
        // The container's exit has the same message, and is read against every sign.
        "RunContainerError" => None,
        _ => Some(Failure::new(Reason::EngineCrashed, evidence, "change what the kubelet's message names")),
    }
}

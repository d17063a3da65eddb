//! Diagnoses a pod that has not started running.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use slipway_process::quantity;

use super::fix::{Fix, fix};
use super::{Failure, Obstacle, PodEvent, PodFacts, Reason, Stage};
use crate::pod::CHAT_TEMPLATE_VOLUME;

/// A running scheduler reports on a pod within this time.
pub const SCHEDULER_TIMEOUT_SECONDS: i64 = 60;

/// What is known beyond the pod itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlacementContext<'a> {
    pub events: &'a [PodEvent],
    /// The resources that some node has, if nodes could be read.
    pub offered: Option<&'a BTreeSet<String>>,
    /// The claims that only one node can mount, each with its access mode.
    pub exclusive_claims: &'a [String],
    /// The spec names no scheduler, so any but the default was set by a webhook.
    pub names_no_scheduler: bool,
}

pub fn before_start(pod: &PodFacts, around: PlacementContext<'_>, now: Timestamp) -> Option<Failure> {
    let name = &pod.name;
    match &pod.stage {
        Stage::AwaitingScheduler { scheduler } if pod.age_seconds(now) >= SCHEDULER_TIMEOUT_SECONDS => {
            Some(Failure::new(
                Reason::SchedulerNotRunning,
                format!("the scheduler {scheduler} has not looked at pod {name} for over a minute"),
                match scheduler.as_str() {
                    "default-scheduler" => "check that kube-scheduler runs".into(),
                    _ if around.names_no_scheduler => {
                        fix!["check that {scheduler} runs; a webhook gave it this pod"]
                    }
                    _ => fix!["install {scheduler}, or remove ", Scheduler],
                },
            ))
        }
        Stage::Gated { gates } => gated(name, gates),
        Stage::Unschedulable { message, .. } => Some(unschedulable(name, message, around.offered)),
        Stage::Creating => mount_failure(name, around),
        Stage::Blocked { reason, message } => blocked(name, reason, message),
        Stage::Ended { reason, message } if !message.is_empty() => {
            let is_about = |patterns: &[&str]| patterns.iter().any(|needle| message.contains(needle));
            let fix = if is_about(&[
                "resource: ephemeral-storage",
                "ephemeral local storage",
                "local ephemeral storage",
                "EmptyDir volume",
            ]) {
                fix![
                    "set ",
                    Cache,
                    ", so that downloads leave the node's disk alone, or request ephemeral-storage in ",
                    Resources
                ]
            } else if is_about(&["resource: memory", "[MemoryPressure]"]) {
                fix!["raise ", Resources, ".requests.memory to what the engine uses"]
            } else {
                "check that node; the pod is being replaced".into()
            };
            Some(
                Failure::new(
                    Reason::Evicted,
                    format!("the node ended pod {name} ({reason}): {message}"),
                    fix,
                )
                .permanent_if(false),
            )
        }
        _ => None,
    }
}

/// The failure of a pod in a group that stopped being ready without an exit.
pub fn lost(pod: &str) -> Failure {
    let evidence = format!("pod {pod} stopped being ready, and none of its containers has exited");
    Failure::new(Reason::EngineCrashed, evidence, "check that node, which may be down or cut off")
        .permanent_if(false)
}

/// The failure of a pod with scheduling gates. `None` once they are removed.
fn gated(pod: &str, gates: &[String]) -> Option<Failure> {
    let fix = match gates.first()? {
        _ if gates.iter().any(|gate| gate.starts_with("kueue.x-k8s.io/")) => {
            "none while Kueue waits for quota (kubectl get workloads); an update needs quota for one more pod"
        }
        _ => "none while the gate's controller waits; if it lasts, check that controller",
    };
    let evidence = format!("pod {pod} is held back by the scheduling gate {}", gates.join(" and "));
    Some(Failure::new(Reason::SchedulingGated, evidence, fix).permanent_if(false))
}

/// Diagnoses a workload's `ReplicaFailure` condition. Only the start of each admission plugin's message is
/// matched, because the rest contains users' names.
pub fn refused(message: &str) -> Failure {
    // The pod's name is removed. It differs on each attempt, and would change the message each time.
    let refusal = message.split_once("\" is forbidden: ").map_or(message, |(_, refusal)| refusal);
    let begins = |words: &str| refusal.starts_with(words);
    let is_over_quota = begins("exceeded quota: ");
    let fix = if is_over_quota {
        fix!["raise the namespace's ResourceQuota, or ask for less in ", Resources]
    } else if begins("failed quota: ") {
        fix![
            "the namespace's ResourceQuota needs the amounts that the message names: set them in ",
            Resources
        ]
    } else if begins("violates PodSecurity") {
        fix!["set what the message asks for in ", Template, ", or relax the namespace's Pod Security level"]
    } else if begins("pod rejected: RuntimeClass") {
        fix!["create that RuntimeClass, or correct ", RuntimeClass]
    } else if begins("error looking up service account") {
        fix!["create that ServiceAccount, or correct ", ServiceAccount]
    } else {
        "change what the refusal names".into()
    };
    Failure::new(Reason::PodsRefused, format!("the API server refuses the pods: {refusal}"), fix)
        .with(is_over_quota.then_some(Obstacle::QuotaExceeded))
}

/// A scheduler's message without what it quotes: the names of objects, and the taints in braces.
pub fn without_names(message: &str) -> String {
    let outside = |text: &str, marks: &[char]| text.split(marks).step_by(2).collect::<String>();
    outside(&outside(message, &['"']), &['{', '}'])
}

/// The resources that a scheduler's message calls insufficient.
pub fn short_resources(message: &str) -> BTreeSet<&str> {
    let after_each = message.split("Insufficient ").skip(1);
    after_each
        .filter_map(|rest| rest.split([' ', ',', ';']).next())
        .map(|name| name.trim_end_matches('.'))
        .collect()
}

/// One limit of a quota that a new pod would exceed, in thousandths.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaShortfall<'a> {
    /// As the quota names it, such as `requests.nvidia.com/gpu`.
    pub resource: &'a str,
    pub used: u128,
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
    let shortfall = |(resource, requested): (_, u128)| {
        let (used, limit) = (amount(" used: ", resource), amount(" limited: ", resource));
        QuotaShortfall { resource, used, missing: (used + requested).saturating_sub(limit) }
    };
    list(" requested: ").map(shortfall).collect()
}

const FIX_A_NODE: &str =
    "fix a node whose GPUs are not ready; `kubectl get gpunodereports` says what is wrong with each";

fn unschedulable(pod: &str, message: &str, offered: Option<&BTreeSet<String>>) -> Failure {
    // The rest is about preemption, and changes from try to try.
    let message = [" preemption: ", " no new claims"]
        .iter()
        .fold(message, |text, rest| text.split(rest).next().unwrap_or(text));
    let (short, is_kept_off) = (short_resources(message), message.contains("/gpu-not-ready"));
    let words = without_names(message);
    let says = |patterns: &[&str]| patterns.iter().any(|needle| words.contains(needle));
    let is_tied = says(&["volume node affinity", "PersistentVolume's node affinity"]);
    let lacks_a_volume = says(&["persistentvolumeclaim", "PersistentVolumeClaim", "persistent volumes"]);
    let absent = offered.and_then(|offered| short.iter().find(|name| !offered.contains(**name)));
    let fix = if let Some(name) = absent {
        fix![
            "no node has {name} at all: add such a node, check its device plugin, or correct the name in ",
            Resources
        ]
    } else if !short.is_empty() {
        let names = Vec::from_iter(short).join(" and ");
        let or_fix = if is_kept_off { format!(", or {FIX_A_NODE}") } else { String::new() };
        fix!["free or add {names}, or ask for less in ", Resources, "{or_fix}"]
    } else if is_tied {
        fix!["the volume is tied to other nodes: make ", NodeSelector, " agree with it, or use another claim"]
    } else if lacks_a_volume {
        "give the claim a volume that this pod can use".into()
    } else if is_kept_off {
        // A toleration would only put the model on a broken node.
        FIX_A_NODE.into()
    } else if message.contains("untolerated taint(s)") {
        // Later schedulers do not say which taint.
        let or_else = if says(&["affinity"]) {
            fix![", or correct ", NodeSelector, " or ", Affinity]
        } else {
            Fix::default()
        };
        fix![
            "fix a node whose GPUs are not ready (`kubectl get gpunodereports`), or add any other taint to ",
            Tolerations
        ]
        .then(or_else)
    } else if says(&["affinity", "selector"]) {
        fix!["correct ", NodeSelector, " or ", Affinity, ", or label a node to match"]
    } else if says(&["taint"]) {
        fix!["add a toleration for that taint to ", Tolerations]
    } else {
        "add a node that meets what the scheduler names".into()
    };
    // A node may still be added, so this failure is never permanent.
    Failure::new(Reason::Unschedulable, format!("pod {pod} has no node: {message}"), fix)
        .permanent_if(false)
        .with((is_tied || lacks_a_volume).then_some(Obstacle::UnusableVolume))
}

fn mount_failure(pod: &str, around: PlacementContext<'_>) -> Option<Failure> {
    let last = |reasons: &[&str]| {
        around
            .events
            .iter()
            .filter(|event| reasons.contains(&event.reason.as_str()))
            .max_by_key(|event| event.last_seen)
    };
    // Attaching comes first, and a mount that waits for it only says that it timed out.
    let is_resolved = |failed: &PodEvent| {
        let mut attached = around.events.iter().filter(|event| event.reason == "SuccessfulAttachVolume");
        attached.any(|success| success.message.split('"').nth(1) == failed.message.split('"').nth(1))
    };
    let attach =
        around.events.iter().find(|event| event.reason == "FailedAttachVolume" && !is_resolved(event));
    let event = attach.or(last(&["FailedMount"]))?;
    // Images are pulled only once every volume is mounted.
    if last(&["Pulling", "Pulled"]).is_some_and(|pull| pull.last_seen >= event.last_seen) {
        return None;
    }
    let obstacle = attach.map(|event| match event.message.starts_with("Multi-Attach error") {
        true => Obstacle::VolumeInUse,
        false => Obstacle::VolumeAttach,
    });
    let lacks_an_object = ["configmap \"", "secret \"", "references non-existent "];
    let fix = if obstacle == Some(Obstacle::VolumeInUse) {
        let claims = if around.exclusive_claims.is_empty() {
            "the claim".to_owned()
        } else {
            around.exclusive_claims.join(" and ")
        };
        fix![
            "{claims} can be mounted on one node only: use a ReadWriteMany claim, or keep the pods on one node with ",
            NodeSelector
        ]
    } else if lacks_an_object.iter().any(|needle| event.message.contains(&format!(" {needle}"))) {
        match event.message.split('"').nth(1) {
            Some(CHAT_TEMPLATE_VOLUME) => {
                fix!["create that object and key, or correct ", ChatTemplate]
            }
            _ => "create that object and key, or correct the volume that names it".into(),
        }
    } else {
        "check the claim, its access mode, and that the volume's path exists on that node".into()
    };
    Some(
        Failure::new(
            Reason::VolumeMountFailed,
            format!("pod {pod} cannot mount a volume: {}", event.message),
            fix,
        )
        .permanent_if(false)
        .with(obstacle),
    )
}

fn blocked(pod: &str, reason: &str, message: &str) -> Option<Failure> {
    let evidence = format!("pod {pod} cannot start: {message}");
    match reason {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => Some(Failure::new(
            Reason::ImagePullFailed,
            evidence,
            fix!["correct the image's name and tag, or give ", ImagePullSecrets],
        )),
        "CreateContainerConfigError"
            if message.contains("subPath for volumeMount") || message.contains("subPath directory") =>
        {
            Some(Failure::new(Reason::VolumeMountFailed, evidence, fix!["correct ", SubPath]))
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
        // The container's exit has the same message, and the log rules diagnose that.
        "RunContainerError" => None,
        _ => Some(Failure::new(Reason::EngineCrashed, evidence, "change what the kubelet's message names")),
    }
}

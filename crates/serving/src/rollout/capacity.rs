//! Decides whether stopping an old replica would let the new one run. When in doubt, the answer is no.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, PodSpec, ResourceRequirements, Taint};
use slipway_engine::accelerators;
use slipway_engine::failure::{
    Failure, Obstacle, PodFacts, QuotaShortfall, Reason, Stage, quota_shortfalls, short_resources,
    without_names,
};

use crate::health::Health;
use crate::observe::NodeView;

/// A cluster autoscaler looks every 10 s, and says so in an Event if it adds a node.
const AUTOSCALER_SECONDS: i64 = 15;
const NODE_ARRIVAL_SECONDS: i64 = 15 * 60;
/// What else an old pod holds, as the scheduler words it.
const HELD_BY_PODS: [&str; 4] =
    ["anti-affinity", "free ports", "ReadWriteOncePod", "cannot allocate all claims"];

pub(super) fn old_replica_is_in_the_way(
    health: &Health<'_>,
    failure: &Failure,
    new_pod: Option<&PodFacts>,
) -> bool {
    let pods = &health.pods;
    let old: Vec<_> = pods.old.iter().filter(|pod| pod.is_active() && pod.node.is_some()).collect();
    let revisions = old.first().and_then(|pod| pods.revision(pod.revision())).zip(pods.current_revision);
    // A replica that spans more nodes needs more than the old one would free.
    let templates = revisions
        .map(|(old, new)| (&old.templates, &new.templates))
        .filter(|(old, new)| new.nodes() <= old.nodes());
    let specs = templates.and_then(|(old, new)| old.leader.spec.as_ref().zip(new.leader.spec.as_ref()));
    // What a terminating pod holds is about to be free anyway.
    let Some((old_spec, new_spec)) = specs.filter(|_| !pods.any_terminating()) else { return false };
    // Once a new pod serves, the Deployment stops an old one by itself.
    if another_is_loading(health, new_pod) {
        return false;
    }
    match (failure.reason, new_pod) {
        (Reason::PodsRefused, _) if failure.obstacle == Some(Obstacle::QuotaExceeded) => {
            let shortfalls = quota_shortfalls(pods.refusal().unwrap_or_default());
            // The old pod frees no more than the quota counts. That count can lag, or leave the pod out by its scope.
            let freed =
                |short: &QuotaShortfall<'_>| counted_in_quota(old_spec, short.resource).min(short.used);
            !shortfalls.is_empty() && shortfalls.iter().all(|short| freed(short) >= short.missing)
        }
        (Reason::Unschedulable, Some(pod @ PodFacts { stage: Stage::Unschedulable { message, .. }, .. })) => {
            let holds_it = short_resources(message)
                .iter()
                .any(|name| *name == "pods" || total(old_spec, accelerators::amounts, name) > 0)
                || HELD_BY_PODS.iter().any(|needle| without_names(message).contains(needle))
                || wants_the_same_devices(old_spec, new_spec);
            holds_it
                && pods.observed.old_nodes.iter().any(|node| could_host(node, old_spec, new_spec))
                && pod.age_seconds(health.now) >= AUTOSCALER_SECONDS
                && !node_is_coming(health, pod)
        }
        // With several old pods on the volume's node, stopping one would not release it.
        (Reason::VolumeMountFailed, _) => {
            failure.obstacle == Some(Obstacle::VolumeInUse)
                && old.len() == 1
                && !BTreeSet::from_iter(claims(old_spec)).is_disjoint(&claims(new_spec).collect())
        }
        // Only this reason shows that another process is on the GPU. Running out of memory may be due to the
        // model alone.
        (Reason::GPUMemoryInUse, Some(pod)) => {
            old.iter().any(|old| old.node == pod.node) && pods.failed_with_room(pod)
        }
        _ => false,
    }
}

pub(super) fn node_is_coming(health: &Health<'_>, pod: &PodFacts) -> bool {
    let news = ["TriggeredScaleUp", "Nominated", "NotTriggerScaleUp", "FailedScaleUp"];
    let latest = health
        .events(pod)
        .iter()
        .filter(|event| news.contains(&event.reason.as_str()))
        .max_by_key(|event| event.last_seen);
    let is_promised = latest.is_some_and(|event| news[..2].contains(&event.reason.as_str()));
    let is_preempting = matches!(pod.stage, Stage::Unschedulable { nominated: true, .. });
    (is_promised || is_preempting) && pod.age_seconds(health.now) < NODE_ARRIVAL_SECONDS
}

pub(super) fn another_is_loading(health: &Health<'_>, pod: Option<&PodFacts>) -> bool {
    let group_of = |pod: &PodFacts| pod.member.as_ref().map(|member| member.group);
    // A leader that waits for a worker with no node is not loading.
    let is_stuck = |other: &PodFacts| match pod {
        Some(pod) => other == pod || (group_of(pod).is_some() && group_of(pod) == group_of(other)),
        None => group_of(other).is_some(),
    };
    health.pods.current.iter().any(|other| !is_stuck(other) && is_loading(other))
}

fn is_loading(pod: &PodFacts) -> bool {
    pod.is_active() && matches!(pod.stage, Stage::Creating | Stage::Starting) && pod.last_exit.is_none()
}

/// Whether the new pod is placed like the old one, and so must be waiting for its devices. The message cannot
/// tell, because GPU-sharing schedulers such as HAMi and Volcano each word it differently.
fn wants_the_same_devices(old: &PodSpec, new: &PodSpec) -> bool {
    requested(old).any(accelerators::needs_limit)
        && claims(old).eq(claims(new))
        && old.affinity == new.affinity
        && old.scheduler_name == new.scheduler_name
}

/// Whether the new pod could run there once the old one has gone.
fn could_host(node: &NodeView, old: &PodSpec, new: &PodSpec) -> bool {
    let (before, after) = (totals(old), totals(new));
    let has_room = |(name, wanted): (&&str, &u128)| {
        let more = wanted.saturating_sub(before.get(name).copied().unwrap_or(0));
        let amount = |list: &BTreeMap<String, u128>| list.get(*name).copied().unwrap_or(0);
        more == 0
            || node.taken.as_ref().is_some_and(|taken| amount(taken) + more <= amount(&node.allocatable))
    };
    let affinity = new.affinity.as_ref().and_then(|affinity| {
        affinity.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    // A pod stays on a node that is cordoned or tainted later, but no new pod could replace it there.
    !node.is_cordoned
        && node.taints.iter().all(|taint| tolerates(new, taint))
        && after.iter().all(has_room)
        && new.node_selector.iter().flatten().all(|(key, value)| node.labels.get(key) == Some(value))
        && affinity.is_none_or(|required| {
            required
                .node_selector_terms
                .iter()
                .any(|term| term.match_expressions.iter().flatten().all(|rule| satisfies(node, rule)))
        })
}

fn tolerates(pod: &PodSpec, taint: &Taint) -> bool {
    let is_any = |text: &Option<String>, wanted: &str| {
        text.as_deref().is_none_or(|text| text.is_empty() || text == wanted)
    };
    taint.effect == "PreferNoSchedule"
        || pod.tolerations.iter().flatten().any(|toleration| {
            let has_value = toleration.operator.as_deref() == Some("Exists")
                || toleration.value.as_deref().unwrap_or_default()
                    == taint.value.as_deref().unwrap_or_default();
            is_any(&toleration.key, &taint.key) && is_any(&toleration.effect, &taint.effect) && has_value
        })
}

fn requested(pod: &PodSpec) -> impl Iterator<Item = &str> {
    accelerators::pod_amounts(pod).filter(|(_, amount)| *amount > 0).map(|(name, _)| name)
}

fn satisfies(node: &NodeView, rule: &NodeSelectorRequirement) -> bool {
    let (label, values) = (node.labels.get(&rule.key), rule.values.as_deref().unwrap_or_default());
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(label).zip(number(values.first()));
    match rule.operator.as_str() {
        "In" => label.is_some_and(|label| values.contains(label)),
        "NotIn" => label.is_none_or(|label| !values.contains(label)),
        "Exists" => label.is_some(),
        "DoesNotExist" => label.is_none(),
        "Gt" => numbers.is_some_and(|(label, bound)| label > bound),
        _ => numbers.is_some_and(|(label, bound)| label < bound),
    }
}

fn counted_in_quota(pod: &PodSpec, resource: &str) -> u128 {
    match resource.strip_prefix("limits.") {
        _ if matches!(resource, "pods" | "count/pods") => 1000,
        Some(name) => total(pod, |resources| accelerators::values(&resources.limits).collect(), name),
        None => total(pod, accelerators::amounts, resource.trim_start_matches("requests.")),
    }
}

fn totals(pod: &PodSpec) -> BTreeMap<&str, u128> {
    let mut totals = BTreeMap::new();
    accelerators::pod_amounts(pod).for_each(|(name, amount)| *totals.entry(name).or_default() += amount);
    totals
}

fn total(pod: &PodSpec, list: fn(&ResourceRequirements) -> BTreeMap<&str, u128>, name: &str) -> u128 {
    pod.containers.iter().filter_map(|container| list(container.resources.as_ref()?).get(name).copied()).sum()
}

fn claims(pod: &PodSpec) -> impl Iterator<Item = &str> {
    pod.volumes
        .iter()
        .flatten()
        .filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
}

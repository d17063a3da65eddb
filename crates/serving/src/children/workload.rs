//! Builds a group's Deployment or LeaderWorkerSet for the current state of its rollout.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use slipway_api::leader_worker_set::{self as lws, LeaderWorkerSet, LeaderWorkerSetSpec};
use slipway_api::vllm_service::RolloutStrategy;
use slipway_engine::failure::STAMP_ANNOTATION;
use slipway_reconcile::{Child, Plan, Template, Workload, digest};

use crate::group::{EngineGroup, Shape, Templates};
use crate::health::Health;
use crate::rollout::{Sibling, TemplateChoice, decide, facts};
use crate::state::RolloutState;

/// The workload of each of a service's roles, given the health of those that exist. Only one role at a time gives up
/// a replica, and the other does not begin its update while it could take that role's GPUs.
pub fn workloads(roles: &[(EngineGroup, Option<Health<'_>>)]) -> Vec<Child> {
    let spans_nodes = roles.iter().any(|(group, _)| group.templates.workers.is_some());
    let may_stop_a_replica = roles.iter().any(|(group, _)| group.strategy != RolloutStrategy::Surge);
    let as_sibling = |state: &RolloutState, health: &Health<'_>| Sibling {
        is_down: state.has_stopped_a_replica(),
        has_the_turn: match spans_nodes {
            // Each role might get half of the GPUs that a group needs. A surge holds its own until its pods are gone.
            true => state.fallback().is_some() || health.live.replicas > health.live.desired,
            false => may_stop_a_replica && may_need_a_freed_gpu(state, health),
        },
    };
    let before =
        |(_, health): &(_, Option<Health<'_>>)| health.as_ref().map(|it| as_sibling(&it.live.rollout, it));
    let mut siblings: Vec<_> = roles.iter().map(before).collect();
    let mut children = Vec::new();
    for (index, (group, health)) in roles.iter().enumerate() {
        let sibling = siblings.iter().enumerate().find_map(|(other, it)| it.filter(|_| other != index));
        let sibling = sibling.unwrap_or_default();
        let (mut state, mut restored) = (RolloutState::Settled, None);
        let mut template = if group.adopts_pods { Template::Adopt } else { Template::Follow };
        if let Some(health) = health.as_ref().filter(|it| !(group.adopts_pods && it.live.marks.is_unmarked()))
        {
            let choice;
            (state, choice) = decide(&health.live.rollout, &facts(group, health, sibling), health.now);
            match (choice, health.fallback()) {
                (TemplateChoice::Planned, _) if health.is_stopped_by_a_check() => template = Template::Renew,
                (TemplateChoice::Planned, _) => {}
                (TemplateChoice::Fallback, Some((templates, marks))) => {
                    (template, restored) = (Template::Restore(marks.clone()), Some(templates.clone()));
                }
                _ => template = Template::Keep,
            }
        }
        siblings[index] = health.as_ref().map(|health| as_sibling(&state, health));
        let mut metadata = group.metadata.clone();
        metadata.annotations.get_or_insert_default().extend(state.annotations());
        let desired = health.as_ref().map_or(0, |health| health.live.desired);
        let parts = Parts {
            metadata,
            templates: restored.unwrap_or_else(|| stamped(group)),
            rules: group.rules().template(template),
            wanted: desired.min(group.replicas.unwrap_or(desired)),
        };
        children.push(match parts.templates.workers {
            None => deployment(group, parts, &state),
            Some(_) => leader_worker_set(group, parts, &state),
        });
    }
    children
}

/// Whether an update has yet to place its new pods, or has an old replica to bring back if they fail. The scheduler
/// gives a freed GPU to any pod that waits, and one that then crashes would keep it.
fn may_need_a_freed_gpu(state: &RolloutState, health: &Health<'_>) -> bool {
    let Some(fallback) = state.fallback() else { return false };
    let mut new_pods = health
        .pods
        .current
        .iter()
        .filter(|pod| pod.is_active() && pod.revision() != fallback.revision)
        .peekable();
    state.has_stopped_a_replica() || new_pods.peek().is_none() || new_pods.any(|pod| pod.node.is_none())
}

/// Leaves the workload of an earlier shape as it is.
pub fn keep(plan: Plan, shape: Shape, name: &str) -> Plan {
    match shape {
        Shape::LeaderWorkerSet => plan.keep::<LeaderWorkerSet>(name),
        _ => plan.keep::<Deployment>(name),
    }
}

struct Parts {
    metadata: ObjectMeta,
    templates: Templates,
    rules: Workload,
    /// The replicas that were wanted before this reconcile, and still are.
    wanted: i32,
}

/// Annotates the templates with a hash of ours, because a LeaderWorkerSet does not say which revision is current.
fn stamped(group: &EngineGroup) -> Templates {
    let mut templates = group.templates.clone();
    if let Some(workers) = &mut templates.workers {
        let stamp = digest(&(&group.intent, &templates.leader, &workers.template));
        for template in [&mut templates.leader, &mut workers.template] {
            let annotations = template.metadata.get_or_insert_default().annotations.get_or_insert_default();
            annotations.insert(STAMP_ANNOTATION.to_owned(), stamp.clone());
        }
    }
    templates
}

fn deployment(
    group: &EngineGroup,
    Parts { metadata, templates, rules, wanted }: Parts,
    state: &RolloutState,
) -> Child {
    let stops_first = group.strategy == RolloutStrategy::Replace;
    let unavailable = state.gave_way().map_or(stops_first.into(), |way| (wanted - way.keep_serving).max(1));
    let rolling_update = Some(RollingUpdateDeployment {
        max_surge: Some(if stops_first { IntOrString::Int(0) } else { group.max_surge.clone() }),
        max_unavailable: Some(IntOrString::Int(unavailable)),
    });
    let spec = DeploymentSpec {
        replicas: Some(group.replicas.unwrap_or(1)),
        selector: LabelSelector { match_labels: Some(group.selector.clone()), match_expressions: None },
        template: templates.leader,
        strategy: Some(DeploymentStrategy { type_: Some("RollingUpdate".to_owned()), rolling_update }),
        progress_deadline_seconds: group.progress_deadline,
        ..DeploymentSpec::default()
    };
    Child::workload(&Deployment { metadata, spec: Some(spec), status: None }, rules)
}

/// Builds the LeaderWorkerSet. Its own `maxSurge` removes the extra group before the last old one is
/// replaced, and with `maxUnavailable: 0` it then never finishes. So we add the extra group to its count. It
/// updates one group at a time, highest index first, so the old groups wait until the extra one serves.
fn leader_worker_set(
    group: &EngineGroup,
    Parts { metadata, templates, rules, wanted }: Parts,
    state: &RolloutState,
) -> Child {
    let surges = match state {
        RolloutState::Surging(_) => true,
        RolloutState::GivingWay(way, _) => !way.stops_one && way.keep_serving > 0,
        RolloutState::Settled | RolloutState::RolledBack(..) => false,
    };
    let unavailable = state.gave_way().map_or(1, |way| wanted - way.keep_serving + i32::from(surges));
    let mut spec = LeaderWorkerSetSpec::default();
    spec.replicas = Some(group.replicas.unwrap_or(1));
    // Gang schedulers need all of a group's pods at once.
    spec.startup_policy = Some("LeaderCreated".to_owned());
    spec.rollout_strategy =
        (unavailable > 1).then(|| lws::RolloutStrategy::with_max_unavailable(unavailable));
    let pods = &mut spec.leader_worker_template;
    (pods.size, pods.restart_policy) =
        (Some(templates.nodes()), Some("RecreateGroupOnPodRestart".to_owned()));
    pods.worker_template = templates.workers.map(|workers| workers.template).unwrap_or_default();
    pods.leader_template = Some(templates.leader);
    Child::workload(&LeaderWorkerSet { metadata, spec, status: None }, rules.surging(surges))
}

//! Conditions that appear only while they hold, and do not decide `Ready`.

use slipway_api::VllmService;
use slipway_engine::pod::read_only_hub_cache;
use slipway_reconcile::{Applied, Conditions, State};

use crate::gather::Seen;
use crate::model::{Model, small_defaults};
use crate::plan::engines::outgoing;

/// Where the Deployment is not as the plan would have made it.
pub(super) fn of_overrides(
    mut conditions: Conditions,
    service: &VllmService,
    applied: &Applied,
) -> Conditions {
    if applied.defaults_wait {
        let or_checks = if crate::model::checks(&service.spec).is_empty() { "" } else { " or checks" };
        let message = format!(
            "newer pod defaults{or_checks} wait; they are applied with the next change that restarts the pods"
        );
        conditions = conditions.note("PodDefaultsPending", State::Fine("NewerDefaultsWait", message));
    }
    if let Some(count) = applied.yielded_replicas {
        let asked = service.spec.replicas.unwrap_or(1);
        let message = format!(
            "someone scaled the workload to {count}, which stands until spec.replicas changes from {asked}; unless a ResourceScalingGroup did that, scale the VLLMService instead"
        );
        conditions = conditions.note("ReplicasYielded", State::Fine("DeploymentScaledDirectly", message));
    }
    conditions
}

/// Warns of settings in the spec that are probably not what the user meant.
pub(super) fn of_the_spec(mut conditions: Conditions, service: &VllmService, seen: &Seen) -> Conditions {
    let kept: Vec<_> =
        outgoing(service, seen).map(|it| format!("the {} {}", it.workload.shape.kind(), it.name)).collect();
    if !kept.is_empty() {
        let message = format!(
            "until the new engines are ready, requests go to {}; with no spare GPU, delete that to make room",
            kept.join(" and ")
        );
        conditions = conditions.note("EarlierEnginesKept", State::Fine("SuccessorsNotReady", message));
    }
    let spec = &service.spec;
    if let Some(message) = small_defaults(spec) {
        conditions = conditions.note("SmallDefaults", State::Fine("EngineArgsNotSet", message));
    }
    let is_hub_id = !spec.model_path.starts_with('/') && !spec.model_path.contains("://");
    let may_mount_a_cache = is_hub_id && (spec.storage.is_some() || spec.pod_template.is_some());
    if !may_mount_a_cache && spec.resource_claims.is_empty() {
        return conditions;
    }
    let Ok(model) = Model::validate(service, &seen.settings, &seen.claimed) else { return conditions };
    if let Some(mount) =
        model.main.templates.leader.spec.as_ref().and_then(read_only_hub_cache).filter(|_| is_hub_id)
    {
        let message = format!(
            "the Hugging Face cache under {} is mounted read-only, so the model must be there already; to let the engine download it, set readOnly: false",
            mount.mount_path
        );
        conditions = conditions.note("HubCacheReadOnly", State::Fine("MountedReadOnly", message));
    }
    let is_given = model.main.flags.has("tensor-parallel-size")
        || spec.engine_args.as_ref().is_some_and(|args| args.tensor_parallel_size.is_some());
    if !is_given && seen.claimed.whole_devices(&model.main.resources).is_none() {
        let message = "spec.resourceClaims does not show how many GPUs the engine gets, so it uses one; to use more, set spec.engineArgs.tensorParallelSize";
        conditions =
            conditions.note("DeviceCountUnknown", State::Fine("ClaimHasNoFixedCount", message.to_owned()));
    }
    conditions
}

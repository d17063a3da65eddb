use jiff::Timestamp;
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use slipway_api::VllmService;
use slipway_engine::failure::{PodFacts, Stage};
use slipway_reconcile::Child;

use crate::gather::Seen;
use crate::model::Model;
use crate::names;
use crate::pods::Pods;

/// How long a drain is held up for a replica that has no node.
const NODE_PATIENCE_SECONDS: i64 = 10 * 60;
const FIRST_MINOR_WITH_EVICTION_POLICY: u32 = 27;

/// One replica may be down at a time. Those that are not coming back are not waited for, or a drain
/// would never end. A single replica gets no budget, for the same reason.
pub(super) fn budget(
    service: &VllmService,
    model: &Model<'_>,
    seen: &Seen,
    pods: &Pods<'_>,
    now: Timestamp,
) -> Option<Child> {
    let live = seen.deployment.as_deref();
    if model.replicas().max(live.map_or(0, |live| live.desired)) < 2 {
        return None;
    }
    let is_hopeless = |pod: &PodFacts| {
        let patience =
            if pod.node.is_none() { NODE_PATIENCE_SECONDS } else { model.progress_deadline.into() };
        let unready_for = now.duration_since(pod.unready_since).as_secs();
        pod.stage != Stage::Ready
            && (unready_for >= patience
                || pods.failure_of(pod, service, now).is_some_and(|failure| failure.lasting))
    };
    let hopeless = pods.all().filter(|pod| pod.is_active() && is_hopeless(pod)).count() as i32;
    let refused = live
        .filter(|live| live.replica_failure.is_some())
        .map_or(0, |live| (live.desired - live.replicas).max(0));
    let has_policy = seen.kubernetes_minor.is_none_or(|minor| minor >= FIRST_MINOR_WITH_EVICTION_POLICY);
    let spec = PodDisruptionBudgetSpec {
        selector: Some(LabelSelector {
            match_labels: Some(names::selector(model.name)),
            match_expressions: None,
        }),
        max_unavailable: Some(IntOrString::Int(refused.saturating_add(1 + hopeless))),
        unhealthy_pod_eviction_policy: has_policy.then(|| "AlwaysAllow".to_owned()),
        min_available: None,
    };
    Some(Child::new(&PodDisruptionBudget { metadata: model.metadata(), spec: Some(spec), status: None }))
}

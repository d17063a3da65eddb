//! What an InferNexService should have in the cluster.

pub(super) mod accounts;
pub(super) mod eagle_eye;
mod indexer;
pub(super) mod labels;
pub(super) mod mooncake;

mod router;
pub(super) mod routing;
pub(super) mod services;
pub(super) mod workload;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use slipway_api::InferNexService;
use slipway_reconcile::{Child, Key, Plan, Problem};

use super::component::{Component, LabelMap};
use super::gather::Seen;
use super::stack::{Stack, Unit};
use accounts::Account;

pub(super) fn plan(service: &InferNexService, seen: &Seen, now: Timestamp) -> Result<Plan, Problem> {
    if seen.is_abandoned {
        let key = Key::new(&service.namespace().unwrap_or_default(), &service.name_any());
        return Ok(Plan::new().remove_at::<InferNexService>(&key, &service.uid().unwrap_or_default()));
    }
    let stack = seen.stack.as_ref().map_err(Clone::clone)?;
    // Engines that are on their way out go on serving unless their successors can be made.
    let replaces_an_engine = seen.workloads.iter().any(|(component, shape, _)| {
        component.is_engine() && stack.unit(*component).is_none_or(|unit| workload::shape(unit) != *shape)
    });
    let mut plan = Plan::new().again_after(seen.troubles.next_look(now));
    for unit in &stack.units {
        let children = children(stack, unit, seen);
        plan = match replaces_an_engine && unit.component.is_engine() {
            true => children.into_iter().fold(plan, Plan::child),
            false => plan.optional(children),
        };
    }
    Ok(plan.optional(routing::children(stack, seen.has_envoy_gateway).into_iter().map(|(_, child)| child)))
}

/// A unit's workload, with what it needs before it and its Service after.
pub(super) fn children(stack: &Stack, unit: &Unit, seen: &Seen) -> Vec<Child> {
    let template = workload::template(stack, unit, &seen.settings.images);
    let service = template.spec.as_ref().and_then(|pod| services::service(stack, unit, pod));
    let mut children =
        Account::of(stack, unit.component).map(|account| account.children(stack, unit)).unwrap_or_default();
    children.extend((unit.component == Component::CacheIndexer).then(|| indexer::config_map(stack)));
    children.push(workload::workload(stack, unit, template, seen));
    children.extend(service);
    children
}

fn metadata(name: String, labels: LabelMap) -> ObjectMeta {
    ObjectMeta { name: Some(name), labels: Some(labels), ..ObjectMeta::default() }
}

//! A unit's Deployment, DaemonSet or LeaderWorkerSet.

use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment,
};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};
use slipway_engine::pod::{DEFAULT_DRAIN_SECONDS, DEFAULT_STARTUP_SECONDS, Engine};
use slipway_reconcile::{Child, Template, Workload};

use super::accounts::Account;
use super::{eagle_eye, indexer, labels, metadata, mooncake, router};
use crate::kinds::LeaderWorkerSet;
use crate::service::component::{Component, Part};
use crate::service::gather::Seen;
use crate::service::settings::Images;
use crate::service::stack::{Stack, Unit};
use crate::service::template::{engine_container, engine_port, is_within};
use crate::service::views::Shape;

pub(in crate::service) fn shape(unit: &Unit) -> Shape {
    match unit.component {
        Component::HardwareMonitor | Component::NetworkExporter => Shape::DaemonSet,
        _ if unit.size > 1 => Shape::LeaderWorkerSet,
        _ => Shape::Deployment,
    }
}

/// The pod of a Deployment or a DaemonSet, or a group's leader.
pub(super) fn template(stack: &Stack, unit: &Unit, images: &Images) -> PodTemplateSpec {
    let bare = |pod| PodTemplateSpec { metadata: None, spec: Some(pod) };
    let ours = || match unit.component {
        Component::Proxy => router::proxy(stack, &images.router),
        Component::Router => router::picker(stack, &images.router),
        Component::CacheIndexer => bare(indexer::pod(stack, &images.cache_indexer)),
        Component::MooncakeMetadata => bare(mooncake::metadata(&images.mooncake_metadata)),
        monitor => bare(eagle_eye::pod(monitor, images)),
    };
    let template = unit.template.as_ref().map_or_else(ours, |given| given.pod.clone());
    complete(stack, unit.component, template, false)
}

fn complete(
    stack: &Stack,
    component: Component,
    mut template: PodTemplateSpec,
    is_worker: bool,
) -> PodTemplateSpec {
    let theirs = template.metadata.get_or_insert_default().labels.get_or_insert_default();
    for (key, value) in labels::defaults(stack, component) {
        let label = theirs.entry(key).or_default();
        if label.trim().is_empty() {
            *label = value;
        }
    }
    theirs.extend(labels::fixed(stack, component));

    let pod = template.spec.get_or_insert_default();
    let named = [pod.service_account_name.take(), pod.service_account.take()]
        .into_iter()
        .flatten()
        .find(|name| !name.is_empty());
    pod.service_account_name = named.or(Account::of(stack, component).map(|account| account.name));
    // The server copies this older field into the newer, so a removal works only if both are ours.
    pod.service_account.clone_from(&pod.service_account_name);
    if component.is_engine() {
        with_engine(pod.clone(), |engine, _| engine.make_template_safe(pod, is_worker));
    }
    template
}

fn with_engine<T>(pod: PodSpec, act: impl FnOnce(Engine<'_>, &PodSpec) -> T) -> Option<T> {
    let container = engine_container(&pod)?;
    let engine = Engine {
        container: &container.name,
        port_name: "",
        port: engine_port(container).try_into().ok()?,
        startup_seconds: DEFAULT_STARTUP_SECONDS,
        drain_seconds: DEFAULT_DRAIN_SECONDS,
        shutdown_seconds: 0,
    };
    Some(act(engine, &pod))
}

pub(super) fn workload(stack: &Stack, unit: &Unit, template: PodTemplateSpec, seen: &Seen) -> Child {
    let component = unit.component;
    let metadata = metadata(component.within(&stack.name), labels::of(stack, component));
    let selector =
        LabelSelector { match_labels: Some(labels::selector(stack, component)), match_expressions: None };
    let replicas = Some(unit.replicas.unwrap_or(1));
    let rules = Workload::new(&intent(stack, unit, &template))
        .template(succession(unit, &template, seen))
        .leaving_the_count(unit.replicas.is_none());
    match shape(unit) {
        Shape::DaemonSet => {
            let spec = Some(DaemonSetSpec { selector, template, ..DaemonSetSpec::default() });
            Child::workload(&DaemonSet { metadata, spec, status: None }, rules)
        }
        Shape::LeaderWorkerSet => {
            let worker = unit
                .worker
                .as_ref()
                .or(unit.template.as_ref())
                .map(|given| complete(stack, component, given.pod.clone(), true));
            let group = json!({ "size": unit.size, "restartPolicy": "RecreateGroupOnPodRestart", "leaderTemplate": template, "workerTemplate": worker });
            let spec = json!({ "replicas": replicas, "startupPolicy": "LeaderCreated", "leaderWorkerTemplate": group });
            Child::workload(&LeaderWorkerSet::new(metadata, spec), rules)
        }
        Shape::Deployment => {
            let engine = template.spec.clone().filter(|_| component.is_engine());
            let progress_deadline_seconds =
                engine.and_then(|pod| with_engine(pod, |engine, pod| engine.progress_deadline(pod)));
            // No pod that serves is stopped for one that may never start.
            let rolling_update = Some(RollingUpdateDeployment {
                max_surge: Some(IntOrString::String("25%".to_owned())),
                max_unavailable: Some(IntOrString::Int(0)),
            });
            let strategy =
                Some(DeploymentStrategy { type_: Some("RollingUpdate".to_owned()), rolling_update });
            let spec = Some(DeploymentSpec {
                replicas,
                selector,
                template,
                strategy,
                progress_deadline_seconds,
                ..DeploymentSpec::default()
            });
            Child::workload(&Deployment { metadata, spec, status: None }, rules)
        }
    }
}

/// Its hash is stored, and a different one restarts the pods.
fn intent(stack: &Stack, unit: &Unit, template: &PodTemplateSpec) -> Value {
    let said = unit.template.as_ref().map(|given| &given.said);
    match unit.component {
        engine if engine.is_engine() => {
            json!({ "template": said, "worker": unit.worker.as_ref().map(|given| &given.said), "size": unit.size })
        }
        // Engines lose what they have stored when these restart.
        store if store.part() == Part::Mooncake => {
            json!({ "template": said, "images": images(&json!(template)) })
        }
        Component::CacheIndexer => json!({ "template": template, "config": indexer::config(stack) }),
        _ => json!({ "template": template }),
    }
}

/// Whether to keep the pods that InferNex Bridge left running.
fn succession(unit: &Unit, template: &PodTemplateSpec, seen: &Seen) -> Template {
    let live = seen.workload(unit.component, shape(unit));
    let Some(earlier) = live.and_then(|live| live.earlier.as_deref()) else {
        return if unit.component.is_engine() { Template::Adopt } else { Template::Follow };
    };
    let runs_what_is_said = || {
        let worker = unit.worker.as_ref().or(unit.template.as_ref()).filter(|_| unit.size > 1);
        let pods = [(unit.template.as_ref(), &earlier.template), (worker, &earlier.worker)];
        unit.size == earlier.size
            && pods.iter().all(|(given, live)| given.is_none_or(|given| is_within(&given.said, live)))
    };
    let keeps = match unit.component {
        // Its own word covers what a comparison cannot, such as an image that a webhook has rewritten.
        engine if engine.is_engine() => !seen.is_edited || runs_what_is_said(),
        Component::Router if unit.template.is_some() => runs_what_is_said(),
        store if store.part() == Part::Mooncake => {
            runs_what_is_said() && images(&earlier.template) == images(&json!(template))
        }
        _ => false,
    };
    if keeps { Template::Adopt } else { Template::Follow }
}

fn images(template: &Value) -> Vec<Value> {
    template["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|container| container["image"].clone())
        .collect()
}

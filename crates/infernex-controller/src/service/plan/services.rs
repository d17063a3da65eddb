//! The Service in front of each workload that has one.

use k8s_openapi::api::core::v1::{Container, PodSpec, Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use slipway_reconcile::Child;

use super::{eagle_eye, indexer, labels, metadata, mooncake, router};
use crate::service::component::{APP_NAME, Component, OWNER, PART_OF, Part, labels};
use crate::service::gather::Seen;
use crate::service::stack::{Stack, Unit};
use crate::service::template::{DEFAULT_PORT, engine_container, named_port};
use crate::service::views::Shape;
use crate::workloads::kinds::LWS_INDEX_LABEL;

pub(in crate::service) fn name(stack: &Stack, unit: &Unit) -> Option<String> {
    match unit.component {
        Component::Prefill | Component::HardwareMonitor | Component::HardwareDiagnosis => None,
        _ if is_for_all_engines(unit) => Some(for_all_engines(stack)),
        Component::MooncakeMaster => Some("mooncake-master-service".to_owned()),
        Component::MooncakeMetadata => Some("redis-service".to_owned()),
        component => Some(component.within(&stack.name)),
    }
}

pub(super) fn for_all_engines(stack: &Stack) -> String {
    format!("{}-workload-svc", stack.name)
}

pub(in crate::service) fn port(unit: &Unit) -> i32 {
    let given = || unit.template.as_ref()?.pod.spec.as_ref()?.containers.first()?.ports.as_ref()?.first();
    unit.service_port.unwrap_or_else(|| match unit.component {
        Component::Proxy => router::PROXY_PORT,
        Component::Router => router::PICKER_PORT,
        Component::CacheIndexer => indexer::SERVICE_PORT,
        Component::MooncakeMaster => mooncake::MASTER_SERVICE_PORT,
        Component::MooncakeMetadata => mooncake::REDIS_PORT,
        Component::NetworkExporter => eagle_eye::EXPORTER_PORT,
        _ => given().map_or(DEFAULT_PORT, |port| port.container_port),
    })
}

pub(super) fn service(stack: &Stack, unit: &Unit, pod: &PodSpec, seen: &Seen) -> Option<Child> {
    let selector = match unit.component {
        Component::Decode => {
            labels([(APP_NAME, stack.name.as_str()), (PART_OF, "infernex"), (OWNER, &stack.name)])
        }
        // Not while a Deployment's pods, which lack the label, may be all that serves.
        component if has_mute_workers(unit) && seen.workload(component, Shape::Deployment).is_none() => {
            labels::selector(stack, component).into_iter().chain(labels([(LWS_INDEX_LABEL, "0")])).collect()
        }
        component => labels::selector(stack, component),
    };
    let ports = match pod
        .containers
        .iter()
        .find(|container| unit.component == Component::Router && container.name == "main")
    {
        Some(picker) => picker_ports(picker, port(unit)),
        None => vec![service_port("http", port(unit), first_port(unit, pod))],
    };
    let component = if is_for_all_engines(unit) { "pd-workload" } else { unit.component.name() };
    let service = Service {
        metadata: metadata(name(stack, unit)?, labels::of_service(stack, component)),
        spec: Some(ServiceSpec {
            type_: Some("ClusterIP".to_owned()),
            selector: Some(selector),
            ports: Some(ports),
            ..ServiceSpec::default()
        }),
        status: None,
    };
    Some(if unit.component.part() == Part::Mooncake { Child::shared(&service) } else { Child::new(&service) })
}

/// A LeaderWorkerSet makes a Service of its own name.
fn is_for_all_engines(unit: &Unit) -> bool {
    unit.component == Component::Decode || unit.size > 1
}

/// They are ready from their start, whether or not they ever serve HTTP.
fn has_mute_workers(unit: &Unit) -> bool {
    let pod = unit.worker.as_ref().or(unit.template.as_ref()).and_then(|given| given.pod.spec.as_ref());
    unit.size > 1 && pod.and_then(engine_container).is_some_and(|engine| engine.readiness_probe.is_none())
}

fn first_port(unit: &Unit, pod: &PodSpec) -> IntOrString {
    match pod.containers.first().and_then(|container| container.ports.as_ref()?.first()) {
        Some(port) => port
            .name
            .clone()
            .filter(|name| !name.is_empty())
            .map_or(IntOrString::Int(port.container_port), IntOrString::String),
        None if unit.component == Component::MooncakeMaster => IntOrString::Int(mooncake::MASTER_PORT),
        None => IntOrString::Int(DEFAULT_PORT),
    }
}

fn picker_ports(picker: &Container, grpc: i32) -> Vec<ServicePort> {
    let health =
        named_port(picker, &["grpc-health"]).filter(|port| *port != grpc).map(|port| ("grpc-health", port));
    [("grpc", grpc)]
        .into_iter()
        .chain(health)
        .map(|(name, port)| service_port(name, port, IntOrString::String(name.to_owned())))
        .collect()
}

fn service_port(name: &str, port: i32, target: IntOrString) -> ServicePort {
    ServicePort {
        name: Some(name.to_owned()),
        port,
        protocol: Some("TCP".to_owned()),
        target_port: Some(target),
        ..ServicePort::default()
    }
}

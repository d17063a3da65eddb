use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use slipway_reconcile::Child;

use crate::model::{Model, service_port};
use crate::names;

pub(super) fn service(model: &Model<'_>) -> Child {
    let settings = model.spec.service.clone().unwrap_or_default();
    let port = ServicePort {
        name: Some(names::PORT.to_owned()),
        protocol: Some("TCP".to_owned()),
        port: service_port(model.spec).into(),
        // By name, so that old and new pods are both reached while the port changes.
        target_port: Some(IntOrString::String(names::PORT.to_owned())),
        ..ServicePort::default()
    };
    Child::new(&Service {
        metadata: ObjectMeta { annotations: Some(settings.annotations), ..model.metadata() },
        spec: Some(ServiceSpec {
            type_: Some(settings.kind.unwrap_or_default().as_str().to_owned()),
            selector: Some(names::selector(model.name)),
            ports: Some(vec![port]),
            ..ServiceSpec::default()
        }),
        status: None,
    })
}

//! Small pieces of the pods that are all ours.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction, ObjectFieldSelector,
    PodSecurityContext, PodSpec, Probe, SeccompProfile, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

pub fn container(name: &str, image: &str, ports: &[(&str, i32)]) -> Container {
    let port = |&(name, number): &(&str, i32)| ContainerPort {
        name: Some(name.to_owned()),
        container_port: number,
        ..ContainerPort::default()
    };
    Container {
        name: name.to_owned(),
        image: Some(image.to_owned()),
        image_pull_policy: Some("IfNotPresent".to_owned()),
        ports: (!ports.is_empty()).then(|| ports.iter().map(port).collect()),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        ..Container::default()
    }
}

pub fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    Some(words.into_iter().map(String::from).collect())
}

pub fn probe(path: &str, port: &str, period_seconds: i32) -> Option<Probe> {
    let request = HTTPGetAction {
        path: Some(path.to_owned()),
        port: IntOrString::String(port.to_owned()),
        ..HTTPGetAction::default()
    };
    Some(Probe {
        http_get: Some(request),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        ..Probe::default()
    })
}

pub fn variable_from(name: &str, field_path: &str) -> EnvVar {
    let field_ref =
        Some(ObjectFieldSelector { api_version: Some("v1".to_owned()), field_path: field_path.to_owned() });
    EnvVar {
        name: name.to_owned(),
        value: None,
        value_from: Some(EnvVarSource { field_ref, ..EnvVarSource::default() }),
    }
}

/// A pod of one container that meets the restricted Pod Security level.
pub fn restricted(mut container: Container, user: Option<i64>) -> PodSpec {
    container.security_context = Some(SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { add: None, drop: words(["ALL"]) }),
        ..SecurityContext::default()
    });
    let security = PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: user,
        run_as_group: user,
        fs_group: user,
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None }),
        ..PodSecurityContext::default()
    };
    PodSpec { containers: vec![container], security_context: Some(security), ..PodSpec::default() }
}

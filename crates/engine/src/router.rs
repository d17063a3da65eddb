//! The pod that runs `slipway-router` in front of engines, and how a scaler finds it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::parts;

pub const DEFAULT_IMAGE: &str = concat!("slipway/slipway-router:", env!("CARGO_PKG_VERSION"));
pub const PORT: i32 = 8000;
pub const ADMIN_PORT: u16 = 8081;
/// On its pods: the labels of each sort of engine behind it, as `a=b,c=d;a=e`.
pub const ROUTES_TO: &str = "slipway.aiinfra.example.com/routes-to";
/// Its gauge of the requests that wait for an engine.
pub const HELD: &str = "slipway_router_held_requests";
/// Longer than its drain, which starts once no request is held.
const GRACE_SECONDS: i64 = 135;
const DEFAULT_HOLD_SECONDS: u32 = 600;

pub fn pod(
    container: &str,
    image: &str,
    ports: &[(&str, i32)],
    mut args: Vec<String>,
    hold_seconds: Option<u32>,
) -> PodSpec {
    args.extend(hold_seconds.map(|seconds| format!("--hold-timeout={seconds}")));
    args.extend([format!("--admin-addr=0.0.0.0:{ADMIN_PORT}"), "--log-format=json".to_owned()]);
    let requests = [("cpu", "100m"), ("memory", "64Mi")]
        .map(|(name, amount)| (name.to_owned(), Quantity(amount.to_owned())));
    let container = Container {
        command: parts::words(["slipway-router"]),
        args: Some(args),
        env: Some(vec![parts::variable_from("POD_NAMESPACE", "metadata.namespace")]),
        readiness_probe: parts::probe("/readyz", "admin", 2),
        liveness_probe: parts::probe("/healthz", "admin", 20),
        resources: Some(ResourceRequirements {
            requests: Some(requests.into()),
            ..ResourceRequirements::default()
        }),
        ..parts::container(container, image, &[ports, &[("admin", ADMIN_PORT.into())]].concat())
    };
    PodSpec {
        termination_grace_period_seconds: Some(
            GRACE_SECONDS + i64::from(hold_seconds.unwrap_or(DEFAULT_HOLD_SECONDS)),
        ),
        enable_service_links: Some(false),
        ..parts::restricted(container, None)
    }
}

/// The annotations of its pods.
pub fn routes_to(engines: impl IntoIterator<Item = BTreeMap<String, String>>) -> BTreeMap<String, String> {
    let text = |labels: BTreeMap<String, String>| {
        labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    };
    [(ROUTES_TO.to_owned(), engines.into_iter().map(text).collect::<Vec<_>>().join(";"))].into()
}

/// Reads back what [`routes_to`] wrote.
pub fn engines_behind(
    annotations: &BTreeMap<String, String>,
) -> impl Iterator<Item = BTreeMap<String, String>> {
    let pairs = |text: &str| {
        text.split(',')
            .filter_map(|pair| pair.split_once('='))
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    };
    annotations.get(ROUTES_TO).into_iter().flat_map(|all| all.split(';')).take(4).map(pairs)
}

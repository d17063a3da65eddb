//! Names in the cluster. Users' selectors and scripts rely on them, so none may change.

use std::collections::BTreeMap;

pub(crate) const MANAGER: &str = "vllmservice-operator";
pub(crate) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub(crate) const CONTAINER: &str = "vllm";
pub(crate) const PORT: &str = "http";
pub(crate) const MODEL_VOLUME: &str = "model-storage";

/// On the Deployment during a rollout: the ReplicaSet that last served.
pub(crate) const FALLBACK: &str = "slipway.aiinfra.example.com/rollout-fallback";
/// On the Deployment while an old pod may stop before its replacement is ready.
pub(crate) const GAVE_WAY: &str = "slipway.aiinfra.example.com/rollout-gave-way";
/// On the Deployment: the update that was undone, and why.
pub(crate) const ROLLED_BACK: &str = "slipway.aiinfra.example.com/rolled-back";
/// On the HTTPRoute: the Gateway that refused our default timeout.
pub(crate) const TIMEOUT_REFUSED_BY: &str = "slipway.aiinfra.example.com/timeout-refused-by";

pub(crate) fn selector(name: &str) -> BTreeMap<String, String> {
    [("app.kubernetes.io/name", "vllmservice"), (INSTANCE_LABEL, name)]
        .map(|(key, value)| (key.into(), value.into()))
        .into()
}

pub(crate) fn selector_text(name: &str) -> String {
    selector(name).iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

/// Ours win over the user's.
pub(crate) fn labels(name: &str, theirs: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let managed_by = ("app.kubernetes.io/managed-by".to_owned(), MANAGER.to_owned());
    theirs.clone().into_iter().chain(selector(name)).chain([managed_by]).collect()
}

pub(crate) const ROUTER_OF: &str = "slipway.aiinfra.example.com/router-of";
/// What a router may do with pods.
pub(crate) const ROUTER_VERBS: [&str; 2] = ["list", "watch"];

/// Of the router's Deployment, and of its account and role.
pub(crate) fn router(name: &str) -> String {
    format!("{name}-router")
}

pub(crate) fn router_selector(name: &str) -> BTreeMap<String, String> {
    [("app.kubernetes.io/name", "slipway-router"), (ROUTER_OF, name)]
        .map(|(key, value)| (key.into(), value.into()))
        .into()
}

/// Of the Service that leads past the router.
pub(crate) fn engines(name: &str) -> String {
    format!("{name}-engines")
}

/// It tells that Service from the other.
pub(crate) fn engines_label() -> [(String, String); 1] {
    [("slipway.aiinfra.example.com/engines".to_owned(), "true".to_owned())]
}

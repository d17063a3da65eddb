//! The custom resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A web app that listens on port 8080.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "aiinfra.example.com",
    version = "v1alpha1",
    kind = "BusinessApp",
    namespaced,
    status = "AppStatus"
)]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Ready")].status"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub(crate) struct BusinessAppSpec {
    /// The container image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// How many pods run.
    #[serde(default = "one")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// Each becomes a file in /etc/flags that holds `true` or `false`.
    #[serde(default)]
    pub feature_flags: BTreeMap<String, bool>,
    /// The app rereads its flags, so a change to them need not restart it.
    #[serde(default)]
    pub reload_flags_in_place: bool,
    /// Let a HorizontalPodAutoscaler set `replicas`.
    pub auto_scaling: Option<AutoScaling>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AutoScaling {
    #[serde(default)]
    pub enabled: bool,
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub min_replicas: i32,
    pub max_replicas: i32,
    /// In percent of the pods' CPU request.
    #[serde(rename = "targetCPU")]
    pub target_cpu: Option<i32>,
    #[serde(default)]
    pub custom_metrics: Vec<CustomMetric>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CustomMetric {
    #[schemars(pattern("^[a-z]([a-z0-9_]*[a-z0-9])?$"))]
    pub name: String,
    /// PromQL that gives a series for each pod.
    pub query: String,
    /// The average to aim for, such as "100".
    #[schemars(pattern(r"^[0-9]{1,12}(\.[0-9]{1,3})?[mkM]?$"))]
    pub target_value: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppStatus {
    // The framework fills in these two.
    pub observed_generation: Option<i64>,
    pub conditions: Option<Vec<Condition>>,
    pub replicas: Option<i32>,
    pub selector: Option<String>,
}

fn one() -> i32 {
    1
}

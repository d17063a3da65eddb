//! `Tidal`: a replica count that follows the clock.
#![allow(clippy::duplicated_attributes, reason = "printer columns share types")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::problem::StatusProblem;

/// The label that names a Tidal's ElasticScaler.
pub const SCALER_NAME_LABEL: &str = "elasticscaler.io/name";
/// The label that names that ElasticScaler's namespace.
pub const SCALER_NAMESPACE_LABEL: &str = "elasticscaler.io/namespace";

/// The workload, and how many replicas it should have when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "tidal.io", version = "v1alpha1", kind = "Tidal", namespaced)]
#[kube(status = "TidalStatus", category = "slipway", derive = "PartialEq")]
#[kube(
    doc = "A replica count that follows the clock. It scales nothing itself: an ElasticScaler that refers to it does. It must have the labels elasticscaler.io/name and elasticscaler.io/namespace, whose values are not used."
)]
#[kube(printcolumn(name = "Target", type_ = "string", json_path = ".spec.targetRef.kind"))]
#[kube(printcolumn(name = "Target Name", type_ = "string", json_path = ".spec.targetRef.name"))]
#[kube(printcolumn(name = "Desired Replicas", type_ = "integer", json_path = ".status.desiredReplicas"))]
#[kube(printcolumn(name = "Active Rule", type_ = "string", json_path = ".status.activeRule"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].message",
    priority = "1"
))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TidalSpec {
    /// The workload that an ElasticScaler with a StateTrigger resizes.
    pub target_ref: TidalTarget,
    /// What sets the count.
    pub triggers: Triggers,
}

/// The workload that a schedule is for.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TidalTarget {
    /// Such as `apps/v1`.
    #[schemars(length(min = 1))]
    pub api_version: String,
    /// Such as `Deployment`, in any letter case.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// The workload's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The Tidal's own by default. Another needs the controller's flag `--cross-namespace-from`.
    #[schemars(length(min = 1))]
    pub namespace: Option<String>,
    /// Which role of a RoleBasedGroup, as in `spec.roles{decode}`.
    pub field_path: Option<String>,
}

/// What sets the count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Triggers {
    /// The clock.
    pub times: Times,
}

/// Rules by the clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Times {
    /// The rule that fired last is in force. Of rules that fire together, the largest count wins.
    #[schemars(length(min = 1, max = 100))]
    pub rules: Vec<Rule>,
}

/// A count, and the times from which it holds.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rule {
    /// Unique among the rules.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Write `CRON_TZ=<zone> second minute hour day month weekday`, as in `CRON_TZ=Asia/Shanghai 0 30 7 * * 1-5`. The second may be left out.
    #[schemars(length(max = 512), regex(pattern = "^CRON_TZ=.*"))]
    pub cron: String,
    /// The count from then until another rule fires.
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// For people.
    pub description: Option<String>,
}

/// The rule in force, and what comes next.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TidalStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready`, and `Degraded` with the cause when it is not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Why it is not ready, and the fix. Absent if nothing is wrong, as while it only needs time.
    pub problem: Option<StatusProblem>,
    /// What else is wrong: at most one problem for each other part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_problems: Vec<StatusProblem>,
    /// The count wanted now. Absent while a rule or a label is at fault.
    pub desired_replicas: Option<i32>,
    /// The rule in force.
    pub active_rule: Option<String>,
    /// When it last fired.
    pub active_rule_effective_time: Option<Time>,
    /// The rule that was in force until then.
    pub last_trigger_rule: Option<String>,
    /// When that one fired.
    pub last_trigger_time: Option<Time>,
    /// The next rule to fire, whether or not it changes the count.
    pub next_trigger_rule: Option<String>,
    /// When it fires.
    pub next_trigger_time: Option<Time>,
    /// When the count next changes.
    pub next_change_time: Option<Time>,
    /// What it changes to.
    pub next_change_replicas: Option<i32>,
}

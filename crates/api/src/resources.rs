use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::ResourceClaim;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A container's requests and limits, under any resource name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Resources {
    /// What the pod is sure to get, such as `cpu: 2` and `memory: 8Gi`. An accelerator named only here is copied to `limits`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "amounts")]
    pub requests: BTreeMap<String, Quantity>,
    /// The most that the pod may use, and its accelerators, such as `nvidia.com/gpu: 1`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "amounts")]
    pub limits: BTreeMap<String, Quantity>,
    /// The entries of `spec.resourceClaims` that the engine uses. All of them when left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub claims: Vec<ResourceClaim>,
}

/// An amount as the user wrote it: `2`, `"2"`, `0.5`, `500m` or `8Gi`. It has not been checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected an amount such as 2, 0.5, 500m or 8Gi")]
pub enum Quantity {
    /// Written bare.
    Number(serde_json::Number),
    /// Written in quotes, or with a unit.
    Text(String),
}

impl Default for Quantity {
    fn default() -> Self {
        Self::Number(0.into())
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Text(text) => text.fmt(out),
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    /// No type, because `x-kubernetes-int-or-string` refuses `0.5`.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-preserve-unknown-fields": true })
    }
}

/// CEL cannot see a field without a type. Sizes are never fractions, and are where people write
/// `16GB`, so they get a type and a plain message; the controller checks all the rest.
fn amounts(_: &mut SchemaGenerator) -> Schema {
    let size = |description: &str| {
        json!({
            "description": description,
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int || self.matches('^[-+]?[0-9.]+([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9.]+)?$')",
                "message": "write a size such as 16Gi or 512Mi: Kubernetes has no GB, MB or GiB, and no space before the unit",
            }],
        })
    };
    json_schema!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {
            "memory": size("Host memory, such as 16Gi. What the engine keeps in /dev/shm counts against it."),
            "ephemeral-storage": size("Disk on the node, such as 100Gi. Downloads go there unless `cache` is set."),
        },
    })
}

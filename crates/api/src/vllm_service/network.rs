use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The listener of an existing Gateway.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GatewayRef {
    /// The Gateway's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The Gateway's namespace. This service's by default.
    #[schemars(length(min = 1))]
    pub namespace: Option<String>,
    /// The name of one of its HTTP or HTTPS listeners.
    #[schemars(length(min = 1))]
    pub section_name: String,
    /// The host name that clients use, such as `chat.example.com`.
    #[schemars(length(min = 1))]
    pub host: String,
    /// The longest that a request may take, such as `10m`, or `none` to set no timeout on the route. By default `1h`, dropped if the Gateway does not support timeouts.
    #[schemars(pattern("^(none|([0-9]{1,5}(h|m|s|ms)){0,4})$"))]
    pub timeout: Option<String>,
}

/// How the Service is exposed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServiceSettings {
    /// The Service's type. ClusterIP by default.
    #[serde(rename = "type")]
    pub kind: Option<ServiceType>,
    /// The Service's port. `spec.port` by default.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<u16>,
    /// Annotations for the Service, such as a load balancer's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// A Service's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[allow(missing_docs, reason = "documented variants turn the schema's enum into a oneOf")]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

impl ServiceType {
    /// The value of a Service's `spec.type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ClusterIP => "ClusterIP",
            Self::NodePort => "NodePort",
            Self::LoadBalancer => "LoadBalancer",
        }
    }
}

/// The router in front of the engines.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RouterSettings {
    /// True by default.
    pub enabled: Option<bool>,
    /// 1 by default. Each replica learns only from its own traffic.
    #[schemars(range(min = 1, max = 32))]
    pub replicas: Option<u16>,
    /// How an engine is chosen. `prefix` by default.
    pub policy: Option<RouterPolicy>,
    /// How long a request may wait for an engine. 600 by default.
    #[schemars(range(min = 0, max = 86400))]
    pub hold_timeout_seconds: Option<u32>,
    /// Hosts from which requests may have engines fetch images, audio or video, or `*` for any. Without it, media must be `data:` URLs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(pattern(r"^(\*|[A-Za-z0-9.-]{1,253})$")))]
    pub media_hosts: Vec<String>,
    /// The controller's `--router-image` by default.
    #[schemars(length(min = 1))]
    pub image: Option<String>,
}

/// How the router chooses an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "documented variants turn the schema's enum into a oneOf")]
pub enum RouterPolicy {
    Prefix,
    LeastLoad,
    RoundRobin,
}

impl RouterPolicy {
    /// The value of the router's `--policy`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Prefix => "prefix",
            Self::LeastLoad => "least-load",
            Self::RoundRobin => "round-robin",
        }
    }
}

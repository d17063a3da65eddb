use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The volume that holds the weights.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Storage {
    /// A PersistentVolumeClaim in the same namespace.
    #[schemars(length(min = 1))]
    pub pvc_name: String,
    /// Where the volume appears in the container. A `modelPath` on the volume starts with this.
    #[schemars(length(min = 1))]
    pub mount_path: String,
    /// Mount the volume read-only.
    #[schemars(extend("default" = true))]
    pub read_only: Option<bool>,
    /// Mount this folder of the volume instead of its root.
    pub sub_path: Option<String>,
}

/// A writable volume for downloads and compiled graphs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Cache {
    /// A PersistentVolumeClaim in the same namespace. Its root is used as HF_HOME, so an existing Hugging Face cache is reused. Replicas on several nodes need ReadWriteMany.
    #[schemars(length(min = 1))]
    pub pvc_name: String,
}

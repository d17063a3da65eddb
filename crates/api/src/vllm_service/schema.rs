//! What the CRD needs beyond the derived schema.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, ValidationRule,
};

use super::VllmService;

const NAME_IS_A_SERVICE_NAME: &str = "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')";
const SHARE_IS_ABOVE_ZERO: &str = "!has(self.spec.engineArgs) || !has(self.spec.engineArgs.gpuMemoryUtilization) \
    || self.spec.engineArgs.gpuMemoryUtilization.matches('[1-9]')";

/// The CustomResourceDefinition of [`VllmService`].
pub fn crd() -> CustomResourceDefinition {
    crate::schema::crd::<VllmService>(rules())
}

/// The earlier operator stored objects that break these rules, and the API server runs them on
/// status writes and finalizer removals too. Only a new object has no status, so that marks a create.
fn rules() -> Vec<ValidationRule> {
    let rule = |rule: String, message: &str| ValidationRule {
        rule,
        message: Some(message.to_owned()),
        ..Default::default()
    };
    let share = "spec.engineArgs.gpuMemoryUtilization must be above 0";
    vec![
        rule(
            format!("has(self.status) || {NAME_IS_A_SERVICE_NAME}"),
            "metadata.name also names a Service, so it must start with a letter and have at most 63 lower-case \
             letters, digits and dashes: write qwen2-5 for qwen2.5, or chat-7b for 7b-chat",
        ),
        rule(format!("has(self.status) || {SHARE_IS_ABOVE_ZERO}"), share),
        rule(
            format!(
                "{SHARE_IS_ABOVE_ZERO} || (has(oldSelf.spec.engineArgs) && self.spec.engineArgs == oldSelf.spec.engineArgs)"
            ),
            share,
        ),
    ]
}

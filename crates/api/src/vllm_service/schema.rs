//! What the CRD needs beyond the derived schema.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool, ValidationRule,
};
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

use super::VllmService;

const NAME_IS_A_SERVICE_NAME: &str = "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')";
const SHARE_IS_ABOVE_ZERO: &str = "!has(self.spec.engineArgs) || !has(self.spec.engineArgs.gpuMemoryUtilization) \
    || self.spec.engineArgs.gpuMemoryUtilization.matches('[1-9]')";

/// The CustomResourceDefinition of [`VllmService`].
pub fn crd() -> CustomResourceDefinition {
    let mut crd = VllmService::crd();
    let schemas = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for root in schemas {
        root.x_kubernetes_validations = Some(rules());
        tidy(root);
    }
    crd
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

/// Makes `null` mean "left out", as in Kubernetes' own kinds, and drops number formats that it does not know.
fn tidy(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if schema.format.as_deref().is_some_and(|format| format.starts_with("uint")) {
        schema.format = Some("int32".to_owned());
    }
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    schema.properties.iter_mut().flat_map(|properties| properties.values_mut()).for_each(tidy);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        tidy(items);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        tidy(values);
    }
}

/// A pod's whole schema would not fit in what `kubectl apply` allows, so the controller checks it.
pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

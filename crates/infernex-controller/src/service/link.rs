//! Finds the LLMInferenceService that a service is linked to, and whether it splits prefill from decode.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use slipway_api::infernex::SourceRef;
use slipway_reconcile::{Catalog, Context, Error, Problem, Reference, References, Setup};

use super::component::{APP_COMPONENT, APP_NAME, KSERVE_PART_OF, KSERVE_PREFILL, PART_OF};
use super::configs::Mode;
use super::template::invalid;
use crate::kinds::{EarlierLlmConfig, EarlierLlmService, LlmConfig, LlmService};
use crate::kserve::{Source, find_config, has_prefill};

const KIND: &str = "LLMInferenceService";
const MOST_CONFIGS: usize = 32;

pub(super) fn check(source: &SourceRef, namespace: &str) -> Result<(), Problem> {
    let is_a_label =
        source.name.len() <= 63 && source.name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    if !source.kind.trim().eq_ignore_ascii_case(KIND) {
        Err(invalid(
            format!("spec.sourceRef.kind is not {KIND}"),
            "correct it, or remove spec.sourceRef to have Slipway run the engines",
        ))
    } else if source.namespace.as_deref().is_some_and(|other| !other.is_empty() && other != namespace) {
        Err(invalid(
            "spec.sourceRef.namespace is not the service's own",
            "create the service beside its source",
        ))
    } else if source.name.is_empty() || !is_a_label {
        Err(invalid(
            "spec.sourceRef.name is not a name of at most 63 characters",
            format!("give the {KIND}'s name"),
        ))
    } else {
        Ok(())
    }
}

pub(super) struct Linked {
    pub source: Arc<Source>,
    pub mode: Mode,
    /// KServe serves only v1alpha1.
    pub is_earlier: bool,
    pub lacks_presets: bool,
}

pub(super) struct KServe {
    /// By version, the later first. Of a config only whether it has `prefill` is kept.
    versions: [(References<Source>, References<bool>); 2],
    /// The name of the source that each is for.
    prefills: Catalog<String>,
}

impl KServe {
    pub(super) fn declare(setup: &mut Setup<'_>) -> Self {
        let versions = [
            (
                setup.refers_to(|it: LlmService| Source::of(&it)),
                setup.refers_to(|it: LlmConfig| has_prefill(&it)),
            ),
            (
                setup.refers_to(|it: EarlierLlmService| Source::of(&it)),
                setup.refers_to(|it: EarlierLlmConfig| has_prefill(&it)),
            ),
        ];
        let prefills = setup.catalogs(|deployment: PartialObjectMeta<Deployment>| {
            let label = |key: &str| deployment.labels().get(key);
            label(APP_NAME).cloned().filter(|_| {
                label(PART_OF).is_some_and(|it| it == KSERVE_PART_OF)
                    && label(APP_COMPONENT).is_some_and(|it| it == KSERVE_PREFILL[0])
            })
        });
        Self { versions, prefills }
    }

    pub(super) async fn find(
        &self,
        context: &Context,
        name: &str,
        kserve_namespace: &str,
    ) -> Result<Reference<Linked>, Error> {
        let mut first_answer = None;
        for (index, (sources, configs)) in self.versions.iter().enumerate() {
            let source = match sources.get(context, name).await? {
                Reference::Found(source) => source,
                Reference::Missing => return Ok(Reference::Missing),
                Reference::Unavailable(problem) => {
                    first_answer.get_or_insert(problem);
                    continue;
                }
            };
            let wanted = name.to_owned();
            let mut is_split = source.has_prefill
                || !self
                    .prefills
                    .find(context, Some(context.key().namespace()), move |_, of| *of == wanted)
                    .is_empty();
            for config in source.base_refs.iter().take(MOST_CONFIGS) {
                is_split |= find_config(configs, context, kserve_namespace, config)
                    .await?
                    .is_some_and(|has_prefill| *has_prefill);
            }
            let mode = if is_split { Mode::Split } else { Mode::Aggregate };
            let lacks_presets = source.wants_a_stack
                && find_config(configs, context, kserve_namespace, &source.preset).await?.is_none();
            return Ok(Reference::Found(Arc::new(Linked {
                source,
                mode,
                is_earlier: index > 0,
                lacks_presets,
            })));
        }
        Ok(first_answer.map_or(Reference::Missing, Reference::Unavailable))
    }
}

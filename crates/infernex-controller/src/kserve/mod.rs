//! The KServe bridge. It gives a labelled LLMInferenceService its InferNexService and its trimmed
//! presets. That InferNexService follows the source from then on, and goes when the label does.

mod admission;
mod presets;
mod source;

pub(crate) use source::{DISABLED, RUNTIME, STOP, Source, has_prefill, linked_service};

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use serde_json::{Map, Value, json};
use slipway_api::InferNexService;
use slipway_reconcile::{
    Catalog, Child, Conditions, Context, Controller, Error, Key, Outcome, Plan, Problem, Reference,
    References, Report, Setup, State, async_trait,
};

use crate::kinds::{EarlierLlmService, LlmConfig, LlmService, Names, Whole};
use presets::{EDITED_BEFORE, PRESETS, Preset};
use source::{HELD, OUR_STOP};

const NAME: &str = "infernex-kserve-bridge";

/// The source that an InferNexService names.
#[derive(PartialEq)]
pub(crate) struct LinkedTo(Option<String>);

struct Links(Catalog<LinkedTo>);

impl Links {
    fn declare(setup: &mut Setup<'_>) -> Self {
        setup.creates::<InferNexService>();
        Self(setup.catalogs(|service: InferNexService| {
            Some(LinkedTo(service.spec.source_ref.map(|source| source.name)))
        }))
    }
}

fn link<N: Names>(source: &Whole<N>, service: &Reference<LinkedTo>) -> Plan {
    match service {
        Reference::Missing if Source::of(source).wants_a_stack => {
            Plan::new().create::<InferNexService>(linked_service(source))
        }
        _ => Plan::new(),
    }
}

fn report<N: Names>(source: &Whole<N>, service: &Reference<LinkedTo>, outcome: &Outcome) -> Report<()> {
    let is_anothers = matches!(service, Reference::Found(found) if found.0 != source.metadata.name);
    let clash = (is_anothers && Source::of(source).wants_a_stack).then(|| {
        let evidence = format!(
            "the InferNexService {} exists and is not linked to this one, so it is left alone",
            source.name_any()
        );
        State::Stalled(Problem::new(
            "NameTaken",
            evidence,
            "delete it, or give this LLMInferenceService another name",
        ))
    });
    Report::new((), Conditions::new(outcome).cause(clash))
}

pub(crate) struct Bridge {
    links: Links,
    presets: References<Original>,
    kserve_namespace: String,
}

pub(crate) struct Original {
    trimmed: Value,
    needs_a_copy: bool,
}

pub(crate) struct Seen {
    service: Reference<LinkedTo>,
    presets: Vec<(Preset, Option<Arc<Original>>)>,
}

impl Bridge {
    pub(crate) fn declare(kserve_namespace: String, setup: &mut Setup<'_>) -> Self {
        setup.owns(drop::<LlmConfig>);
        setup.edits::<LlmService>();
        setup.edits_status::<LlmService>();
        setup.admits(admission::webhook(), |_, review| async { admission::review(review) });
        let presets = setup.refers_to(|preset: LlmConfig| {
            let trimmed = presets::trimmed(&preset.spec);
            Original {
                needs_a_copy: trimmed != preset.spec || preset.annotations().contains_key(EDITED_BEFORE),
                trimmed,
            }
        });
        Self { links: Links::declare(setup), presets, kserve_namespace }
    }
}

/// Looks where KServe does: beside the service, and then in KServe's own namespace.
pub(crate) async fn find_config<P: Send + Sync + 'static>(
    configs: &References<P>,
    context: &Context,
    kserve_namespace: &str,
    name: &str,
) -> Result<Option<Arc<P>>, Error> {
    for namespace in [context.key().namespace(), kserve_namespace] {
        if let Reference::Found(found) = configs.get_in(context, namespace, name).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

#[async_trait]
impl Controller for Bridge {
    type Object = LlmService;
    type Seen = Seen;
    type Status = ();

    const NAME: &'static str = NAME;
    const IS_GUEST: bool = true;

    async fn gather(&self, source: &LlmService, context: &Context) -> Result<Seen, Error> {
        let mut seen = Seen { service: Reference::Missing, presets: Vec::new() };
        if Source::of(source).wants_a_stack {
            seen.service = self.links.0.get(context, context.key());
            for preset in PRESETS {
                seen.presets.push((
                    preset,
                    find_config(&self.presets, context, &self.kserve_namespace, &preset.original(source))
                        .await?,
                ));
            }
        }
        Ok(seen)
    }

    fn plan(source: &LlmService, seen: &Seen, _: Timestamp) -> Result<Plan, Problem> {
        let (mut plan, mut pins) = (link(source, &seen.service), Map::new());
        for (preset, original) in &seen.presets {
            let (copy, is_replaced) = (preset.copy(source), preset.is_replaced(source));
            plan = plan.keep::<LlmConfig>(&copy);
            let Some(original) = original.as_ref().filter(|original| original.needs_a_copy || is_replaced)
            else {
                continue;
            };
            let metadata = ObjectMeta { name: Some(copy.clone()), ..ObjectMeta::default() };
            plan = plan.child(Child::new(&LlmConfig::new(metadata, original.trimmed.clone())));
            if !is_replaced {
                pins.extend([(preset.pin(), copy.into()), (preset.record(), preset.original(source).into())]);
            }
        }
        for preset in
            PRESETS.into_iter().filter(|preset| seen.presets.is_empty() && preset.is_replaced(source))
        {
            pins.extend([(preset.pin(), preset.original(source).into()), (preset.record(), Value::Null)]);
        }

        let (name, version) = (source.name_any(), source.resource_version().unwrap_or_default());
        if !pins.is_empty() {
            let key = Key::new(&source.namespace().unwrap_or_default(), &name);
            plan = plan.edit_status::<LlmService>(&key, &version, json!({ "annotations": pins }));
        }
        if source.annotations().contains_key(HELD) {
            let stop = source.annotations().get(STOP).filter(|value| *value != OUR_STOP);
            plan = plan.edit::<LlmService>(
                &name,
                &version,
                json!({ "metadata": { "annotations": { HELD: null, STOP: stop } } }),
            );
        }
        Ok(plan)
    }

    fn report(source: &LlmService, seen: &Seen, outcome: &Outcome) -> Report<()> {
        report(source, &seen.service, outcome)
    }
}

/// For a KServe that serves only v1alpha1. It pins no presets, so none can be trimmed.
pub(crate) struct EarlierBridge {
    links: Links,
    later: References<()>,
}

impl EarlierBridge {
    pub(crate) fn declare(setup: &mut Setup<'_>) -> Self {
        Self { links: Links::declare(setup), later: setup.refers_to(drop::<LlmService>) }
    }
}

#[async_trait]
impl Controller for EarlierBridge {
    type Object = EarlierLlmService;
    /// `None` where there is nothing for it to do.
    type Seen = Option<Reference<LinkedTo>>;
    type Status = ();

    const NAME: &'static str = NAME;
    const IS_GUEST: bool = true;

    async fn gather(&self, source: &EarlierLlmService, context: &Context) -> Result<Self::Seen, Error> {
        let acts = Source::of(source).wants_a_stack
            && matches!(self.later.get(context, context.key().name()).await?, Reference::Unavailable(_));
        Ok(acts.then(|| self.links.0.get(context, context.key())))
    }

    fn plan(source: &EarlierLlmService, service: &Self::Seen, _: Timestamp) -> Result<Plan, Problem> {
        Ok(service.as_ref().map_or_else(Plan::new, |service| link(source, service)))
    }

    fn report(source: &EarlierLlmService, service: &Self::Seen, outcome: &Outcome) -> Report<()> {
        report(source, service.as_ref().unwrap_or(&Reference::Missing), outcome)
    }
}

//! Everything that the plan and the status need, read from the caches.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::ResourceExt;
use slipway_api::infernex::InferNexServiceSpec;
use slipway_api::{InferNexService, InferNexServiceConfig};
use slipway_evidence::Witness;
use slipway_reconcile::{Catalog, Children, Context, Error, Key, Problem, Reference, References, Setup};

use super::component::{Component, OWNER, Part};
use super::configs::{self, Config, Shelf};
use super::link::{self, KServe, Linked};
use super::plan::routing::Link;
use super::plan::{accounts, eagle_eye};
use super::settings::StackSettings;
use super::stack::Stack;
use super::troubles::Troubles;
use super::views::{PodView, Shape, Standing, WorkloadView};
use crate::kinds::{EnvoyProxy, Gateway, HttpRoute, InferencePool, Names, Whole};
use crate::kserve::RUNTIME;
use crate::workloads::Obstacle;

pub(crate) struct Seen {
    pub(super) settings: Arc<StackSettings>,
    pub(super) stack: Result<Stack, Problem>,
    pub(super) linked: Option<Arc<Linked>>,
    /// The bridge made it, and its source no longer wants it.
    pub(super) is_abandoned: bool,
    /// The spec has changed since the status was written.
    pub(super) is_edited: bool,
    pub(super) workloads: Vec<(Component, Shape, Arc<WorkloadView>)>,
    pub(super) pods: Vec<Arc<PodView>>,
    pub(super) troubles: Troubles,
    pub(super) links: Vec<(Link, Reference<Standing>)>,
    pub(super) has_envoy_gateway: bool,
    pub(super) lacks_nats: bool,
}

impl Seen {
    /// Of a cluster with nothing in it yet.
    pub(super) fn new(settings: Arc<StackSettings>, stack: Result<Stack, Problem>) -> Self {
        Self {
            settings,
            stack,
            linked: None,
            is_abandoned: false,
            is_edited: false,
            workloads: Vec::new(),
            pods: Vec::new(),
            troubles: Troubles::default(),
            links: Vec::new(),
            has_envoy_gateway: false,
            lacks_nats: false,
        }
    }

    pub(super) fn workload(&self, component: Component, shape: Shape) -> Option<&WorkloadView> {
        self.workloads.iter().find(|it| it.0 == component && it.1 == shape).map(|it| &*it.2)
    }
}

pub(super) struct Sources {
    settings: Arc<StackSettings>,
    configs: References<Arc<InferNexServiceSpec>>,
    kserve: KServe,
    workloads: [(Shape, Children<WorkloadView>); 3],
    pods: Catalog<PodView>,
    witness: Witness,
    links: [(Link, Children<Standing>, References<Standing>); 3],
    envoy_proxies: Children<()>,
    services: References<()>,
}

impl Sources {
    pub(super) fn declare(settings: Arc<StackSettings>, setup: &mut Setup<'_>) -> Self {
        fn either<N: Names>(
            link: Link,
            setup: &mut Setup<'_>,
            view: fn(Whole<N>) -> Standing,
        ) -> (Link, Children<Standing>, References<Standing>) {
            (link, setup.owns(view), setup.refers_to(view))
        }
        accounts::declare(setup);
        setup.owns(drop::<Service>);
        setup.owns(drop::<ConfigMap>);
        setup.removes::<InferNexService>();
        Self {
            settings,
            configs: setup.refers_to(|config: InferNexServiceConfig| Arc::new(config.spec.0)),
            kserve: KServe::declare(setup),
            workloads: [
                (Shape::Deployment, setup.owns(WorkloadView::of_deployment)),
                (Shape::DaemonSet, setup.owns(WorkloadView::of_daemon_set)),
                (Shape::LeaderWorkerSet, setup.owns(WorkloadView::of_group)),
            ],
            pods: setup.catalogs(PodView::of),
            witness: Witness::declare(setup),
            links: [
                either(Link::Gateway, setup, |it: Gateway| Standing::of(it)),
                either(Link::Route, setup, |it: HttpRoute| Standing::of(it)),
                either(Link::Pool, setup, |it: InferencePool| Standing::of(it)),
            ],
            envoy_proxies: setup.owns(drop::<EnvoyProxy>),
            services: setup.refers_to(drop::<Service>),
        }
    }

    pub(super) async fn gather(&self, service: &InferNexService, context: &Context) -> Result<Seen, Error> {
        let (key, source) = (context.key(), service.spec.source_ref.as_ref());
        let found = match source.map(|source| link::check(source, key.namespace()).map(|()| &source.name)) {
            Some(Ok(name)) => Some(self.kserve.find(context, name, &self.settings.kserve_namespace).await?),
            Some(Err(problem)) => Some(Reference::Unavailable(problem)),
            None => None,
        };
        let mut seen = Seen::new(
            self.settings.clone(),
            Obstacle::sort(self.stack(service, found.as_ref(), context).await)?,
        );
        let is_the_bridges = service.labels().get(RUNTIME.0).is_some_and(|it| it == RUNTIME.1)
            && source.is_some_and(|it| it.name == key.name());
        match found {
            Some(Reference::Found(linked)) => {
                (seen.is_abandoned, seen.linked) =
                    (is_the_bridges && !linked.source.wants_a_stack, Some(linked))
            }
            Some(Reference::Missing) => seen.is_abandoned = is_the_bridges,
            _ => {}
        }
        seen.is_edited = service
            .status
            .as_ref()
            .is_some_and(|status| status.observed_generation != service.metadata.generation);

        for component in Component::ALL {
            let name = component.within(key.name());
            seen.workloads.extend(
                self.workloads
                    .iter()
                    .filter_map(|(shape, children)| Some((component, *shape, children.get(context, &name)?))),
            );
        }
        let name = key.name().to_owned();
        let pods = self
            .pods
            .find(context, Some(key.namespace()), move |_, pod| pod.labels.get(OWNER) == Some(&name));
        seen.pods = pods.into_iter().map(|pod| pod.view).collect();
        seen.troubles = Troubles::investigate(&self.witness, context, &seen.workloads, &seen.pods).await;

        let Ok(stack) = &seen.stack else { return Ok(seen) };
        if stack.units.iter().any(|unit| unit.component.part() == Part::EagleEye) {
            seen.lacks_nats = matches!(
                self.services.get_in(context, eagle_eye::NATS, eagle_eye::NATS).await?,
                Reference::Missing
            );
        }
        if let Some(routing) = &stack.routing {
            seen.has_envoy_gateway = self.envoy_proxies.is_available(context);
            for (link, made, referred) in &self.links {
                let standing = match link.referred(routing) {
                    Some(name) => referred.get(context, name).await?,
                    None => made
                        .get(context, &link.name(stack, routing))
                        .map_or(Reference::Missing, Reference::Found),
                };
                seen.links.push((*link, standing));
            }
        }
        Ok(seen)
    }

    async fn stack(
        &self,
        service: &InferNexService,
        source: Option<&Reference<Linked>>,
        context: &Context,
    ) -> Result<Stack, Obstacle> {
        let linked = match source {
            None => None,
            Some(Reference::Found(linked)) => Some(linked),
            Some(Reference::Unavailable(problem)) => return Err(problem.clone().into()),
            Some(Reference::Missing) => {
                let evidence = "spec.sourceRef names an LLMInferenceService that is not in this namespace";
                return Err(Problem::new(
                    "SourceNotFound",
                    evidence,
                    "create it, or correct spec.sourceRef.name",
                )
                .into());
            }
        };
        let namespaces = self.settings.config_namespaces(context.key().namespace());
        let mut shelf = Shelf { found: Vec::new(), searched: namespaces.join(" or ") };
        for name in configs::names(&service.spec) {
            for namespace in &namespaces {
                match self.configs.get_in(context, namespace, &name).await? {
                    Reference::Missing => continue,
                    Reference::Unavailable(problem) => return Err(problem.into()),
                    Reference::Found(spec) => {
                        shelf.found.push(Config { key: Key::new(namespace, &name), spec: Arc::clone(&spec) })
                    }
                }
                break;
            }
        }
        let before = service.status.as_ref().map_or(&[][..], |status| &status.configs);
        let merged = shelf.merge(&service.spec, linked.map(|it| it.mode), before)?;
        Ok(Stack::new(context.key(), merged, linked.map(|it| &*it.source), &self.settings)?)
    }
}

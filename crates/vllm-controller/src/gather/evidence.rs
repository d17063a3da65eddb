//! What is read only during a rollout or when a pod is in trouble, and so is not worth a watch:
//! ReplicaSets, Events, logs and nodes. What cannot be read is simply not known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use slipway_engine::accelerators;
use slipway_engine::failure::{PodFacts, Stage};
use slipway_evidence::{MOST_PODS, MOUNT_SECONDS, PodEvidence, Witness, known};
use slipway_reconcile::{Context, Error, Reader, Setup};

use super::{DeploymentView, NodeView, ReplicaSetView, Seen};
use crate::names;
use crate::pods::Pods;

#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// Empty unless a rollout may be under way.
    pub replica_sets: Vec<ReplicaSetView>,
    /// By pod name.
    pub pods: BTreeMap<String, PodEvidence>,
    /// The resources that some node has.
    pub offered: Option<Arc<BTreeSet<String>>>,
    /// The nodes of the old pods, while a new one has no node.
    pub old_nodes: Vec<NodeView>,
    /// When an old pod was last seen to hold resources that it was giving up.
    pub crowded_until: Option<Timestamp>,
}

/// What one pass leaves for the next.
#[derive(Default)]
struct History {
    pods: BTreeMap<String, PodEvidence>,
    was_crowded: bool,
    crowded_until: Option<Timestamp>,
}

pub(super) struct Readers {
    replica_sets: Reader<ReplicaSet>,
    witness: Witness,
    pods: Reader<Pod>,
    nodes: Reader<Node>,
}

impl Readers {
    pub(super) fn declare(setup: &mut Setup<'_>) -> Self {
        Self {
            replica_sets: setup.reads(),
            witness: Witness::declare(setup),
            pods: setup.reads(),
            nodes: setup.reads(),
        }
    }

    pub(super) async fn investigate(&self, seen: &mut Seen, context: &Context, now: Timestamp) {
        let Some(deployment) = seen.deployment.clone() else { return };
        if seen.pods.is_empty() && deployment.fallback.is_none() {
            return;
        }
        if may_be_rolling(&deployment, &seen.pods) {
            seen.evidence.replica_sets = known(self.replica_sets(context).await).unwrap_or_default();
        }
        let pods = Pods::of(seen);
        let earlier = context.recall::<History>();
        let crowded = pods.is_making_room();
        let was_crowded =
            earlier.as_ref().map_or(deployment.gave_way.is_some(), |history| history.was_crowded);
        let crowded_until = if crowded || was_crowded {
            Some(now)
        } else {
            earlier.as_ref().and_then(|history| history.crowded_until)
        };

        let mut found = BTreeMap::new();
        let (mut offered, mut old_nodes) = (None, Vec::new());
        let mut troubled: Vec<_> =
            pods.current.iter().filter(|pod| pod.is_active() && pod.stage != Stage::Ready).collect();
        troubled.sort_by_key(|pod| (pod.last_exit.is_none(), pod.stage == Stage::Starting));
        for pod in troubled.into_iter().take(MOST_PODS) {
            let before = earlier.as_ref().and_then(|history| history.pods.get(&pod.name));
            let evidence = match (&pod.last_exit, &pod.stage) {
                (Some(exit), _) => self.witness.of_exit(context, pod, exit, before).await,
                (None, Stage::Creating) if pod.age_seconds(now) >= MOUNT_SECONDS => {
                    self.witness.of_wait(context, pod).await
                }
                (None, Stage::Unschedulable { .. }) => {
                    offered = self.witness.census(context).await;
                    if deployment.fallback.is_none() && pods.old.is_empty() {
                        continue;
                    }
                    if old_nodes.is_empty() {
                        old_nodes = self.nodes_of(context, &pods).await;
                    }
                    self.witness.of_wait(context, pod).await
                }
                _ => continue,
            };
            found.insert(pod.name.clone(), evidence);
        }
        let exits = found
            .iter()
            .filter(|(_, evidence)| evidence.is_of_an_exit())
            .map(|(name, evidence)| (name.clone(), evidence.clone()));
        context.remember(History { pods: exits.collect(), was_crowded: crowded, crowded_until });
        let replica_sets = std::mem::take(&mut seen.evidence.replica_sets);
        seen.evidence = Evidence { replica_sets, pods: found, offered, old_nodes, crowded_until };
    }

    async fn replica_sets(&self, context: &Context) -> Result<Vec<ReplicaSetView>, Error> {
        let name = context.key().name();
        let mut sets = Vec::new();
        let keep = |set: ReplicaSet| {
            if set.owner_references().iter().any(|owner| owner.kind == "Deployment" && owner.name == name) {
                sets.push(ReplicaSetView::of(set));
            }
        };
        self.replica_sets.each(context, &names::selector_text(name), "", keep).await?;
        Ok(sets)
    }

    async fn nodes_of(&self, context: &Context, pods: &Pods<'_>) -> Vec<NodeView> {
        let old = || pods.old.iter().filter(|pod| pod.is_active());
        let resources = |set: Option<&ReplicaSetView>| {
            Some(
                set?.template
                    .spec
                    .as_ref()?
                    .containers
                    .iter()
                    .map(|container| container.resources.clone())
                    .collect::<Vec<_>>(),
            )
        };
        // Listing a node's pods is costly, and a pod that asks for the same fits where the old one was.
        let asks_otherwise = old().any(|pod| resources(pods.set(&pod.owner)) != resources(pods.current_set));
        let names: BTreeSet<_> = old().filter_map(|pod| pod.node.as_ref()).collect();
        let mut nodes = Vec::new();
        for name in names.into_iter().take(MOST_PODS) {
            let Some(node) = known(self.nodes.get(context, name).await).flatten() else { continue };
            let taken = if asks_otherwise { known(self.taken_on(context, name).await) } else { None };
            nodes.push(NodeView { taken, ..NodeView::of(node) });
        }
        nodes
    }

    async fn taken_on(&self, context: &Context, node: &str) -> Result<BTreeMap<String, u128>, Error> {
        let mut taken = BTreeMap::new();
        let count = |pod: Pod| {
            for (name, amount) in pod.spec.iter().flat_map(accelerators::pod_amounts) {
                *taken.entry(name.to_owned()).or_default() += amount;
            }
        };
        let running_there = format!("spec.nodeName={node},status.phase!=Failed,status.phase!=Succeeded");
        self.pods.each_anywhere(context, "", &running_there, count).await?;
        Ok(taken)
    }
}

fn may_be_rolling(deployment: &DeploymentView, pods: &[Arc<PodFacts>]) -> bool {
    let all_serve = pods.iter().all(|pod| pod.is_serving() || !pod.is_active());
    let mixed = pods.iter().any(|pod| pod.owner != pods[0].owner);
    let unsettled = mixed
        || deployment.is_stale
        || deployment.updated < deployment.replicas
        || deployment.fallback.is_some();
    unsettled && !(all_serve && deployment.is_complete())
}

//! Reads why a pod is in trouble: its Events, its log, and what the nodes offer. These are seldom
//! needed, and so not worth a watch. What cannot be read is simply not known.
//!
//! Internal: nothing here is a promise to other projects. It knows no Slipway kind.
#![allow(missing_docs, reason = "internal")]

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::api::LogParams;
use slipway_engine::accelerators;
use slipway_engine::failure::{ErrorLog, Exit, PodEvent, PodFacts};
use slipway_reconcile::{Context, Error, Reader, Setup};
use tokio::sync::Mutex;

/// Replicas fail alike, so a few tell for all.
pub const MOST_PODS: usize = 3;
/// Most pods are past mounting by then.
pub const MOUNT_SECONDS: i64 = 3;
const LOG_LINES: i64 = 500;
const LOG_BYTES: i64 = 1 << 20;
const LOG_TRIES: u8 = 3;
const CENSUS_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct PodEvidence {
    pub events: Vec<PodEvent>,
    pub log: Option<ErrorLog>,
    /// The exit that the log is of, and whether it was read as the previous one. A container can
    /// restart before its current log is read, so it is read once more as the previous.
    finished: Option<(Timestamp, bool)>,
    tries: u8,
}

impl PodEvidence {
    pub fn is_of_an_exit(&self) -> bool {
        self.finished.is_some()
    }

    pub fn will_try_again(&self) -> bool {
        self.finished.is_some() && self.log.is_none() && self.tries < LOG_TRIES
    }
}

type Census = (Instant, Option<Arc<BTreeSet<String>>>);

pub struct Witness {
    events: Reader<Event>,
    logs: Reader<Pod>,
    nodes: Reader<Node>,
    census: Mutex<Option<Census>>,
}

impl Witness {
    pub fn declare(setup: &mut Setup<'_>) -> Self {
        Self {
            events: setup.reads(),
            logs: setup.reads_logs(),
            nodes: setup.reads(),
            census: Mutex::default(),
        }
    }

    pub async fn of_wait(&self, context: &Context, pod: &PodFacts) -> PodEvidence {
        let mut events = Vec::new();
        let about_it = format!("involvedObject.uid={}", pod.uid);
        known(self.events.each(context, "", &about_it, |event| events.push(PodEvent::of(event))).await);
        PodEvidence { events, ..PodEvidence::default() }
    }

    /// The termination message is only the log's last 2 KiB, and is empty after exit code 0.
    pub async fn of_exit(
        &self,
        context: &Context,
        pod: &PodFacts,
        exit: &Exit,
        before: Option<&PodEvidence>,
    ) -> PodEvidence {
        let same_exit =
            before.filter(|before| before.finished.is_some_and(|(finished, _)| finished == exit.finished));
        let earlier_log = same_exit.and_then(|before| before.log.clone());
        let before = before.filter(|before| before.finished == Some((exit.finished, exit.is_previous)));
        if let Some(before) = before.filter(|before| !before.will_try_again()) {
            return before.clone();
        }
        let selection = LogParams {
            container: Some(exit.container.clone()),
            previous: exit.is_previous,
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(LOG_BYTES),
            ..LogParams::default()
        };
        // A kubelet that has lost the log says so in place of it.
        let log = known(self.logs.log(context, &pod.name, &selection).await)
            .filter(|log| !log.starts_with("unable to retrieve container logs"));
        PodEvidence {
            log: log.map(|log| ErrorLog::of(&log)).or(earlier_log),
            finished: Some((exit.finished, exit.is_previous)),
            tries: before.map_or(1, |before| before.tries + 1),
            ..self.of_wait(context, pod).await
        }
    }

    /// The resources that some node has. One list of nodes a minute serves every caller.
    pub async fn census(&self, context: &Context) -> Option<Arc<BTreeSet<String>>> {
        let mut census = self.census.lock().await;
        if census.as_ref().is_none_or(|(taken, _)| taken.elapsed() > CENSUS_LIFE) {
            let mut offered = BTreeSet::new();
            let count = |node: Node| {
                let allocatable = node.status.and_then(|status| status.allocatable);
                offered.extend(
                    accelerators::values(&allocatable)
                        .filter(|(_, amount)| *amount > 0)
                        .map(|(name, _)| name.to_owned()),
                )
            };
            let listed = known(self.nodes.each(context, "", "", count).await);
            *census = Some((Instant::now(), listed.map(|()| Arc::new(offered))));
        }
        census.as_ref()?.1.clone()
    }
}

pub fn known<T>(read: Result<T, Error>) -> Option<T> {
    read.inspect_err(|error| tracing::debug!(%error, "some evidence cannot be read")).ok()
}

//! The scaling controllers: `tidal`, `elastic_scaler` and `scaling_group`. They share what they know
//! of `workloads`, and otherwise meet only through the cluster.
//!
//! Internal: nothing here is a promise to other projects.
#![allow(missing_docs, reason = "internal")]

mod elastic_scaler;
mod fetch;
mod prometheus;
mod reach;
mod scaling_group;
mod tidal;
mod workloads;

use std::cell::OnceCell;
use std::sync::Arc;

use slipway_reconcile::{Manager, Setup, State};

use crate::prometheus::{MaybeServer, Server};
use crate::reach::Reach;
use crate::workloads::Workloads;

/// The binary's name, and its lease's.
pub const PROCESS_NAME: &str = "infernex-controller";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Settings {
    #[command(flatten)]
    reach: Reach,

    /// The Prometheus that ranks a ResourceScalingGroup's sets when one has to go.
    #[arg(long, value_name = "URL", env = "RSG_PROMETHEUS_URL", value_parser = Server::from_flag)]
    ranking_prometheus: Option<MaybeServer>,
}

pub fn manager(settings: Settings) -> Manager {
    let Settings { reach, ranking_prometheus } = settings;
    let shared = OnceCell::new();
    let workloads = |setup: &mut Setup<'_>| {
        Arc::clone(shared.get_or_init(|| Arc::new(Workloads::declare(setup, reach.clone()))))
    };
    Manager::new(PROCESS_NAME)
        .with(|setup| tidal::TidalController(workloads(setup)))
        .with(|setup| elastic_scaler::ScalerController::declare(workloads(setup), setup))
        .with(|setup| {
            scaling_group::GroupController::declare(workloads(setup), ranking_prometheus.flatten(), setup)
        })
}

/// The condition that owns up to what a spec says in vain, if it says any such thing.
fn fields_ignored(ignored: &[String]) -> Option<State> {
    const MOST_NAMED: usize = 8;
    let named = &ignored[..ignored.len().min(MOST_NAMED)];
    (!named.is_empty())
        .then(|| State::Fine("NoEffect", format!("these have no effect: {}", named.join("; "))))
}

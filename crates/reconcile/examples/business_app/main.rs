//! A whole operator, for an ordinary web app. `docs/writing-a-controller.md` walks through it.

mod api;
mod controller;
mod plan;
mod status;

#[cfg(test)]
mod tests;

use clap::Parser;
use kube::CustomResourceExt;
use serde_json::json;
use slipway_reconcile::{ControllerFlags, Manager};

const NAME: &str = "business-app";

/// Runs each BusinessApp.
#[derive(Parser)]
struct Flags {
    /// Print the CRD and the roles that the controller needs, and exit.
    #[arg(long)]
    print_manifests: bool,
    #[command(flatten)]
    controller: ControllerFlags,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let manager = Manager::new(NAME).with(controller::AppController::declare);
    if !flags.print_manifests {
        return Ok(manager.run(flags.controller).await?);
    }
    let rights = manager.rights();
    let role = |name: &str, rules| json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": name }, "rules": rules });
    let objects = [
        json!(api::BusinessApp::crd()),
        role(NAME, rights.cluster),
        role("business-app-lease", rights.lease),
    ];
    print!("{}", serde_saphyr::to_string_multiple(&objects)?);
    Ok(())
}

//! The `infernex-controller` binary.

use clap::Parser;
use slipway_infernex_controller::Settings;
use slipway_reconcile::ControllerFlags;

/// Runs InferNexServices, directly or beside KServe, and scales workloads by the clock and by their load.
#[derive(Parser)]
#[command(name = "infernex-controller", version)]
struct Flags {
    #[command(flatten)]
    controller: ControllerFlags,
    #[command(flatten)]
    settings: Settings,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    Ok(slipway_infernex_controller::manager(flags.settings).run(flags.controller).await?)
}

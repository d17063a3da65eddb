//! The `infernex-controller` binary.

use clap::Parser;
use slipway_infernex_controller::Settings;
use slipway_reconcile::ControllerFlags;

/// Scales workloads by the clock and by their load: Tidal, ElasticScaler and ResourceScalingGroup.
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

//! The `gpu-controller` binary.

use clap::Parser;
use slipway_gpu_controller::Settings;
use slipway_reconcile::ControllerFlags;

/// Tells whether each GPU node is ready and why not, and can keep work off it until it is.
#[derive(Parser)]
#[command(name = "gpu-controller", version)]
struct Flags {
    #[command(flatten)]
    controller: ControllerFlags,
    #[command(flatten)]
    settings: Settings,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    anyhow::ensure!(
        flags.controller.watch_namespace.is_empty(),
        "--watch-namespace would hide what mends a node; to limit whose pods are believed, use --gpu-namespace"
    );
    Ok(slipway_gpu_controller::manager(flags.settings).run(flags.controller).await?)
}

//! The `vllm-controller` binary.

use clap::Parser;
use slipway_reconcile::ControllerFlags;
use slipway_vllm_controller::Settings;

/// Serves each VLLMService's model with vLLM, and says why when it cannot.
#[derive(Parser)]
#[command(name = "vllm-controller", version)]
struct Flags {
    #[command(flatten)]
    controller: ControllerFlags,
    #[command(flatten)]
    settings: Settings,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    Ok(slipway_vllm_controller::manager(flags.settings).run(flags.controller).await?)
}

//! The `slipway` command. Linked as `kubectl-slipway`, it is also `kubectl slipway`.
//!
//! Internal: its flags and output are the promise, not its code.

mod cluster;
mod fit;
mod gpu;
mod manifest;
mod output;
mod render;
mod schedule;
mod simulate;
mod why;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

/// Sizes, previews and explains models served by Slipway.
#[derive(Parser)]
#[command(name = "slipway", version)]
enum Command {
    /// Print the objects that the controller would make of a manifest. Needs no cluster.
    Render(render::Flags),
    /// Show why a service is not serving or a scaler is not scaling, and how to mend it.
    Why(why::Flags),
    /// Estimate whether a model fits a GPU, and what would. Needs no cluster.
    Fit(fit::Flags),
    /// List the changes that a Tidal's rules will make. Needs no cluster.
    Schedule(schedule::Flags),
    /// Replay a trace of requests through an ElasticScaler, in a simulator. Needs no cluster.
    Simulate(simulate::Flags),
    /// Tell whether GPU nodes are ready, and why not.
    #[command(subcommand)]
    Gpu(gpu::Command),
}

fn main() -> ExitCode {
    let (mut success, mut failure) = (ExitCode::SUCCESS, ExitCode::FAILURE);
    let answer = match Command::parse() {
        Command::Gpu(gpu::Command::Nodes(flags)) => gpu::nodes::run(&flags),
        Command::Gpu(gpu::Command::Check(flags)) => {
            failure = ExitCode::from(2);
            gpu::check::run(&flags).map(|(text, is_ready)| {
                success = ExitCode::from(u8::from(!is_ready));
                text
            })
        }
        Command::Render(flags) => render::run(&flags),
        Command::Why(flags) => why::run(&flags),
        Command::Fit(flags) => fit::run(&flags),
        Command::Schedule(flags) => schedule::run(&flags),
        Command::Simulate(flags) => simulate::run(&flags),
    };
    let printed = answer.and_then(|text| match std::io::stdout().write_all(text.as_bytes()) {
        // As after `| head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    });
    match printed {
        Ok(()) => success,
        Err(error) => {
            eprintln!("error: {error:#}");
            failure
        }
    }
}

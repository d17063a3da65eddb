//! All of the project's automation. Run it as `cargo xtask`.

mod demo;
mod demo_gpu;
mod demo_stack;
mod generate;
mod manifests;
mod policies;
mod test;

use anyhow::Result;
use clap::Parser;
use slipway_e2e::bench;

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Serve a real model from a VLLMService, in a cluster on this machine.
    Demo {
        /// Exit after the first answer, instead of staying until Ctrl-C.
        #[arg(long)]
        once: bool,
        /// Instead, break and mend a simulated GPU node, and watch a model wait for it.
        #[arg(long)]
        gpu: bool,
        /// Instead, serve it from an InferNexService, with one vLLM for prefill and one for decode.
        #[arg(long, conflicts_with = "gpu")]
        stack: bool,
    },
    /// Run the lints, the drift checks, and the unit and end-to-end tests.
    Test {
        /// Also run the slow tests.
        #[arg(long)]
        full: bool,
        /// Run only the test on a real kubelet. It needs root; see docs/lab.md.
        #[arg(long, conflicts_with = "full")]
        real_node: bool,
    },
    /// Measure a controller or the router, beside a baseline.
    Bench(bench::Flags),
    /// Compare the Queue algorithm with the HPA, in the simulator.
    Policies(policies::Flags),
    /// Write deploy/crds from the code.
    GenCrds(generate::Flags),
    /// Write deploy/manifests from the code.
    GenManifests(generate::Flags),
}

fn main() -> std::process::ExitCode {
    match run(Task::parse()) {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            std::process::ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo { once, gpu: true, .. } => demo_gpu::run(once),
        Task::Demo { once, stack: true, .. } => demo_stack::run(once),
        Task::Demo { once, .. } => demo::run(once),
        Task::Test { real_node: true, .. } => test::on_a_real_node(),
        Task::Test { full, .. } => test::run(full),
        Task::Bench(flags) => bench::run(&flags),
        Task::Policies(flags) => policies::run(&flags),
        Task::GenCrds(flags) => generate::crds()?.sync(flags.check),
        Task::GenManifests(flags) => generate::manifests()?.sync(flags.check),
    }
}

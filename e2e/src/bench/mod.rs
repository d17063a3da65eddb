//! Benchmarks of the controllers, against a real API server, and of the router, each beside a baseline in the same run.

mod nodes;
mod router;
mod scalers;
mod services;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use kube::Client;

use crate::{Controller, runtime};

const AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(1800);

#[derive(clap::Args)]
pub struct Flags {
    /// Measure vllm-controller with this many VLLMServices.
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(10..=20_000))]
    services: u16,
    /// Measure infernex-controller instead, with this many ElasticScalers.
    #[arg(long, value_name = "N", conflicts_with = "services", value_parser = clap::value_parser!(u16).range(10..=20_000))]
    scalers: Option<u16>,
    /// Measure gpu-controller instead, with this many simulated nodes, and gpu-agent.
    #[arg(long, value_name = "N", conflicts_with_all = ["services", "scalers"], value_parser = clap::value_parser!(u16).range(10..=5_000))]
    nodes: Option<u16>,
    /// Measure slipway-router instead, beside HAProxy and vllm-router.
    #[arg(long, value_name = "PART", value_enum, num_args = 0..=1, default_missing_value = "all", conflicts_with_all = ["services", "scalers", "nodes"])]
    router: Option<router::Part>,

    /// The Mooncake trace for --router to replay, in JSON lines.
    #[arg(long, value_name = "FILE", default_value = "../shared/data/traces/mooncake-conversation.jsonl")]
    trace: PathBuf,

    /// Measure this build of the program instead of making one.
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(flags: &Flags) -> Result<()> {
    if let Some(part) = flags.router {
        return router::run(part, &flags.trace, flags.binary.clone());
    }
    match (flags.scalers, flags.nodes) {
        (Some(count), _) => scalers::run(count.into(), flags.binary.clone()),
        (_, Some(count)) => nodes::run(count.into(), flags.binary.clone()),
        _ => services::run(flags.services.into(), flags.binary.clone()),
    }
}

fn for_each(count: usize, action: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    runtime()
        .block_on(stream::iter(0..count).map(|index| action(index)).buffer_unordered(AT_ONCE).try_collect())
}

async fn send(client: &Client, method: Method, path: &str, body: String) -> Result<()> {
    client.request_text(crate::lab::api_request(method, path, body)?).await?;
    Ok(())
}

fn name(index: usize) -> String {
    format!("model-{index:05}")
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("{} ms, {} ms", times[times.len() / 2].as_millis(), times[times.len() - 1].as_millis())
}

fn peak_mebibytes(controller: &Controller) -> Result<f64> {
    peak_of(&controller.process)
}

fn peak_of(process: &crate::process::Process) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next())
        .context("no VmHWM")?;
    Ok(kibibytes.parse::<f64>()? / 1024.0)
}

fn cpu_seconds(controller: &Controller) -> Result<f64> {
    cpu_seconds_of(&controller.process)
}

fn cpu_seconds_of(process: &crate::process::Process) -> Result<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
    let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
    Ok(user_and_system.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_A_SECOND)
}

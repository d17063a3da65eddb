//! `slipway-router` beside a direct connection, HAProxy and vllm-router, all against simulated engines.

mod proxies;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde::Deserialize;
use serde_json::json;

use super::{cpu_seconds_of, peak_of};
use crate::http::Endpoint;
use crate::lab::wait_while_running;
use crate::process::{Process, Scratch, tail};
use crate::workspace::{self, Profile};
use crate::{install, unused_address};
use proxies::Contender;

const OURS: Contender = Contender::Slipway("prefix");
const PROMPT_BYTES: [usize; 2] = [200, 32_000];
const CONNECTIONS: [usize; 3] = [1, 64, 1000];
/// Rounds take turns among the proxies, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 3;
const ROUND_SECONDS: f64 = 1.5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Part {
    All,
    /// Requests for each CPU second, and latency.
    Cost,
    /// With 1,000 slow streams open.
    Memory,
    /// The hit rate on a trace.
    Cache,
}

struct Bench {
    ours: PathBuf,
    traffic: PathBuf,
    scratch: Scratch,
}

#[derive(Clone, Copy)]
struct Load {
    prompt_bytes: usize,
    is_streamed: bool,
    connections: usize,
}

#[derive(Clone, Copy, Deserialize)]
struct Round {
    requests: f64,
    failures: u64,
    seconds: f64,
    p50: f64,
    p99: f64,
    #[serde(default)]
    cpu_seconds: f64,
}

#[derive(Deserialize)]
struct Replayed {
    hit_rates: [f64; 3],
    shared: [f64; 3],
    busiest: [f64; 3],
    failures: u64,
}

pub(super) fn run(part: Part, trace: &Path, binary: Option<PathBuf>) -> Result<()> {
    install::all(&[install::HAPROXY, install::VLLM_ROUTER])?;
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))?;
    let ours = binary.map_or_else(|| workspace::binary("slipway-router", Profile::Release), Ok)?;
    let bench =
        Bench { ours, traffic: workspace::binary("traffic", Profile::Tool)?, scratch: Scratch::new()? };
    if matches!(part, Part::All | Part::Cost) {
        bench.cost()?;
    }
    if matches!(part, Part::All | Part::Memory) {
        bench.memory()?;
    }
    match part {
        Part::All if !trace.exists() => println!(
            "The hit rate is not measured, as there is no {}. Name Mooncake's conversation trace with --trace.",
            trace.display()
        ),
        Part::All | Part::Cache => bench.cache(trace)?,
        _ => {}
    }
    Ok(())
}

impl Bench {
    fn cost(&self) -> Result<()> {
        let (engines, _running) = self.engines(0)?;
        let proxies = [Contender::Haproxy, Contender::VllmRouter, OURS]
            .map(|proxy| self.start(proxy, &engines))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        println!(
            "\nRequests for each CPU second, then p50 / p99 in ms, and requests a second. The median of {ROUNDS} rounds.\n"
        );
        println!(
            "| Prompt | Answer | Connections | Direct | HAProxy | vllm-router | slipway-router | To HAProxy | To vllm-router | p99 to vllm-router's |"
        );
        println!("{}|", "|---".repeat(10));
        for (prompt_bytes, is_streamed) in
            PROMPT_BYTES.into_iter().flat_map(|bytes| [(bytes, false), (bytes, true)])
        {
            for connections in CONNECTIONS {
                let load = Load { prompt_bytes, is_streamed, connections };
                let mut rounds = [(); 3].map(|()| Vec::new());
                let direct = self.load(&engines, load, ROUND_SECONDS)?;
                for ((address, process), index) in
                    proxies.iter().zip(0..).cycle().take(ROUNDS * proxies.len())
                {
                    let before = cpu_seconds_of(process)?;
                    let round = self.load(&[*address], load, ROUND_SECONDS)?;
                    rounds[index].push(Round { cpu_seconds: cpu_seconds_of(process)? - before, ..round });
                }
                let efficiency =
                    rounds.each_ref().map(|rounds| median(rounds, |it| it.requests / it.cpu_seconds));
                let p99 = rounds.each_ref().map(|rounds| median(rounds, |it| it.p99));
                let cells: Vec<_> = rounds
                    .iter()
                    .zip(efficiency)
                    .map(|(rounds, efficiency)| format!("{efficiency:.0}; {}", describe(rounds)))
                    .collect();
                println!(
                    "| {prompt_bytes} B | {} | {connections} | {} | {} | {:.2} | {:.1} | {:.2} |",
                    if is_streamed { "stream" } else { "plain" },
                    describe(&[direct]),
                    cells.join(" | "),
                    efficiency[2] / efficiency[0],
                    efficiency[2] / efficiency[1],
                    p99[2] / p99[1]
                );
            }
        }
        Ok(())
    }

    fn memory(&self) -> Result<()> {
        let (engines, _running) = self.engines(200)?;
        println!("\nPeak memory in MiB, of a new process with 1,000 streams open that all start at once.\n");
        println!("| Proxy | Idle | 200 B prompts | 32 KB prompts |\n|---|---|---|---|");
        for proxy in [Contender::Haproxy, Contender::VllmRouter, OURS] {
            let mut cells = Vec::new();
            for prompt_bytes in PROMPT_BYTES {
                let (address, process) = self.start(proxy, &engines)?;
                cells.extend(cells.is_empty().then_some(format!("{:.1}", peak_of(&process)?)));
                let round =
                    self.load(&[address], Load { prompt_bytes, is_streamed: true, connections: 1000 }, 8.0)?;
                cells.push(format!("{:.1}{}", peak_of(&process)?, failed(round.failures)));
            }
            println!("| {} | {} |", proxy.name(), cells.join(" | "));
        }
        Ok(())
    }

    fn cache(&self, trace: &Path) -> Result<()> {
        ensure!(
            trace.exists(),
            "there is no {}; name Mooncake's conversation trace with --trace",
            trace.display()
        );
        println!(
            "\nThe hit rate over 8 simulated engines, with its share of one shared cache's. Then the busiest engine's load over the mean.\n"
        );
        println!(
            "| Router | Unbounded | 4,000 blocks an engine | 1,000 | Requests | Prompt tokens | Time |\n{}|",
            "|---".repeat(7)
        );
        for proxy in [Contender::Slipway("round-robin"), Contender::VllmRouter, OURS] {
            let (engines, router, log) =
                (addresses(8)?, unused_address()?, self.scratch.path().join(format!("{proxy:?}.json")));
            let mut replay = Command::new(&self.traffic);
            replay
                .args(["replay", &format!("--router={router}"), "--trace"])
                .arg(trace)
                .args(engines.iter().map(SocketAddr::to_string));
            let mut replay = Process::start(&mut replay, &log)?;
            engines.iter().try_for_each(|engine| {
                wait_while_running(
                    "an engine",
                    || replay.check(),
                    || Endpoint::from(*engine).get("/health").map(drop),
                )
            })?;
            let _proxy = proxy.start(&self.ours, router, &engines, &self.scratch)?;
            replay.wait()?;
            let Replayed { hit_rates, shared, busiest, failures } =
                serde_json::from_str(&tail(&log, 1)).with_context(|| tail(&log, 5))?;
            let rates = [0, 1, 2].map(|size| {
                format!("{:.1}% ({:.1}%)", hit_rates[size] * 100.0, hit_rates[size] / shared[size] * 100.0)
            });
            println!(
                "| {}{} | {} | {} |",
                proxy.name(),
                failed(failures),
                rates.join(" | "),
                busiest.map(|share| format!("{share:.2}")).join(" | ")
            );
            if proxy == OURS {
                println!(
                    "| One cache of the same total size | {} | | | |",
                    shared.map(|rate| format!("{:.1}%", rate * 100.0)).join(" | ")
                );
            }
        }
        Ok(())
    }

    fn engines(&self, pause_ms: u32) -> Result<(Vec<SocketAddr>, Process)> {
        let engines = addresses(4)?;
        let mut command = Command::new(&self.traffic);
        command
            .args(["engines", &format!("--pause-ms={pause_ms}")])
            .args(engines.iter().map(SocketAddr::to_string));
        let mut process = Process::start(&mut command, &self.scratch.path().join("engines.log"))?;
        engines.iter().try_for_each(|engine| wait_until_answering(*engine, &mut process))?;
        Ok((engines, process))
    }

    fn start(&self, proxy: Contender, engines: &[SocketAddr]) -> Result<(SocketAddr, Process)> {
        let address = unused_address()?;
        let mut process = proxy.start(&self.ours, address, engines, &self.scratch)?;
        wait_until_answering(address, &mut process)?;
        Ok((address, process))
    }

    fn load(
        &self,
        targets: &[SocketAddr],
        Load { prompt_bytes, is_streamed, connections }: Load,
        seconds: f64,
    ) -> Result<Round> {
        let flags = [
            format!("--connections={connections}"),
            format!("--prompt-bytes={prompt_bytes}"),
            format!("--seconds={seconds}"),
        ];
        let mut command = Command::new(&self.traffic);
        let output = command
            .arg("load")
            .args(flags)
            .args(is_streamed.then_some("--stream"))
            .args(targets.iter().map(SocketAddr::to_string))
            .output()?;
        serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

fn addresses(count: usize) -> Result<Vec<SocketAddr>> {
    (0..count).map(|_| unused_address()).collect()
}

fn wait_until_answering(address: SocketAddr, process: &mut Process) -> Result<()> {
    wait_while_running(
        "an answer",
        || process.check(),
        || {
            let (status, text) = Endpoint::from(address)
                .call("/v1/completions", Some(&json!({ "model": "simulated", "prompt": "Hello" })))?;
            ensure!(status == 200, "{text}");
            Ok(())
        },
    )
}

fn median(rounds: &[Round], figure: impl Fn(&Round) -> f64) -> f64 {
    let mut figures: Vec<_> = rounds.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn describe(rounds: &[Round]) -> String {
    let (p50, p99, rate) = (
        median(rounds, |it| it.p50),
        median(rounds, |it| it.p99),
        median(rounds, |it| it.requests / it.seconds),
    );
    format!("{p50:.2} / {p99:.2}; {rate:.0}{}", failed(rounds.iter().map(|it| it.failures).sum()))
}

fn failed(count: u64) -> String {
    if count == 0 { String::new() } else { format!(" ({count} failed)") }
}

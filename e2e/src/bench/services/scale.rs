//! What each count of services costs Slipway, a bare client and perhaps a peer.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::bare::Writes;
use super::cluster::{
    self, DEPLOYMENTS, SERVICES, requests, set_replicas, time_to_converge, time_to_resize, wait_until_quiet,
};
use crate::bench::chart::{self, Panel};
use crate::bench::{cpu_seconds, peak_mebibytes, spread};
use crate::{Lab, Operator};

const EDITS: usize = 200;
/// After each, so that it is timed alone and not behind the status of the one before.
const PAUSE: Duration = Duration::from_millis(20);
const RESTARTS: usize = 3;
const REST: Duration = Duration::from_secs(20);

struct Run {
    contender: &'static str,
    count: usize,
    cold_start: Duration,
    requests: [f64; 2],
    edits: Vec<Duration>,
    /// The bare client has none.
    process: Option<Footprint>,
}

struct Footprint {
    cpu_seconds: f64,
    peak_mebibytes: f64,
    restarts: Vec<Duration>,
    writes_at_rest: f64,
    writes_a_restart: f64,
}

pub(in crate::bench) fn run(
    counts: &[usize],
    ours: &Path,
    peer: Option<&[String]>,
    chart: Option<&Path>,
) -> Result<()> {
    let crowded = cluster::empty().and_then(|lab| cluster::add_bystanders(&lab).and_then(|()| lab.save()))?;
    println!(
        "| Services | | Converged | Reads, writes | Edit: p50, p99 | CPU | Peak memory | Edit across a restart: median, worst | Writes: at rest, by a restart |"
    );
    println!("{}|", "|---".repeat(9));
    let mut runs = Vec::new();
    for &count in counts {
        let state = cluster::restored(&crowded)
            .and_then(|lab| cluster::add_services(&lab, count).and_then(|()| lab.save()))?;
        let mut report = |run: Run| {
            println!("{}", run.row());
            runs.push(run);
        };
        let lab = cluster::restored(&state)?;
        let (run, writes) = with_operator(
            "Slipway",
            &lab,
            &Operator::with_binary(&lab, "vllm-controller", ours.to_owned())?,
            count,
        )?;
        report(run);
        drop(lab);
        report(with_bare_client(&cluster::restored(&state)?, &writes, count)?);
        if let Some(command) = peer {
            let lab = cluster::restored(&state)?;
            report(with_operator("Peer", &lab, &Operator::peer(&lab, command)?, count)?.0);
        }
    }
    chart.map_or(Ok(()), |file| draw(&runs, file))
}

fn with_operator(
    contender: &'static str,
    lab: &Lab,
    operator: &Operator,
    count: usize,
) -> Result<(Run, Writes)> {
    let mut running = None;
    let mut run =
        Run::cold(contender, lab, count, || operator.spawn().map(|spawned| running = Some(spawned)))?;
    let mut process = running.context("it was started")?;
    let (cpu_seconds, writes) = (cpu_seconds(&process)?, Writes::made_in(lab)?);
    wait_until_quiet(&process)?;
    run.edit(lab, &[SERVICES])?;

    let written = || anyhow::Ok(requests(lab)?[1]);
    // A second replica brings a disruption budget, which must not be counted against the first restart.
    time_to_resize(lab, count - 1, 2, || set_replicas(lab, SERVICES, count - 1, 2))?;
    wait_until_quiet(&process)?;
    let before = written()?;
    std::thread::sleep(REST);
    let writes_at_rest = written()? - before;

    let (mut peak, mut restarts, mut writes_a_restart) = (peak_mebibytes(&process)?, Vec::new(), 0.0_f64);
    for replicas in (1000..).take(RESTARTS) {
        process.stop()?;
        // The last by name, which a queue without priorities would reach last.
        set_replicas(lab, SERVICES, count - 1, replicas)?;
        let (before, mut next) = (written()?, None);
        restarts.push(time_to_resize(lab, count - 1, replicas, || {
            operator.spawn().map(|spawned| next = Some(spawned))
        })?);
        process = next.context("it was started")?;
        wait_until_quiet(&process)?;
        // The edit itself takes a Deployment and a status.
        writes_a_restart = writes_a_restart.max(written()? - before - 2.0);
        peak = peak.max(peak_mebibytes(&process)?);
    }
    run.process =
        Some(Footprint { cpu_seconds, peak_mebibytes: peak, restarts, writes_at_rest, writes_a_restart });
    Ok((run, writes))
}

fn with_bare_client(lab: &Lab, writes: &Writes, count: usize) -> Result<Run> {
    let mut run = Run::cold("Bare client", lab, count, || writes.repeat(lab, count))?;
    run.edit(lab, &[SERVICES, DEPLOYMENTS])?;
    Ok(run)
}

impl Run {
    fn cold(
        contender: &'static str,
        lab: &Lab,
        count: usize,
        start: impl FnOnce() -> Result<()> + Send,
    ) -> Result<Self> {
        let before = requests(lab)?;
        let cold_start = time_to_converge(lab, count, start)?;
        let after = requests(lab)?;
        // Three lists are the benchmark's.
        let requests = [after[0] - before[0] - 3.0, after[1] - before[1]];
        Ok(Self { contender, count, cold_start, requests, edits: Vec::new(), process: None })
    }

    fn edit(&mut self, lab: &Lab, collections: &[&str]) -> Result<()> {
        for edit in 0..EDITS {
            let (index, replicas) = (edit % (self.count - 1), 2 + edit);
            let write = || {
                collections.iter().try_for_each(|collection| set_replicas(lab, collection, index, replicas))
            };
            self.edits.push(time_to_resize(lab, index, replicas, write)?);
            std::thread::sleep(PAUSE);
        }
        self.edits.sort();
        Ok(())
    }

    fn row(&self) -> String {
        let Self { contender, count, cold_start, requests: [reads, writes], edits, process } = self;
        let [p50, p99] = [50, 99].map(|share| edits[edits.len() * share / 100 - 1].as_millis());
        let process = process.as_ref().map_or("| | |".to_owned(), |it| {
            let restarts = spread(it.restarts.clone());
            format!(
                "{:.1} s | {:.1} MiB | {restarts} | {}, {}",
                it.cpu_seconds, it.peak_mebibytes, it.writes_at_rest, it.writes_a_restart
            )
        });
        format!(
            "| {count} | {contender} | {:.1} s | {reads}, {writes} | {p50} ms, {p99} ms | {process} |",
            cold_start.as_secs_f64()
        )
    }
}

fn draw(runs: &[Run], file: &Path) -> Result<()> {
    let panel = |title, unit, figure: fn(&Run) -> Option<f64>| {
        let line = |contender| {
            let own = runs.iter().filter(|run| run.contender == contender);
            (contender, own.filter_map(|run| Some((run.count as f64, figure(run)?))).collect())
        };
        Panel { title, axes: ["services", unit], lines: ["Slipway", "Bare client", "Peer"].map(line).into() }
    };
    let panels = [
        panel("Time to converge", "seconds", |run| Some(run.cold_start.as_secs_f64())),
        panel("Peak memory", "MiB", |run| Some(run.process.as_ref()?.peak_mebibytes)),
    ];
    chart::write(&panels, file)
}

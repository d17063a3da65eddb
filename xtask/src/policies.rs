//! Compares the Queue algorithm with Kubernetes' HPA, in the simulator.

use std::path::PathBuf;

use anyhow::{Context, Result};
use slipway_replay::chart::{self, Panel};
use slipway_replay::curve::{Curve, REFERENCE_SHARE};
use slipway_replay::made_up::{Day, office_schedule};
use slipway_replay::trace::{Request, Trace};
use slipway_replay::{EngineModel, Scenario, Strategy};
use slipway_scaling::Amount;
use slipway_scaling::limits::Limits;
use slipway_scaling::policy::{Algorithm, Lead, LoadPolicy, Metric, Queue};
use slipway_scaling::schedule::Schedule;

const LIMITS: Limits = Limits { min: 1, max: 16 };
/// The middle of the sweep.
const TARGET: u64 = 6;
const TRACE_RATE: f64 = 2.0;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A recorded trace to replay as well, at twice its rate. May be repeated.
    #[arg(long, value_name = "FILE")]
    trace: Vec<PathBuf>,
    /// How many seeds.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=100))]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 101)]
    first_seed: u64,
    /// Where to write the curves.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

enum Traffic {
    Recorded(Trace),
    MadeUp(Day),
}

impl Traffic {
    fn requests(&self, seed: u64) -> Result<Vec<Request>> {
        match self {
            Self::Recorded(trace) => trace.scaled(TRACE_RATE, seed),
            Self::MadeUp(day) => Ok(day.requests(seed)),
        }
    }
}

pub(crate) fn run(flags: &Flags) -> Result<()> {
    let mut cases = Vec::new();
    for path in &flags.trace {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        cases.push((format!("{name}, doubled"), Traffic::Recorded(Trace::parse(&text, None)?), false));
    }
    cases.push(("Made-up tide".to_owned(), Traffic::MadeUp(Day::Tide), false));
    cases.push(("Made-up steps, with a schedule".to_owned(), Traffic::MadeUp(Day::Steps), true));
    cases.push(("Made-up steps, with none".to_owned(), Traffic::MadeUp(Day::Steps), false));

    println!(
        "Simulator. Requests kept waiting over 1 s, as a multiple of the HPA's at the same GPU-hours.\n"
    );
    println!(
        "| Traffic | GPU-hours | Queue (range of seeds) | HPA with the schedule | Fixed size | Queue where the HPA leaves 0.5%, 5%, 10% |"
    );
    println!("|---|---|---|---|---|---|");
    let mut means = Vec::new();
    for (name, traffic, scheduled) in &cases {
        let seeds = flags.first_seed..flags.first_seed + flags.seeds;
        let runs =
            seeds.map(|seed| curves(traffic.requests(seed)?, *scheduled)).collect::<Result<Vec<_>>>()?;
        let mean_of =
            |index: usize| Curve::mean(&runs.iter().map(|curves| &curves[index]).collect::<Vec<_>>());
        let mean: Vec<Curve> = (0..runs[0].len()).filter_map(mean_of).collect();
        println!("{}", row(name, &mean, &runs));
        means.push(mean);
    }
    if let Some(path) = &flags.chart {
        let panels: Vec<_> =
            cases.iter().zip(&means).map(|(case, curves)| Panel::Curves { title: &case.0, curves }).collect();
        std::fs::write(path, chart::svg(&panels)?)?;
    }
    Ok(())
}

/// Queue, the HPA, the HPA with the schedule if there is one, and fixed sizes.
fn curves(requests: Vec<Request>, scheduled: bool) -> Result<Vec<Curve>> {
    let scenario =
        Scenario { requests, start: "2027-01-04T00:00:00Z".parse()?, engine: EngineModel::default() };
    let metric = Metric::requests(Amount::whole(TARGET));
    let queue = Strategy {
        limits: LIMITS,
        load: Some(LoadPolicy { algorithm: Algorithm::Queue(Queue::default()), metrics: vec![metric] }),
        schedule: scheduled.then_some((Schedule::new(&office_schedule(&scenario.engine))?, Lead::Measured)),
    };
    let strategies = [
        (if scheduled { "Queue with the schedule" } else { "Queue" }, Some(queue.clone())),
        ("HPA", queue.as_hpa(false)),
        ("HPA with the schedule", queue.as_hpa(true).filter(|_| scheduled)),
    ];
    let swept = strategies
        .into_iter()
        .filter_map(|(name, strategy)| Some(Curve::over_targets(name, &scenario, &strategy?)));
    Ok(swept.chain([Curve::over_fixed_sizes(&scenario, LIMITS.max)]).collect())
}

fn row(name: &str, mean: &[Curve], runs: &[Vec<Curve>]) -> String {
    let ratio = |curves: &[Curve], index: usize, share: f64| {
        Some(curves[index].share_at(curves[1].hours_at(share)?)? / share)
    };
    let shown = |number: Option<f64>| number.map_or("–".to_owned(), |number| format!("{number:.2}"));
    let by_seed = || runs.iter().filter_map(|curves| ratio(curves, 0, REFERENCE_SHARE));
    format!(
        "| {name} | {} | {} ({} to {}) | {} | {} | {} |",
        shown(mean[1].hours_at(REFERENCE_SHARE)),
        shown(ratio(mean, 0, REFERENCE_SHARE)),
        shown(by_seed().reduce(f64::min)),
        shown(by_seed().reduce(f64::max)),
        shown(ratio(mean, 2, REFERENCE_SHARE).filter(|_| mean.len() > 3)),
        shown(ratio(mean, mean.len() - 1, REFERENCE_SHARE)),
        [0.005, 0.05, 0.1].map(|share| shown(ratio(mean, 0, share))).join(", "),
    )
}

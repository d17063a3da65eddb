//! How soon work goes on after an outage of the API server, and after the leader has gone.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::cluster::{self, SERVICES, set_replicas, time_to_converge, time_to_resize, wait_until_quiet};
use crate::bench::spread;
use crate::process::Signal;
use crate::{Lab, Operator, wait_for};

const COUNT: usize = 1000;
const OUTAGE: Duration = Duration::from_secs(30);
const OUTAGES: usize = 3;
const FAILOVERS: usize = 5;

pub(in crate::bench) fn run(ours: &Path, peer: Option<&[String]>) -> Result<()> {
    println!("| {COUNT} services | Until an edit lands: median, worst |\n|---|---|");
    let with_services = || cluster::empty().and_then(|lab| cluster::add_services(&lab, COUNT).map(|()| lab));
    let lab = with_services()?;
    let replica = || Operator::with_binary(&lab, "vllm-controller", ours.to_owned());
    outages("Slipway", &lab, &replica()?)?;
    failovers(&lab, [replica()?, replica()?])?;
    drop(lab);
    peer.map_or(Ok(()), |command| {
        with_services().and_then(|lab| outages("Peer", &lab, &Operator::peer(&lab, command)?))
    })
}

fn outages(contender: &str, lab: &Lab, operator: &Operator) -> Result<()> {
    let mut running = None;
    time_to_converge(lab, COUNT, || operator.spawn().map(|spawned| running = Some(spawned)))?;
    let mut times = Vec::new();
    for replicas in (2..).take(OUTAGES) {
        running.iter().try_for_each(wait_until_quiet)?;
        lab.without_api_server(|| std::thread::sleep(OUTAGE))?;
        // As a kubelet would, for an operator that exits when it loses its lease.
        if running.as_mut().is_some_and(|it| it.process.exit_status().is_some()) {
            running = Some(operator.spawn()?);
        }
        let returned = std::time::Instant::now();
        wait_for("an edit", || {
            time_to_resize(lab, COUNT - 1, replicas, || set_replicas(lab, SERVICES, COUNT - 1, replicas))
        })?;
        times.push(returned.elapsed());
    }
    println!("| {contender}, from the API server's return after {OUTAGE:?} | {} |", spread(times));
    running.map_or(Ok(()), |it| it.stop().map(drop))
}

fn failovers(lab: &Lab, mut replicas: [Operator; 2]) -> Result<()> {
    let (mut leader, mut counts) = (replicas[0].start()?, 100..);
    for (event, signal) in [("a clean stop", Signal::SIGTERM), ("a kill", Signal::SIGKILL)] {
        let mut times = Vec::new();
        for count in counts.by_ref().take(FAILOVERS) {
            leader.wait_until_idle()?;
            let standby = replicas[1].start()?;
            wait_until_quiet(&standby)?;
            // So that the trials fall all over the time between two renewals.
            std::thread::sleep(Duration::from_millis(400) * times.len() as u32);
            times.push(time_to_resize(lab, 0, count, || {
                leader.process.signal(signal);
                leader.process.wait()?;
                set_replicas(lab, SERVICES, 0, count)
            })?);
            leader = standby;
            replicas.reverse();
        }
        println!("| Slipway's standby, from {event} of the leader | {} |", spread(times));
    }
    Ok(())
}

//! `slipway gpu`

pub(crate) mod check;
pub(crate) mod nodes;
pub(crate) mod release;

use slipway_api::gpu::{Check, CheckResult, GpuNodeReportStatus};
use slipway_process::Problem;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check this host's GPUs, driver, toolkit and container runtime. Needs no cluster. Exits 0 if ready, 1 if not, and 2 if it could not check.
    Check(check::Flags),
    /// Show each GPU node's verdict, or every link of one.
    Nodes(nodes::Flags),
    /// After gpu-controller is removed, take its taints, conditions, finalizers and agents away.
    Release(release::Flags),
}

/// Why a node is not ready, if it is not.
pub(crate) fn cause(status: &GpuNodeReportStatus) -> Option<Problem> {
    let ready = status.conditions.iter().find(|it| it.type_ == "Ready" && it.status != "True")?;
    Some(
        Problem::from_message(&ready.reason, &ready.message)
            .unwrap_or_else(|| Problem::new(ready.reason.clone(), &ready.message, "wait for it")),
    )
}

fn chain(checks: &[Check]) -> String {
    let line = |check: &Check| {
        let mark = match check.result {
            CheckResult::Pass if check.fix.is_empty() => '✓',
            CheckResult::Pass => '!',
            CheckResult::Fail => '✗',
            CheckResult::Unknown => '?',
            _ => '-',
        };
        let reason = if check.reason.is_empty() { String::new() } else { format!("{}: ", check.reason) };
        let fix = (!check.fix.is_empty()).then(|| format!("{:17}fix: {}", "", check.fix));
        let lines = [format!("{mark} {:15}{reason}{}", check.link, check.evidence)].into_iter().chain(fix);
        lines.map(|line| line.replace(char::is_control, " ") + "\n").collect::<String>()
    };
    checks.iter().map(line).collect()
}

//! Alerts on a set of engines, in PromQL.

use crate::metrics::{CACHE_USAGE, FIRST_TOKEN_SECONDS, OLD_CACHE_USAGE, WAITING};

pub struct Alert {
    pub name: &'static str,
    pub expression: String,
    pub pending_for: String,
    pub severity: &'static str,
    pub summary: &'static str,
}

/// `matchers` picks the engines' series, as in `namespace="a",service="b"`. With `startup_seconds`,
/// some engine is expected to be up within that time.
pub fn for_engines(matchers: &str, startup_seconds: Option<i32>) -> Vec<Alert> {
    let by = "by (namespace, service, pod)";
    let alert = |name, expression, pending_for: &str, severity, summary| Alert {
        name,
        expression,
        pending_for: pending_for.to_owned(),
        severity,
        summary,
    };
    let mut alerts = vec![
        // A loading engine's port is closed too, so only one that has been up counts as down.
        alert(
            "VLLMEngineDown",
            format!("up{{{matchers}}} == 0 and max_over_time(up{{{matchers}}}[1d]) == 1"),
            "2m",
            "critical",
            "The engine in {{ $labels.pod }} has stopped answering.",
        ),
        alert(
            "VLLMQueueGrowing",
            format!(
                "sum {by} ({WAITING}{{{matchers}}}) > 5 and sum {by} (deriv({WAITING}{{{matchers}}}[5m])) > 0"
            ),
            "5m",
            "warning",
            "Requests reach {{ $labels.pod }} faster than it serves them. Add replicas.",
        ),
        alert(
            "VLLMCacheFull",
            format!("max {by} ({CACHE_USAGE}{{{matchers}}} or {OLD_CACHE_USAGE}{{{matchers}}}) > 0.95"),
            "5m",
            "warning",
            "The KV cache of {{ $labels.pod }} is full, so requests are preempted. Add replicas or GPU memory.",
        ),
        alert(
            "VLLMFirstTokenSlow",
            format!(
                "histogram_quantile(0.95, sum by (namespace, service, le) (rate({FIRST_TOKEN_SECONDS}_bucket{{{matchers}}}[5m]))) > 5"
            ),
            "10m",
            "warning",
            "One request in twenty to {{ $labels.service }} waits over 5 s for its first token.",
        ),
    ];
    alerts.extend(startup_seconds.map(|seconds| {
        let summary = "No engine has come up. `slipway why` gives the cause.";
        alert(
            "VLLMNoEngine",
            format!("absent(up{{{matchers}}} == 1)"),
            &format!("{seconds}s"),
            "critical",
            summary,
        )
    }));
    alerts
}

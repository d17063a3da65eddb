//! The generated rules, under Prometheus' own rule tester.

use std::process::Command;

use serde_json::{Value, json};
use slipway_e2e::install;
use slipway_e2e::process::Scratch;

use crate::tenant::*;

/// Which pods each alert fires for after 20 minutes of these series, each given as a name, labels and values.
fn assert_firing(series: &[(&str, &str, &str)], alert: &str, pods: &[&str]) {
    let tenant = Tenant::new();
    tenant.serve(json!({ "monitoring": { "enabled": true, "alerts": true } }));
    let scratch = Scratch::new().unwrap();
    scratch.write("rules.yaml", tenant.get("prometheusrules", NAME)["spec"].to_string()).unwrap();
    let input = |(name, labels, values): &(&str, &str, &str)| json!({ "series": format!(r#"{name}{{namespace="{}",service="model",{labels}}}"#, tenant.namespace), "values": values });
    let labels = |pod: &str| if pod.is_empty() { "{}".to_owned() } else { format!(r#"{{pod="{pod}"}}"#) };
    let expected: Value = pods.iter().map(|pod| json!({ "labels": labels(pod), "value": 1 })).collect();
    let query = json!({ "expr": format!(r#"count by (pod) (ALERTS{{alertname="{alert}",alertstate="firing"}})"#), "eval_time": "20m", "exp_samples": expected });
    let case = json!({ "interval": "1m", "input_series": series.iter().map(input).collect::<Value>(), "promql_expr_test": [query] });
    let file = scratch
        .write("test.yaml", json!({ "rule_files": ["rules.yaml"], "tests": [case] }).to_string())
        .unwrap();
    let output = Command::new(install::PROMETHEUS.program("promtool").unwrap())
        .args(["test", "rules"])
        .arg(file)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{alert}: {}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn s26_the_cache_alert_reads_either_name_and_does_not_sum_shares() {
    let (new, old) = ("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc");
    let (full, half) = ("0.99+0x20", "0.5+0x20");
    let engines = ["0", "1", "2", "3"].map(|engine| format!(r#"pod="four",engine="{engine}""#));
    let mut series = vec![
        (old, r#"pod="old""#, full),
        (new, r#"pod="new""#, full),
        (old, r#"pod="both""#, full),
        (new, r#"pod="both""#, full),
        (old, r#"pod="half-old""#, half),
        (new, r#"pod="half-new""#, half),
        (old, r#"pod="half-both""#, half),
        (new, r#"pod="half-both""#, half),
    ];
    series.extend(engines.iter().map(|labels| (new, labels.as_str(), "0.3+0x20")));
    assert_firing(&series, "VLLMCacheFull", &["old", "new", "both"]);
}

#[test]
fn the_other_alerts_fire_for_trouble_and_not_for_its_look_alike() {
    let up = [
        ("up", r#"pod="died""#, "1+0x10 0+0x10"),
        ("up", r#"pod="loading""#, "0+0x20"),
        ("up", r#"pod="fine""#, "1+0x20"),
    ];
    assert_firing(&up, "VLLMEngineDown", &["died"]);
    let waiting = "vllm:num_requests_waiting";
    assert_firing(
        &[(waiting, r#"pod="growing""#, "0+3x20"), (waiting, r#"pod="draining""#, "90-3x20")],
        "VLLMQueueGrowing",
        &["growing"],
    );
    let bucket = "vllm:time_to_first_token_seconds_bucket";
    for (quick, pods) in [("0+5x20", &[""][..]), ("0+10x20", &[])] {
        let histogram = [
            (bucket, r#"le="1.0""#, quick),
            (bucket, r#"le="40.0""#, "0+10x20"),
            (bucket, r#"le="+Inf""#, "0+10x20"),
        ];
        assert_firing(&histogram, "VLLMFirstTokenSlow", pods);
    }
}

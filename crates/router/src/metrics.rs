//! The router's own figures. No label has anything that a client wrote.

use std::fmt;
use std::sync::Arc;

use http::StatusCode;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::pool::{Engine, Lease, Prefix};
use crate::router::Router;

pub(crate) struct Metrics {
    /// By status code, less 100.
    requests: Vec<Counter>,
    pub first_token: Histogram,
    prompt_bytes: Counter,
    matched_bytes: Counter,
    pub retries: Counter,
    pub cut_streams: Counter,
    pub hand_offs: Counter,
    pub failed_prefills: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self {
            requests: (100..600).map(|_| Counter::default()).collect(),
            first_token: Histogram::new(exponential_buckets(0.005, 2.0, 17)),
            prompt_bytes: Counter::default(),
            matched_bytes: Counter::default(),
            retries: Counter::default(),
            cut_streams: Counter::default(),
            hand_offs: Counter::default(),
            failed_prefills: Counter::default(),
        }
    }

    pub(crate) fn count_answer(&self, status: StatusCode) {
        self.requests.get(usize::from(status.as_u16()) - 100).map(Counter::inc);
    }

    /// `lease` is of the engine that computes the prompt.
    pub(crate) fn count_prompt(&self, prefix: &Prefix, lease: &Lease) {
        self.prompt_bytes.inc_by(prefix.length as u64);
        self.matched_bytes.inc_by(lease.matched as u64);
    }
}

pub(crate) fn registry(router: &Arc<Router>) -> Registry {
    let (mut registry, metrics) = (Registry::with_prefix("slipway_router"), &router.metrics);
    registry.register(
        "time_to_first_token_seconds",
        "From a generating request's arrival to the first byte of its answer's body",
        metrics.first_token.clone(),
    );
    let counters = [
        ("prompt_bytes", "The size of the prompts that were routed", &metrics.prompt_bytes),
        (
            "prefix_hit_bytes",
            "How much of those the chosen engine had been sent before",
            &metrics.matched_bytes,
        ),
        ("retries", "Attempts that failed before the first byte", &metrics.retries),
        ("cut_streams", "Answers that an engine broke off", &metrics.cut_streams),
        ("hand_offs", "Prompts that a prefill engine computed", &metrics.hand_offs),
        ("failed_prefills", "Prompts that fell back to the decode engine", &metrics.failed_prefills),
    ];
    counters.into_iter().for_each(|(name, help, counter)| registry.register(name, help, counter.clone()));
    registry.register_collector(Box::new(Live(router.clone())));
    registry
}

struct Live(Arc<Router>);

impl fmt::Debug for Live {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Live")
    }
}

impl Collector for Live {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let router = &self.0;
        let mut requests = encoder.encode_descriptor(
            "requests",
            "Requests, by the status of their answers.",
            None,
            MetricType::Counter,
        )?;
        for (code, count) in (100_u16..).zip(&router.metrics.requests).filter(|(_, count)| count.get() > 0) {
            count.encode(requests.encode_family(&[("code", code)])?)?;
        }
        for (name, help, value) in [
            ("held_requests", "Requests that wait for an engine.", router.held()),
            ("connections", "Open connections from clients.", router.connections.len()),
        ] {
            ConstGauge::new(value as i64).encode(encoder.encode_descriptor(
                name,
                help,
                None,
                MetricType::Gauge,
            )?)?;
        }
        let mut of_each_engine = |name, help, read: fn(&Engine) -> u32| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (pool, engine) in
                router.pools().flat_map(|pool| pool.engines().into_iter().map(move |engine| (pool, engine)))
            {
                let labels =
                    [("engine", engine.address.clone()), ("role", format!("{:?}", pool.role).to_lowercase())];
                ConstGauge::new(read(&engine)).encode(family.encode_family(&labels)?)?;
            }
            Ok(())
        };
        of_each_engine("engine_requests", "Requests under way on an engine.", Engine::in_flight)?;
        of_each_engine("engine_up", "0 while an engine is set aside.", |engine| engine.is_well().into())
    }
}

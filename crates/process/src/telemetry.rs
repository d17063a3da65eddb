use std::io::IsTerminal;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use crate::{Error, LogFormat, otlp};

/// The process's logs, on standard error, and its traces, exported when `OTEL_*` names an endpoint.
#[derive(Debug)]
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
}

impl Telemetry {
    /// Installs the global subscriber, unless the program has one already. Call it inside a Tokio runtime.
    pub fn start(service: &'static str, format: LogFormat) -> Result<Self, Error> {
        let filter = EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .from_env()
            .map_err(|error| Error::LogFilter(error.to_string()))?;
        let lines = fmt::layer().with_writer(std::io::stderr);
        let lines = match format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let traces = otlp::provider(service)?;
        // Traces have their own filter, so that quiet logs do not mean empty traces.
        let spans = traces.as_ref().map(|provider| {
            let ours =
                Targets::new().with_default(LevelFilter::INFO).with_target("opentelemetry", LevelFilter::OFF);
            tracing_opentelemetry::layer().with_tracer(provider.tracer(service)).with_filter(ours)
        });
        if tracing_subscriber::registry().with(lines.with_filter(filter)).with(spans).try_init().is_err() {
            tracing::debug!("keeping the program's own tracing subscriber");
        }
        Ok(Self { traces })
    }

    /// Sends the spans that are still queued.
    pub async fn shutdown(self) {
        let Some(provider) = self.traces else { return };
        // The flush blocks on an export that this runtime has to drive.
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown()).await {
            tracing::warn!(%error, "the last traces were not exported");
        }
    }
}

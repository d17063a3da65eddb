use std::net::{AddrParseError, SocketAddr};

/// The flags of every long-running binary.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct ProcessFlags {
    /// Where to serve /healthz, /readyz and /metrics.
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8081", value_parser = listen_address)]
    pub admin_addr: SocketAddr,

    /// How log lines are written. RUST_LOG chooses which.
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
}

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum LogFormat {
    /// For people.
    Text,
    /// One JSON object a line.
    Json,
}

/// Reads an address to listen on. It also takes `:8081`, as Go programs do.
pub fn listen_address(text: &str) -> Result<SocketAddr, AddrParseError> {
    match text.strip_prefix(':') {
        Some(port) => format!("0.0.0.0:{port}").parse(),
        None => text.parse(),
    }
}

//! Starts each of the proxies that are compared.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process::{Process, Scratch};
use crate::{install, unused_address};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contender {
    Haproxy,
    VllmRouter,
    /// With its policy.
    Slipway(&'static str),
}

impl Contender {
    pub(super) fn name(self) -> String {
        match self {
            Self::Haproxy => "HAProxy".to_owned(),
            Self::VllmRouter => "vllm-router, cache_aware".to_owned(),
            Self::Slipway(policy) => format!("slipway-router, {policy}"),
        }
    }

    pub(super) fn start(
        self,
        ours: &Path,
        listen: SocketAddr,
        engines: &[SocketAddr],
        scratch: &Scratch,
    ) -> Result<Process> {
        let (urls, admin) = (engines.iter().map(|engine| format!("http://{engine}")), unused_address()?);
        let mut command;
        match self {
            Self::Slipway(policy) => {
                command = Command::new(ours);
                command.args([
                    format!("--listen={listen}"),
                    format!("--admin-addr={admin}"),
                    format!("--policy={policy}"),
                ]);
                command.args(urls.map(|url| format!("--backend={url}")));
            }
            Self::Haproxy => {
                command = Command::new(install::HAPROXY.program("haproxy")?);
                command.env("LD_LIBRARY_PATH", install::libraries(&install::HAPROXY.path()?));
                command.args(["-db", "-f"]).arg(scratch.write("haproxy.cfg", haproxy(listen, engines))?);
            }
            Self::VllmRouter => {
                command = Command::new(install::VLLM_ROUTER.program("vllm-router")?);
                command.env_clear().args([
                    "--policy=cache_aware",
                    "--worker-startup-check-interval=1",
                    "--log-level=error",
                ]);
                for (prefix, address) in [("", listen), ("prometheus-", admin)] {
                    command.args([
                        format!("--{prefix}host={}", address.ip()),
                        format!("--{prefix}port={}", address.port()),
                    ]);
                }
                command.arg("--worker-urls").args(urls);
            }
        }
        Process::start(&mut command, &scratch.path().join("proxy.log"))
    }
}

fn haproxy(listen: SocketAddr, engines: &[SocketAddr]) -> String {
    let servers: String = engines
        .iter()
        .enumerate()
        .map(|(index, engine)| format!("  server engine{index} {engine}\n"))
        .collect();
    format!(
        "global\n  nbthread 1\n  maxconn 4096\ndefaults\n  mode http\n  option http-no-delay\n  http-reuse always\n  \
         timeout connect 5s\n  timeout client 600s\n  timeout server 600s\nlisten engines\n  bind {listen}\n  balance roundrobin\n{servers}"
    )
}

//! Leader election on a Lease. Replicas compare no clocks: each measures on its own how long the
//! lease has gone unchanged.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::{Api, Client};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::{Error, digest};

/// The length of a lease, and the times that follow from it. The figures are those of 15 s.
#[derive(Clone, Copy)]
struct Term(Duration);

impl Term {
    /// How long after a renewal a write may start: 10 s. The rest lets that write arrive.
    fn tenure(self) -> Duration {
        self.0 * 2 / 3
    }

    /// How long a standby waits after it has seen a renewal: 14 s, since it may have seen it late.
    fn silence(self) -> Duration {
        self.0 * 14 / 15
    }

    /// 2 s
    fn renew_every(self) -> Duration {
        self.0 * 2 / 15
    }

    fn check_every(self) -> Duration {
        (self.0 / 10).min(Duration::from_millis(500))
    }

    /// 4 s
    fn request_timeout(self) -> Duration {
        self.0 * 4 / 15
    }
}

#[derive(Clone, Copy, Debug)]
enum Tenure {
    None,
    Until { end: Instant, usurped_turn: Option<i32> },
    Unopposed,
}

impl Tenure {
    fn is_current(&self) -> bool {
        match *self {
            Self::None => false,
            Self::Until { end, .. } => Instant::now() < end,
            Self::Unopposed => true,
        }
    }
}

/// Whether this process may write. It runs out by the clock, so a frozen process wakes up without it.
#[derive(Clone, Debug)]
pub(crate) struct Leadership(Arc<watch::Sender<Tenure>>);

impl Leadership {
    pub(crate) fn new() -> Self {
        Self(Arc::new(watch::Sender::new(Tenure::None)))
    }

    pub(crate) fn take_unopposed(&self) {
        self.0.send_replace(Tenure::Unopposed);
    }

    pub(crate) fn is_held(&self) -> bool {
        self.0.borrow().is_current()
    }

    /// Which turn of the lease this is, if it was taken from a leader that may not know. That one's last writes may still arrive.
    pub(crate) fn usurped_turn(&self) -> Option<i32> {
        match *self.0.borrow() {
            Tenure::Until { usurped_turn, .. } => usurped_turn,
            _ => None,
        }
    }

    pub(crate) async fn held(&self) {
        // We hold the sender, so this cannot fail.
        drop(self.0.subscribe().wait_for(Tenure::is_current).await);
    }
}

pub(crate) struct Elector {
    leases: Api<Lease>,
    name: &'static str,
    term: Term,
    identity: String,
    leadership: Leadership,
    /// The lease as we last wrote it.
    ours: Option<Lease>,
    /// Another's lease, and when it runs out if it stays so.
    theirs: Option<(LeaseSpec, Instant)>,
    usurped_turn: Option<i32>,
}

pub(crate) fn own_namespace(client: &Client) -> String {
    let namespace = std::env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty());
    namespace.unwrap_or_else(|| client.default_namespace().to_owned())
}

impl Elector {
    pub(crate) fn new(
        client: Client,
        name: &'static str,
        seconds: u16,
        admin: SocketAddr,
        leadership: Leadership,
    ) -> Self {
        let namespace = own_namespace(&client);
        let leases = Api::namespaced(client, &namespace);
        let term = Term(Duration::from_secs(seconds.into()));
        Self {
            leases,
            name,
            term,
            identity: identity(admin),
            leadership,
            ours: None,
            theirs: None,
            usurped_turn: None,
        }
    }

    /// Never returns. A replica that loses the lease stands by, with its caches warm.
    pub(crate) async fn campaign(&mut self, gauge: &Gauge) {
        loop {
            let started = Instant::now();
            match timeout(self.term.request_timeout(), self.try_hold()).await.unwrap_or(Err(Error::Timeout)) {
                Ok(true) => drop(self.leadership.0.send_replace(Tenure::Until {
                    end: started + self.term.tenure(),
                    usurped_turn: self.usurped_turn,
                })),
                Ok(false) => drop(self.leadership.0.send_replace(Tenure::None)),
                Err(error) if error.code() == Some(409) => {}
                Err(error) => {
                    tracing::warn!(lease = self.name, error = error.explanation(), "cannot hold the lease")
                }
            }
            let leading = self.leadership.is_held();
            if gauge.set(leading.into()) != i64::from(leading) {
                tracing::info!(
                    identity = self.identity,
                    "{}",
                    if leading { "leading" } else { "standing by" }
                );
            }
            let now = Instant::now();
            let next =
                now + if self.ours.is_some() { self.term.renew_every() } else { self.term.check_every() };
            let runs_out = self.theirs.as_ref().map(|theirs| theirs.1).filter(|end| *end > now);
            tokio::time::sleep_until(runs_out.map_or(next, |end| end.min(next))).await;
        }
    }

    /// Lets a standby lead at once.
    pub(crate) async fn resign(self) {
        self.leadership.0.send_replace(Tenure::None);
        let release = async {
            let Some(mut lease) = self.leases.get_opt(self.name).await? else { return Ok(()) };
            if lease
                .spec
                .get_or_insert_default()
                .holder_identity
                .take()
                .is_some_and(|holder| holder == self.identity)
            {
                self.leases.replace(self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = timeout(self.term.request_timeout(), release).await.unwrap_or(Err(Error::Timeout))
        {
            tracing::warn!(error = error.explanation(), "cannot release the lease; it will run out");
        }
    }

    async fn try_hold(&mut self) -> Result<bool, Error> {
        let stored = match self.ours.take() {
            Some(lease) => Some(lease),
            None => self.leases.get_opt(self.name).await?,
        };
        let exists = stored.is_some();
        let metadata = ObjectMeta { name: Some(self.name.to_owned()), ..ObjectMeta::default() };
        let mut lease = stored.unwrap_or(Lease { metadata, spec: None });
        let spec = lease.spec.get_or_insert_default();
        let now = MicroTime(Timestamp::now());
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            // A deleted lease is no resignation: its holder may write until its tenure ends.
            let resigned = spec.holder_identity.as_deref().is_none_or(str::is_empty)
                && (exists || self.theirs.is_none());
            if !resigned && !self.has_run_out(spec) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            self.usurped_turn = spec.lease_transitions.filter(|_| !resigned);
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.term.0.as_secs() as i32);
        let options = PostParams::default();
        self.ours = Some(match exists {
            true => self.leases.replace(self.name, &options, &lease).await?,
            false => self.leases.create(&options, &lease).await?,
        });
        self.theirs = None;
        Ok(true)
    }

    fn has_run_out(&mut self, spec: &LeaseSpec) -> bool {
        let term = spec
            .lease_duration_seconds
            .map_or(self.term, |seconds| Term(Duration::from_secs(seconds.unsigned_abs().into())));
        match &self.theirs {
            Some((seen, end)) if seen == spec => Instant::now() >= *end,
            _ => {
                self.theirs = Some((spec.clone(), Instant::now() + term.silence()));
                false
            }
        }
    }
}

/// No two live processes can bind one address in one network namespace, so a process with this
/// identity replaces a dead one, and a restarted container need not wait out its own lease.
fn identity(admin: SocketAddr) -> String {
    let read = |path| std::fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let host = read("/proc/sys/kernel/hostname").unwrap_or_default();
    let network = read("/proc/sys/kernel/random/boot_id").zip(std::fs::read_link("/proc/self/ns/net").ok());
    let place = match network {
        Some((boot, namespace)) => digest(&(boot, namespace.to_string_lossy(), admin)),
        None => digest(&(std::process::id(), Timestamp::now())),
    };
    format!("{host}_{place}")
}

//! One engine: how it is, what it serves, and our open connections to it.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Connection;

/// vLLM closes an idle connection after 5 s, and we must be first.
const IDLE_LIFE: Duration = Duration::from_secs(4);
/// One error may be the request's fault.
const ERRORS_IN_A_ROW: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Unknown,
    Well,
    Aside,
}

pub(crate) struct Engine {
    /// Never used for another.
    pub number: u64,
    pub address: String,
    pub host: HeaderValue,
    in_flight: AtomicU32,
    errors: AtomicU32,
    pub(super) known: Mutex<Known>,
    /// Asks its probe to look now.
    pub(super) look: Notify,
    idle: Mutex<VecDeque<(Instant, Box<Connection>)>>,
}

pub(super) struct Known {
    pub health: Health,
    /// `None` if it does not say, and is then taken to serve any.
    pub models: Option<Vec<String>>,
    pub looked: Instant,
}

impl Engine {
    pub(super) fn new(address: &str, health: Health) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            number: NEXT.fetch_add(1, Relaxed),
            address: address.to_owned(),
            host: HeaderValue::from_str(address).unwrap_or(HeaderValue::from_static("engine")),
            in_flight: AtomicU32::new(0),
            errors: AtomicU32::new(0),
            known: Mutex::new(Known { health, models: None, looked: Instant::now() }),
            look: Notify::new(),
            idle: Mutex::default(),
        }
    }

    /// With whether it serves the model, if both have said.
    pub(super) fn standing(&self, model: Option<&str>) -> (Health, Option<bool>) {
        let known = self.known.lock();
        (
            known.health,
            known.models.as_ref().zip(model).map(|(models, model)| models.iter().any(|it| it == model)),
        )
    }

    pub(crate) fn is_well(&self) -> bool {
        self.known.lock().health == Health::Well
    }

    pub(crate) fn models(&self) -> Option<Vec<String>> {
        self.known.lock().models.clone()
    }

    /// Has its models read again, unless they were after `since`. Says whether that is still to come.
    pub(crate) fn look_again(&self, since: Instant) -> bool {
        let is_due = self.is_well() && self.known.lock().looked < since;
        if is_due {
            self.look.notify_one();
        }
        is_due
    }

    pub(crate) fn in_flight(&self) -> u32 {
        self.in_flight.load(Relaxed)
    }

    pub(super) fn errors(&self) -> u32 {
        self.errors.load(Relaxed)
    }

    pub(crate) fn answered(&self) {
        self.errors.store(0, Relaxed);
    }

    pub(crate) fn erred(&self) {
        if self.errors.fetch_add(1, Relaxed).saturating_add(1) >= ERRORS_IN_A_ROW {
            self.set_aside("it answers with errors");
        }
    }

    /// Until its probe finds it well.
    pub(crate) fn set_aside(&self, why: &str) {
        if std::mem::replace(&mut self.known.lock().health, Health::Aside) != Health::Aside {
            tracing::warn!(engine = self.address, why, "set aside");
            self.idle.lock().clear();
            self.look.notify_one();
        }
    }

    /// The most recently used, so that those which a burst left over grow old.
    pub(crate) fn idle_connection(&self, now: Instant) -> Option<Box<Connection>> {
        let (since, connection) = self.idle.lock().pop_back()?;
        (now.saturating_duration_since(since) < IDLE_LIFE).then_some(connection)
    }

    pub(crate) fn keep(&self, connection: Box<Connection>) {
        self.idle.lock().push_back((Instant::now(), connection));
    }

    pub(super) fn close_old_connections(&self) {
        self.idle.lock().retain(|(since, _)| since.elapsed() < IDLE_LIFE);
    }
}

/// One request's share of an engine's load.
pub(crate) struct Lease {
    engine: Arc<Engine>,
    /// The bytes of its prompt that the engine had been sent before.
    pub matched: usize,
}

impl Lease {
    pub(super) fn new(engine: Arc<Engine>, matched: usize) -> Self {
        engine.in_flight.fetch_add(1, Relaxed);
        Self { engine, matched }
    }
}

impl Deref for Lease {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.engine.in_flight.fetch_sub(1, Relaxed);
    }
}

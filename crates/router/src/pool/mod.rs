//! Engines of one sort: which there are, which are well, and which gets the next request.

mod connection;
mod engine;
mod policy;
mod prefix;
mod probe;

pub(crate) use connection::{Connection, Failure};
pub(crate) use engine::{Engine, Lease};
pub(crate) use policy::Policy;
pub(crate) use prefix::Prefix;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use engine::Health;
use policy::Candidate;
use prefix::Index;

/// Recent work is that of about this many requests for each engine.
const MEMORY_REQUESTS: f64 = 64.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Aggregated, or decode.
    Engine,
    Prefill,
    /// Another router, which a gateway is sent to.
    Proxy,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    /// As `host:port`.
    pub address: String,
    /// Another at the same address has an empty cache.
    pub identity: String,
}

pub(crate) struct Want<'a> {
    pub model: Option<&'a str>,
    pub prefix: &'a Prefix,
    /// The addresses to choose among, if not all.
    pub among: Option<&'a [String]>,
    /// The numbers of the engines that have had their turn.
    pub tried: &'a [u64],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Miss {
    /// An engine that has only just appeared may do, once it has answered.
    NotYetKnown,
    UnknownModel,
    NoEngine,
}

pub(crate) struct Pool {
    pub role: Role,
    policy: Policy,
    state: Mutex<State>,
    /// Told when an engine comes, goes, recovers or changes its models.
    pub changed: Arc<Notify>,
}

struct State {
    members: Vec<Member>,
    /// Whether the members have been listed at all.
    is_listed: bool,
    index: Index,
    turn: u64,
    /// Kept only for its capacity.
    candidates: Vec<Candidate>,
}

struct Member {
    endpoint: Endpoint,
    engine: Arc<Engine>,
    recent_work: f64,
    last_turn: u64,
    _probe: Option<AbortOnDropHandle<()>>,
}

impl Pool {
    pub(crate) fn new(role: Role, policy: Policy, index_bytes: usize) -> Self {
        let index = Index::new(if policy == Policy::Prefix { index_bytes } else { 0 });
        let state = State { members: Vec::new(), is_listed: false, index, turn: 0, candidates: Vec::new() };
        Self { role, policy, state: Mutex::new(state), changed: Arc::default() }
    }

    /// Requests under way on an engine that is no longer listed go on.
    pub(crate) fn set(&self, endpoints: Vec<Endpoint>) {
        let mut state = self.state.lock();
        state.members.retain(|member| {
            let stays = endpoints.contains(&member.endpoint);
            if !stays {
                tracing::info!(engine = member.endpoint.address, role = ?self.role, "left");
            }
            stays
        });
        for endpoint in endpoints {
            if state.members.iter().all(|member| member.endpoint != endpoint) {
                tracing::info!(engine = endpoint.address, role = ?self.role, "joined");
                state.members.push(self.member(endpoint));
            }
        }
        state.is_listed = true;
        self.changed.notify_waiters();
    }

    fn member(&self, endpoint: Endpoint) -> Member {
        // A proxy holds requests for engines that are not there, so it is never the worse for them.
        let is_probed = self.role != Role::Proxy;
        let engine =
            Arc::new(Engine::new(&endpoint.address, if is_probed { Health::Unknown } else { Health::Well }));
        let probe = is_probed
            .then(|| AbortOnDropHandle::new(tokio::spawn(probe::run(engine.clone(), self.changed.clone()))));
        Member { endpoint, engine, recent_work: 0.0, last_turn: 0, _probe: probe }
    }

    pub(crate) fn engines(&self) -> Vec<Arc<Engine>> {
        self.state.lock().members.iter().map(|member| member.engine.clone()).collect()
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.state.lock().is_listed
    }

    pub(crate) fn pick(&self, want: &Want<'_>) -> Result<Lease, Miss> {
        let mut state = self.state.lock();
        let State { members, index, turn, candidates, is_listed } = &mut *state;
        let (mut is_incomplete, mut has_another_model, mut has_this_model) = (!*is_listed, false, false);
        // One that has been set aside is still better than none.
        for wanted in [Health::Well, Health::Aside] {
            candidates.clear();
            for (place, Member { engine, recent_work, last_turn, .. }) in members.iter().enumerate() {
                if want.among.is_some_and(|among| !among.contains(&engine.address)) {
                    continue;
                }
                let (health, serves) = engine.standing(want.model);
                is_incomplete |= health == Health::Unknown;
                has_another_model |= serves == Some(false);
                has_this_model |= serves == Some(true) || (serves.is_none() && health == Health::Well);
                if health == wanted && serves != Some(false) && !want.tried.contains(&engine.number) {
                    let matched = index.matched(want.prefix, engine.number);
                    candidates.push(Candidate {
                        place,
                        in_flight: engine.in_flight(),
                        recent_work: *recent_work,
                        last_turn: *last_turn,
                        matched,
                    });
                }
            }
            match self.policy.choose(candidates) {
                Some(Candidate { place, matched, .. }) => {
                    let fading = 1.0 - 1.0 / (MEMORY_REQUESTS * members.len() as f64);
                    members.iter_mut().for_each(|member| member.recent_work *= fading);
                    let member = &mut members[place];
                    *turn += 1;
                    member.last_turn = *turn;
                    member.recent_work += (want.prefix.length - matched) as f64;
                    index.record(want.prefix, member.engine.number);
                    return Ok(Lease::new(member.engine.clone(), matched));
                }
                None if is_incomplete => return Err(Miss::NotYetKnown),
                None if has_another_model && !has_this_model => return Err(Miss::UnknownModel),
                None => {}
            }
        }
        Err(Miss::NoEngine)
    }
}

#[cfg(test)]
mod tests;

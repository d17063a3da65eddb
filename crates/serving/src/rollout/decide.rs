//! The rollout's state machine.

use jiff::Timestamp;
use slipway_api::vllm_service::RolloutStrategy::{self, Auto, Replace, Surge};

use crate::state::RolloutState::{self, GivingWay, RolledBack, Settled};
use crate::state::{self, Fallback, GaveWay};

/// All that a decision depends on, beside the state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub strategy: RolloutStrategy,
    /// The hash of what the spec says about the pods.
    pub intent: String,
    pub edit: Edit,
    /// No old pod is left, and the current template serves.
    pub is_over: bool,
    pub has_pods: bool,
    pub serving: i32,
    pub wanted: i32,
    /// The revision to go back to, were an update to begin now.
    pub newest_serving: Option<Fallback>,
    /// The revision to go back to in an update that someone else began, as `kubectl rollout restart` does.
    pub newest_old_serving: Option<Fallback>,
    pub adopts_rollouts: bool,
    /// The other role of the service has given up a replica, and the two must not both be down.
    pub must_wait_for_sibling: bool,
    /// The other role is being updated, and new pods of this one could take GPUs that it needs.
    pub is_siblings_turn: bool,
    pub new_pods: NewPods,
}

/// How the live template relates to the spec.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Edit {
    #[default]
    None,
    Pending,
    /// The spec has changed, but its pods could not start.
    Held,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NewPods {
    /// Stopping an old replica would let them run.
    pub are_blocked_by_old: bool,
    /// The new pods have failed, and there is a template to go back to. Holds the cause.
    pub have_failed: Option<state::RolledBack>,
    /// How many retries of a refused ReplicaSet should have been triggered by now.
    pub retries_due: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TemplateChoice {
    Planned,
    Live,
    Fallback,
}

pub(crate) fn decide(state: &RolloutState, facts: &Facts, now: Timestamp) -> (RolloutState, TemplateChoice) {
    let give_way = |stops_one: bool| GaveWay {
        keep_serving: (facts.serving - i32::from(stops_one)).max(0),
        stops_one,
        since: now,
        retries: 0,
    };
    // The rollout must end even if a replica never finds a node, or a later failure would roll it back.
    let under_way = match facts.is_over {
        true => Settled,
        false => RolloutState::under_way(
            state.gave_way().filter(|_| facts.strategy != Surge),
            state.fallback().cloned(),
        ),
    };
    if let Some(record) = state.rolled_back().filter(|record| record.intent == facts.intent) {
        return (RolledBack(record.clone().into(), under_way.into()), TemplateChoice::Live);
    }
    let fallback = || under_way.fallback().cloned();
    let next = match (facts.edit, &under_way) {
        (Edit::Held, _) => return (under_way, TemplateChoice::Live),
        (Edit::Pending, Settled) if facts.is_siblings_turn && facts.serving > 0 => {
            return (under_way, TemplateChoice::Live);
        }
        (Edit::Pending, _) => {
            let lacks_a_replica = facts.serving < facts.wanted;
            let gave_way = match facts.strategy {
                // The replica that was given up for the last edit has made room for this one.
                _ if lacks_a_replica && under_way.has_stopped_a_replica() => {
                    Some(GaveWay { stops_one: true, ..give_way(false) })
                }
                Replace if facts.must_wait_for_sibling => return (under_way, TemplateChoice::Live),
                Replace if facts.has_pods => Some(give_way(true)),
                // Counting replicas that are already missing as unavailable costs nothing, and frees what a
                // broken pod holds.
                Auto if facts.has_pods && lacks_a_replica => Some(give_way(false)),
                _ => None,
            };
            RolloutState::under_way(gave_way, facts.newest_serving.clone().or_else(fallback))
        }
        (Edit::None, Settled) if facts.is_over || !facts.adopts_rollouts => Settled,
        (Edit::None, _) => {
            let fallback = fallback().or_else(|| facts.newest_old_serving.clone());
            let may_stop_one =
                facts.strategy != Surge && !under_way.has_stopped_a_replica() && !facts.must_wait_for_sibling;
            match (under_way.gave_way(), &facts.new_pods) {
                (_, NewPods { are_blocked_by_old: true, .. }) if may_stop_one => {
                    GivingWay(give_way(true), fallback)
                }
                // The strategy was changed while a new replica waited.
                (None, _)
                    if may_stop_one
                        && facts.strategy == Replace
                        && facts.serving >= facts.wanted
                        && under_way != Settled =>
                {
                    GivingWay(give_way(true), fallback)
                }
                // The old replica stays given up, because the failed pod now holds the GPU.
                (Some(way), NewPods { have_failed: Some(record), .. }) => {
                    return (
                        RolledBack(record.clone().into(), GivingWay(way, fallback).into()),
                        TemplateChoice::Fallback,
                    );
                }
                (Some(way), new) => {
                    GivingWay(GaveWay { retries: way.retries.max(new.retries_due), ..way }, fallback)
                }
                (None, _) => RolloutState::under_way(None, fallback),
            }
        }
    };
    (next, TemplateChoice::Planned)
}

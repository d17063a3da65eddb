//! Turns a report into the status to store, and the Events to send.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cache::Stored;
use crate::digest::to_json;
use crate::key::Kind;
use crate::{Conditions, Key, Problem, State};

pub(crate) struct StatusUpdate {
    pub status: Value,
    /// The problems that the stored status does not tell of yet.
    pub news: Vec<Problem>,
}

/// `None` when the stored status says all this already.
pub(crate) fn update(
    stored: &Value,
    fields: Value,
    conditions: &Conditions,
    generation: i64,
    now: Timestamp,
) -> Option<StatusUpdate> {
    let before = Vec::<Condition>::deserialize(&stored["conditions"]).unwrap_or_default();
    let condition = |condition_type: &str, status: &str, reason: &str, message: String| {
        let unchanged = before.iter().find(|old| old.type_ == condition_type && old.status == status);
        Condition {
            type_: condition_type.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    let verdict = conditions.verdict();
    let stalled = matches!(verdict, State::Stalled(_));
    let kstatus = |condition_type, holds: bool| match holds {
        true => condition(condition_type, "True", verdict.reason(), verdict.message()),
        false => condition(condition_type, "False", &format!("Not{condition_type}"), String::new()),
    };
    let mut after = vec![
        condition(
            "Ready",
            if verdict.is_fine() { "True" } else { "False" },
            verdict.reason(),
            verdict.message(),
        ),
        kstatus("Reconciling", !verdict.is_fine() && !stalled),
        kstatus("Stalled", stalled),
    ];
    after.extend(conditions.entries.iter().filter_map(|entry| {
        let status = match entry.state {
            State::Fine(..) => "True",
            State::Unknown(..) => "Unknown",
            _ => "False",
        };
        Some(condition(entry.condition_type?, status, entry.state.reason(), entry.state.message()))
    }));

    let mut status = if fields.is_object() { fields } else { json!({}) };
    status["observedGeneration"] = generation.into();
    status["conditions"] = to_json(&after);
    if status == *stored {
        return None;
    }

    // Only what a stored condition records can be known to have been told, also after a restart.
    let recorded =
        conditions.entries.iter().filter(|entry| entry.condition_type.is_some()).map(|entry| &entry.state);
    let mut news: Vec<Problem> = Vec::new();
    for problem in [verdict].into_iter().chain(recorded).filter_map(State::problem) {
        let told = before.iter().any(|old| {
            old.message == problem.to_string()
                || (old.reason == problem.reason() && old.observed_generation == Some(generation))
        });
        if !told && news.iter().all(|other| other.evidence() != problem.evidence()) {
            news.push(problem.clone());
        }
    }
    Some(StatusUpdate { status, news })
}

/// The stored fields, for when the controller could not report. One that repeated `Ready`'s message
/// still does, so that it cannot go on saying that all is well.
pub(crate) fn carried_over(stored: &Value, conditions: &Conditions) -> Value {
    let mut all = stored["conditions"].as_array().into_iter().flatten();
    let said = all.find(|condition| condition["type"] == "Ready").map(|ready| &ready["message"]);
    let mut fields = stored.clone();
    for field in fields.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if Some(&*field) == said {
            *field = conditions.verdict().message().into();
        }
    }
    fields
}

/// Whether the stored status was written by another operator.
pub(crate) fn is_anothers(stored: &Value) -> bool {
    stored.is_object()
        && stored["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|condition| condition["type"] != "Reconciling")
}

/// What an Event says.
pub(crate) struct Notice<'a> {
    pub event_type: &'static str,
    pub reason: &'a str,
    pub message: String,
}

impl<'a> Notice<'a> {
    pub(crate) fn of(problem: &'a Problem) -> Self {
        Self { event_type: "Warning", reason: problem.reason(), message: problem.to_string() }
    }
}

pub(crate) fn event(
    controller: &str,
    kind: &Kind,
    key: &Key,
    object: &Stored,
    notice: &Notice<'_>,
    now: Timestamp,
) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": { "generateName": format!("{}-", key.name()) },
        "involvedObject": {
            "apiVersion": kind.resource.api_version,
            "kind": kind.name(),
            "namespace": key.namespace(),
            "name": key.name(),
            "uid": object.uid,
        },
        "type": notice.event_type,
        "reason": notice.reason,
        "message": notice.message,
        "source": { "component": controller },
        "reportingComponent": controller,
        "firstTimestamp": Time(now),
        "lastTimestamp": Time(now),
        "count": 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn with(states: &[(&'static str, State)]) -> Conditions {
        let empty = Conditions::new(&Outcome::new(at(0)));
        states.iter().fold(empty, |conditions, (name, state)| conditions.part(name, state.clone()))
    }

    fn missing(evidence: &str) -> State {
        State::Stalled(Problem::new("Missing", evidence, "make it"))
    }

    #[test]
    fn the_same_report_later_is_no_write() {
        let conditions = with(&[("Disk", missing("no disk"))]);
        let first = update(&Value::Null, json!({"n": 1}), &conditions, 1, at(10)).unwrap();
        assert_eq!(first.news.len(), 1);
        assert!(update(&first.status, json!({"n": 1}), &conditions, 1, at(99)).is_none());
    }

    #[test]
    fn a_problem_is_news_once_for_each_spec_that_has_it() {
        let stored =
            update(&Value::Null, json!({}), &with(&[("Disk", missing("no a"))]), 1, at(10)).unwrap().status;
        let news = |evidence, generation| {
            update(&stored, json!({"n": 2}), &with(&[("Disk", missing(evidence))]), generation, at(20))
                .unwrap()
                .news
                .len()
        };
        assert_eq!(news("still no a", 1), 0);
        assert_eq!(news("no a", 2), 0);
        assert_eq!(news("no b", 2), 1);
    }

    #[test]
    fn a_stall_outranks_progress_and_is_what_kstatus_reads() {
        let conditions =
            with(&[("Pods", State::Working("Starting", String::new())), ("Disk", missing("no disk"))]);
        let status = update(&Value::Null, json!({}), &conditions, 1, at(10)).unwrap().status;
        let read = |index: usize| {
            ["type", "status", "reason"].map(|field| status["conditions"][index][field].clone())
        };
        assert_eq!(read(0), ["Ready", "False", "Missing"]);
        assert_eq!(read(1), ["Reconciling", "False", "NotReconciling"]);
        assert_eq!(read(2), ["Stalled", "True", "Missing"]);
    }
}

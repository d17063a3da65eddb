//! The last word on a count: the schedule, then `minReplicas` and `maxReplicas`.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use crate::schedule::Schedule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub min: u32,
    pub max: u32,
}

impl Limits {
    pub fn clamp(self, replicas: u32) -> u32 {
        replicas.max(self.min).min(self.max)
    }

    /// The same, with a schedule's count as the minimum.
    pub fn above(self, floor: u32) -> Self {
        Self { min: self.clamp(floor), ..self }
    }

    /// Names the limit that cuts `replicas` off, if one does.
    pub fn binding(self, replicas: u32) -> Option<String> {
        let below = (replicas < self.min).then(|| format!("minReplicas is {}", self.min));
        below.or_else(|| (replicas > self.max).then(|| format!("maxReplicas is {}", self.max)))
    }
}

/// What a schedule asks for now, given that pods have to start some time before they are needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scheduled {
    pub replicas: u32,
    rule: String,
    /// When the rule fires, if it has not yet, and by how many seconds we run ahead.
    ahead: Option<(Timestamp, u32)>,
    /// It holds at least until then.
    pub until: Option<Timestamp>,
}

impl Scheduled {
    pub fn at(schedule: &Schedule, now: Timestamp, lead_seconds: u32) -> Option<Self> {
        let horizon = now.checked_add(SignedDuration::from_secs(lead_seconds.into())).ok()?;
        let (firing, until) = schedule.peak(now, horizon)?;
        let ahead = (firing.time > now).then_some((firing.time, lead_seconds));
        Some(Self { replicas: firing.replicas, rule: firing.rule.to_owned(), ahead, until })
    }

    /// Whether the count is for a rule that has yet to fire.
    pub fn is_ahead(&self) -> bool {
        self.ahead.is_some()
    }
}

impl fmt::Display for Scheduled {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the rule {:.63} asks for {}", self.rule, self.replicas)?;
        self.ahead.map_or(Ok(()), |(time, lead)| write!(out, " at {time}, and pods start {lead} s ahead"))
    }
}

//! Brings one child to what the plan says.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Applier, Owner, PredecessorChildren, retried, revert, shared};
use crate::cache::{ChildCache, Controlling, LiveChild};
use crate::fingerprint::Wanted;
use crate::key::Kind;
use crate::marks::{self, MANAGED_BY};
use crate::ownership::{Ownership, template_field};
use crate::raw::Raw;
use crate::server::Write;
use crate::{Applied, Child, ChildOutcome, Error, Key, Problem, State, digest, workload};

/// How often a taken name is checked again. The object lacks our label, so no watch reports its deletion.
const NAME_TAKEN_POLL: Duration = Duration::from_secs(5);
/// How long a refused request is not repeated. An admission policy may have refused it, and no watch covers those.
const REFUSAL_TTL: Duration = Duration::from_secs(300);
/// The most steps for one child: a takeover, a repair and their applies, with retries after conflicts.
const MAX_STEPS: usize = 8;

/// A request that need not be repeated while neither the plan nor the live object changes: it was
/// refused, or a webhook or the server stored something other than what we sent.
pub(crate) struct SettledRequest {
    kind: Kind,
    name: String,
    request: (String, Option<u64>),
    refusal: Option<(Problem, Instant)>,
}

impl SettledRequest {
    pub(super) fn is_about(&self, child: &Child) -> bool {
        self.kind == child.kind && self.name == child.name
    }
}

/// The child as it should be applied. It has no pod template if the live one is to be kept.
pub(super) fn wanted(
    child: &Child,
    owner: Owner<'_>,
    manager: &str,
    live: Option<&LiveChild>,
) -> (Value, Applied) {
    let mut body = child.body.clone();
    let metadata = &mut body["metadata"];
    metadata["labels"][MANAGED_BY] = manager.into();
    if child.kind.namespaced && !owner.key.namespace().is_empty() {
        metadata["namespace"] = owner.key.namespace().into();
    }
    if !owner.uid.is_empty() && !child.shared {
        metadata["ownerReferences"] = json!([{
            "apiVersion": owner.kind.resource.api_version,
            "kind": owner.kind.name(),
            "name": owner.key.name(),
            "uid": owner.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
    }
    let Some(rules) = &child.workload else {
        body["metadata"]["annotations"][marks::APPLIED] = digest(&body).into();
        if child.shared && !owner.uid.is_empty() {
            body["metadata"]["ownerReferences"] = shared::references(owner, live);
        }
        return (body, Applied::default());
    };
    let applied = workload::resolve(&mut body, rules, live.and_then(|live| live.workload.as_deref()));
    // The template and the count stay out of this hash: the template has its own marks, and scaling by others
    // must not cause a write.
    let rest: serde_json::Map<_, _> = body["spec"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != template_field(&body) && *name != "replicas")
        .map(|(name, field)| (name.clone(), field.clone()))
        .collect();
    body["metadata"]["annotations"][marks::APPLIED] = digest(&(&body["metadata"], rest)).into();
    (body, applied)
}

/// A live child. It comes from the cache, or was just fetched and then includes the whole object.
struct Live {
    facts: Arc<LiveChild>,
    whole: Option<Value>,
}

impl Applier<'_> {
    pub(super) async fn apply(&mut self, child: &Child) -> Result<ChildOutcome, Error> {
        let cache = self.children.iter().find(|cache| cache.kind == child.kind);
        let cache = cache.unwrap_or_else(|| {
            panic!("a plan has a {}, which Setup::owns never declared", child.kind.name())
        });
        let key = child.kind.key(self.owner.key.namespace(), &child.name);
        if let Some(problem) = cache.unavailable(&key, self.owner.key) {
            return Ok(ChildOutcome::Failed(State::Stalled(problem)));
        }
        let mut live = cache.store.get(&key).map(|facts| Live { facts, whole: None });
        if let Some(direct) = self.direct {
            direct.note(cache, &key);
            live = None;
        }
        // The children of a new object nearly always have free names, so they are not fetched first.
        if live.is_none() && (!self.owner.is_new || self.direct.is_some()) {
            live = self.fetch(cache, &key).await?;
        }
        let mut steps = 0;
        loop {
            steps += 1;
            match self.step(cache, &key, child, &mut live).await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) if steps < MAX_STEPS => {}
                Ok(None) => return Err(Error::Outdated),
                Err(error) if error.is_stale() && steps < MAX_STEPS && !matches!(error, Error::Outdated) => {
                    live = self.fetch(cache, &key).await?;
                }
                // The 404 is about something that the child needs, such as a RoleBinding's Role.
                Err(error) if error.code() == Some(404) => {
                    self.must_retry = true;
                    return Ok(ChildOutcome::Failed(retried(&writing(child), &error)));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Makes at most one change. `None` means that `live` has been refreshed and there is more to do.
    async fn step(
        &mut self,
        cache: &ChildCache,
        key: &Key,
        child: &Child,
        live: &mut Option<Live>,
    ) -> Result<Option<ChildOutcome>, Error> {
        let facts = live.as_ref().map(|live| live.facts.clone());
        if let Some(left) = facts
            .as_ref()
            .filter(|facts| !facts.deleting && facts.is_left_by_earlier_owner(self.owner.key, self.owner.uid))
        {
            self.delete_leftovers(cache, key, left).await?;
            *live = None;
            return Ok(None);
        }
        if let Some(state) = facts.as_ref().and_then(|facts| self.obstacle(child, facts)) {
            self.requeue_after(NAME_TAKEN_POLL);
            return Ok(Some(ChildOutcome::Failed(state)));
        }
        let is_unwatched =
            facts.as_ref().is_some_and(|facts| !facts.labelled && facts.is_controlled_by(self.owner.uid));
        if is_unwatched && self.history.predecessor_children == PredecessorChildren::NoneSeen {
            self.history.predecessor_children = PredecessorChildren::Suspected;
        }
        if let Some(facts) = facts
            .as_ref()
            .filter(|facts| facts.shared_owners().first().is_some_and(|first| *first.uid != *self.owner.uid))
        {
            if !facts.is_shared_by(self.owner.uid) {
                self.join(cache, key).await?;
            }
            return Ok(Some(ChildOutcome::Applied(Applied::default())));
        }
        let (mut body, applied) = wanted(child, self.owner, self.server.field_manager, facts.as_deref());
        let values = Wanted::of(&body);
        if facts.as_ref().is_some_and(|facts| !facts.needs_takeover && facts.fingerprint.satisfies(&values)) {
            return Ok(Some(ChildOutcome::Applied(applied)));
        }
        let request = (digest(&body), facts.as_ref().map(|facts| facts.fingerprint.summary()));
        let needs_takeover = facts.as_ref().is_some_and(|facts| facts.needs_takeover);
        if !needs_takeover && let Some(outcome) = self.recall(child, &request, applied) {
            return Ok(Some(outcome));
        }

        let was_edited = !child.shared
            && facts.as_ref().is_some_and(|facts| {
                facts.is_controlled_by(self.owner.uid) && !needs_takeover && revert::was_edited(facts, &body)
            });
        let result = match live {
            None => self.create(child, key, body).await,
            Some(Live { facts, whole }) => {
                let field = template_field(&body);
                let keeps_template = child.workload.is_some() && body["spec"][field].is_null();
                if (needs_takeover || keeps_template) && whole.is_none() {
                    *live = self.fetch(cache, key).await?;
                    return Ok(None);
                }
                let ownership = whole
                    .as_ref()
                    .map(|whole| Ownership::of(whole, self.server.field_manager, Some(self.owner.uid)));
                if let Some(ownership) = ownership.as_ref().filter(|ownership| ownership.has_predecessor()) {
                    let patch = json!({ "metadata": { "managedFields": ownership.taken_over() } });
                    *live = read(
                        cache,
                        &self.write(&child.kind, key, Write::Merge(&facts.version, patch)).await?,
                    );
                    return Ok(None);
                }
                if let Some(ownership) = ownership.filter(|_| keeps_template) {
                    body["spec"][field] = ownership.template();
                }
                self.update(child, key, facts, body).await
            }
        };
        match result {
            Ok(answer) => {
                *live = read(cache, &answer);
                let Some(Live { facts, .. }) = live else { return Err(Error::Outdated) };
                if facts.needs_takeover {
                    return Ok(None);
                }
                let differs = !facts.fingerprint.satisfies(&values);
                if was_edited && request.1 != Some(facts.fingerprint.summary()) {
                    self.report_revert(child);
                }
                self.settle(child, differs.then(|| (request.0, Some(facts.fingerprint.summary()))), None);
                Ok(Some(ChildOutcome::Applied(applied)))
            }
            Err(error) if is_refusal(&error) => {
                let problem = refused(&child.kind, &child.name, &error);
                self.settle(child, Some(request), Some(problem.clone()));
                self.requeue_after(REFUSAL_TTL);
                Ok(Some(ChildOutcome::Failed(State::Stalled(problem))))
            }
            Err(error) => Err(error),
        }
    }

    async fn create(&mut self, child: &Child, key: &Key, mut body: Value) -> Result<Raw, Error> {
        if !self.owner.is_new {
            self.check_owner().await?;
        }
        // The server ignores this resource version on a create, and no existing object has it. So this apply
        // fails if the name is taken, as a create would, but records our fields as applied.
        body["metadata"]["resourceVersion"] = "1".into();
        self.write(&child.kind, key, Write::Apply(&body)).await
    }

    async fn update(
        &mut self,
        child: &Child,
        key: &Key,
        live: &LiveChild,
        body: Value,
    ) -> Result<Raw, Error> {
        if !live.is_controlled_by(self.owner.uid) && !live.is_shared_by(self.owner.uid) {
            self.check_owner().await?;
        }
        let mut guarded = body.clone();
        guarded["metadata"]["uid"] = (*live.uid).into();
        guarded["metadata"]["resourceVersion"] = (*live.version).into();
        match self.write(&child.kind, key, Write::Apply(&guarded)).await {
            // Editing a list item's key, such as a port's number, gives the item to another manager, and our
            // item then conflicts with it. Changing a probe's kind does the same. Only replacing the list
            // fixes that.
            Err(error) if conflicts_with_an_edit(&error, live, &body) => {
                let patch = json!({ "spec": body["spec"] });
                self.write(&child.kind, key, Write::Merge(&live.version, patch))
                    .await
                    .map_err(|second| if second.is_stale() { second } else { error })
            }
            result => result,
        }
    }

    /// Checks that the owner still exists. The garbage collector may have removed or orphaned the child
    /// before the cache of owners saw the deletion.
    pub(super) async fn check_owner(&self) -> Result<(), Error> {
        let owner =
            self.server.get(self.owner.kind, self.owner.key).await?.and_then(|raw| raw.decode::<Value>());
        let lives = owner.is_some_and(|owner| {
            owner["metadata"]["uid"] == self.owner.uid && owner["metadata"]["deletionTimestamp"].is_null()
        });
        if lives { Ok(()) } else { Err(Error::Outdated) }
    }

    async fn fetch(&self, cache: &ChildCache, key: &Key) -> Result<Option<Live>, Error> {
        let known = cache.store.revision(key);
        let raw = self.server.get(&cache.kind, key).await?;
        if raw.is_none() {
            cache.store.forget(key, known);
        }
        Ok(raw.and_then(|raw| read(cache, &raw)))
    }

    /// Says why the existing object with the child's name must not be written.
    fn obstacle(&self, child: &Child, live: &LiveChild) -> Option<State> {
        let what = format!("{} {}", child.kind.name(), child.name);
        if live.deleting {
            return Some(State::Working(
                "WaitingForDeletion",
                format!("an earlier {what} is still being deleted"),
            ));
        }
        let holder = match &live.controlling {
            Controlling::Shared(_) if child.shared => return None,
            Controlling::Shared(_) => "is shared by others".to_owned(),
            Controlling::OurKind { uid, .. } if **uid == *self.owner.uid => return None,

            // Left behind by `kubectl delete --cascade=orphan`.
            Controlling::Nobody if live.marked && live.labelled => return None,
            Controlling::Nobody => "was made by someone else".to_owned(),
            Controlling::OurKind { key, .. } => {
                format!("belongs to the {} {}", self.owner.kind.name(), key.name())
            }
            Controlling::Other(other) => format!("belongs to the {other}"),
        };
        Some(State::Stalled(Problem::new(
            "NameTaken",
            format!("the {what} already exists and {holder}, so it is left alone"),
            match child.shared {
                true => format!(
                    "delete that {}, or turn off what needs it, as its name is fixed",
                    child.kind.name()
                ),
                false => format!(
                    "delete that {}, or give this {} another name",
                    child.kind.name(),
                    self.owner.kind.name()
                ),
            },
        )))
    }

    fn recall(
        &mut self,
        child: &Child,
        request: &(String, Option<u64>),
        applied: Applied,
    ) -> Option<ChildOutcome> {
        let settled = self
            .history
            .settled
            .iter()
            .find(|settled| settled.is_about(child) && settled.request == *request)?;
        let Some((problem, when)) = settled.refusal.clone() else {
            return Some(ChildOutcome::Applied(applied));
        };
        self.requeue_after(REFUSAL_TTL.checked_sub(when.elapsed())?);
        Some(ChildOutcome::Failed(State::Stalled(problem)))
    }

    fn settle(&mut self, child: &Child, request: Option<(String, Option<u64>)>, refusal: Option<Problem>) {
        self.history.settled.retain(|settled| !settled.is_about(child));
        self.history.settled.extend(request.map(|request| SettledRequest {
            kind: child.kind.clone(),
            name: child.name.clone(),
            request,
            refusal: refusal.map(|problem| (problem, Instant::now())),
        }));
    }
}

/// Whether an apply may have been refused for someone else's edit, and not for the plan. Either the server has
/// accepted this plan before, or it complains of two things where there may be only one.
fn conflicts_with_an_edit(error: &Error, live: &LiveChild, body: &Value) -> bool {
    let annotations = &body["metadata"]["annotations"];
    // Only the template counts for a workload, as the rollout that an edit starts can change our other annotations.
    let mark = if annotations[marks::TEMPLATE].is_string() { marks::TEMPLATE } else { marks::APPLIED };
    let was_accepted =
        live.fingerprint.contains(&json!({ "metadata": { "annotations": { mark: annotations[mark] } } }));
    let is_doubled = ["Duplicate value", "may not specify more than 1", "may not be specified when"]
        .iter()
        .any(|words| error.explanation().contains(words));
    error.code() == Some(422) && (was_accepted || is_doubled)
}

pub(super) fn writing(child: &Child) -> String {
    format!("writing the {} {}", child.kind.name(), child.name)
}

fn read(cache: &ChildCache, raw: &Raw) -> Option<Live> {
    Some(Live { facts: cache.record(raw)?, whole: raw.decode() })
}

/// Whether the same request would be refused again.
pub(super) fn is_refusal(error: &Error) -> bool {
    // An apply with an unknown or ill-typed field is answered with a 500.
    matches!(error.code(), Some(400 | 413 | 422))
        || error.explanation().contains("failed to create typed patch object")
}

pub(super) fn refused(kind: &Kind, name: &str, error: &Error) -> Problem {
    let evidence = format!("the API server refused the {} {name}: {}", kind.name(), error.explanation());
    Problem::new("ChildRefused", evidence, "change the part of the spec that gives the field named there")
}

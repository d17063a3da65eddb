use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::digest::to_json;
use crate::key::Kind;
use crate::{Object, TemplateMarks, digest};

/// What should be true of the cluster for one object. It is only data.
///
/// A child that an earlier plan made and this one does not name is deleted.
#[derive(Debug, Default)]
#[must_use]
pub struct Plan {
    pub(crate) children: Vec<Child>,
    pub(crate) kept: Vec<(Kind, String)>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) again_after: Option<Duration>,
}

/// A change to an object that is not a child.
#[derive(Debug)]
pub(crate) struct Effect {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    Edit { resource_version: String, patch: Value },
    Remove { uid: String, grace: Duration },
}

impl Plan {
    /// A plan with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a child. Children are applied in order, and if this one fails, later ones are left as they are.
    pub fn child(mut self, child: Child) -> Self {
        self.children.push(child);
        self
    }

    /// Adds children, or an `Option` of one, whose failure holds no other back.
    pub fn optional(mut self, children: impl IntoIterator<Item = Child>) -> Self {
        self.children.extend(children.into_iter().map(|child| Child { optional: true, ..child }));
        self
    }

    /// Leaves this child as it is, if it exists.
    pub fn keep<K: Object>(mut self, name: &str) -> Self {
        self.kept.push((Kind::of::<K>(), name.to_owned()));
        self
    }

    /// Changes named fields of someone else's object in the same namespace, by a JSON merge patch.
    /// If the object is no longer at `resource_version`, nothing is written and the plan is made again.
    pub fn edit<K: Object>(self, name: &str, resource_version: &str, patch: Value) -> Self {
        self.effect::<K>(name, Action::Edit { resource_version: resource_version.to_owned(), patch })
    }

    /// Deletes an object in the same namespace that is not a child, such as a pod, if it still has this `uid`.
    pub fn remove<K: Object>(self, name: &str, uid: &str, grace: Duration) -> Self {
        self.effect::<K>(name, Action::Remove { uid: uid.to_owned(), grace })
    }

    /// Plans again after this long, even if nothing happens. The soonest request counts.
    pub fn again_after(mut self, delay: impl Into<Option<Duration>>) -> Self {
        self.again_after = self.again_after.into_iter().chain(delay.into()).min();
        self
    }

    fn effect<K: Object>(mut self, name: &str, action: Action) -> Self {
        self.effects.push(Effect { kind: Kind::of::<K>(), name: name.to_owned(), action });
        self
    }
}

/// An object that its owner makes, repairs, and takes with it when it is deleted.
#[derive(Debug)]
#[must_use]
pub struct Child {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) body: Value,
    pub(crate) workload: Option<Workload>,
    pub(crate) optional: bool,
}

impl Child {
    /// Set only the fields that you care about: others' fields are kept. The framework adds the
    /// namespace, the owner reference and its own label and annotations.
    pub fn new<K: Object + Serialize>(object: &K) -> Self {
        let name = object.meta().name.clone().unwrap_or_default();
        Self { kind: Kind::of::<K>(), name, body: to_json(object), workload: None, optional: false }
    }

    /// A child with `spec.template` and `spec.replicas`, such as a Deployment. See [`Workload`].
    pub fn workload<K: Object + Serialize>(object: &K, workload: Workload) -> Self {
        Self { workload: Some(workload), ..Self::new(object) }
    }
}

/// Two rules for a child that runs pods.
///
/// **Its pods restart only when the user changed them.** The live template is kept until the
/// *intent* changes, so a controller with new defaults restarts nothing.
///
/// **Its count has one writer.** If someone scales the child itself, their count stands until the
/// plan's count next changes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Workload {
    pub(crate) intent: String,
    pub(crate) template: Template,
    pub(crate) suspended: bool,
}

/// Which pod template a workload that exists should have.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Template {
    /// The plan's, once the intent has changed.
    #[default]
    Follow,
    /// The same, but a template that another operator wrote is taken to match the present intent.
    Adopt,
    /// The live one, whatever the intent.
    Keep,
    /// The plan's, which is an earlier one that had these marks.
    Restore(TemplateMarks),
}

impl Workload {
    /// `intent` is what the user said about the pods, and none of your defaults. Leave unset fields
    /// out or `null`, so that adding a field to your API changes nobody's intent.
    pub fn new(intent: &impl Serialize) -> Self {
        Self { intent: digest(intent), template: Template::Follow, suspended: false }
    }

    /// Chooses the template.
    pub fn template(self, template: Template) -> Self {
        Self { template, ..self }
    }

    /// While suspended it has no pods, whoever scales it. Afterwards it gets its count back.
    pub fn suspended(self, suspended: bool) -> Self {
        Self { suspended, ..self }
    }
}

//! How the Gateway, the HTTPRoute and the InferencePool stand.

use slipway_api::infernex::Routing;
use slipway_reconcile::{Labels, Outcome, Problem, Reference, State};

use super::{failed, renamed, worst};
use crate::service::component::{OWNER, PD_GROUP};
use crate::service::gather::Seen;
use crate::service::plan::routing::{Link, children};
use crate::service::stack::Stack;
use crate::service::views::Standing;

struct Words {
    kind: &'static str,
    field: &'static str,
    condition: &'static str,
    not_found: &'static str,
    not_accepted: &'static str,
}

fn words(link: Link) -> Words {
    let [kind, field, condition, not_found, not_accepted] = match link {
        Link::Gateway => ["Gateway", "gateway", "Programmed", "GatewayNotFound", "GatewayNotProgrammed"],
        Link::Route => ["HTTPRoute", "httpRoute", "Accepted", "HTTPRouteNotFound", "HTTPRouteNotAccepted"],
        Link::Pool => [
            "InferencePool",
            "inferencePool",
            "Accepted",
            "InferencePoolNotFound",
            "InferencePoolNotAccepted",
        ],
    };
    Words { kind, field, condition, not_found, not_accepted }
}

pub(super) fn state(stack: &Stack, routing: &Routing, seen: &Seen, outcome: &Outcome) -> State {
    let made = children(stack, seen.has_envoy_gateway);
    let states = seen.links.iter().map(|(link, standing)| {
        let (Words { kind, field, not_found, .. }, name) = (words(*link), link.name(stack, routing));
        let refusal = failed(made.iter().filter(|it| it.0 == *link).map(|it| &it.1), outcome);
        match (refusal, standing) {
            (Some(state), _) => renamed(&state, not_found),
            (None, Reference::Found(standing)) => verdict(*link, &name, standing, stack, seen),
            (None, Reference::Unavailable(problem)) => renamed(&State::Stalled(problem.clone()), not_found),
            (None, Reference::Missing) if link.referred(routing).is_none() => {
                State::Working(not_found, format!("there is no {kind} {name} yet"))
            }
            (None, Reference::Missing) => {
                let fix = format!("create it, or correct spec.intelligentGatewayRouting.{field}.ref.name");
                State::Stalled(Problem::new(
                    not_found,
                    format!("the {kind} {name} is not in this namespace"),
                    fix,
                ))
            }
        }
    });
    worst(states).unwrap_or_else(|| {
        State::Fine("GatewayRoutingReady", "the Gateway has accepted the route and the pool".to_owned())
    })
}

fn verdict(link: Link, name: &str, standing: &Standing, stack: &Stack, seen: &Seen) -> State {
    let Words { kind, field, condition, not_accepted, .. } = words(link);
    match standing.verdict(condition) {
        None => {
            let hint = "if this lasts, check that the Gateway's class has a controller, and that it supports InferencePools";
            State::Working(
                not_accepted,
                format!("no gateway controller has answered for the {kind} {name}; {hint}"),
            )
        }
        Some(said) if said.status != "True" => State::Waiting(Problem::new(
            not_accepted,
            format!(
                "the {kind} {name} is not {}: {}: {}",
                condition.to_lowercase(),
                said.reason,
                said.message
            ),
            format!(
                "mend what the message names, in the gateway or in spec.intelligentGatewayRouting.{field}"
            ),
        )),
        Some(_) if link == Link::Pool && is_empty(standing, stack, seen) => State::Working(
            "InferencePoolNoEndpoints",
            format!("the {kind} {name} selects no pod that is ready"),
        ),
        Some(_) => State::Fine("Accepted", String::new()),
    }
}

/// Only this stack's pods are known, so a pool that may take in others is believed.
fn is_empty(pool: &Standing, stack: &Stack, seen: &Seen) -> bool {
    let selector = Labels::new(&pool.selector);
    [OWNER, PD_GROUP].iter().any(|key| selector.get(key) == Some(&stack.name))
        && !seen.pods.iter().any(|pod| pod.facts.is_serving() && selector.selects(&pod.labels))
}

//! Kubernetes' rules for names and labels.

use std::collections::BTreeMap;

use slipway_reconcile::Problem;

use super::quoted;

const LONGEST_LABEL: usize = 63;
const LONGEST_PREFIX: usize = 253;

/// The schema refuses such names, but the earlier operator's did not.
pub(super) fn check_name(name: &str) -> Result<(), Problem> {
    if name.len() <= LONGEST_LABEL && is_dns_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase())
    {
        return Ok(());
    }
    Err(Problem::new(
        "InvalidName",
        format!("metadata.name {} cannot be a Service's name", quoted(name)),
        "create it again with a name that starts with a letter and has at most 63 lower-case letters, digits and dashes",
    ))
}

pub(super) fn check_room_for_a_router(name: &str) -> Result<(), Problem> {
    let most = LONGEST_LABEL - crate::names::engines("").len();
    let evidence =
        format!("spec.router needs a Service {}, and that name is too long", crate::names::engines(name));
    (name.len() <= most).then_some(()).ok_or_else(|| {
        Problem::new(
            "InvalidName",
            evidence,
            format!("use a name of at most {most} characters, or remove spec.router"),
        )
    })
}

pub(super) fn check(field: &str, labels: &BTreeMap<String, String>) -> Result<(), Problem> {
    let rule = "at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit";
    for (key, value) in labels {
        let (prefix, name) =
            key.split_once('/').map_or((None, key.as_str()), |(prefix, name)| (Some(prefix), name));
        if !is_label_text(name)
            || prefix
                .is_some_and(|prefix| prefix.len() > LONGEST_PREFIX || !prefix.split('.').all(is_dns_label))
        {
            let fix = format!("use {rule}, after an optional prefix such as example.com/");
            return Err(Problem::new(
                "InvalidLabel",
                format!("{field} has the key {}, which Kubernetes refuses", quoted(key)),
                fix,
            ));
        }
        if !value.is_empty() && !is_label_text(value) {
            return Err(Problem::new(
                "InvalidLabel",
                format!("{field}[{key}] is {}, which Kubernetes refuses", quoted(value)),
                format!("use {rule}"),
            ));
        }
    }
    Ok(())
}

fn is_label_text(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= LONGEST_LABEL
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

fn is_dns_label(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || c == '-')
}

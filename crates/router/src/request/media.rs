//! vLLM fetches the images, audio and video that a request names, from inside the cluster.

use std::collections::HashMap;
use std::sync::LazyLock;

use http::Uri;
use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::Fields;
use crate::refusal::Refusal;

/// Schemas and labels, where such names are only words.
const NEVER_FETCHED: [&str; 8] = [
    "tools",
    "functions",
    "response_format",
    "structured_outputs",
    "guided_json",
    "text",
    "output_config",
    "metadata",
];
/// Far deeper than any content part. Each level reads its text again, so this bounds the work.
const DEEPEST: usize = 16;

/// Every field that holds a URL ends so, unless it is spelt with escapes.
static SIGNS: LazyLock<[Finder<'static>; 3]> =
    LazyLock::new(|| ["url\"", "\\u007", "\\u006"].map(Finder::new));

fn may_hold_a_url(json: &[u8]) -> bool {
    SIGNS.iter().any(|sign| sign.find(json).is_some())
}

pub(super) fn check(body: &[u8], fields: &Fields<'_>, hosts: &[String]) -> Result<(), Refusal> {
    let mut prompts = fields.all().filter(|(name, _)| !NEVER_FETCHED.contains(name));
    if !may_hold_a_url(body) || prompts.all(|(name, value)| is_safe(name, value, hosts, 0) == Some(true)) {
        return Ok(());
    }
    Err(Refusal::invalid(
        "remote_media",
        "the request names media for the engine to fetch; send it as a data: URL, or allow its host with the router's --media-host",
    ))
}

/// `None` for what cannot be read, which an engine might read all the same.
fn is_safe(name: &str, json: &str, hosts: &[String], depth: usize) -> Option<bool> {
    match json.as_bytes().first()? {
        b'"' if name.ends_with("_url") => {
            Some(is_allowed(&serde_json::from_str::<String>(json).ok()?, hosts))
        }
        b'[' | b'{' if !may_hold_a_url(json.as_bytes()) => Some(true),
        b'[' | b'{' if depth == DEEPEST => None,
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            Some(items.iter().all(|item| is_safe(name, item.get(), hosts, depth + 1) == Some(true)))
        }
        b'{' => {
            let fields: HashMap<String, &RawValue> = serde_json::from_str(json).ok()?;
            let is_a_tool_call = fields.get("type").is_some_and(|it| it.get() == "\"tool_use\"");
            let mut fetched = fields.iter().filter(|(inner, _)| !(is_a_tool_call && *inner == "input"));
            Some(fetched.all(|(inner, value)| {
                let is_the_address = inner == "url" && (name.ends_with("_url") || name == "source");
                is_safe(if is_the_address { "media_url" } else { inner }, value.get(), hosts, depth + 1)
                    == Some(true)
            }))
        }
        _ => Some(true),
    }
}

fn is_allowed(url: &str, hosts: &[String]) -> bool {
    let is_listed = |url: Uri| {
        // Parsers disagree on where the host is when there is a user name.
        let host = url.authority().filter(|it| !it.as_str().contains('@')).map(|it| it.host());
        matches!(url.scheme_str(), Some("http" | "https"))
            && hosts.iter().any(|allowed| host.is_some_and(|host| host.eq_ignore_ascii_case(allowed)))
    };
    url.is_empty()
        || url.starts_with("data:")
        || hosts.iter().any(|allowed| allowed == "*")
        || url.parse().is_ok_and(is_listed)
}

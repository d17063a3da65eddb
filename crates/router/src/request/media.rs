//! vLLM fetches the images, audio and video that a request names, from inside the cluster.

use std::fmt;
use std::sync::LazyLock;

use http::Uri;
use memchr::memmem::Finder;
use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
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
            let all = All(|item: &str| is_safe(name, item, hosts, depth + 1) == Some(true));
            serde_json::Deserializer::from_str(json).deserialize_seq(all).ok()
        }
        b'{' => {
            let fields = Fields::parse(json.as_bytes()).ok()?;
            let is_a_tool_call = fields.get("type") == Some("\"tool_use\"");
            let mut fetched = fields.all().filter(|(inner, _)| !(is_a_tool_call && *inner == "input"));
            Some(fetched.all(|(inner, value)| {
                let is_the_address = inner == "url" && (name.ends_with("_url") || name == "source");
                is_safe(if is_the_address { "media_url" } else { inner }, value, hosts, depth + 1)
                    == Some(true)
            }))
        }
        _ => Some(true),
    }
}

/// Tests an array's items as they are read, since a list of them would be many times its text.
struct All<F>(F);

impl<'de, F: Fn(&str) -> bool> Visitor<'de> for All<F> {
    type Value = bool;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        let mut holds = true;
        while let Some(item) = items.next_element::<&RawValue>()? {
            holds = holds && self.0(item.get());
        }
        Ok(holds)
    }
}

fn is_allowed(url: &str, hosts: &[String]) -> bool {
    let is_listed = |url: Uri| hosts.iter().flat_map(|host| host.parse()).any(|host| is_on(&url, &host));
    url.is_empty()
        || url.starts_with("data:")
        || hosts.iter().any(|allowed| allowed == "*")
        || url.parse().is_ok_and(is_listed)
}

/// A scheme or a port that `host` gives must be the URL's too.
fn is_on(url: &Uri, host: &Uri) -> bool {
    let usual_port = match url.scheme_str() {
        Some("http") => 80,
        Some("https") => 443,
        _ => return false,
    };
    // Parsers disagree on where the host is when there is a user name.
    let named = url.authority().filter(|it| !it.as_str().contains('@')).map(|it| it.host());
    named.zip(host.host()).is_some_and(|(named, host)| named.eq_ignore_ascii_case(host))
        && host.scheme().is_none_or(|scheme| url.scheme() == Some(scheme))
        && host.port_u16().is_none_or(|port| port == url.port_u16().unwrap_or(usual_port))
        && matches!(host.path(), "" | "/")
}

//! What a client asks for: its route, and the few things in its body that decide where it goes.

mod buffer;
mod json;
mod media;
mod route;

pub(crate) use buffer::{Budget, Buffer};
pub(crate) use json::{Fields, KV_TRANSFER};
pub(crate) use route::Route;

use bytes::Bytes;
use http::HeaderName;
use memchr::memmem;

use crate::flags::Flags;
use crate::pool::{Policy, Prefix};
use crate::refusal::Refusal;

pub(crate) const PREFILL_HEADER: HeaderName = HeaderName::from_static("x-openfuyao-prefill-pod-address-port");
pub(crate) const DECODE_HEADER: HeaderName = HeaderName::from_static("x-openfuyao-decode-pod-address-port");
pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// llm-d's sidecars connect to whatever these name.
pub(crate) const SIDECAR_HEADERS: [&str; 5] = [
    "x-prefiller-host-port",
    "x-prefiller-url",
    "x-encoder-hosts-ports",
    "x-kv-host-port",
    "x-data-parallel-host-port",
];

#[derive(Default)]
pub(crate) struct Ask {
    pub model: Option<String>,
    pub prefix: Prefix,
    /// It goes on from a response that only one engine has.
    pub is_tied: bool,
    /// Without what a client may not say.
    pub body: Bytes,
}

impl Ask {
    pub(crate) fn read(
        route: Route,
        query: Option<&str>,
        body: Bytes,
        flags: &Flags,
    ) -> Result<Self, Refusal> {
        match route {
            Route::Completion | Route::Generation | Route::OtherJson => Self::of_json(route, body, flags),
            Route::Audio => Ok(Self { model: form_model(&body), body, ..Self::default() }),
            Route::Realtime => {
                let mut pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
                Ok(Self {
                    model: pairs.find(|(name, _)| name == "model").map(|(_, model)| model.into_owned()),
                    ..Self::default()
                })
            }
            _ => Ok(Self { is_tied: route == Route::StoredResponse, ..Self::default() }),
        }
    }

    fn of_json(route: Route, body: Bytes, flags: &Flags) -> Result<Self, Refusal> {
        let fields = Fields::parse(&body)?;
        media::check(&body, &fields, &flags.media_host)?;
        let model = fields.model()?;
        let prompt = ["messages", "prompt", "input"]
            .into_iter()
            .find_map(|name| fields.get(name))
            .filter(|_| route != Route::OtherJson);
        let prefix = prompt.map_or_else(Prefix::default, |prompt| {
            // In the order in which an engine caches them.
            let [tools, system, instructions] =
                ["tools", "system", "instructions"].map(|name| fields.get(name).unwrap_or_default());
            let parts = [tools, system, instructions, prompt];
            match flags.policy {
                Policy::Prefix => Prefix::of(["model", "cache_salt"].map(|name| fields.get(name)), &parts),
                _ => Prefix::unread(parts.iter().map(|part| part.len()).sum()),
            }
        });
        let is_tied = fields.get("previous_response_id").is_some();
        let cleaned = fields.has_forbidden().then(|| fields.rewritten(&[]));
        Ok(Self { model, prefix, is_tied, body: cleaned.unwrap_or(body) })
    }
}

/// Some KV connectors read their peer's address out of a request's id.
pub(crate) fn names_a_peer(request_id: &[u8]) -> bool {
    memmem::find(request_id, b"_addr_").is_some()
}

/// The `model` part of a multipart form. If none is found, any engine will do.
fn form_model(body: &[u8]) -> Option<String> {
    const LONGEST: usize = 1024;
    let part = &body[memmem::find(body, b"; name=\"model\"\r\n")?..];
    let part = &part[..part.len().min(LONGEST)];
    let value = &part[memmem::find(part, b"\r\n\r\n")? + 4..];
    String::from_utf8(value[..memmem::find(value, b"\r\n--")?].to_vec())
        .ok()
        .filter(|model| !model.is_empty())
}

#[cfg(test)]
mod tests;

//! The routes that are passed on. vLLM also serves some that unload it or load code, so this is an allow-list.

use http::{Method, StatusCode};

use crate::refusal::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Its prefill can be handed to another engine.
    Completion,
    Generation,
    OtherJson,
    Audio,
    Realtime,
    /// Only the engine that made it knows it.
    StoredResponse,
    Models,
    Health,
    Metrics,
    AnyEngine,
}

impl Route {
    pub(crate) fn of(method: &Method, path: &str) -> Result<Self, Refusal> {
        let (route, wanted) = match path {
            "/v1/chat/completions" | "/v1/completions" => (Self::Completion, Method::POST),
            "/v1/responses" | "/v1/messages" => (Self::Generation, Method::POST),
            "/v1/chat/completions/batch"
            | "/v1/messages/count_tokens"
            | "/v1/embeddings"
            | "/v1/score"
            | "/v1/rerank"
            | "/score"
            | "/rerank"
            | "/pooling"
            | "/classify"
            | "/tokenize"
            | "/detokenize" => (Self::OtherJson, Method::POST),
            "/v1/audio/transcriptions" | "/v1/audio/translations" => (Self::Audio, Method::POST),
            "/v1/realtime" => (Self::Realtime, Method::GET),
            "/v1/models" => (Self::Models, Method::GET),
            "/health" => (Self::Health, Method::GET),
            "/metrics" => (Self::Metrics, Method::GET),
            "/version" | "/load" => (Self::AnyEngine, Method::GET),
            _ => stored_response(path).ok_or_else(|| {
                Refusal::new(
                    StatusCode::NOT_FOUND,
                    "unknown_route",
                    "the router does not pass this path on; OpenAI's routes start with /v1",
                )
            })?,
        };
        match *method {
            _ if *method == wanted => Ok(route),
            // A browser's question before a request from another origin.
            Method::OPTIONS => Ok(Self::AnyEngine),
            _ => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong_method",
                format!("this path takes {wanted}"),
            )),
        }
    }

    pub(crate) fn generates(self) -> bool {
        matches!(self, Self::Completion | Self::Generation)
    }

    /// Whether it is worth holding, and so waking a model for. A probe or a scrape is not.
    pub(crate) fn is_work(self) -> bool {
        matches!(self, Self::Completion | Self::Generation | Self::OtherJson | Self::Audio | Self::Realtime)
    }
}

fn stored_response(path: &str) -> Option<(Route, Method)> {
    let rest = path.strip_prefix("/v1/responses/")?;
    let (id, method) = rest.strip_suffix("/cancel").map_or((rest, Method::GET), |id| (id, Method::POST));
    let is_an_id =
        !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    is_an_id.then_some((Route::StoredResponse, method))
}

//! The HTTP that both ends share.

use std::convert::Infallible;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream};

pub(crate) const MODEL: &str = "simulated";
pub(crate) const COMPLETION: &str = r#"{"id":"cmpl-1","object":"text_completion","model":"simulated","choices":[{"index":0,"text":"A slipway is a ramp down which ships are launched.","finish_reason":"stop"}],"usage":{"prompt_tokens":50,"completion_tokens":12,"total_tokens":62}}"#;
const MODELS: &str = r#"{"object":"list","data":[{"id":"simulated","object":"model"}]}"#;

pub(crate) type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(crate) fn whole(json: &'static str) -> Answer {
    typed("application/json", Full::from(json).boxed_unsync())
}

pub(crate) fn typed(content_type: &'static str, body: UnsyncBoxBody<Bytes, Infallible>) -> Answer {
    let mut answer = Response::new(body);
    answer.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    answer
}

/// `complete` gets each completion's body. Any GET lists the model, which also serves as a health check.
pub(crate) fn serve<F: Future<Output = Answer> + Send>(
    address: SocketAddr,
    complete: impl Fn(Bytes) -> F + Clone + Send + Sync + 'static,
) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let listener = socket.listen(4096)?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (complete, _) = (complete.clone(), socket.set_nodelay(true));
            let service = hyper::service::service_fn(move |request: Request<Incoming>| {
                let complete = complete.clone();
                async move {
                    let (head, body) = request.into_parts();
                    let body = body.collect().await?.to_bytes();
                    Ok::<_, hyper::Error>(match head.uri.path() {
                        _ if head.method == Method::GET => whole(MODELS),
                        "/v1/completions/render" => rendered(&body),
                        _ => complete(body).await,
                    })
                }
            });
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service),
            );
        }
    });
    Ok(())
}

/// vllm-router has an engine turn each prompt into tokens, before it chooses one. Here a token is four bytes.
fn rendered(body: &[u8]) -> Answer {
    const VOCABULARY: u32 = 128_021;
    let request: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let (pieces, _) = request["prompt"].as_str().unwrap_or("none").as_bytes().as_chunks();
    let tokens = Vec::from_iter(pieces.iter().map(|piece| u32::from_le_bytes(*piece) % VOCABULARY));
    let tokens = serde_json::to_string(&tokens).unwrap_or_default();
    let answer =
        format!(r#"[{{"request_id":"1","token_ids":{tokens},"sampling_params":{{}},"model":"{MODEL}"}}]"#);
    typed("application/json", Full::from(answer).boxed_unsync())
}

pub(crate) struct Client(SendRequest<Full<Bytes>>);

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Reads the answer to its end, and fails unless that is a whole one.
    pub(crate) async fn complete(&mut self, body: Bytes) -> Result<()> {
        let request = Request::post("/v1/completions")
            .header(header::HOST, "bench")
            .header(header::CONTENT_TYPE, "application/json");
        self.0.ready().await?;
        let response = self.0.send_request(request.body(Full::new(body))?).await?;
        ensure!(response.status() == 200, "the answer is {}", response.status());
        let answer = response.into_body().collect().await?.to_bytes();
        ensure!(
            answer.ends_with(b"}") || answer.trim_ascii_end().ends_with(b"[DONE]"),
            "the answer is cut short"
        );
        Ok(())
    }
}

/// Prose with a line break now and then, so that JSON has escapes to read. It starts with its number.
pub(crate) fn text(number: u64, bytes: usize) -> String {
    const WORDS: [&str; 16] = [
        "the", "ship", "slides", "down", "a", "greased", "ramp", "into", "cold", "water", "while", "yard",
        "hands", "cheer", "and", "wave",
    ];
    let (mut text, mut state) = (format!("{number:010}"), number);
    while text.len() < bytes {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        text.push(if (state >> 32) % 40 == 0 { '\n' } else { ' ' });
        text += WORDS[(state >> 60) as usize];
    }
    text.truncate(bytes);
    text
}

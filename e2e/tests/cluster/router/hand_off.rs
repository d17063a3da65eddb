//! Prefill on one engine, and decode on another.

use super::*;

fn prefill() -> Engine {
    Engine::new(|seen, socket| match seen.body["user"].as_str() {
        Some("error") => reply(socket, 500, "{}"),
        Some("death") => Ok(()),
        _ => reply(socket, 200, r#"{"kv_transfer_params":{"remote_block_ids":[1,2]}}"#),
    })
}

fn long() -> Value {
    ask(&"A long prompt. ".repeat(100))
}

#[test]
fn prefill_computes_one_token_and_decode_is_told_where_the_cache_is() {
    let (prefill, decode) = (prefill(), Engine::named("decoded"));
    let router = Router::before(&[&decode], &format!("--prefill-backend={}", prefill.address));
    let with = |fields: Value| {
        long()
            .as_object()
            .unwrap()
            .clone()
            .into_iter()
            .chain(fields.as_object().unwrap().clone())
            .collect::<Value>()
    };
    let mut sent = with(
        json!({ "stream": true, "stream_options": {}, "max_completion_tokens": 9, "kv_transfer_params": { "remote_host": "elsewhere" } }),
    );
    assert_eq!(router.post(&sent).1, "decoded");

    let [first, second] = [&prefill, &decode].map(|engine| engine.seen().remove(0));
    let parameters = json!({ "do_remote_decode": true, "do_remote_prefill": false });
    assert_eq!(
        first.body,
        with(
            json!({ "stream": false, "max_tokens": 1, "max_completion_tokens": 1, "kv_transfer_params": parameters })
        )
    );
    sent["kv_transfer_params"] = json!({ "remote_block_ids": [1, 2] });
    assert_eq!(second.body, sent);
    let [one, other] = [&first, &second]
        .map(|seen| seen.head.lines().find(|line| line.starts_with("x-request-id")).unwrap());
    assert_eq!(one, other);

    router.post(&ask("Hello"));
    assert!(prefill.seen().is_empty(), "a short prompt goes straight to decode");
}

#[test]
fn a_failed_prefill_leaves_the_prompt_to_decode() {
    let (prefill, decode) = (prefill(), Engine::named("decoded"));
    let router = Router::before(&[&decode], &format!("--prefill-backend={}", prefill.address));
    for failure in ["error", "death"] {
        let mut sent = long();
        sent["user"] = failure.into();
        assert_eq!((router.post(&sent).1.as_str(), decode.seen().remove(0).body), ("decoded", sent));
    }
    assert_eq!(router.metric("failed_prefills_total"), 2.0);
}

#[test]
fn a_pickers_headers_choose_among_our_engines_only() {
    let (prefills, decodes) = ([prefill(), prefill()], ["one", "two"].map(Engine::named));
    let router = Router::before(
        &decodes.each_ref(),
        &format!("--prefill-backend={} --prefill-backend={}", prefills[0].address, prefills[1].address),
    );
    let pin =
        |role: &str, engine: &Engine| format!("x-openfuyao-{role}-pod-address-port: {}", engine.address);
    let send = |headers: &[&str]| rest(router.send(&format!("POST {CHAT}"), headers, &long().to_string()));
    let prefilled = || prefills.each_ref().map(|engine| engine.seen().len());

    assert!(send(&[&pin("decode", &decodes[1]), &pin("prefill", &prefills[1])]).ends_with("two"));
    assert_eq!(prefilled(), [0, 1]);
    assert!(send(&[&pin("decode", &decodes[0])]).ends_with("one"));
    assert_refused(
        &send(&[&pin("decode", &decodes[0]), &pin("prefill", &decodes[1])]),
        503,
        "unknown_endpoint",
    );
    assert_eq!(prefilled(), [0, 0]);
    assert!(send(&[&pin("prefill", &decodes[1])]).starts_with("HTTP/1.1 200"), "prefill alone is ignored");
}

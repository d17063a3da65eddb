//! `slipway chat`, through the API server and the simulated node's port forwarding.

use std::time::Duration;

use serde_json::{Value, json};
use slipway_e2e::http::Endpoint;
use slipway_e2e::tls::Identity;
use slipway_e2e::wait_for;

use crate::tenant::{NAME, SERVICES, Tenant, env};

fn secret(tenant: &Tenant, name: &str, values: Value) {
    tenant.create("secrets", json!({ "metadata": { "name": name }, "stringData": values }));
}

fn chat(tenant: &Tenant, line: &str, input: &str) -> Result<String, String> {
    tenant.slipway(&format!("chat -n {} {line}", tenant.namespace), input)
}

#[test]
fn a_service_answers_with_its_own_key_and_each_failure_says_what_to_do() {
    let tenant = Tenant::new();
    secret(&tenant, "engine", json!({ "key": "the-engines-own" }));
    tenant.create(SERVICES, tenant.manifest("asleep", json!({ "suspend": true })));
    tenant.create(SERVICES, tenant.manifest("at-zero", json!({ "replicas": 0 })));
    tenant.create(SERVICES, tenant.manifest("unplaced", json!({ "nodeSelector": { "no": "node" } })));
    let key = json!({ "name": "engine", "key": "key" });
    tenant.serve(json!({ "image": "simulator", "port": 9000, "apiKeySecretRef": key, "env": env(&[("SIM_TOKEN_MS", "1")]) }));

    let mut expected = String::new();
    let request = json!({ "model": "chat", "messages": [{ "role": "user", "content": "Hello there" }], "max_tokens": 5, "temperature": 0 });
    let engine = Endpoint { api_key: Some("the-engines-own".to_owned()), ..tenant.engine() };
    engine.chat(&request, Duration::from_secs(120), |text| expected.push_str(text)).unwrap();
    for (line, input) in
        [("model --max-tokens 5 Hello there", ""), ("vllm/model --max-tokens 5", "Hello there")]
    {
        let answer = chat(&tenant, line, input).unwrap();
        assert!(
            answer.ends_with('\n')
                && answer.split_whitespace().count() == expected.split_whitespace().count(),
            "{answer:?}, {expected:?}"
        );
    }

    for (line, words) in [
        ("model --api-key wrong Hi", "401 Unauthorized: Unauthorized; set SLIPWAY_API_KEY"),
        (
            "model --model other Hi",
            "404 Not Found: The model does not exist; choose a model with --model: chat",
        ),
        ("model", "the message is empty"),
        ("asleep Hi", "vllmservice/asleep is suspended; remove spec.suspend"),
        ("at-zero Hi", "vllmservice/at-zero has 0 replicas, and no router to wake it"),
        ("unplaced Hi", "no pod of vllmservice/unplaced is ready; run slipway why vllmservice/unplaced"),
        ("absent Hi", "there is no service or gateway absent"),
        ("tidal/model Hi", "write NAME, or vllmservice/NAME"),
    ] {
        let error = chat(&tenant, line, "").unwrap_err();
        assert!(error.contains(words), "{line}: {error}");
    }
    tenant.delete(SERVICES, NAME);
}

#[test]
fn a_gateway_answers_over_tls_to_a_tenants_key() {
    let tenant = Tenant::new();
    let identity = Identity::for_names(["llm.example.com".to_owned()]).unwrap();
    secret(
        &tenant,
        "tls",
        json!({ "tls.crt": identity.certificate.pem(), "tls.key": identity.key.serialize_pem() }),
    );
    let key = tenant.slipway(&format!("key search --apply -n {}", tenant.namespace), "").unwrap();
    tenant.declare(json!({ "image": "simulator" }));
    let models =
        ["first", "second"].map(|name| json!({ "name": name, "backends": [{ "vllmService": NAME }] }));
    let tenants = json!([{ "name": "search", "keysSecretRef": { "name": "search-keys" } }]);
    let spec = json!({ "replicas": 1, "models": models, "tenants": tenants, "tls": { "secretName": "tls" } });
    tenant.add("modelgateways", "ModelGateway", "llm".into(), spec);

    let ask = || chat(&tenant, &format!("llm --api-key {} -m second --max-tokens 3 Hi", key.trim()), "");
    assert!(!wait_for("an answer", || ask().map_err(anyhow::Error::msg)).unwrap().trim().is_empty());
    for rest in ["Hi", "--model third Hi"] {
        let error = chat(&tenant, &format!("llm --api-key {} {rest}", key.trim()), "").unwrap_err();
        assert!(error.contains("choose a model with --model: first, second"), "{error}");
    }
    assert!(chat(&tenant, "llm Hi", "").unwrap_err().contains("a tenant's key"));
    tenant.delete("modelgateways", "llm");
    tenant.delete(SERVICES, NAME);
}

//! A gateway's own objects: what is refused, what changes in place, and what it costs at rest.

use slipway_e2e::http::metric;
use slipway_e2e::tls::{self, Identity};
use slipway_e2e::{runtime, workspace};

use super::*;

#[test]
fn the_api_server_refuses_what_could_not_work_and_what_would_open_the_door() {
    let team = Team::new();
    let apply = |spec: Value| {
        let gateway = json!({ "apiVersion": "aiinfra.example.com/v1alpha1", "kind": "ModelGateway", "metadata": { "name": LLM, "namespace": team.namespace }, "spec": spec });
        team.lab.apply(&gateway.to_string()).map_err(|error| error.to_string())
    };
    let backend = |backend: Value| json!({ "models": [{ "name": "chat", "backends": [backend] }] });
    for (spec, words) in [
        (backend(json!({ "weight": 1 })), "exactly one of"),
        (backend(json!({ "vllmService": "a", "urls": ["http://a.example"] })), "exactly one of"),
        (backend(json!({ "urls": ["http://a.example"], "namespace": "a" })), "namespace is for a service"),
        (backend(json!({ "urls": ["https://user:secret@a.example"] })), "urls[0]"),
        (backend(json!({ "vllmService": "a", "api": "OpenAI" })), "are for urls"),
        (json!({ "tenants": [tenant("a"), tenant("a")] }), "Duplicate"),
        (json!({ "tls": { "secretName": "a" }, "gatewayRef": crate::routes::gateway_ref() }), "not both"),
        (
            json!({ "store": { "urlSecretRef": { "name": "a", "key": "b" }, "size": "1Gi" } }),
            "no Valkey is run",
        ),
        (json!({ "router": { "replicas": 2 } }), "unknown field"),
    ] {
        let error = apply(spec).unwrap_err();
        assert!(error.contains(words), "{error}");
    }

    let mut rich = tenant("a");
    rich["limits"] = json!({ "tokensPerMonth": 90_000_000_000_u64 });
    apply(json!({ "replicas": 0, "tenants": [rich] })).unwrap();
    // This is what `tenants:` with nothing under it gives.
    assert!(apply(json!({ "replicas": 0, "tenants": null })).unwrap_err().contains("allowAnonymous"));
    apply(json!({ "replicas": 0, "allowAnonymous": true })).unwrap();
    team.gateway_says("ScaledToZero", &[]);
}

#[test]
fn edits_apply_in_place_and_a_bad_one_changes_nothing() {
    let team = Team::new();
    team.simulate(NAME, json!({}));
    team.gateway(json!({ "models": chat(), "replicas": 2 }));
    team.expect("Serving");
    let status = team.until_serving();
    assert_eq!(status["url"], format!("http://llm.{}.svc:8000", team.namespace));
    assert!(text(&condition(&status, "StoreReady")["message"]).contains("2 times its limits"));
    let routers = uids(&team.behind(LLM));

    team.without_a_cut("", || {
        let mut models = chat();
        models[0]["aliases"] = json!(["default"]);
        team.edit_gateway(json!({ "models": models }));
        team.until_serving();
        assert_eq!(team.status_of("", "default"), 200);

        models[0]["fallback"] = "typo".into();
        team.edit_gateway(json!({ "models": models }));
        let status = team.gateway_says("InvalidSpec", &["spec.models[0].fallback", "typo"]);
        assert_eq!(
            (&condition(&status, "Available")["status"], team.status_of("", "default")),
            (&json!("True"), 200)
        );
        assert!(team.slipway(&format!("why mgw/llm -n {}", team.namespace), "").unwrap().contains("✗ spec"));
    });
    team.edit_gateway(json!({ "models": chat() }));
    team.until_serving();
    assert_eq!((team.status_of("", "default"), uids(&team.behind(LLM))), (404, routers));
}

#[test]
fn the_controller_starts_without_the_crds_and_an_unused_or_resting_gateway_costs_no_request() {
    let lab = lab(Options::default());
    let crds = ["modelgateways.aiinfra.example.com", "infernexservices.infernex.infernex.io"];
    lab.kubectl(&["delete", "crd", crds[0], crds[1]], "").unwrap();
    let controller = operator(&lab).start().unwrap();
    let team = Team(Tenant::within(&lab).with_node("0"));
    team.serve(json!({ "image": "simulator" }));
    let is_for_gateways =
        |resource: &str| ["configmaps", "networkpolicies", "infernexservices"].contains(&resource);
    assert!(!lab.requests().unwrap().iter().any(|it| is_for_gateways(&it.resource) && it.verb != "get"));

    lab.install_crds(&[workspace::root().join("deploy/crds/aiinfra.example.com_modelgateways.yaml")])
        .unwrap();
    let mut models = chat();
    models[0]["backends"] = json!([{ "vllmService": NAME }, { "inferNexService": "stack" }]);
    team.gateway(json!({ "models": models, "tenants": [tenant("absent")], "networkPolicy": {} }));
    team.gateway_says("BackendUnavailable", &["has no InferNexService kind"]);
    team.expect_in(GATEWAYS, LLM, "TenantsReady", "KeysMissing");
    team.expect_in(GATEWAYS, LLM, "RouterReady", "RouterAvailable");

    let passes = || {
        metric(
            &controller.admin.get("/metrics").unwrap(),
            r#"slipway_reconciles_total{controller="modelgateway-controller""#,
        )
    };
    let writes =
        || lab.requests().unwrap().iter().filter(|it| it.is_write() && it.resource != "leases").count();
    let two_more_passes = || {
        let enough = passes() + 2.0;
        wait_for("the routers to be asked again", || (passes() >= enough).then_some(()).context("not yet"))
            .unwrap();
    };
    two_more_passes();
    let before = writes();
    two_more_passes();
    assert_eq!(writes(), before);
}

#[test]
fn a_certificate_may_come_late_is_renewed_in_place_and_a_bad_one_is_named() {
    let team = Team::new();
    team.simulate(NAME, json!({}));
    team.gateway(json!({ "models": chat(), "tls": { "secretName": "llm-tls" } }));
    team.gateway_says("CertificateInvalid", &["llm-tls"]);
    let serves = |identity: &Identity| {
        let attempt = || {
            let address = team.client("").address;
            let (status, answer) = runtime().block_on(async {
                let stream = tls::connect(address, "llm.example", &identity.authority_pem).await?;
                tls::post(stream, CHAT, "content-type: application/json", &ask("chat", 2).to_string()).await
            })?;
            ensure!(status == 200, "{answer}");
            Ok(())
        };
        wait_for("an answer over TLS", attempt).unwrap();
    };
    let [first, second] = [(); 2].map(|()| Identity::for_names(["llm.example".to_owned()]).unwrap());
    let store = |certificate: &Identity, key: &Identity| {
        team.secret(
            "llm-tls",
            json!({ "tls.crt": certificate.certificate.pem(), "tls.key": key.key.serialize_pem() }),
        );
    };
    store(&first, &first);
    assert_eq!(team.until_serving()["url"], format!("https://llm.{}.svc:443", team.namespace));
    let routers = uids(&team.behind(LLM));
    store(&second, &first);
    team.gateway_says("CertificateInvalid", &["llm-tls"]);
    serves(&first);
    store(&second, &second);
    serves(&second);
    assert_eq!(uids(&team.behind(LLM)), routers);
}

#[test]
fn the_examples_are_accepted_by_the_cluster_the_controller_and_the_cli() {
    let mut examples = crate::docs::examples();
    examples.retain(|(_, block)| crate::docs::is_about_gateways(block));
    assert!(["gateway.md", "gateway.yaml"].iter().all(|page| examples.iter().any(|(name, _)| name == page)));
    let team = Team::new();
    let mut examples = examples.into_iter().peekable();
    while let Some((page, block)) = examples.next() {
        // No router runs, as the examples name servers elsewhere.
        let mut gateway: Value = serde_saphyr::from_str(&block).unwrap();
        (gateway["metadata"], gateway["spec"]["replicas"]) =
            (json!({ "name": LLM, "namespace": team.namespace }), 0.into());
        team.lab.apply(&gateway.to_string()).unwrap_or_else(|error| panic!("{page}: {error}"));
        team.slipway("render -f -", &block).unwrap_or_else(|error| panic!("{page}: {error}"));
        let is_current = |it: &Value| {
            it["status"]["url"].is_string()
                && it["status"]["observedGeneration"] == it["metadata"]["generation"]
        };
        let status = team.until(GATEWAYS, LLM, is_current)["status"].take();
        assert!(!status.to_string().contains("refused the"), "{page}: {status}");
        // A reader applies each example of a page over the one before.
        if examples.peek().is_none_or(|(next, _)| *next != page) {
            team.delete(GATEWAYS, LLM);
            team.until_gone("deployments", ROUTERS);
        }
    }
}

//! The webhooks, called by the real API server.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use slipway_e2e::tls::Identity;
use slipway_e2e::{unused_address, workspace};

use super::kserve::SOURCES;
use super::*;

const STOP: &str = "serving.kserve.io/stop";

/// The generated configurations, with a URL for their Service, which the lab does not route.
fn configure(lab: &Lab, address: SocketAddr, authority: Option<&str>) {
    let file =
        std::fs::read_to_string(workspace::root().join("deploy/manifests/infernex-controller.yaml")).unwrap();
    for mut configuration in serde_saphyr::from_multiple::<Value>(&file)
        .unwrap()
        .into_iter()
        .filter(|it| it["webhooks"].is_array())
    {
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            let url = format!("https://{address}{}", text(&webhook["clientConfig"]["service"]["path"]));
            webhook["clientConfig"] =
                json!({ "url": url, "caBundle": authority.map(|pem| BASE64_STANDARD.encode(pem)) });
        }
        lab.apply(&configuration.to_string()).unwrap();
    }
}

impl Tenant {
    /// What the API server says against it, if anything.
    fn objection(&self, kind: &str, spec: Value) -> String {
        let object = json!({ "apiVersion": "infernex.infernex.io/v1alpha1", "kind": kind, "metadata": { "name": "tried" }, "spec": spec });
        let tried = self
            .lab
            .kubectl(&["create", "-n", &self.namespace, "--dry-run=server", "-f", "-"], &object.to_string());
        tried.err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[track_caller]
    fn until_the_webhook(&self, is_heard: bool) {
        wait_for("the webhook", || {
            let objection = self.objection("InferNexService", json!({}));
            ensure!(
                if is_heard { objection.contains("has no container") } else { objection.is_empty() },
                "the answer is {objection:?}"
            );
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn with_certificates_from_a_folder_they_accept_refuse_mutate_rotate_and_fail_open() {
    let (lab, address) = (full_lab(), unused_address().unwrap());
    let (tenant, folder) = (Tenant::within(&lab), lab.folder().join("certificates"));
    let issue = || {
        let identity = Identity::new(address.ip()).unwrap();
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("tls.crt"), identity.certificate.pem()).unwrap();
        std::fs::write(folder.join("tls.key"), identity.key.serialize_pem()).unwrap();
        identity.authority_pem
    };
    let stored_earlier = tenant.stack("stored", json!({}));
    configure(&lab, address, Some(&issue()));
    let operator = stack_operator(&lab).with_arguments(&[
        &format!("--webhook-addr={address}"),
        &format!("--webhook-cert-dir={}", folder.display()),
    ]);
    let controller = operator.start().unwrap();
    tenant.until_the_webhook(true);

    let mut typo = aggregated();
    typo["engine"]["template"]["spec"]["nodeSelecter"] = json!({});
    let mut unswitched = aggregated();
    unswitched["components"] = json!({ "mooncake": {} });
    for (kind, spec, words) in [
        (
            "InferNexService",
            json!({ "baseRefs": [{ "name": "engine" }] }),
            "ConfigNotFound: spec.baseRefs[0]",
        ),
        ("InferNexService", unswitched, "spec.components.mooncake.enabled is missing"),
        ("InferNexServiceConfig", typo, "spec.engine.template.spec.nodeSelecter is not a field"),
    ] {
        let objection = tenant.objection(kind, spec);
        assert!(objection.contains(words) && objection.contains("Fix:"), "{objection}");
    }
    tenant.add(CONFIGS, "InferNexServiceConfig", "engine".into(), aggregated());
    assert_eq!(tenant.objection("InferNexService", json!({ "baseRefs": [{ "name": "engine" }] })), "");
    tenant.patch(
        STACKS,
        &text(&stored_earlier["metadata"]["name"]),
        json!({ "metadata": { "labels": { "still": "editable" } } }),
    );
    tenant.kubectl("delete insvc/stored --cascade=foreground");

    // KServe sees a source stopped until it has been pointed at trimmed presets, and cannot undo that.
    tenant.presets();
    assert!(
        tenant.add(SOURCES, "LLMInferenceService", "unlabelled".into(), json!({}))["metadata"]["annotations"]
            .is_null()
    );
    assert_eq!(tenant.source(json!({}))["metadata"]["annotations"][STOP], "TRUE");
    let pins =
        tenant.until(SOURCES, CHAT, |it| it["metadata"]["annotations"].is_null())["status"]["annotations"]
            .take();
    assert_eq!(pins["serving.kserve.io/config-llm-scheduler"], "chat-infernex-config-llm-scheduler");
    let mut stale = tenant.get(SOURCES, CHAT);
    stale["status"] = json!({ "observedGeneration": 1, "annotations": { "serving.kserve.io/config-llm-scheduler": "kserve-config-llm-scheduler" } });
    let written: Value = serde_json::from_str(
        &lab.request(Method::PUT, &tenant.path(SOURCES, "chat/status"), Some(&stale)).unwrap(),
    )
    .unwrap();
    assert_eq!(written["status"], json!({ "observedGeneration": 1, "annotations": pins }));

    // The API server first distrusts what is served, and then the files change under the same process.
    let next = lab.folder().join("next");
    let identity = Identity::new(address.ip()).unwrap();
    configure(&lab, address, Some(&identity.authority_pem));
    tenant.until_the_webhook(false);
    for (name, pem) in [("tls.crt", identity.certificate.pem()), ("tls.key", identity.key.serialize_pem())] {
        std::fs::write(&next, pem).unwrap();
        std::fs::rename(&next, folder.join(name)).unwrap();
    }
    tenant.until_the_webhook(true);

    controller.stop().unwrap();
    let in_the_outage = Tenant::within(&lab);
    in_the_outage.add(SOURCES, "LLMInferenceService", "unlabelled".into(), json!({}));
    assert!(in_the_outage.source(json!({}))["metadata"]["annotations"].is_null());
    in_the_outage.stack("invalid", json!({}));
    let _controller = operator.start().unwrap();
    in_the_outage.says(STACKS, "invalid", "InvalidSpec", &["has no container"]);
}

#[test]
fn the_controller_issues_its_own_certificate_and_replaces_it_when_the_secret_is_deleted() {
    let (lab, address) = (bare_lab(Vec::new()), unused_address().unwrap());
    let (tenant, system) =
        (Tenant::within(&lab), Tenant { lab: lab.clone(), namespace: "slipway-system".to_owned() });
    let _controller =
        stack_operator(&lab).with_arguments(&[&format!("--webhook-addr={address}")]).start().unwrap();
    configure(&lab, address, None);
    tenant.until_the_webhook(true);

    let trusted = || {
        lab.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/slipway-infernex-controller").unwrap()["webhooks"][0]["clientConfig"]["caBundle"].take()
    };
    let first = trusted();
    system.delete("secrets", "infernex-controller-webhook");
    system.until("secrets", "infernex-controller-webhook", |it| {
        it["data"]["tls.crt"] != first && it["data"]["tls.crt"] == trusted()
    });
    tenant.until_the_webhook(true);
}

//! The Gateway, the route and the pool. The tests speak for a gateway's controller.

use super::*;

pub(super) fn routed(mut routing: Value) -> Value {
    routing["router"] = json!({ "enabled": true });
    plain(json!({ "engine": { "template": pod("inert:1") }, "intelligentGatewayRouting": routing }))
}

fn verdict(about: &str, status: &str) -> Value {
    json!([{ "type": about, "status": status, "reason": "Told", "message": "by the test", "lastTransitionTime": "2026-01-01T00:00:00Z" }])
}

#[test]
fn the_status_follows_what_the_gateway_says_of_each_object() {
    let tenant = tenant();
    tenant.stack(CHAT, routed(json!({})));
    tenant.until_children(CHAT, &[AGGREGATE, PICKER, ROUTING].concat());
    let rules = tenant.get("httproutes", "chat-infernex-route")["spec"]["rules"].take();
    let summary = |rule: &Value| {
        json!([
            rule["matches"][0]["path"]["value"],
            rule["filters"][0]["urlRewrite"]["path"]["replacePrefixMatch"],
            rule["backendRefs"][0]["name"]
        ])
    };
    let base = format!("/{}/chat", tenant.namespace);
    assert_eq!(
        [summary(&rules[0]), summary(&rules[1])],
        [
            json!([format!("{base}/v1"), "/v1", "chat-inference-pool"]),
            json!([base, "/", "chat-engine-aggregate"])
        ]
    );

    tenant.stack_says("GatewayNotProgrammed", &["chat-infernex-gateway"]);
    tenant.set_status(
        "gateways",
        "chat-infernex-gateway",
        json!({ "conditions": verdict("Programmed", "True") }),
    );
    let parent = |status| json!({ "parentRef": { "name": "chat-infernex-gateway" }, "conditions": verdict("Accepted", status) });
    let answer_the_route = |status| {
        let mut parent = parent(status);
        parent["controllerName"] = "example.com/test".into();
        tenant.set_status("httproutes", "chat-infernex-route", json!({ "parents": [parent] }));
    };
    answer_the_route("False");
    tenant.stack_says("HTTPRouteNotAccepted", &["Told: by the test", "Fix:"]);
    answer_the_route("True");
    tenant.stack_says("InferencePoolNotAccepted", &[]);
    tenant.set_status("inferencepools", "chat-inference-pool", json!({ "parents": [parent("True")] }));
    tenant.stack_says(READY, &[]);
    tenant.edit_stack(json!({ "engine": { "replicas": 0 } }));
    tenant.stack_says("InferencePoolNoEndpoints", &[]);

    tenant.edit_stack(json!({ "intelligentGatewayRouting": { "router": { "enabled": false } } }));
    tenant.until_children(CHAT, AGGREGATE);
    tenant.part_says("GatewayRoutingReady", "RouterDisabled", &[]);
}

#[test]
fn a_ref_makes_nothing_and_a_spec_replaces_the_default() {
    let tenant = tenant();
    let route = json!({ "spec": { "hostnames": ["chat.example.com"], "rules": [{ "backendRefs": [{ "name": "chat-engine-aggregate", "port": 8000 }] }] } });
    tenant.stack(CHAT, routed(json!({ "gateway": { "ref": { "name": "edge" } }, "inferencePool": { "ref": { "name": "pool" } }, "httpRoute": route })));
    tenant.until_children(CHAT, &[AGGREGATE, PICKER, "httproutes/N-infernex-route"].concat());
    let spec = tenant.get("httproutes", "chat-infernex-route")["spec"].take();
    assert_eq!(
        json!([spec["parentRefs"][0]["name"], spec["hostnames"]]),
        json!(["edge", ["chat.example.com"]])
    );
    tenant.part_says(
        "GatewayRoutingReady",
        "GatewayNotFound",
        &["spec.intelligentGatewayRouting.gateway.ref.name"],
    );
    tenant.add("gateways", "Gateway", "edge".into(), json!({ "gatewayClassName": "any", "listeners": [{ "name": "http", "port": 80, "protocol": "HTTP" }] }));
    tenant.part_says("GatewayRoutingReady", "InferencePoolNotFound", &["pool"]);
}

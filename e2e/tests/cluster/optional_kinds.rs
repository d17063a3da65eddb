use serde_json::json;
use slipway_e2e::Options;

use crate::routes::{answer, create_gateway, gateway_ref};
use crate::tenant::*;

#[test]
fn optional_crds_arrive_leave_and_come_back() {
    let lab = lab(Options::default());
    let mut controller = operator(&lab).start().unwrap();
    let tenant = Tenant::within(&lab).with_node("0");
    tenant.declare(json!({ "gatewayRef": gateway_ref(), "monitoring": { "enabled": true } }));
    let pod = tenant.pod(|_| true)["metadata"]["name"].take();
    for _ in 0..2 {
        tenant.expect_of(NAME, "MonitoringReady", "ServiceMonitorReconcileFailed");
        let serves_without_them = |service: &serde_json::Value| {
            let lacks = |part, kind: &str| {
                text(&condition(&service["status"], part)["message"]).contains(&format!("has no {kind} kind"))
            };
            service["status"]["phase"] == "Running"
                && lacks("RouteReady", "Gateway")
                && lacks("MonitoringReady", "ServiceMonitor")
        };
        tenant.until(SERVICES, NAME, serves_without_them);

        lab.install_crds(&optional_crds()).unwrap();
        create_gateway(&tenant, 80);
        answer(&tenant, "Accepted");
        assert_eq!(tenant.expect("Serving")["serviceMonitorName"], NAME);
        tenant.kubectl("delete crd servicemonitors.monitoring.coreos.com httproutes.gateway.networking.k8s.io gateways.gateway.networking.k8s.io");
    }
    controller.process.check().unwrap();
    assert_eq!([pod], tenant.pod_names()[..]);
}

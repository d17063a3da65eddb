use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;

const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct NodeSpec {
    pub name: String,
    labels: BTreeMap<String, String>,
    resources: BTreeMap<String, String>,
}

impl NodeSpec {
    /// A large node, whatever this machine really has.
    pub fn new(name: &str) -> Self {
        let empty = Self { name: name.to_owned(), labels: BTreeMap::new(), resources: BTreeMap::new() };
        let labelled = empty
            .label("kubernetes.io/hostname", name)
            .label("kubernetes.io/os", "linux")
            .label("kubernetes.io/arch", crate::release::Architecture::HOST.name());
        labelled
            .resource("cpu", "256")
            .resource("memory", "1Ti")
            .resource("ephemeral-storage", "1Ti")
            .resource("pods", "1000")
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn resource(mut self, name: &str, amount: &str) -> Self {
        self.resources.insert(name.to_owned(), amount.to_owned());
        self
    }
}

pub(super) async fn register(client: &Client, node: &NodeSpec, kubelet: SocketAddr) -> Result<()> {
    let (nodes, now) = (Api::<Node>::all(client.clone()), Time(Timestamp::now()));
    let object = json!({
        "metadata": { "name": node.name, "labels": node.labels },
        "status": {
            "capacity": node.resources,
            "allocatable": node.resources,
            "nodeInfo": { "operatingSystem": "linux", "architecture": crate::release::Architecture::HOST.name() },
            "addresses": [{ "type": "InternalIP", "address": kubelet.ip() }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": kubelet.port() } },
            "conditions": [{ "type": "Ready", "status": "True", "reason": "Simulated", "lastHeartbeatTime": now, "lastTransitionTime": now }],
        },
    });
    nodes.create(&PostParams::default(), &serde_json::from_value(object)?).await?;
    // The node controller would lift the not-ready taint too, but only at its next round.
    nodes
        .patch(&node.name, &PatchParams::default(), &Patch::Merge(json!({ "spec": { "taints": null } })))
        .await?;
    Ok(())
}

pub(super) async fn keep_lease(client: Client, node: String) {
    let leases = Api::<Lease>::namespaced(client, "kube-node-lease");
    loop {
        let spec = json!({ "holderIdentity": node, "leaseDurationSeconds": 40, "renewTime": MicroTime(Timestamp::now()) });
        let lease = json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": { "name": node }, "spec": spec });
        if let Err(error) = leases.patch(&node, &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await {
            eprintln!("the simulated node {node} missed a heartbeat: {error}");
        }
        tokio::time::sleep(HEARTBEAT).await;
    }
}

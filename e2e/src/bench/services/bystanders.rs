//! What others' objects cost each controller.

use anyhow::Result;
use http::Method;
use serde_json::json;

use super::cluster::{self, BYSTANDERS, CLUSTER_SERVICES, DEPLOYMENTS, bystander_pod, wait_until_quiet};
use crate::Lab;
use crate::bench::{CONTROLLERS, for_each, peak_mebibytes, released, send};

const WORKLOADS: usize = 2000;

pub(in crate::bench) fn run() -> Result<()> {
    let lab = cluster::empty()?;
    let alone = peaks(&lab)?;
    cluster::add_bystanders(&lab)?;
    let client = lab.client();
    for_each(WORKLOADS, async |index| {
        let name = format!("other-{index}");
        let (metadata, labels) = (json!({ "name": name }), json!({ "app": name }));
        let spec = json!({ "selector": { "matchLabels": labels }, "template": bystander_pod(&name) });
        send(&client, Method::POST, DEPLOYMENTS, json!({ "metadata": metadata, "spec": spec }).to_string())
            .await?;
        let spec = json!({ "selector": labels, "clusterIP": "None" });
        send(
            &client,
            Method::POST,
            CLUSTER_SERVICES,
            json!({ "metadata": metadata, "spec": spec }).to_string(),
        )
        .await
    })?;
    println!(
        "| Peak memory | Empty cluster | Among {BYSTANDERS} pods and Secrets, and {WORKLOADS} Deployments and Services |\n|---|---|---|"
    );
    for ((name, alone), crowded) in CONTROLLERS.iter().zip(alone).zip(peaks(&lab)?) {
        println!("| `{name}` | {alone:.1} MiB | {crowded:.1} MiB |");
    }
    Ok(())
}

fn peaks(lab: &Lab) -> Result<Vec<f64>> {
    let peak = |name| {
        let controller = released(lab, name)?.start()?;
        wait_until_quiet(&controller)?;
        let peak = peak_mebibytes(&controller)?;
        controller.stop().map(|_| peak)
    };
    CONTROLLERS.into_iter().map(peak).collect()
}

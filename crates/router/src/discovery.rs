//! Fills the pools, from flags or from watching pods.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinSet;

use crate::pool::{Endpoint, Pool, Role};
use crate::router::Router;

const DEFAULT_PORT: i32 = 8000;
const RETRY: Duration = Duration::from_secs(1);

pub(crate) async fn start(router: &Arc<Router>, tasks: &mut JoinSet<()>) -> Result<()> {
    let flags = &router.flags;
    if flags.pods.is_none() {
        for (pool, addresses) in router.pools().zip([&flags.backend, &flags.prefill_backend]) {
            pool.set(
                addresses
                    .iter()
                    .map(|address| Endpoint { address: address.clone(), identity: String::new() })
                    .collect(),
            );
        }
        return Ok(());
    }
    let client = Client::try_default()
        .await
        .context("--pods needs a cluster; set KUBECONFIG, or give --backend instead")?;
    let namespace = flags
        .namespace
        .clone()
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| client.default_namespace().to_owned());
    for (place, selector) in
        [&flags.pods, &flags.prefill_pods, &flags.proxy_pods].into_iter().flatten().enumerate()
    {
        let (router, pods, selector) =
            (router.clone(), Api::namespaced(client.clone(), &namespace), selector.clone());
        tasks.spawn(async move {
            if let Some(pool) = router.pools().collect::<Vec<_>>().get(place) {
                follow(pool, pods, &selector).await;
            }
        });
    }
    Ok(())
}

/// While the API server is away, the pool stays as it was.
async fn follow(pool: &Pool, pods: Api<Pod>, selector: &str) {
    let mut events = pin!(watcher(pods, watcher::Config::default().labels(selector).page_size(50)));
    let mut ready = BTreeMap::new();
    while let Some(event) = events.next().await {
        let is_whole = !matches!(event, Ok(Event::Init | Event::InitApply(_)) | Err(_));
        match event {
            Ok(Event::Init) => ready.clear(),
            Ok(Event::InitApply(pod) | Event::Apply(pod)) => {
                drop(ready.insert(pod.name_any(), endpoint(&pod, pool.role)))
            }
            Ok(Event::Delete(pod)) => drop(ready.remove(&pod.name_any())),
            Ok(Event::InitDone) => {}
            Err(error) => {
                tracing::warn!(%error, selector, "cannot watch pods; will retry");
                tokio::time::sleep(RETRY).await;
            }
        }
        if is_whole {
            pool.set(ready.values().flatten().cloned().collect());
        }
    }
}

/// `None` unless it is ready and staying.
fn endpoint(pod: &Pod, role: Role) -> Option<Endpoint> {
    let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    status.conditions.iter().flatten().find(|it| it.type_ == "Ready" && it.status == "True")?;
    let own_name = match role {
        Role::Engine => "decode-port",
        Role::Prefill => "prefill-port",
        Role::Proxy => "proxy-port",
    };
    let ports = || {
        pod.spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .flat_map(|container| container.ports.iter().flatten())
    };
    let named = [own_name, "aggregated-port", "http"]
        .into_iter()
        .find_map(|name| ports().find(|port| port.name.as_deref() == Some(name)));
    let port = named.or(ports().next()).map_or(DEFAULT_PORT, |port| port.container_port);
    let restarts: i32 =
        status.container_statuses.iter().flatten().map(|container| container.restart_count).sum();
    Some(Endpoint {
        address: SocketAddr::new(status.pod_ip.as_ref()?.parse().ok()?, port.try_into().ok()?).to_string(),
        identity: format!("{}/{restarts}", pod.uid()?),
    })
}

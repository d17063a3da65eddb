//! `slipway gpu release`

use anyhow::{Result, bail};
use slipway_gpu_controller::{AGENT_NAME, DEFAULT_AGENT_NAMESPACE, PROCESS_NAME, release};
use slipway_install::PART_OF;

use crate::cluster::{Connection, each, in_good_time, text};

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(flags: &Flags) -> Result<String> {
    let freed = in_good_time(async {
        let client = flags.connection.client().await?;
        let named = |name| format!("{}={},app.kubernetes.io/name={name}", PART_OF.0, PART_OF.1);
        let (mut running, mut agents) = (None, DEFAULT_AGENT_NAMESPACE.to_owned());
        each(&client, "/api/v1/pods", &named(PROCESS_NAME), |pod| {
            if pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null() {
                running = Some(text(&pod["metadata"]["namespace"]).to_owned());
            }
        })
        .await?;
        if let Some(namespace) = running {
            bail!(
                "{PROCESS_NAME} runs in {namespace}, and would undo this; remove it first, or delete the policies"
            );
        }
        each(&client, "/apis/apps/v1/daemonsets", &named(AGENT_NAME), |set| {
            agents = text(&set["metadata"]["namespace"]).to_owned();
        })
        .await?;
        release(&client, &agents).await
    })?;
    Ok(match freed.is_empty() {
        true => "There is nothing to release.\n".to_owned(),
        false => freed.iter().map(|name| format!("{name} released\n")).collect(),
    })
}

//! What NVIDIA's error codes mean for a node.

use serde::{Deserialize, Serialize};
use slipway_api::gpu::{Xid, XidRules};

use crate::{Finding, Reason};

pub(crate) const FELL_OFF_BUS: u32 = 79;
pub(crate) const RESET: &str = "drain the node, then reset the GPU with nvidia-smi -r, or reboot";
pub const POWER_CYCLE: &str = "drain the node and power-cycle it; replace the GPU if it happens again";
const NEED_A_RESET: [u32; 8] = [46, 62, 64, 95, 109, 119, 120, 140];
const HARMLESS: [u32; 9] = [13, 31, 43, 45, 63, 68, 69, 92, 94];
const INIT_ERROR: u32 = 143;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub xid: Xid,
    /// The last record of the kernel's log that had it.
    pub record: i64,
}

/// `None` for one that only warns.
pub fn failure(code: u32, rules: &XidRules) -> Option<Reason> {
    match code {
        _ if rules.ignore.contains(&code) => None,
        FELL_OFF_BUS => Some(Reason::GPUFellOffBus),
        48 => Some(Reason::ECCUncorrectable),
        74 => Some(Reason::NVLinkError),
        _ => (NEED_A_RESET.contains(&code) || code == INIT_ERROR || rules.fail.contains(&code))
            .then_some(Reason::GPUResetRequired),
    }
}

/// The worst of them.
pub fn judge(xids: &[Xid], rules: &XidRules) -> Option<Finding> {
    let reason_of = |xid: &Xid| failure(xid.code, rules).unwrap_or(Reason::XIDsSeen);
    let reason = xids.iter().map(reason_of).min()?;
    let these: Vec<_> = xids.iter().filter(|xid| reason_of(xid) == reason).collect();
    let listed: Vec<_> =
        these.iter().take(8).map(|xid| format!("XID {} on {}", xid.code, xid.device)).collect();
    let (meaning, fix) = match reason {
        Reason::GPUFellOffBus => ("a GPU has fallen off the bus", POWER_CYCLE),
        Reason::ECCUncorrectable => ("a GPU's memory has an uncorrectable error", RESET),
        Reason::NVLinkError => (
            "an NVLink has failed",
            "drain the node, reset its GPUs with nvidia-smi -r, and check the links with nvidia-smi nvlink -s",
        ),
        Reason::GPUResetRequired => ("a GPU needs a reset", RESET),
        _ if these.iter().all(|xid| HARMLESS.contains(&xid.code)) => (
            "they are harmless to the node",
            "none for the node; they usually come from a workload's own code",
        ),
        _ => (
            "they do not fail the node",
            "look them up in NVIDIA's XID catalogue; a policy's xids.fail makes one fail the node",
        ),
    };
    Some(Finding::new(reason, format!("the kernel's log has {}: {meaning}", listed.join(", ")), fix))
}

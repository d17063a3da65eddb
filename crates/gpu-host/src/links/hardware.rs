use super::Host;
use crate::xid::RESET;
use crate::{Finding, Reason};

pub(crate) fn nothing_found() -> Finding {
    let fix = "check that the card is seated and powered, that a virtual machine has it passed through, and the instance type";
    Finding::new(Reason::NoGPUFound, "the PCI bus has no NVIDIA, Ascend or AMD GPU", fix)
}

/// All but the XIDs.
pub(crate) fn check(host: &Host<'_>) -> Vec<Finding> {
    let (count, passed_through) = (host.bus.gpus.len(), host.bus.gpus.len() - host.bus.usable());
    let aside = if passed_through > 0 { format!(", {passed_through} on vfio-pci") } else { String::new() };
    let mut findings = vec![Finding::pass(format!(
        "{count} {} GPU{} on the bus{aside}",
        host.bus.vendor.name(),
        if count == 1 { "" } else { "s" }
    ))];
    for card in host.cards() {
        let found = |reason, what: &str, fix| {
            Finding::new(reason, format!("nvidia-smi says of {} that {what}", card.id), fix)
        };
        findings.extend(
            [
                card.remap_failed.then(|| {
                    found(
                        Reason::RowRemapFailed,
                        "it could not remap a bad row of memory",
                        "drain the node, and replace the GPU",
                    )
                }),
                card.uncorrectable.first().map(|(name, count)| {
                    found(
                        Reason::ECCUncorrectable,
                        &format!("its volatile ECC count {name} is {count}"),
                        RESET,
                    )
                }),
                card.recovery.as_ref().map(|what| found(Reason::GPUResetRequired, what, RESET)),
                card.remap_pending.then(|| {
                    found(
                        Reason::RowRemapPending,
                        "it has set bad memory aside",
                        "reset the GPU or reboot when convenient, to finish the remapping",
                    )
                }),
            ]
            .into_iter()
            .flatten(),
        );
    }
    findings.extend(host.log.unreadable.as_ref().map(|why| {
        Finding::new(
            Reason::KernelLogUnreadable,
            format!("{why}, so XIDs are not seen"),
            "run the check as root",
        )
    }));
    vec![Finding::first(findings)]
}

//! All five host links, at one moment.

use serde::{Deserialize, Serialize};
use slipway_api::gpu::{Check, CheckResult, Gpu, Link, Runtime, XidRules};

use crate::distribution::Distribution;
use crate::links::{Host, bus, driver, hardware, module, runtime, toolkit};
use crate::smi::Smi;
use crate::xid::{self, Sighting};
use crate::{Finding, KernelLog, Root};

pub const HOST_LINKS: usize = 5;
pub const LINKS: [Link; 9] = [
    Link::Hardware,
    Link::KernelModule,
    Link::Driver,
    Link::Toolkit,
    Link::Runtime,
    Link::Operator,
    Link::DevicePlugin,
    Link::Allocatable,
    Link::Cuda,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    Nvidia,
    Ascend,
    Amd,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Survey {
    pub boot_id: String,
    pub vendor: Option<Vendor>,
    /// On the bus, and not passed through to a virtual machine.
    pub usable_gpus: u32,
    pub all_gpus: u32,
    /// What holds at each host link. XIDs are apart, since a policy says what they mean.
    pub links: [Vec<Finding>; HOST_LINKS],
    pub xids: Vec<Sighting>,
    pub gpus: Vec<Gpu>,
    pub driver_version: Option<String>,
    pub cuda_version: Option<String>,
    /// As opposed to the GPU Operator's.
    pub host_driver: bool,
    pub runtime: Option<Runtime>,
}

impl Vendor {
    pub const ALL: [Self; 3] = [Self::Nvidia, Self::Ascend, Self::Amd];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nvidia => "NVIDIA",
            Self::Ascend => "Ascend",
            Self::Amd => "AMD",
        }
    }
}

impl Survey {
    /// `runtime` is the Node's `containerRuntimeVersion`, or empty.
    pub fn of(root: &Root, log: &KernelLog, smi: &Smi, runtime: &str) -> Self {
        let listing = smi.listing().cloned().unwrap_or_default();
        let mut survey = Self {
            boot_id: root.read("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned(),
            links: std::array::from_fn(|_| vec![Finding::blocked(Link::Hardware)]),
            xids: log.sightings(),
            gpus: listing.cards.into_iter().map(|card| card.gpu).collect(),
            driver_version: listing.driver_version.or_else(|| driver::module_version(root).ok()),
            cuda_version: listing.cuda_version,
            ..Self::default()
        };
        let bus = match bus::Bus::read(root) {
            Ok(Some(bus)) => bus,
            nothing => {
                survey.links[0] = vec![nothing.err().unwrap_or_else(hardware::nothing_found)];
                return survey;
            }
        };
        (survey.vendor, survey.usable_gpus, survey.all_gpus) =
            (Some(bus.vendor), bus.usable() as u32, bus.gpus.len() as u32);
        let host = Host { root, log, smi, bus, distribution: Distribution::of(root) };
        let either = |result: Result<Finding, Finding>| result.unwrap_or_else(|unreadable| unreadable);

        let module = either(module::check(&host));
        let driver = match module.reason.result() {
            CheckResult::Pass => {
                driver::check(&host, &mut survey).unwrap_or_else(|unreadable| vec![unreadable])
            }
            _ => vec![Finding::blocked(Link::KernelModule)],
        };
        let configuration = runtime::configuration(root, runtime);
        let toolkit = either(toolkit::check(&host, configuration.as_ref().ok().and_then(Option::as_ref)));
        let runtime = either(runtime::check(&host, configuration, &mut survey.runtime));
        survey.links = [hardware::check(&host), vec![module], driver, vec![toolkit], vec![runtime]];
        survey
    }

    /// All nine links, as far as the host alone can tell.
    pub fn checks(&self) -> Vec<Check> {
        let mut links = self.links.clone();
        let xids: Vec<_> = self.xids.iter().map(|sighting| sighting.xid.clone()).collect();
        links[0].extend(xid::judge(&xids, &XidRules::default()));
        let in_cluster = std::iter::repeat_with(|| {
            Finding::not_applicable("it is checked in the cluster, by gpu-controller")
        });
        links
            .into_iter()
            .map(Finding::first)
            .chain(in_cluster)
            .zip(LINKS)
            .map(|(finding, link)| finding.at(link))
            .collect()
    }
}

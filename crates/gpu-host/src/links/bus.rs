//! The GPUs on the PCI bus.

use crate::root::{Readable, file_name};
use crate::{Root, Vendor};

const VFIO: &str = "vfio-pci";

pub(crate) struct Bus {
    pub vendor: Vendor,
    /// That vendor's, and at least one.
    pub gpus: Vec<Device>,
    pub switches: usize,
}

pub(crate) struct Device {
    pub address: String,
    /// The kernel driver that has it.
    pub driver: Option<String>,
}

impl Bus {
    /// `None` if there is no GPU.
    pub(crate) fn read(root: &Root) -> Readable<Option<Self>> {
        let (mut found, mut switches) = (Vec::new(), 0);
        for folder in root.glob("/sys/bus/pci/devices/*")? {
            let device = root.inner(&folder);
            let read = |name: &str| device.read(name).or_else(|_| root.read(&format!("{folder}/{name}")));
            let vendor = match &*read("vendor")?.trim().to_lowercase() {
                "0x10de" => Vendor::Nvidia,
                "0x19e5" => Vendor::Ascend,
                "0x1002" => Vendor::Amd,
                _ => continue,
            };
            let class = read("class")?.trim().to_lowercase();
            let (is_display, is_accelerator) = (class.starts_with("0x03"), class.starts_with("0x12"));
            switches += usize::from(vendor == Vendor::Nvidia && class.starts_with("0x0680"));
            if (is_display && vendor != Vendor::Ascend) || (is_accelerator && vendor != Vendor::Nvidia) {
                let driver = read("uevent")?
                    .lines()
                    .find_map(|line| Some(line.strip_prefix("DRIVER=")?.trim().to_lowercase()));
                found.push((vendor, Device { address: file_name(&folder).to_owned(), driver }));
            }
        }
        let vendor = Vendor::ALL.into_iter().find(|vendor| found.iter().any(|it| it.0 == *vendor));
        Ok(vendor.map(|vendor| Self {
            vendor,
            gpus: found.into_iter().filter(|it| it.0 == vendor).map(|it| it.1).collect(),
            switches,
        }))
    }

    pub(crate) fn usable(&self) -> usize {
        self.gpus.iter().filter(|gpu| gpu.driver.as_deref() != Some(VFIO)).count()
    }
}

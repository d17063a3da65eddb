//! A file for each link on the host.

pub(crate) mod bus;
pub(crate) mod driver;
pub(crate) mod hardware;
pub(crate) mod module;
pub(crate) mod runtime;
pub(crate) mod toolkit;

use crate::distribution::Distribution;
use crate::smi::{Card, Smi};
use crate::{KernelLog, Root};

/// A host that has a GPU.
pub(crate) struct Host<'a> {
    pub root: &'a Root,
    pub log: &'a KernelLog,
    pub smi: &'a Smi,
    pub bus: bus::Bus,
    pub distribution: Distribution,
}

impl Host<'_> {
    fn cards(&self) -> &[Card] {
        self.smi.listing().map_or(&[], |listing| &listing.cards)
    }
}

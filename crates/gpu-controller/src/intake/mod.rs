//! What agents have said. Heartbeats stay here, in memory.

mod certificate;
mod identity;
mod server;

pub(crate) use server::serve;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use parking_lot::Mutex;
use slipway_gpu_host::Survey;
use slipway_reconcile::{Key, Waker};

#[derive(Default)]
pub(crate) struct Intake {
    heard: Mutex<HashMap<Key, Heard>>,
    /// The PEM that agents are to trust, once it is known.
    pub certificate: OnceLock<String>,
    /// Told of the certificate, and of a node that turns out to have a GPU.
    pub policies: OnceLock<Waker>,
}

#[derive(Clone)]
pub(crate) struct Heard {
    /// A later node of the same name is another.
    pub node_uid: Box<str>,
    pub survey: Arc<Survey>,
    pub at: Timestamp,
}

impl Intake {
    pub(crate) fn heard(&self, node: &Key) -> Option<Heard> {
        self.heard.lock().get(node).cloned()
    }

    pub(crate) fn has_found_gpus(&self, node: &Key) -> bool {
        self.heard.lock().get(node).is_some_and(|heard| heard.survey.vendor.is_some())
    }

    /// Gives what was heard before.
    fn hear(&self, node: &Key, heard: Heard) -> Option<Heard> {
        self.heard.lock().insert(node.clone(), heard)
    }

    fn forget_unless(&self, exists: impl Fn(&Key) -> bool) {
        let known: Vec<Key> = self.heard.lock().keys().cloned().collect();
        known.iter().filter(|node| !exists(node)).for_each(|node| drop(self.heard.lock().remove(node)));
    }
}

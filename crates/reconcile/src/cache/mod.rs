//! What we know of the cluster: watches, and the small caches that they feed.

mod children;
mod objects;
mod raw;
mod references;
mod related;
mod store;
mod watch;

pub use children::Children;
pub(crate) use children::{ChildCache, Controlling, LiveChild};
pub(crate) use objects::{ObjectCache, Stored};
pub(crate) use raw::{Projection, Raw};
pub(crate) use references::{Interest, ReferenceCache};
pub use references::{Reference, References};
pub use related::Related;
pub(crate) use watch::{Need, PAGE_SIZE, Watches};

//! How many replicas there should be: by the clock ([`schedule`]) and by the load ([`policy`] reads a
//! spec, and [`decide`] follows it). The controller and the simulator both run this code.
//!
//! Internal: nothing here is a promise to other projects. No I/O, and no clock of its own.
#![allow(missing_docs, reason = "internal")]

mod amount;
pub mod decide;
pub mod limits;
pub mod policy;
pub mod schedule;

pub use amount::Amount;

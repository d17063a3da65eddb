//! `GPUReadinessPolicy` and `GPUNodeReport`: whether each GPU node is ready, and why not.
#![allow(clippy::duplicated_attributes, reason = "printer columns share types")]

mod policy;
mod report;

pub use policy::{
    CudaTest, GpuReadinessPolicy, GpuReadinessPolicySpec, GpuReadinessPolicyStatus, Mode, NodeCounts,
    Requirements, TaintSettings, XidRules,
};
pub use report::{
    Boot, Check, CheckResult, Gpu, GpuNodeReport, GpuNodeReportSpec, GpuNodeReportStatus, Link, Progress,
    Route, Runtime, Xid,
};

/// The Node condition that carries the verdict.
pub const NODE_CONDITION: &str = "GPUReady";
/// The taint's key, unless a policy names another.
pub const DEFAULT_TAINT_KEY: &str = "aiinfra.example.com/gpu-not-ready";
/// A new value of this Node annotation clears held XIDs, and repeats the CUDA test.
pub const RECHECK_ANNOTATION: &str = "aiinfra.example.com/gpu-recheck";

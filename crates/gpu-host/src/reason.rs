use serde::{Deserialize, Serialize};
use slipway_api::gpu::CheckResult;

macro_rules! reasons {
    ($($result:ident: $($name:ident),+;)+) => {
        /// Everything that can be found at a link. Where several hold, the first here wins.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Reason { $($($name,)+)+ }

        impl Reason {
            pub const ALL: &[Self] = &[$($(Self::$name,)+)+];

            pub fn name(self) -> &'static str {
                match self { $($(Self::$name => stringify!($name),)+)+ }
            }

            pub fn result(self) -> CheckResult {
                match self { $($(Self::$name)|+ => CheckResult::$result,)+ }
            }

            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|reason| reason.name() == name)
            }
        }
    };
}

reasons! {
    NotApplicable: Skipped;
    Unknown: AgentSilent, NoAgent, Starting;
    Fail: NoGPUFound, GPUFellOffBus, RowRemapFailed, ECCUncorrectable, NVLinkError, GPUResetRequired;
    Unknown: Blocked, FileUnreadable;
    Fail: ConflictingDriver, BoundToVfio, ModuleRejected, ModuleNotLoaded, ModuleNotBuiltForKernel, DriverNotInstalled;
    Fail: DriverFilesMissing, DriverVersionMismatch, DriverTooOld, SmiFailed;
    Unknown: SmiTimeout, SmiUnreadable, SmiNotRun;
    Fail: GPUNotInitialized, FabricManagerNotRunning, MIGNotConfigured;
    Fail: ToolkitMissing, ToolkitWrongDriverRoot;
    Fail: RuntimeConfigInvalid, CRIDisabled, RuntimeBinaryMissing, RuntimeNotConfigured, CDISpecStale;
    Fail: NvidiaNotDefaultRuntime, RuntimeRestartNeeded, RuntimeClassMissing;
    Fail: PodSecurityRejected, DriverConflict, OperandNotReady;
    Fail: PluginConflict, PluginNotScheduled, PluginMissing, PluginNotUsingNvidiaRuntime, PluginNotReady, DRANoDevices;
    Fail: ResourceNotAdvertised, DevicesUnhealthy, TooFewGPUs;
    Fail: CUDATestFailed;
    Unknown: RequirementUnchecked, TestImageUnavailable, CUDATestTimeout, CUDATestRunning;
    Pass: RowRemapPending, XIDsSeen, KernelLogUnreadable, DevCharLinksMissing, Passed;
    NotApplicable: GPUsBusy, NotApplicable;
}

//! The hashes that identify a workload in stored data.
//!
//! A changed hash makes every user's picks stale, so each input is written out here and does not follow the Rust
//! field names. The structs are destructured without `..`, so that a new field is a compile error until it is handled.
//! Add a new key to a hash only when a workload sets it, so that existing workloads keep their versions.

use std::collections::BTreeMap;

use benchfleet_shared::ids::{ContentHash, DefinitionId, VerificationHash};
use serde_json::{Map, Value, json};

use crate::{
    bundle::Bundle,
    command::Command,
    definition::{Workload, WorkloadKind},
    kernel::{Arg, Kernel, Launch, Tolerance},
};

impl Workload {
    /// Returns the hash of the workload as submitted, including its parameter lists and problems.
    pub fn to_id(&self) -> DefinitionId {
        DefinitionId::from_identity(self)
    }

    /// Returns the hash of everything that can change a time or an output.
    pub fn compute_version(&self) -> String {
        let identity = match &self.kind {
            WorkloadKind::Kernel(kernel) => json!([describe_kernel(kernel), describe_bundle(&self.bundle)]),
            WorkloadKind::Probe(probe) => json!(probe),
            WorkloadKind::Command(command) => describe_command(command, &self.bundle),
        };
        ContentHash::from_identity(&identity).0.simple().to_string()[..16].into()
    }

    /// Returns the hash of the settings outside the version that decide between success and failure. A failure is
    /// reused only under the same hash.
    pub fn compute_verification_hash(&self) -> VerificationHash {
        let timeout = json!({ "secs": self.timeout.as_secs(), "nanos": self.timeout.subsec_nanos() });
        let identity = match &self.kind {
            WorkloadKind::Kernel(kernel) => {
                let tolerances: BTreeMap<_, _> = kernel
                    .iter_outputs()
                    .map(|(name, arg)| (name, describe_tolerance(kernel.resolve_tolerance(arg))))
                    .collect();
                let mut identity = vec![timeout, json!(kernel.check), json!(tolerances)];
                for (name, arg) in kernel.args.iter().filter(|(_, arg)| arg.mutable || arg.partial) {
                    identity.push(json!({ "name": name, "mutable": arg.mutable, "partial": arg.partial }));
                }
                identity.into()
            }
            WorkloadKind::Probe(_) | WorkloadKind::Command(_) => timeout,
        };
        VerificationHash::from_identity(&identity)
    }
}

/// Returns the hash input of `kernel`. Verification settings do not affect timing, so their keys have constant values.
fn describe_kernel(kernel: &Kernel) -> Value {
    let Kernel { source, options, include_dirs, defines, args, launch, reference, cache, check: _, tolerance: _ } =
        kernel;
    json!({
        "source": source,
        "options": options,
        "include_dirs": include_dirs,
        "defines": defines,
        "args": args.iter().map(|(name, arg)| (name.clone(), describe_arg(arg))).collect::<Map<_, _>>(),
        "launch": launch.iter().map(describe_launch).collect::<Value>(),
        "reference": reference.iter().map(describe_launch).collect::<Value>(),
        "cache": cache,
        "check": true,
        "tolerance": describe_tolerance(Tolerance::default()),
    })
}

fn describe_arg(arg: &Arg) -> Value {
    let Arg { element, value, len, fill, range, seed, output, tolerance: _, symbol, mutable: _, partial: _ } = arg;
    json!({
        "type": element,
        "value": value,
        "len": len,
        "fill": fill,
        "range": range,
        "seed": seed,
        "output": output,
        "tolerance": describe_tolerance(Tolerance::default()),
        "symbol": symbol,
    })
}

fn describe_launch(launch: &Launch) -> Value {
    let Launch { source, entry, args, block, grid, shared_memory, when, timed } = launch;
    json!({
        "source": source,
        "entry": entry,
        "args": args,
        "block": block,
        "grid": grid,
        "shared_memory": shared_memory,
        "when": when,
        "timed": timed,
    })
}

fn describe_tolerance(Tolerance { relative, absolute }: Tolerance) -> Value {
    json!({ "relative": relative, "absolute": absolute })
}

/// Returns the hash input of `command`. It omits `files`, whose contents are in `bundle`.
fn describe_command(command: &Command, bundle: &Bundle) -> Value {
    let Command { command, env, devices, result, files: _, rounds: _, labels: _, variant: _ } = command;
    json!([command, env, devices, result, describe_bundle(bundle)])
}

fn describe_bundle(Bundle { directory, files }: &Bundle) -> Value {
    json!({ "folder": directory, "files": files })
}

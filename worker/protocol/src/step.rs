//! The step that a worker is in. It selects the agent's timeout, and attributes a failure to its subject.

use std::{fs::File, io, os::unix::fs::FileExt};

use crate::error::Subject;

#[derive(Debug, Clone, Copy, PartialEq, strum::FromRepr)]
pub enum Phase {
    /// None of the subject's code has run.
    Prepare,
    Compile,
    /// A kernel is enqueued for the first time, and the driver may still be compiling it.
    FirstLaunch,
    Execute,
    /// The subject's buffers are being read or restored.
    Inspect,
    /// A command is running. The worker enforces its timeout.
    Command,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WorkerStep {
    pub subject: Subject,
    pub phase: Phase,
    /// Distinguishes consecutive steps with the same subject and phase.
    pub sequence_number: u64,
}

/// A file in memory that holds the current step. Unlike a message, a write to it does not wake the agent, which would
/// slow short trials and compete with the kernels of a CPU device.
pub struct StepFile(pub File);

const REFERENCE_INDEX: u64 = u64::MAX;

impl StepFile {
    pub fn write_step(&self, WorkerStep { subject, phase, sequence_number }: WorkerStep) -> io::Result<()> {
        let index = match subject {
            Subject::Descriptor(index) => index as u64,
            Subject::Reference => REFERENCE_INDEX,
        };
        self.0.write_all_at([index, phase as u64, sequence_number].map(u64::to_le_bytes).as_flattened(), 0)
    }

    /// Returns `None` if the worker has corrupted the file.
    pub fn read_step(&self) -> Option<WorkerStep> {
        let mut fields = [[0; 8]; 3];
        self.0.read_exact_at(fields.as_flattened_mut(), 0).ok()?;
        let [index, phase, sequence_number] = fields.map(u64::from_le_bytes);
        let subject = if index == REFERENCE_INDEX { Subject::Reference } else { Subject::Descriptor(index as usize) };
        Some(WorkerStep { subject, phase: Phase::from_repr(phase as usize)?, sequence_number })
    }
}

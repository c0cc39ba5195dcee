//! Decides whether a worker's error fails one trial or ends the job.

use std::fmt::Display;

use benchfleet_shared::{
    job::{JobOutcome, Trial},
    measurement::Failure,
};
use benchfleet_worker_protocol::{ErrorKind, Subject, WorkerError};

#[derive(Debug, Clone, PartialEq)]
pub enum JobAbort {
    /// The job ends early, with this outcome.
    Outcome(JobOutcome),
    /// The agent must discover its devices again.
    DeviceChanged,
}

impl JobAbort {
    pub fn from_infrastructure(cause: impl Display) -> Self {
        Self::Outcome(JobOutcome::InfrastructureError {
            message: Failure::truncate_message(cause),
            running_descriptor: None,
        })
    }
}

/// Returns the index of the descriptor that failed, with its failure. Any other error ends the job.
pub fn classify_error(WorkerError { kind, subject, .. }: WorkerError) -> Result<(usize, Failure), JobAbort> {
    let outcome = match (kind, subject) {
        (ErrorKind::Trial(failure), Subject::Descriptor(index)) => return Ok((index, failure)),
        (kind @ ErrorKind::Trial(_), Subject::Reference) => {
            JobOutcome::WorkloadError { message: format!("the reference failed: {kind}") }
        }
        (ErrorKind::Workload(message), _) => JobOutcome::WorkloadError { message },
        (ErrorKind::InconclusiveOracle(message), _) => JobOutcome::InconclusiveOracle { message },
        (ErrorKind::Infrastructure(message), _) => return Err(JobAbort::from_infrastructure(message)),
        (ErrorKind::DeviceUnusable(message), _) => {
            JobOutcome::DeviceUnusable { message: Failure::truncate_message(message) }
        }
        (ErrorKind::DeviceBusy, _) => JobOutcome::DeviceBusy,
        (ErrorKind::DeviceChanged, _) => return Err(JobAbort::DeviceChanged),
    };
    Err(JobAbort::Outcome(outcome))
}

/// Classifies the error of a request for one trial. An infrastructure error identifies the trial, so that the
/// coordinator can abandon a descriptor that causes such errors repeatedly.
pub fn classify_trial_error(trial: &Trial, error: WorkerError) -> Result<Failure, JobAbort> {
    match classify_error(error) {
        Ok((_, failure)) => Ok(failure),
        Err(JobAbort::Outcome(JobOutcome::InfrastructureError { message, .. })) => {
            Err(JobAbort::Outcome(JobOutcome::InfrastructureError {
                message,
                running_descriptor: Some(trial.params.clone()),
            }))
        }
        Err(abort) => Err(abort),
    }
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::measurement::{Purpose, Status};

    use super::*;

    #[test]
    fn failure_of_a_descriptor_fails_its_trial_and_that_of_the_reference_ends_the_job() {
        let crash = WorkerError::from_failure(Status::Crashed, "SIGSEGV");
        let (index, failure) =
            classify_error(WorkerError { subject: Subject::Descriptor(2), ..crash.clone() }).unwrap();
        assert_eq!(index, 2);
        assert_eq!(failure.status, Status::Crashed);

        let abort = classify_error(WorkerError { subject: Subject::Reference, ..crash }).unwrap_err();
        assert_eq!(
            abort,
            JobAbort::Outcome(JobOutcome::WorkloadError { message: "the reference failed: crashed: SIGSEGV".into() })
        );
    }

    #[test]
    fn infrastructure_error_names_the_trial_that_was_running() {
        let trial = Trial { params: "K=1".parse().unwrap(), purpose: Purpose::Search };
        let abort = classify_trial_error(&trial, WorkerError::from_infrastructure("device lost")).unwrap_err();
        assert_eq!(
            abort,
            JobAbort::Outcome(JobOutcome::InfrastructureError {
                message: "device lost".into(),
                running_descriptor: Some(trial.params)
            })
        );
    }
}

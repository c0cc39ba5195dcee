//! Plans the job of a check: a nightly one, or a confirmation.

use benchfleet_shared::{
    job::{JobSpec, Trial, VerificationOracle},
    measurement::{Purpose, Status},
};
use benchfleet_tuning::search::{MAX_ATTEMPTS, OracleState, SearchAction, TrialState};
use benchfleet_workload::Workload;

use super::oracle::select_verification_mode;
use crate::{
    error::Result,
    store::{
        Db, jobs,
        searches::{
            Search, {self},
        },
        trials::{
            NewTrial, {self},
        },
    },
};

/// Returns the next step of a check. A check is one job, which is queued again if it is lost.
pub async fn plan_check_step(db: &impl Db, search: &mut Search, workload: &Workload) -> Result<SearchAction> {
    let history = jobs::get_job_history(db, search.id).await?;
    let params = search.incumbent.clone().unwrap_or_default();
    if !history.open_jobs.is_empty() {
        return Ok(SearchAction::Queue(Vec::new()));
    }
    Ok(match trials::list_trials(db, search.id).await?.pop().map(|trial| trial.state) {
        Some(TrialState::Timed(_) | TrialState::StoppedEarly(_) | TrialState::Failed(Status::Unsupported)) => {
            SearchAction::Done(None)
        }
        Some(TrialState::Failed(status)) => SearchAction::Failed(status.to_string()),
        Some(TrialState::OutputMismatch) => SearchAction::Failed(Status::WrongResult.to_string()),
        Some(TrialState::Abandoned) => SearchAction::Failed(format!("the check's job was lost {MAX_ATTEMPTS} times")),
        Some(TrialState::Pending) | None => {
            searches::set_planned_trial_count(db, search.id, 1).await?;
            let trial = NewTrial { descriptor: params.to_id(), point: Vec::new(), reused_result: None };
            trials::insert_trials(db, search.id, &[trial], true).await?;
            search.consensus =
                searches::find_earlier_consensus(db, search, &search.get_reusable_cells(&workload.name)).await?;
            let oracle = if let OracleState::Available(oracle) = select_verification_mode(workload, search) {
                oracle
            } else {
                VerificationOracle::Disabled
            };
            let purpose = if search.is_confirmation { Purpose::Confirmation } else { Purpose::Nightly };
            SearchAction::Queue(vec![JobSpec::Check { trials: vec![Trial { params, purpose }], oracle }])
        }
    })
}

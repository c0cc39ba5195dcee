//! Accepts workloads: stores them as their tracks' current versions, and turns a submission into searches.

use std::{collections::HashMap, sync::Arc, time::Duration};

use benchfleet_shared::{
    api::Submission,
    device::get_device_stack,
    ids::{CellId, DeviceId, RunId, TrackId},
    measurement::format_labels,
    schedule::{Publication, PublishedWorkload},
    validation::{ErrorPath, NestedPath, ValidationError, check_labels, check_name},
    values::{Descriptor, Problem},
};
use benchfleet_tuning::selection::serving::{DeviceGroup, find_incumbent};
use benchfleet_workload::{DEFAULT_BUDGET, MAX_BUDGET, Workload};
use itertools::Itertools;
use tokio::sync::Notify;

use super::{check_assignment::assign_checks_to_devices, derivation::DerivationService};
use crate::{
    error::{Error, Result},
    store::{
        Db,
        catalogue::{
            CatalogueBatch, {self},
        },
        checks,
        database::ConnectionPool,
        definitions, derived, devices,
        runs::{
            ScheduledRunContext, {self},
        },
        searches::{
            DeviceRequirements, NewSearch, {self},
        },
    },
};

const DEFAULT_DEADLINE: Duration = Duration::from_hours(24);
const MAX_DEADLINE: Duration = Duration::from_hours(24 * 365);
/// A scheduled run's report omits a device that has been offline for longer than this.
const MAX_REPORTED_ABSENCE: Duration = Duration::from_hours(7 * 24);
pub const MAX_WORKLOADS: usize = 10_000;

pub struct SubmissionService {
    pub(super) pool: ConnectionPool,
    pub(super) derivation: Arc<DerivationService>,
    pub(super) searches_due: Arc<Notify>,
}

impl SubmissionService {
    pub async fn publish_workloads(
        &self,
        Publication { workloads, track }: Publication<Workload>,
    ) -> Result<Vec<PublishedWorkload>> {
        check_name(&track).at_path("track")?;
        tokio::task::block_in_place(|| validate_workloads(&workloads))?;
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let published = store_workloads(&tx, &track, &workloads).await?;
        tx.commit().await?;
        Ok(published)
    }

    pub async fn submit_run(&self, submission: Submission<Workload>) -> Result<RunId> {
        let validate = || validate_settings(&submission).and_then(|()| validate_workloads(&submission.workloads));
        tokio::task::block_in_place(validate)?;
        let mut db = self.pool.get_connection().await?;
        if runs::find_run_by_submission(&db, submission.id).await?.is_none() {
            let tx = db.transaction().await?;
            store_workloads(&tx, &submission.track, &submission.workloads).await?;
            if self.start_run(&tx, &submission, None).await?.is_some() {
                tx.commit().await?;
                self.searches_due.notify_one();
            }
        }
        Ok(runs::find_run_by_submission(&db, submission.id)
            .await?
            .expect("this request or a duplicate created the run"))
    }

    /// Creates the submission's run and its searches. Returns `None` if the submission already has a run. A scheduled
    /// run skips the workloads that no device can run.
    pub async fn start_run(
        &self,
        db: &impl Db,
        submission: &Submission<Workload>,
        schedule: Option<&str>,
    ) -> Result<Option<RunId>> {
        let mut run_context = ScheduledRunContext { schedule, ..ScheduledRunContext::default() };
        let mut groups_by_demand = HashMap::new();
        let mut tuning_searches = Vec::new();
        let mut nightly_checks = Vec::new();
        for workload in submission.workloads.iter().sorted_by_key(|workload| &workload.name) {
            let properties = workload.kind.get_properties();
            let demand = DeviceRequirements::from_workload(workload, submission.selector.clone());
            if !groups_by_demand.contains_key(&demand) {
                let mut groups = devices::list_device_groups(db, submission.agent, &demand).await?;
                groups.retain(|group| !group.online_devices.is_empty());
                groups_by_demand.insert(demand.clone(), groups);
            }
            let cells = build_searches(db, submission, workload, &groups_by_demand[&demand], &demand).await?;
            if cells.is_empty() {
                run_context.warnings.push(describe_unserved_workload(workload, &groups_by_demand[&demand], &demand));
            }
            if schedule.is_some() {
                nightly_checks.extend(self.build_incumbent_checks(db, &submission.track, workload, &cells).await?);
            }
            for (_, search) in cells {
                // A class's devices share the tuning of a problem, but each runs a probe.
                if properties.makes_pick {
                    tuning_searches.push(search);
                } else if schedule.is_none() {
                    tuning_searches.extend(
                        search
                            .eligible_devices
                            .iter()
                            .map(|id| NewSearch { pinned_device: Some(*id), ..search.clone() }),
                    );
                }
            }
        }
        let new_searches = [assign_checks_to_devices(nightly_checks), tuning_searches].concat();
        if let Some(warning) = run_context.warnings.first().filter(|_| schedule.is_none() || new_searches.is_empty()) {
            return Err(Error::Conflict(warning.clone()));
        }
        if schedule.is_some() {
            run_context.absent_devices =
                checks::list_absent_devices(db, &submission.selector, MAX_REPORTED_ABSENCE).await?;
        }
        let run =
            runs::insert_run(db, submission, submission.deadline.unwrap_or(DEFAULT_DEADLINE), &run_context).await?;
        if let Some(run) = run {
            searches::insert_searches(db, run, &new_searches).await?;
        }
        Ok(run)
    }

    /// Returns a check for each cell that has a pick in its current space or belongs to a probe.
    async fn build_incumbent_checks<'a>(
        &self,
        db: &impl Db,
        track: &str,
        workload: &'a Workload,
        cells: &[(&Problem, NewSearch)],
    ) -> Result<Vec<(&'a Workload, NewSearch)>> {
        let track = TrackId::new(&workload.name, track);
        self.derivation.derive_picks_in_transaction(db, track).await?;
        let picks = derived::list_track_picks(db, track).await?.into_iter();
        let picks = picks
            .into_group_map_by(|stored| CellId::new(track, stored.pick.problem.to_id(), &stored.pick.device_class));
        let build_check = |(problem, search): &(&Problem, NewSearch)| {
            let mut check = NewSearch { checked_descriptor: Some(Descriptor::default()), ..search.clone() };
            if workload.kind.get_properties().makes_pick {
                let incumbent = find_incumbent(picks.get(&search.cell)?, &search.target.stack)?;
                check.checked_descriptor = Some(incumbent.winner.params.clone());
                // A node that lacks a command's program then fails on the stack on which others have passed.
                if get_device_stack(&incumbent.stack) == search.target.stack {
                    check.target.stack.clone_from(&incumbent.stack);
                }
            }
            let is_valid =
                workload.contains_descriptor(check.checked_descriptor.as_ref()?, problem, &search.target.properties);
            is_valid.then_some((workload, check))
        };
        Ok(cells.iter().filter_map(build_check).collect())
    }
}

/// Validates the submission's settings, but not its workloads.
pub fn validate_settings(submission: &Submission<Workload>) -> Result<(), ValidationError> {
    check_name(&submission.track).at_path("track")?;
    check_labels(&submission.selector).at_path("selector")?;
    check_labels(&submission.labels).at_path("labels")?;
    if let Some(budget) = submission.budget
        && !(1..=MAX_BUDGET).contains(&budget)
    {
        Err(ValidationError::new("budget", format!("{budget} is out of range; it must be from 1 to {MAX_BUDGET}")))
    } else if submission.time_budget == Some(Duration::ZERO) {
        Err(ValidationError::new("time_budget", "the duration must be greater than zero"))
    } else if let Some(deadline) = submission.deadline
        && deadline > MAX_DEADLINE
    {
        Err(ValidationError::new("deadline", format!("{deadline:?} exceeds the limit of one year")))
    } else {
        Ok(())
    }
}

fn validate_workloads(workloads: &[Workload]) -> Result<(), ValidationError> {
    if !(1..=MAX_WORKLOADS).contains(&workloads.len()) {
        let message = format!("the list has {} entries; it must have from 1 to {MAX_WORKLOADS}", workloads.len());
        return Err(ValidationError::new("workloads", message));
    } else if let Some(name) = workloads.iter().map(|workload| &workload.name).duplicates().next() {
        return Err(ValidationError::new("workloads", format!("more than one workload is named `{name}`")));
    }
    let mut workloads = workloads.iter().enumerate();
    workloads.try_for_each(|(index, workload)| workload.validate().prefix_path(format!("workloads[{index}]")))
}

/// Stores each workload as the current definition of its `track`.
async fn store_workloads(db: &impl Db, track: &str, workloads: &[Workload]) -> Result<Vec<PublishedWorkload>> {
    let mut published = Vec::new();
    for workload in workloads.iter().sorted_by_key(|workload| &workload.name) {
        let hashes = workload.bundle.files.values().cloned().collect_vec();
        if let Some(hash) = definitions::list_missing_files(db, &hashes).await?.pop() {
            return Err(Error::Invalid(format!(
                "workload `{}` requires the file {hash}, which has not been uploaded",
                workload.name
            )));
        }
        let mut entries = CatalogueBatch::default();
        let definition = workload.to_id();
        let track = entries.add_track(&workload.name, track);
        let changed = catalogue::get_track(db, track).await?.and_then(|track| track.definition) != Some(definition);
        definitions::insert_definition(db, definition, workload).await?;
        entries.insert_rows(db).await?;
        catalogue::set_definition(db, track, definition).await?;
        published.push(PublishedWorkload { name: workload.name.clone(), version: workload.compute_version(), changed });
    }
    Ok(published)
}

/// Returns one search for each problem, class and stack, and inserts their cells.
async fn build_searches<'a>(
    db: &impl Db,
    submission: &Submission<Workload>,
    workload: &'a Workload,
    online_groups: &[DeviceGroup],
    demand: &DeviceRequirements,
) -> Result<Vec<(&'a Problem, NewSearch)>> {
    let devices_by_target = online_groups
        .iter()
        .filter_map(|group| Some(((&group.class, workload.select_target(&group.backends)?), &group.online_devices)));
    let devices_by_target =
        devices_by_target.into_group_map().into_iter().sorted_by_key(|((class, target), _)| (*class, &target.stack));
    let pools = devices_by_target
        .map(|(class_and_target, device_ids)| {
            (class_and_target, device_ids.into_iter().flatten().copied().collect::<Arc<[DeviceId]>>())
        })
        .collect_vec();
    let definition = workload.to_id();
    let version = workload.compute_version();
    let time_budget = submission.time_budget.or(workload.time_budget);
    let budget = submission.budget.or(workload.budget).unwrap_or(time_budget.map_or(DEFAULT_BUDGET, |_| MAX_BUDGET));
    let mut entries = CatalogueBatch::default();
    let mut searches = Vec::new();
    for (problem, ((class, target), pool)) in
        workload.problems.iter().unique_by(|problem| problem.to_canonical().to_id()).cartesian_product(&pools)
    {
        let search = NewSearch {
            cell: entries.add_cell(&workload.name, &submission.track, problem, class),
            device_class: class.to_string(),
            definition,
            version: version.clone(),
            target: (*target).clone(),
            requirements: demand.clone(),
            eligible_devices: pool.clone(),
            pinned_device: None,
            checked_descriptor: None,
            confirmation: None,
            budget: budget.cast_signed(),
            time_budget: time_budget.map(|time| time.as_secs_f64()),
        };
        searches.push((problem, search));
    }
    entries.insert_rows(db).await.map(|()| searches)
}

fn describe_unserved_workload(
    workload: &Workload,
    online_groups: &[DeviceGroup],
    demand: &DeviceRequirements,
) -> String {
    let labels = format_labels(&demand.selector, ",");
    let requirements = [
        (demand.commands, "--allow-commands".into()),
        (demand.width > 1, format!("{} identical devices", demand.width)),
        (!labels.is_empty(), labels),
    ];
    let requirements = requirements
        .into_iter()
        .filter(|(is_required, _)| *is_required)
        .map(|(_, description)| description)
        .join(" and ");
    let available_backends =
        online_groups.iter().map(|group| format!("{} has {}", group.class, group.backends.keys().join(" and ")));
    let cause = match online_groups {
        [] if requirements.is_empty() => "no agent is online, or all devices are held; see `benchfleet devices`".into(),
        [] => format!("no agent is online with {requirements}, or its devices are held; see `benchfleet devices`"),
        _ => format!(
            "it needs {}, but {}",
            workload.list_backends().iter().join(" or "),
            available_backends.unique().join("; ")
        ),
    };
    let hint = if demand.commands && !online_groups.is_empty() {
        "; a command with `devices = 0` needs no device"
    } else {
        ""
    };
    format!("no device can run `{}`: {cause}{hint}", workload.name)
}

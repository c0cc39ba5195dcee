//! Keeps a search's trials between planning steps, so that a step reads only the rows that can have changed.

use std::collections::{HashMap, hash_map::Entry};

use benchfleet_shared::ids::DescriptorId;
use benchfleet_tuning::search::{TrialRecord, TrialState};

use crate::{
    error::Result,
    store::{Db, searches::Search, trials},
};

/// A trial with a result changes only if a planning step queues it again, which updates its `step`. So the cache is
/// also correct if other coordinators plan the same search.
#[derive(Default)]
pub struct TrialCache {
    /// The trials, in the order in which they were queued.
    pub records: Vec<TrialRecord>,
    indices: HashMap<DescriptorId, usize>,
    /// The trials without a result, which a measurement can change at any time.
    unfinished: Vec<DescriptorId>,
    /// The planning step of the last refresh.
    step: i32,
    /// The number of the search's completed votes and finals. A repeated vote deletes trials.
    completed_job_count: usize,
}

impl TrialCache {
    pub async fn refresh_trials(&mut self, db: &impl Db, search: &Search, completed_job_count: usize) -> Result<()> {
        if completed_job_count != self.completed_job_count {
            *self = Self { completed_job_count, ..Self::default() };
        }
        let changed_trials = trials::list_trials_since(db, search.id, self.step, &self.unfinished).await?;
        self.step = search.step;
        self.unfinished.clear();
        for (descriptor, record) in changed_trials {
            if matches!(record.state, TrialState::Pending | TrialState::Abandoned) {
                self.unfinished.push(descriptor);
            }
            match self.indices.entry(descriptor) {
                Entry::Occupied(entry) => self.records[*entry.get()] = record,
                Entry::Vacant(entry) => {
                    entry.insert(self.records.len());
                    self.records.push(record);
                }
            }
        }
        Ok(())
    }
}

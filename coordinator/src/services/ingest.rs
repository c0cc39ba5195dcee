//! Ingests batches of measurements. Each batch is atomic, and sending a measurement again is idempotent.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use benchfleet_shared::{
    api::PushResponse,
    ids::TrackId,
    measurement::Measurement,
    validation::{NestedPath, check_measurement},
    values::Scalar,
};
use itertools::Itertools;
use jiff::Timestamp;

use super::metrics::Metrics;
use crate::{
    error::Result,
    store,
    store::{Db, catalogue, database::ConnectionPool},
};

pub struct IngestService {
    pub(super) pool: ConnectionPool,
    pub(super) metrics: Arc<Metrics>,
}

impl IngestService {
    pub async fn ingest_measurements(&self, mut measurements: Vec<Measurement>) -> Result<PushResponse> {
        let now = Timestamp::now();
        for (index, measurement) in measurements.iter_mut().enumerate() {
            // Clamp `measured_at`, so that a node's clock skew neither invalidates nor reorders its measurements. A
            // job's ID contains its creation time.
            if let Some(origin) = &measurement.origin {
                let queued_at = origin.job.0.get_timestamp().and_then(|time| SystemTime::from(time).try_into().ok());
                let earliest = queued_at.unwrap_or(Timestamp::UNIX_EPOCH);
                measurement.measured_at = measurement.measured_at.map(|time| time.max(earliest).min(now));
            }
            check_measurement(measurement, now).prefix_path(format_args!("measurements[{index}]"))?;
        }
        let mut db = self.pool.get_connection().await?;
        unify_pushed_problems(&db, &mut measurements).await?;
        let tx = db.transaction().await?;
        let stored_count = store::measurements::insert_measurements(&tx, &measurements, now).await?;
        tx.commit().await?;
        self.metrics.stored_measurements.inc_by(stored_count as u64);
        Ok(PushResponse { stored: stored_count, duplicates: measurements.len() - stored_count })
    }
}

/// Writes each pushed problem in one way, because `4096` and `4096.0` are the same size: as its track stores it with
/// whole floats, if it does, and otherwise with integers.
async fn unify_pushed_problems(db: &impl Db, measurements: &mut [Measurement]) -> Result<()> {
    let mut pushed = measurements.iter_mut().filter(|measurement| measurement.origin.is_none()).collect_vec();
    let track_names = pushed.iter().map(|measurement| (&measurement.workload, &measurement.track)).dedup().unique();
    let tracks = track_names.map(|(workload, track)| TrackId::new(workload, track)).collect_vec();
    if tracks.is_empty() {
        return Ok(());
    }
    let stored_problems = catalogue::list_problems_with_whole_floats(db, &tracks).await?.into_iter();
    let stored_forms: HashMap<_, _> =
        stored_problems.map(|(track, problem)| ((track, problem.to_canonical().to_id()), problem)).collect();
    for Measurement { workload, track, problem, .. } in &mut pushed {
        if problem.0.values().any(|value| matches!(value, Scalar::Float(_))) {
            *problem = problem.to_canonical();
        }
        if !stored_forms.is_empty()
            && let Some(stored_form) = stored_forms.get(&(TrackId::new(workload, track), problem.to_id()))
        {
            *problem = stored_form.clone();
        }
    }
    Ok(())
}

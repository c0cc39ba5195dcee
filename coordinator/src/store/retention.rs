//! Deletes the raw samples of old measurements. Their medians, minima and spreads are kept.

use std::time::Duration;

use benchfleet_shared::ids::SegmentId;
use benchfleet_tuning::selection::summary::RECENT_MEASUREMENT_COUNT;

use super::{connection::Db, statement::sql};
use crate::error::Result;

const SEGMENT_BATCH_SIZE: i64 = 200;

/// Prunes the samples older than `min_age` in the batch of segments that follows `after`, and returns the batch's last
/// segment. Finals and each segment's latest measurements keep their samples, because picks depend on them.
pub async fn prune_samples(db: &impl Db, after: SegmentId, min_age: Duration) -> Result<Option<SegmentId>> {
    let sql = sql!(
        "WITH batch AS (
             SELECT id FROM segments WHERE id > $1 ORDER BY id LIMIT $2
         ), old AS (
             SELECT m.id
             FROM batch,
                 LATERAL (
                     SELECT id, purpose, measured_at, received_at, sample_total_ns IS NOT NULL AS has_samples
                     FROM measurements
                     WHERE segment_id = batch.id AND NOT cut_short
                     ORDER BY measured_at DESC, id DESC OFFSET $3
                 ) m
             WHERE has_samples
                 AND purpose IS DISTINCT FROM 'final'
                 AND greatest(measured_at, received_at) < now() - make_interval(secs => $4)
         ), pruned AS (
             UPDATE measurements
             SET thinned_samples = cardinality(sample_total_ns),
                 sample_total_ns = NULL,
                 sample_kernel_ns = NULL,
                 sample_metrics = NULL
             WHERE id IN (TABLE old) AND sample_total_ns IS NOT NULL
         )
         SELECT id
         FROM batch
         ORDER BY id DESC
         LIMIT 1"
    );
    Ok(db
        .query_column(sql, &[&after, &SEGMENT_BATCH_SIZE, &RECENT_MEASUREMENT_COUNT, &min_age.as_secs_f64()])
        .await?
        .pop())
}

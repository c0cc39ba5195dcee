//! Updates findings from the measurements.
//!
//! Findings are a function of the measurements alone. The detector's state is checkpointed some hours before the newest
//! measurement, and each update replays the later ones, so a night's results may arrive in any order. A measurement
//! older than the checkpoint causes its series to be replayed from the start.

use std::{collections::HashMap, sync::Arc, time::Duration};

use benchfleet_shared::{
    finding::{FindingCause, FindingKind},
    ids::{FindingId, SegmentId, TrackId},
    measurement::Purpose,
    stats,
};
use benchfleet_tuning::{
    detection::{ChangeDetector, ChangeEvent, Micros, SeriesObservation, causes},
    eligibility::get_series_purposes,
};
use itertools::Itertools;
use jiff::Timestamp;

use super::{definitions::DefinitionService, derivation::DerivationService};
use crate::{
    error::Result,
    store::{
        Db, catalogue,
        database::ConnectionPool,
        detectors::{
            DetectorCheckpoint, DetectorRow, PendingSeries, {self},
        },
        findings::{
            DetectedFinding, {self},
        },
    },
};

/// A series that ended this long before a track's newest one, such as a former pick's, is excluded from device gaps.
const MAX_SERIES_AGE: Duration = Duration::from_hours(8 * 24);
/// Measurements within this time of the newest one follow the checkpoint, and are replayed at each update.
const TAIL_DURATION: Micros = 12 * 3_600_000_000;
/// A series with frequent pushes has a shorter tail: at most this many points for each of its segments.
const MAX_TAIL_POINTS_PER_SEGMENT: usize = 50;
/// The batch limits bound the memory usage of an analysis.
const TARGET_POINTS_PER_BATCH: usize = 200_000;
const MAX_DETECTORS_PER_BATCH: usize = 2000;

fn to_timestamp(micros: Micros) -> Timestamp {
    Timestamp::from_microsecond(micros).expect("`micros` was converted from a valid timestamp")
}

fn to_detected_finding(event: &ChangeEvent) -> DetectedFinding {
    DetectedFinding {
        kind: event.kind,
        device: event.device,
        since: to_timestamp(event.since),
        detected_at: to_timestamp(event.detected_at),
        change_pct: 100.0 * event.change.exp_m1(),
        resolved_at: event.resolved_at.map(to_timestamp),
        withdrawn: false,
    }
}

/// Replays `observations` from `checkpoint`. Returns the row to store, or `None` if a full replay is as cheap, and all
/// events so far.
fn replay_observations(
    track: TrackId,
    pending: &PendingSeries,
    checkpoint: Option<&DetectorCheckpoint>,
    mut observations: Vec<(SeriesObservation, SegmentId)>,
) -> (Option<DetectorRow>, Vec<ChangeEvent>) {
    observations.sort_unstable();
    let restored = checkpoint.map(|checkpoint| {
        ChangeDetector::from_bytes(&checkpoint.state).expect("the checkpoint matches this schema version")
    });
    let mut detector = restored.unwrap_or_else(|| ChangeDetector::new(pending.pushed));
    let get_time_from_end =
        |offset: usize| observations.iter().nth_back(offset).map_or(-1, |(observation, _)| observation.measured_at);
    let segment_count = observations.iter().map(|(_, segment)| segment).unique().count();
    let previous_horizon = checkpoint.map_or(-1, |checkpoint| checkpoint.processed_until.as_microsecond());
    let horizon = previous_horizon
        .max(get_time_from_end(0) - TAIL_DURATION)
        .max(get_time_from_end(MAX_TAIL_POINTS_PER_SEGMENT * segment_count) - 1);
    let (settled, tail) =
        observations.split_at(observations.partition_point(|(observation, _)| observation.measured_at <= horizon));
    for (observation, _) in settled {
        detector.add_observation(*observation);
    }
    let state = detector.to_bytes();
    for (observation, _) in tail {
        detector.add_observation(*observation);
    }
    let (compared, gaps) = detector.compute_device_gaps().into_iter().unzip();
    let row = (checkpoint.is_some() || observations.len() > 1).then(|| DetectorRow {
        id: pending.id,
        track_id: track,
        cell_id: pending.cell,
        descriptor_id: pending.descriptor,
        horizon: to_timestamp(horizon),
        state,
        tail: tail.iter().map(|(_, segment)| *segment).unique().collect(),
        suspects: detector.list_devices_to_recheck(),
        failing: detector.list_failing_devices(),
        compared,
        gaps,
    });
    (row, detector.events)
}

struct AnalysisPass {
    track: TrackId,
    /// The purposes of the agents' measurements that are points of a series.
    purposes: &'static [Purpose],
}

impl AnalysisPass {
    /// Updates `pending_detectors` and their findings. Returns the number of points read.
    async fn analyse_batch(&self, db: &impl Db, pending_detectors: &[PendingSeries]) -> Result<usize> {
        let checkpoints = detectors::list_valid_checkpoints(db, pending_detectors).await?;
        let mut segments = detectors::list_series_segments(
            db,
            &pending_detectors.iter().filter(|pending| !checkpoints.contains_key(&pending.id)).collect_vec(),
        )
        .await?;
        let mut segment_ranges = Vec::new();
        for pending in pending_detectors {
            let checkpoint = checkpoints.get(&pending.id);
            let list_recent_segments = || {
                checkpoint
                    .iter()
                    .flat_map(|checkpoint| &checkpoint.later_segments)
                    .chain(&pending.segments)
                    .copied()
                    .unique()
                    .collect()
            };
            let horizon = checkpoint.map_or(to_timestamp(-1), |checkpoint| checkpoint.processed_until);
            segment_ranges.extend(
                segments
                    .entry(pending.id)
                    .or_insert_with(list_recent_segments)
                    .iter()
                    .map(|segment| (*segment, horizon)),
            );
        }
        let observations = detectors::list_observations(db, &segment_ranges, self.purposes).await?;
        let list_observations = |segment: &SegmentId| {
            observations.get(segment).into_iter().flatten().map(|observation| (*observation, *segment)).collect_vec()
        };
        let replay = |pending: &PendingSeries| {
            replay_observations(
                self.track,
                pending,
                checkpoints.get(&pending.id),
                segments[&pending.id].iter().flat_map(list_observations).collect(),
            )
        };
        let (rows, events): (Vec<_>, Vec<_>) =
            tokio::task::block_in_place(|| pending_detectors.iter().map(replay).unzip());
        detectors::upsert_detectors(db, &rows.into_iter().flatten().collect_vec()).await?;
        let mut stored_findings: HashMap<_, _> =
            findings::list_detector_findings(db, &pending_detectors.iter().map(|pending| pending.id).collect_vec())
                .await?;
        for (pending, events) in pending_detectors.iter().zip(events) {
            self.reconcile_findings(db, pending, &events, stored_findings.remove(&pending.id).unwrap_or_default())
                .await?;
        }
        Ok(observations.values().map(Vec::len).sum())
    }

    /// Updates `stored_findings` to match `events`. A finding keeps its ID and its acknowledgement when late results
    /// change its timestamps.
    async fn reconcile_findings(
        &self,
        db: &impl Db,
        detector: &PendingSeries,
        events: &[ChangeEvent],
        mut stored_findings: Vec<(FindingId, DetectedFinding)>,
    ) -> Result<()> {
        for detection in events.iter().map(to_detected_finding) {
            let is_same_finding = |(_, stored): &(FindingId, DetectedFinding)| {
                let is_same_device = stored.kind != FindingKind::SlowDevice || stored.device == detection.device;
                stored.kind == detection.kind
                    && is_same_device
                    && stored.since <= detection.detected_at
                    && detection.since <= stored.detected_at
            };
            let stored = stored_findings.iter().position(is_same_finding).map(|index| stored_findings.remove(index));
            if stored.as_ref().is_some_and(|(_, stored)| *stored == detection) {
                continue;
            }
            let [before, after] =
                detectors::list_measurement_contexts(db, detector, detection.device, detection.since, self.purposes)
                    .await?;
            let cause = FindingCause {
                failure: None,
                changed: causes::find_changed_attributes(&before, &after),
                kernel: causes::find_most_changed_kernel(&before, &after),
            };
            match stored {
                Some((id, _)) => findings::update_finding(db, id, &detection, &cause).await?,
                None => findings::insert_finding(db, self.track, detector, &detection, &cause).await?,
            }
        }
        for (id, _) in stored_findings.iter().filter(|(_, stored)| !stored.withdrawn) {
            findings::withdraw_finding(db, *id).await?;
        }
        Ok(())
    }
}

pub struct AnalysisService {
    pub(super) pool: ConnectionPool,
    pub(super) definitions: Arc<DefinitionService>,
    pub(super) derivation: Arc<DerivationService>,
}

impl AnalysisService {
    /// Updates the findings of `tracks` to reflect every measurement that was acknowledged before the call.
    pub async fn analyse_tracks(&self, tracks: &[TrackId]) -> Result<()> {
        let outdated_tracks = detectors::list_unanalysed_tracks(&self.pool.get_connection().await?, tracks).await?;
        for track in outdated_tracks {
            self.derivation.derive_picks(track).await?;
            let mut db = self.pool.get_connection().await?;
            let tx = db.transaction().await?;
            let pending_detectors = detectors::take_pending_series(&tx, track).await?;
            let definition = catalogue::get_track(&tx, track).await?.and_then(|track| track.definition);
            let workload = self.definitions.load_current_definition(&tx, definition).await?;
            let makes_pick = workload.is_none_or(|workload| workload.kind.get_properties().makes_pick);
            let purposes = get_series_purposes(makes_pick);
            let mut remaining = &pending_detectors[..];
            let mut batch_size = 8;
            while let Some(batch) =
                remaining.split_off(..batch_size.min(remaining.len())).filter(|batch| !batch.is_empty())
            {
                let point_count = AnalysisPass { track, purposes }.analyse_batch(&tx, batch).await?;
                batch_size = (batch_size * TARGET_POINTS_PER_BATCH / point_count.max(1))
                    .clamp(1, MAX_DETECTORS_PER_BATCH.min(4 * batch_size));
            }
            let gaps = detectors::list_series_gaps(&tx, track, MAX_SERIES_AGE).await?.into_iter();
            let median_gaps = gaps.map(|(device, gaps)| (device, 100.0 * stats::compute_median(&gaps).exp_m1()));
            detectors::replace_device_gaps(&tx, track, median_gaps.collect()).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

//! Aggregate views of measurements, each of a bounded size.

use std::sync::Arc;

use benchfleet_shared::{
    fleet::DeviceSummary,
    ids::{CellId, DescriptorId, DeviceId, RunId, TrackId},
    measurement::Nanos,
    parameter_sensitivity::{ValueSensitivity, compute_sensitivities},
    pick::Pick,
    stats,
    values::{Descriptor, Problem},
};
use benchfleet_tuning::selection::standings::Standing;
use itertools::Itertools;

use super::analysis::AnalysisService;
pub use crate::store::detectors::SeriesPoint;
use crate::{
    error::Result,
    store::{catalogue, database::ConnectionPool, derived, detectors, devices, runs},
};

/// Standings with more descriptors than this are downsampled evenly.
pub const MAX_SAMPLED_DESCRIPTORS: usize = 3000;

pub fn compute_cell_id(workload: &str, track: &str, problem: &Problem, class: &str) -> CellId {
    CellId::new(TrackId::new(workload, track), problem.to_id(), class)
}

pub struct OverviewService {
    pub(super) pool: ConnectionPool,
    pub(super) analysis: Arc<AnalysisService>,
}

impl OverviewService {
    /// Returns each device with the percentage by which its times exceed its peers', as the median over the workloads.
    pub async fn list_device_gaps(
        &self,
        track: &str,
        workload: Option<&str>,
    ) -> Result<Vec<(DeviceSummary, Option<f64>)>> {
        let tracks = catalogue::list_tracks_by_name(&self.pool.get_connection().await?, track).await?.into_iter();
        let tracks = tracks
            .filter(|track| workload.is_none_or(|name| track.workload == name))
            .map(|track| track.id)
            .collect_vec();
        self.analysis.analyse_tracks(&tracks).await?;
        let db = self.pool.get_connection().await?;
        let gaps = detectors::list_device_gaps(&db, &tracks).await?;
        let attach_gap = |device: DeviceSummary| {
            let gap = gaps.get(&DeviceId::new(&device.node, &device.id)).map(|gaps| stats::compute_median(gaps));
            (device, gap)
        };
        Ok(devices::list_devices(&db, None).await?.into_iter().map(attach_gap).collect())
    }

    /// Returns the parameter sensitivities over the ranked descriptors in the cell of `pick`, and the descriptor count.
    pub async fn get_parameter_sensitivities(
        &self,
        pick: &Pick,
        track: &str,
    ) -> Result<(Vec<ValueSensitivity>, usize)> {
        let db = self.pool.get_connection().await?;
        let cell = compute_cell_id(&pick.workload, track, &pick.problem, &pick.device_class);
        let standings =
            derived::list_standings(&db, vec![(cell, &pick.stack)]).await?.remove(&cell).unwrap_or_default();
        let sample = standings.iter().step_by(standings.len().div_ceil(MAX_SAMPLED_DESCRIPTORS).max(1)).collect_vec();
        let params =
            derived::list_descriptors(&db, &sample.iter().map(|standing| standing.descriptor).collect_vec()).await?;
        let efficiencies = sample.iter().map(|Standing { descriptor, time, .. }| {
            (&params[descriptor], Some(standings[0].time.total_ns.as_f64() / time.total_ns.as_f64()))
        });
        Ok((compute_sensitivities(efficiencies), standings.len()))
    }

    /// Returns a descriptor's latest times on a few devices, those with findings first.
    pub async fn list_series_points(&self, cell: CellId, descriptor: DescriptorId) -> Result<Vec<SeriesPoint>> {
        detectors::list_recent_points(&self.pool.get_connection().await?, cell, descriptor).await
    }

    /// Returns the trials of the run's search at `search_index`, with their times, in order of measurement.
    pub async fn get_search_trace(&self, run: RunId, search_index: usize) -> Result<Vec<(Descriptor, Option<Nanos>)>> {
        runs::get_search_trace(&self.pool.get_connection().await?, run, search_index as i64).await
    }
}

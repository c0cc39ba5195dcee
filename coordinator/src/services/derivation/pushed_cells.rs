//! Derives the picks and defects of the cells that have only pushed data.

use std::collections::{HashMap, HashSet};

use benchfleet_shared::{
    ids::DescriptorId,
    pick::{Pick, TimedDescriptor},
    values::{Descriptor, Problem},
};
use benchfleet_tuning::selection::{
    pushed::{
        PushedPick, {self},
    },
    serving::StoredPick,
    summary::Segment,
};
use benchfleet_workload::{SpaceFilter, Workload};
use itertools::Itertools;

use super::{DerivationPass, DerivedCells};
use crate::{
    error::Result,
    store::{
        Db,
        catalogue::StoredCell,
        derived::{
            PickDecision, TimingsByClassAndStack, {self},
        },
    },
};

/// Returns the `segments` whose descriptors are in the workload's space. If there are none, it returns those from
/// before a parameter was added, and `true` because their pick is stale.
fn select_segments_in_space<'a>(
    workload: &Workload,
    problem: &Problem,
    segments: &'a [Segment],
    params: &HashMap<DescriptorId, Descriptor>,
) -> (Vec<&'a Segment>, bool) {
    let Some(space) = workload.build_space_filter(problem, None) else { return (Vec::new(), false) };
    let select_segments = |is_included: fn(&SpaceFilter, &Descriptor) -> bool| {
        let descriptors = segments.iter().map(|segment| segment.descriptor).unique();
        let included: HashSet<_> = descriptors.filter(|descriptor| is_included(&space, &params[descriptor])).collect();
        segments.iter().filter(|segment| included.contains(&segment.descriptor)).collect_vec()
    };
    let current_segments = select_segments(SpaceFilter::contains);
    if current_segments.is_empty() {
        (select_segments(SpaceFilter::contains_completion), true)
    } else {
        (current_segments, false)
    }
}

/// Adds the picks and defects of `cells` to `derived_cells`.
pub async fn derive_pushed_cells(
    db: &impl Db,
    pass: &DerivationPass<'_>,
    cells: &[&StoredCell],
    speed_evidence: &TimingsByClassAndStack,
    derived_cells: &mut DerivedCells,
) -> Result<()> {
    if cells.is_empty() {
        return Ok(());
    }
    let segments = derived::list_pushed_segments(db, &cells.iter().map(|cell| cell.id).collect_vec()).await?;
    // Without a published workload there are no lists to obey, and only the winners' values are needed.
    let mut params = HashMap::new();
    if pass.workload.is_some() {
        let descriptors = segments.values().flatten().map(|segment| segment.descriptor).unique().collect_vec();
        params = derived::list_descriptors(db, &descriptors).await?;
    }
    let mut picks = Vec::new();
    for &cell in cells {
        let Some(cell_segments) = segments.get(&cell.id) else { continue };
        derived_cells
            .defects
            .extend(pushed::list_pushed_defects(cell_segments).into_iter().map(|defect| (cell.id, defect)));
        let (candidates, is_stale) = match pass.workload {
            Some(workload) => select_segments_in_space(workload, &cell.problem, cell_segments, &params),
            None => (cell_segments.iter().collect(), false),
        };
        let get_other_timings =
            |stack: &str| speed_evidence.get(&(cell.device_class.clone(), stack.into())).map_or(&[][..], Vec::as_slice);
        let cell_picks = pushed::select_pick_per_stack(&candidates, &pass.previous_picks[&cell.id], get_other_timings);
        picks.extend(cell_picks.into_iter().map(|pick| (cell, pick, is_stale)));
    }
    if pass.workload.is_none() {
        params = derived::list_descriptors(db, &picks.iter().map(|(_, pick, _)| pick.winner.descriptor).collect_vec())
            .await?;
    }
    for (cell, PushedPick { winner, ranking, version, stack, metadata }, stale) in picks {
        let pick = Pick {
            workload: pass.track.workload.clone(),
            problem: cell.problem.clone(),
            device_class: cell.device_class.clone(),
            winner: TimedDescriptor { params: params[&winner.descriptor].clone(), time: winner.time },
            check: winner.check,
            version,
            stack,
            stale,
            measured_at: winner.measured_at,
            ties: Vec::new(),
            gflops: None,
            nearest_to: None,
        };
        derived_cells.decisions.push(PickDecision {
            cell: cell.id,
            stored: StoredPick {
                pick,
                pushed: Some(metadata),
                traits: None,
                failing_stacks: Vec::new(),
                is_defective_elsewhere: false,
            },
            standings: ranking.standings,
            speeds: ranking.speed_factors.to_synthetic_timings(cell.id),
            is_unlinked: !ranking.are_devices_linked,
        });
    }
    Ok(())
}

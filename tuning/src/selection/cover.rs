//! Computes a portfolio from the cells' standings: its members, the cells that each serves, and its efficiency.

use benchfleet_shared::{ids::DescriptorId, measurement::Nanos};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::portfolio::{LossMatrix, PortfolioSolution};
use crate::selection::standings::Standing;

/// A cell's successful descriptors, fastest first, with their times on a typical device.
pub struct CellStandings {
    pub weight: f64,
    pub standings: Vec<(DescriptorId, Nanos)>,
}

impl CellStandings {
    /// Ranks `pick` first. No other descriptor has beaten it by more than the noise, whatever its time in a short
    /// trial, so a faster time is raised to just above the pick's.
    pub fn from_pick(weight: f64, pick: DescriptorId, standings: &[Standing]) -> Self {
        let mut standings =
            standings.iter().map(|standing| (standing.descriptor, standing.time.total_ns)).collect_vec();
        if let Some(index) = standings.iter().position(|(descriptor, _)| *descriptor == pick).filter(|index| *index > 0)
        {
            standings[..=index].rotate_right(1);
            let min_time = Nanos(standings[0].1.0 + standings[0].1.0 / 10_000 + 1);
            for (_, time) in &mut standings[1..] {
                *time = min_time.max(*time);
            }
        }
        Self { weight, standings }
    }
}

/// The portfolio up to and including one member.
pub struct PortfolioAddition {
    pub descriptor: DescriptorId,
    pub efficiency: f64,
    pub served_count: usize,
}

#[derive(Default)]
pub struct PortfolioCover {
    pub members: Vec<PortfolioAddition>,
    /// The portfolio with one additional member.
    pub next_addition: Option<PortfolioAddition>,
    /// For each cell, the index and the time of the member that serves it.
    pub assignments: Vec<Option<(usize, Nanos)>>,
    pub is_optimal: bool,
}

/// Selects up to `max_members` descriptors. If `is_exact` is false, the selection is greedy and is not proved optimal.
pub fn select_portfolio(cells: &[CellStandings], max_members: usize, is_exact: bool) -> PortfolioCover {
    // A descriptor that was measured in only one cell, and is not the fastest there, is never needed.
    let mut usage = FxHashMap::<DescriptorId, (usize, Option<usize>)>::default();
    for (rank, (descriptor, _)) in cells.iter().flat_map(|cell| cell.standings.iter().enumerate()) {
        usage.entry(*descriptor).or_default().0 += if rank == 0 { 2 } else { 1 };
    }
    let candidates =
        usage.iter().filter(|(_, (score, _))| *score > 1).map(|(descriptor, _)| *descriptor).sorted().collect_vec();
    if candidates.is_empty() {
        return PortfolioCover { assignments: vec![None; cells.len()], is_optimal: true, ..PortfolioCover::default() };
    }
    for (index, descriptor) in candidates.iter().enumerate() {
        usage.entry(*descriptor).or_default().1 = Some(index);
    }

    let max_weight = cells.iter().map(|cell| cell.weight).fold(0.0, f64::max);
    let mut losses = LossMatrix::new(candidates.len(), cells.len());
    for (cell_index, CellStandings { weight, standings }) in cells.iter().enumerate() {
        for (descriptor, time) in standings {
            if let Some(index) = usage[descriptor].1 {
                let ratio = (time.as_f64() / standings[0].1.as_f64()) as f32;
                losses.set_loss(index, cell_index, (weight / max_weight) as f32 * ratio.ln());
            }
        }
    }

    let build_addition = |members: &[usize]| {
        let served = losses
            .compute_min_losses(members)
            .into_iter()
            .zip(cells)
            .filter(|(loss, _)| loss.is_finite())
            .collect_vec();
        let loss: f64 = served.iter().map(|(loss, _)| f64::from(*loss)).sum();
        let weight: f64 = served.iter().map(|(_, cell)| cell.weight / max_weight).sum();
        PortfolioAddition {
            descriptor: candidates[members[members.len() - 1]],
            efficiency: (-loss / weight).exp(),
            served_count: served.len(),
        }
    };
    let PortfolioSolution { members, is_optimal: optimal } = if is_exact {
        losses.find_best_set(max_members)
    } else {
        PortfolioSolution { members: losses.add_members_greedily(Vec::new(), max_members), is_optimal: false }
    };
    let member_indices: FxHashMap<DescriptorId, usize> =
        members.iter().enumerate().map(|(index, &member)| (candidates[member], index)).collect();
    let assign_member = |cell: &CellStandings| {
        cell.standings.iter().find_map(|(descriptor, time)| Some((*member_indices.get(descriptor)?, *time)))
    };
    PortfolioCover {
        members: (1..=members.len()).map(|count| build_addition(&members[..count])).collect(),
        next_addition: losses.find_next_member(&members).map(|next| build_addition(&[&members[..], &[next]].concat())),
        assignments: cells.iter().map(assign_member).collect(),
        is_optimal: optimal,
    }
}

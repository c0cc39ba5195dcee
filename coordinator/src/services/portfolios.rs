//! Computes portfolios, and exports picks for other programs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use benchfleet_shared::{
    api::ExportQuery,
    ids::{CellId, DescriptorId},
    measurement::{BenchTime, VerificationLevel},
    pick::{Pick, TimedDescriptor},
    portfolio::{MAX_MEMBERS, Portfolio, PortfolioCell, PortfolioMember, PortfolioQuery, ServedCell},
    validation::ValidationError,
    values::{Problem, Values},
};
use benchfleet_tuning::selection::cover::{CellStandings, PortfolioAddition, select_portfolio};
use itertools::Itertools;

use super::picks::{PickService, ServedPicks, describe_unknown_class};
use crate::{
    error::{Error, Result},
    export::export_picks,
    store::{catalogue, database::ConnectionPool, derived},
};

/// The cells that a query selects, and their weights.
struct WeightedCellFilter<'a> {
    classes: Vec<&'a str>,
    problems: Vec<Values>,
    weights: Vec<(Values, f64)>,
}

impl<'a> WeightedCellFilter<'a> {
    fn parse_query(query: &'a PortfolioQuery, cells: &[catalogue::StoredCell]) -> Result<Self, ValidationError> {
        if !(1..=MAX_MEMBERS).contains(&query.n) {
            return Err(ValidationError::new(
                "n",
                format!("{} is out of range; it must be from 1 to {MAX_MEMBERS}", query.n),
            ));
        }
        let split_list = |text: &'a Option<String>| text.iter().flat_map(|text| text.split(';'));
        let parse_weight = |text: &str| {
            let parts = text.rsplit_once(':').and_then(|(values, weight)| Some((values, weight.trim().parse().ok()?)));
            let parts = parts.filter(|(_, weight): &(_, f64)| weight.is_finite() && *weight >= 0.0);
            let (values, weight) = parts
                .ok_or_else(|| ValidationError::new("weight", format!("`{text}` is not in the format n=1024:2.5")))?;
            Ok::<_, ValidationError>((values.parse().map_err(ValidationError::from_message)?, weight))
        };
        let problems =
            split_list(&query.problem).map(str::parse).try_collect().map_err(ValidationError::from_message)?;
        let weights = split_list(&query.weight).map(parse_weight).try_collect()?;
        let filter = Self { classes: split_list(&query.class).collect(), problems, weights };
        filter.validate_patterns(cells).map(|()| filter)
    }

    /// Rejects a class or problem pattern that matches none of `cells`, because it is probably a typo.
    fn validate_patterns(&self, cells: &[catalogue::StoredCell]) -> Result<(), ValidationError> {
        let list_classes = || cells.iter().map(|cell| cell.device_class.as_str());
        if let Some(class) = self.classes.iter().find(|class| !list_classes().contains(**class)) {
            return Err(ValidationError::from_message(describe_unknown_class(class, list_classes())));
        }
        let mut patterns = self.problems.iter().chain(self.weights.iter().map(|(values, _)| values));
        let unmatched = patterns.find(|values| !cells.iter().any(|cell| cell.problem.contains_all(values)));
        unmatched.map_or(Ok(()), |values| Err(ValidationError::from_message(format!("no problem matches {values}"))))
    }

    /// Returns the cell's weight, which is zero if the filter excludes the cell.
    fn get_weight(&self, problem: &Problem, class: &str) -> f64 {
        let is_selected = (self.classes.is_empty() || self.classes.contains(&class))
            && (self.problems.is_empty() || self.problems.iter().any(|values| problem.contains_all(values)));
        let weight =
            self.weights.iter().find(|(values, _)| problem.contains_all(values)).map_or(1.0, |(_, weight)| *weight);
        if is_selected { weight } else { 0.0 }
    }
}

pub struct PortfolioService {
    pub(super) pool: ConnectionPool,
    pub(super) picks: Arc<PickService>,
}

impl PortfolioService {
    pub async fn get_portfolio(&self, name: &str, query: &PortfolioQuery) -> Result<Portfolio> {
        self.compute_portfolio(
            &self.picks.load_served_picks(name, &query.track, query.stack.as_deref()).await?,
            query,
            true,
        )
        .await
    }

    /// Computes a portfolio greedily: each member is the one that adds most to the previous ones. This is fast and
    /// nearly optimal.
    pub async fn get_greedy_portfolio(&self, name: &str, query: &PortfolioQuery) -> Result<Portfolio> {
        self.compute_portfolio(
            &self.picks.load_served_picks(name, &query.track, query.stack.as_deref()).await?,
            query,
            false,
        )
        .await
    }

    async fn compute_portfolio(
        &self,
        served: &ServedPicks,
        query: &PortfolioQuery,
        is_exhaustive: bool,
    ) -> Result<Portfolio> {
        let filter = WeightedCellFilter::parse_query(query, &served.cells)?;
        let db = self.pool.get_connection().await?;
        let cells =
            served.cells.iter().filter(|cell| filter.get_weight(&cell.problem, &cell.device_class) > 0.0).collect_vec();
        let picks = served.picks.iter().map(|stored| &stored.pick);
        let picks: HashMap<_, _> =
            picks.map(|pick| (CellId::new(served.track, pick.problem.to_id(), &pick.device_class), pick)).collect();
        let stacks = cells.iter().filter_map(|cell| Some((cell.id, picks.get(&cell.id)?.stack.as_str())));
        let standings = derived::list_standings(&db, stacks.collect()).await?;
        let build_cover_cell = |cell: &&catalogue::StoredCell| {
            let weight = filter.get_weight(&cell.problem, &cell.device_class);
            match picks.get(&cell.id).zip(standings.get(&cell.id)) {
                Some((pick, standings)) => CellStandings::from_pick(weight, pick.winner.params.to_id(), standings),
                None => CellStandings { weight, standings: Vec::new() },
            }
        };
        let cover_cells = cells.iter().map(build_cover_cell).collect_vec();
        let member_count = query.n;
        let (solution, cover_cells) = tokio::task::spawn_blocking(move || {
            (select_portfolio(&cover_cells, member_count, is_exhaustive), cover_cells)
        })
        .await?;

        let params = derived::list_descriptors(
            &db,
            &solution.members.iter().chain(&solution.next_addition).map(|addition| addition.descriptor).collect_vec(),
        )
        .await?;
        let find_standing = |cell: CellId, descriptor: DescriptorId| {
            standings.get(&cell)?.iter().find(|standing| standing.descriptor == descriptor)
        };
        let mut served_cells = Vec::new();
        let mut unserved = Vec::new();
        for ((cell, cover_cell), assignment) in cells.iter().zip(&cover_cells).zip(&solution.assignments) {
            let named_cell = PortfolioCell { problem: cell.problem.clone(), device_class: cell.device_class.clone() };
            let Some((member, ranked_time)) = *assignment else {
                unserved.push(named_cell);
                continue;
            };
            let standing = find_standing(cell.id, solution.members[member].descriptor)
                .expect("a member serves only cells whose standings contain it");
            served_cells.push(ServedCell {
                cell: named_cell,
                member,
                stale: picks[&cell.id].stale,
                total_ns: standing.time.total_ns,
                check: standing.check,
                measured_at: standing.measured_at,
                efficiency: cover_cell.standings[0].1.as_f64() / ranked_time.as_f64(),
            });
        }
        let build_member = |index: usize, addition: &PortfolioAddition| {
            let assigned = served_cells.iter().filter(|cell| cell.member == index);
            let mut verifications = assigned.map(|cell| (cell.check, cell.measured_at)).collect_vec();
            // The next member serves no cell yet.
            if verifications.is_empty() {
                let own_standings = cells.iter().filter_map(|cell| find_standing(cell.id, addition.descriptor));
                verifications.extend(own_standings.map(|standing| (standing.check, standing.measured_at)));
            }
            PortfolioMember {
                params: params[&addition.descriptor].clone(),
                check: verifications.iter().map(|(check, _)| *check).max().unwrap_or(VerificationLevel::Unchecked),
                measured_at: verifications.iter().map(|(_, measured_at)| *measured_at).min().unwrap_or_default(),
                efficiency: addition.efficiency,
                served: addition.served_count,
            }
        };
        Ok(Portfolio {
            efficiency: solution.members.last().map_or(0.0, |addition| addition.efficiency),
            optimal: solution.is_optimal,
            descriptors: solution
                .members
                .iter()
                .enumerate()
                .map(|(index, addition)| build_member(index, addition))
                .collect(),
            next: solution.next_addition.as_ref().map(|addition| build_member(solution.members.len(), addition)),
            worst: served_cells.iter().min_by(|left, right| left.efficiency.total_cmp(&right.efficiency)).cloned(),
            cells: served_cells,
            unserved,
        })
    }

    /// Renders the picks in `format`. If `n` is set, each cell's member of a portfolio of that size replaces its pick.
    pub async fn export_picks(
        &self,
        name: &str,
        ExportQuery { format, n, track, stack, class, problem, weight }: ExportQuery,
    ) -> Result<String> {
        let mut served = self.picks.load_served_picks(name, &track, stack.as_deref()).await?;
        let query = PortfolioQuery { n: n.unwrap_or(1), track, stack, class, problem, weight };
        let filter = WeightedCellFilter::parse_query(&query, &served.cells)?;
        if n.is_some() {
            let Portfolio { cells, descriptors, .. } = self.compute_portfolio(&served, &query, true).await?;
            served.picks.retain_mut(|stored| {
                let pick = &mut stored.pick;
                let served_cell = cells.iter().find(|served_cell| {
                    (&served_cell.cell.problem, &served_cell.cell.device_class) == (&pick.problem, &pick.device_class)
                });
                if let Some(cell) = served_cell.filter(|cell| descriptors[cell.member].params != pick.winner.params) {
                    let time = BenchTime { total_ns: cell.total_ns, kernel_ns: Vec::new() };
                    let winner = TimedDescriptor { params: descriptors[cell.member].params.clone(), time };
                    *pick = Pick {
                        winner,
                        check: cell.check,
                        measured_at: cell.measured_at,
                        ties: Vec::new(),
                        gflops: None,
                        ..pick.clone()
                    };
                }
                served_cell.is_some()
            });
        }
        served.picks.retain(|stored| filter.get_weight(&stored.pick.problem, &stored.pick.device_class) > 0.0);
        if served.picks.is_empty() {
            return Err(Error::NotFound(format!("workload `{name}` has no picks that match the export filters")));
        }
        self.picks.mark_defective_picks(name, &mut served).await?;
        let cells_with_pick: HashSet<_> =
            served.picks.iter().map(|stored| (stored.pick.problem.to_id(), &stored.pick.device_class)).collect();
        let cells_without_pick = served.cells.iter().filter(|cell| {
            filter.get_weight(&cell.problem, &cell.device_class) > 0.0
                && !cells_with_pick.contains(&(cell.problem.to_id(), &cell.device_class))
        });
        let cells_without_pick = cells_without_pick
            .map(|cell| PortfolioCell { problem: cell.problem.clone(), device_class: cell.device_class.clone() })
            .collect_vec();
        export_picks(format, name, &served.picks, &cells_without_pick, served.workload.as_deref()).map_err(Error::from)
    }
}

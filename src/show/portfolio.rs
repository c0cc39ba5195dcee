//! Formats a portfolio and the history of picks.

use benchfleet_shared::{
    pick::{PickChange, PickHistory},
    portfolio::{Portfolio, PortfolioMember, ServedCell},
};

use super::{format_local_time, format_table};

fn format_percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

pub fn format_portfolio(portfolio: &Portfolio) -> String {
    let Some(worst) = &portfolio.worst else { return "No portfolio: no cell has a pick.".into() };
    let format_member = |(rank, member): (String, &PortfolioMember)| {
        [rank, member.params.to_string(), member.served.to_string(), format_percent(member.efficiency)]
    };
    let members = portfolio.descriptors.iter().enumerate().map(|(index, member)| ((index + 1).to_string(), member));
    let members = members.chain(portfolio.next.iter().map(|next| ("next".into(), next)));
    let format_cell = |ServedCell { cell, member, stale, total_ns, check, efficiency, .. }: &ServedCell| {
        [
            cell.device_class.clone(),
            cell.problem.to_string(),
            format!("{}{}", member + 1, if *stale { ", stale" } else { "" }),
            total_ns.to_string(),
            format_percent(*efficiency),
            check.to_string(),
        ]
    };
    let unserved = portfolio.unserved.iter().map(|cell| {
        [
            cell.device_class.clone(),
            cell.problem.to_string(),
            "none".into(),
            String::new(),
            String::new(),
            String::new(),
        ]
    });
    format!(
        "{}\n{}\nEfficiency {}, {}. The worst cell is {} on {}, at {}.",
        format_table(
            ["Member", "Descriptor", ">Cumulative cells", ">Cumulative efficiency"],
            members.map(format_member)
        ),
        format_table(
            ["Class", "Problem", "Member", ">Time", ">Efficiency", "Check"],
            portfolio.cells.iter().map(format_cell).chain(unserved)
        ),
        format_percent(portfolio.efficiency),
        if portfolio.optimal { "optimal" } else { "not proven optimal" },
        worst.cell.problem,
        worst.cell.device_class,
        format_percent(worst.efficiency),
    )
}

pub fn format_history(PickHistory { changes }: &PickHistory) -> String {
    if changes.is_empty() {
        return "No picks yet.".into();
    }
    let format_row = |pick_change: &PickChange| {
        let from = pick_change.from.as_ref().map_or("(first pick)".into(), |from| from.params.to_string());
        let change = pick_change.change_pct.map_or_default(|change| format!("{change:+.1}%"));
        [
            format_local_time(pick_change.at),
            pick_change.device_class.clone(),
            pick_change.problem.to_string(),
            from,
            pick_change.to.params.to_string(),
            pick_change.to.time.total_ns.to_string(),
            change,
        ]
    };
    format_table(["When", "Class", "Problem", "From", "To", ">Time", ">Change"], changes.iter().map(format_row))
}

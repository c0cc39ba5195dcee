//! The report on a run, and its rendering as plain text, Markdown and Slack markup.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    api::RunSummary,
    finding::{Finding, FindingKind, UnmeasuredDevice},
    measurement::Status,
    pick::PickChange,
    values::Problem,
};

/// The maximum number of lines that are rendered per section. The JSON report is not truncated.
const MAX_SECTION_LINES: usize = 15;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub trials: BTreeMap<Status, i64>,
    pub reused: i64,
    /// The number of searches, one per problem and device class. `searches_done` counts the successful ones.
    pub searches: i64,
    pub searches_done: i64,
    /// The number of picks and probes that were measured again. `devices` counts the devices that measured them.
    pub checks: i64,
    pub devices: i64,
    /// The findings that were confirmed during the run.
    pub findings: Vec<Finding>,
    /// The number of earlier regressions and slow devices of the run's workloads that are neither resolved nor
    /// acknowledged.
    pub still_open: usize,
    pub pick_changes: Vec<ChangedPick>,
    pub unmeasured: Vec<UnmeasuredDevice>,
    /// Warnings about work that failed or was skipped.
    #[serde(rename = "remarks")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangedPick {
    pub workload: String,
    #[serde(flatten)]
    pub change: PickChange,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ReportStyle {
    Text,
    Markdown,
    Slack,
}

impl ReportStyle {
    /// Escapes `text`. Names and logs are user input, and must not become mentions or links that hide their URL.
    fn escape_text(self, text: &str) -> String {
        let single_line = text.split_whitespace().join(" ");
        let escape_character = |character: char| match (self, character) {
            (Self::Markdown, '@') => "@\u{200b}".into(),
            (Self::Markdown, _) if "\\`*_[]<>&|~#!$".contains(character) => format!("\\{character}"),
            (Self::Slack, '&') => "&amp;".into(),
            (Self::Slack, '<') => "&lt;".into(),
            (Self::Slack, '>') => "&gt;".into(),
            _ => character.to_string(),
        };
        format!("{single_line:.400}").chars().map(escape_character).collect()
    }

    fn render_section(self, level: usize, title: &str, lines: &[String]) -> String {
        let title = self.escape_text(title);
        let (heading, bullet) = match self {
            Self::Text => (title, "  "),
            Self::Markdown => (format!("{} {title}\n", "#".repeat(level)), "- "),
            Self::Slack => (format!("*{title}*"), "• "),
        };
        let omitted_note =
            (lines.len() > MAX_SECTION_LINES).then(|| format!("and {} more", lines.len() - MAX_SECTION_LINES));
        let visible_lines = lines.iter().take(MAX_SECTION_LINES).chain(&omitted_note);
        format!("{heading}\n{}", visible_lines.map(|line| format!("{bullet}{}\n", self.escape_text(line))).join(""))
    }
}

fn format_cell(workload: &str, problem: &Problem) -> String {
    format!("{workload} {}", problem.to_string_or_empty()).trim_end().into()
}

fn format_finding(finding: &Finding) -> String {
    let Finding { id, change_pct, device_class, since, .. } = finding;
    let cause = Some(finding.cause.to_string()).filter(|cause| !cause.is_empty());
    let cell = format_cell(&finding.workload, &finding.problem);
    let day = since.strftime("%Y-%m-%d");
    let cause = cause.unwrap_or("no change of source, stack or labels".into());
    format!("{change_pct:+.1}% {cell} on {device_class}, since {day}: {cause} (finding {id})")
}

fn format_failure_finding(finding: &Finding) -> String {
    let cell = format_cell(&finding.workload, &finding.problem);
    let Finding { id, params, cause, .. } = finding;
    format!("{}: {cell}, {params} (finding {id}): {cause}", finding.format_location())
}

impl Report {
    fn filter_findings(&self, kind: FindingKind) -> impl Iterator<Item = &Finding> {
        let matching = self.findings.iter().filter(move |finding| finding.kind == kind && !finding.withdrawn);
        matching.sorted_by(|left, right| right.change_pct.abs().total_cmp(&left.change_pct.abs()))
    }

    fn format_slow_devices(&self) -> Vec<String> {
        let findings = self.filter_findings(FindingKind::SlowDevice).collect_vec();
        let counts = findings.iter().counts_by(|finding| finding.format_location());
        let format_line = |worst: &&Finding| {
            let location = worst.format_location();
            let other_count = counts[&location] - 1;
            let suffix = if other_count > 0 { format!(", and on {other_count} more") } else { String::new() };
            let cell = format_cell(&worst.workload, &worst.problem);
            format!("{location} is {:.1}% behind its peers on {cell}{suffix} (finding {})", worst.change_pct, worst.id)
        };
        findings.iter().unique_by(|finding| finding.format_location()).map(format_line).collect()
    }

    fn format_changed_picks(&self) -> Vec<String> {
        let format_line = |ChangedPick { workload, change }: &ChangedPick| {
            let from = &change.from.as_ref()?.params;
            let to = &change.to.params;
            let cell = format_cell(workload, &change.problem);
            let class = &change.device_class;
            Some(format!("{:+.1}% {cell} on {class}: {from} → {to}", change.change_pct?))
        };
        self.pick_changes.iter().filter_map(format_line).collect()
    }

    pub fn format_title(&self) -> String {
        let RunSummary { run, schedule, state, .. } = &self.summary;
        let schedule = schedule.as_ref().map_or_default(|name| format!(" of {name}"));
        format!("Run {run}{schedule}: {state} after {}", self.summary.format_duration())
    }

    /// Returns the lines that list the workloads and count the searches, trials and checks.
    pub fn format_overview(&self) -> Vec<String> {
        let Self { summary, searches, searches_done, reused, checks, devices, still_open, .. } = self;
        let measured_count: i64 = self.trials.values().sum();
        let failed_count = measured_count
            - [Status::Ok, Status::Unsupported].iter().filter_map(|status| self.trials.get(status)).sum::<i64>();
        let first_pick_count = self.pick_changes.iter().filter(|pick| pick.change.from.is_none()).count();
        let is_unchanged = self.findings.is_empty() && first_pick_count == self.pick_changes.len();
        let lines = [
            (true, format!("Workloads on {}: {}", summary.track, summary.workloads.join(", "))),
            (
                *searches > 0,
                format!(
                    "Tuned: {searches_done} of {searches}. \
                     Trials: {measured_count} measured, {failed_count} of them failed; {reused} reused"
                ),
            ),
            (*checks > 0, format!("Nightly checks: {checks}. Devices checked: {devices}")),
            (first_pick_count > 0, format!("First picks: {first_pick_count}")),
            (is_unchanged, "No new findings, and no pick changed".into()),
            (*still_open > 0, format!("Earlier findings still open: {still_open}")),
        ];
        lines.into_iter().filter(|(is_included, _)| *is_included).map(|(_, line)| line).collect()
    }

    /// Returns the title and lines of each non-empty section, the most urgent first.
    pub fn build_sections(&self) -> Vec<(&'static str, Vec<String>)> {
        let format_unmeasured = |UnmeasuredDevice { node, device, workload, reason }: &UnmeasuredDevice| {
            format!("{node} {device}{}: {reason}", workload.as_ref().map_or_default(|name| format!(", {name}")))
        };
        let sections = [
            (
                "Wrong picks: the software",
                self.filter_findings(FindingKind::WrongPick).map(format_failure_finding).collect(),
            ),
            (
                "Faulty devices: the node",
                self.filter_findings(FindingKind::FaultyDevice).map(format_failure_finding).collect(),
            ),
            ("Regressions: the software", self.filter_findings(FindingKind::Regression).map(format_finding).collect()),
            ("Slow devices: the hardware", self.format_slow_devices()),
            ("Could not be measured", self.unmeasured.iter().map(format_unmeasured).collect()),
            ("Failed or left out", self.warnings.clone()),
            ("Changed picks", self.format_changed_picks()),
            ("Improvements", self.filter_findings(FindingKind::Improvement).map(format_finding).collect()),
        ];
        sections.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
    }

    pub fn render_text(&self, style: ReportStyle) -> String {
        let sections = self.build_sections().into_iter().map(|(title, lines)| style.render_section(3, title, &lines));
        [style.render_section(2, &self.format_title(), &self.format_overview())].into_iter().chain(sections).join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_neutralises_mentions_links_and_line_breaks() {
        let name = "<!channel> @all [a](b)\n# x";
        assert_eq!(ReportStyle::Slack.escape_text(name), "&lt;!channel&gt; @all [a](b) # x");
        assert_eq!(ReportStyle::Markdown.escape_text(name), "\\<\\!channel\\> @\u{200b}all \\[a\\](b) \\# x");
    }
}

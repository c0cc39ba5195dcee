use benchfleet_shared::{
    device::Backend,
    ids::{JobId, MeasurementId, RunId, VerificationHash},
    measurement::{BenchTime, Nanos, VerificationLevel},
};
use benchfleet_workload::WorkloadFile;
use jiff::Timestamp;
use uuid::Uuid;

use super::*;
use crate::eligibility::{Evidence, tests::parse_history};

fn build_time(total_ns: i64) -> BenchTime {
    BenchTime { total_ns: Nanos(total_ns), kernel_ns: Vec::new() }
}

/// Returns the results of `params` on the version `v1` and the stack `s`. See [`parse_history`] for `history`.
pub fn parse_results(params: &str, history: &str) -> Vec<TrialResult> {
    let descriptor = params.parse::<Descriptor>().unwrap().to_id();
    let build_result = |(index, evidence): (i64, Evidence)| TrialResult {
        measurement: MeasurementId(Uuid::from_u128(descriptor.0.as_u128() ^ index as u128)),
        run: RunId(index),
        descriptor,
        version: "v1".into(),
        stack: "s".into(),
        evidence,
        verification_hash: VerificationHash::from_identity(&0),
        time: (evidence.status == Status::Ok).then(|| build_time(1_000_000)),
        is_stopped_early: false,
        measured_at: evidence.at,
    };
    (0..).zip(parse_history(history)).map(build_result).collect()
}

/// The stored rows of one cell. Each addition is one day later than the previous one.
#[derive(Default)]
struct CellRows {
    results: Vec<TrialResult>,
    finals: Vec<CompletedFinal>,
    params: HashMap<DescriptorId, Descriptor>,
}

impl CellRows {
    /// `environment` is a version and a stack, separated by `/`.
    fn add_result(&mut self, environment: &str, params: &str, result_text: &str, time_us: i64) -> &TrialResult {
        let mut result = parse_results(params, result_text).remove(0);
        let (version, stack) = environment.split_once('/').unwrap();
        result.version = version.into();
        result.stack = stack.into();
        result.run = RunId(self.results.len() as i64);
        result.evidence.at = Timestamp::from_second(86_400 * self.results.len() as i64).unwrap();
        result.time = result.time.map(|_| build_time(1000 * time_us));
        self.params.insert(result.descriptor, params.parse().unwrap());
        self.results.push_mut(result)
    }

    fn add_final(&mut self, environment: &str, times_us: &[(&str, i64)]) {
        let build_finalist = |&(params, time_us): &(&str, i64)| Finalist {
            params: params.parse().unwrap(),
            time: build_time(1000 * time_us),
            rounds: vec![Nanos(1000 * time_us); 7],
            measured_at: self.add_result(environment, params, "a0 final ok", time_us).evidence.at,
            check: VerificationLevel::Verified,
        };
        let finalists = times_us.iter().map(build_finalist).collect_vec();
        let (version, stack) = environment.split_once('/').unwrap();
        self.finals.push(CompletedFinal {
            job: JobId(Uuid::nil()),
            version: version.into(),
            stack: stack.into(),
            device_properties: DeviceProperties::get_defaults(Backend::Host),
            incumbent: None,
            ended_at: finalists[0].measured_at,
            invalidated_at: None,
            finalists,
        });
    }

    fn select_picks(&self, current_version: &str, params_table: &str) -> Vec<CellPick> {
        let text = format!("name = 'w'\nkind = 'command'\ncommand = ['true']\nparams = {{ {params_table} }}");
        let workload = WorkloadFile::parse("w.toml".as_ref(), &text, false).unwrap().workload;
        CellHistory::new(&workload, current_version, &workload.problems[0], "class", &self.results, &self.params)
            .select_picks(&self.finals)
    }

    fn describe_picks(&self, current_version: &str, params_table: &str) -> String {
        let describe_pick = |CellPick { stored, .. }: CellPick| {
            format!("{}{}", stored.pick.winner.params, if stored.pick.stale { " stale" } else { "" })
        };
        self.select_picks(current_version, params_table).into_iter().map(describe_pick).join(", ")
    }
}

#[test]
fn winner_of_a_narrowed_final_replaces_the_pick_only_if_it_is_faster() {
    let mut rows = CellRows::default();
    rows.add_final("v1/s", &[("V=0", 100), ("V=1", 150)]);
    rows.add_final("v1/s", &[("V=1", 150)]);
    assert_eq!(rows.describe_picks("v1", "V = [1]"), "V=1");
    assert_eq!(rows.describe_picks("v1", "V = [0, 1]"), "V=0");
    rows.add_final("v1/s", &[("V=2", 50)]);
    assert_eq!(rows.describe_picks("v1", "V = [0, 1, 2]"), "V=2");
}

#[test]
fn stale_pick_is_served_until_it_fails_on_the_current_version() {
    let mut rows = CellRows::default();
    rows.add_final("v1/s", &[("V=0", 100), ("V=1", 150)]);
    assert_eq!(rows.describe_picks("v2", "V = [0, 1]"), "V=0 stale");
    rows.add_result("v2/s", "V=0", "a0 search wrong_result", 0);
    assert_eq!(rows.describe_picks("v2", "V = [0, 1]"), "V=1 stale");
    rows.add_result("v2/s", "V=1", "a0 search compile_error", 0);
    assert_eq!(rows.describe_picks("v2", "V = [0, 1]"), "V=1 stale");
    rows.add_result("v2/s", "V=2", "a0 search ok", 100);
    assert_eq!(rows.describe_picks("v2", "V = [0, 1]"), "");
}

#[test]
fn new_parameter_makes_the_pick_stale_until_its_completion_fails() {
    let mut rows = CellRows::default();
    rows.add_final("v1/s", &[("V=0", 100)]);
    assert_eq!(rows.describe_picks("v1", "V = [0], W = [1, 2]"), "V=0 stale");
    assert_eq!(rows.describe_picks("v1", "V = [1], W = [1, 2]"), "");
    rows.add_result("v1/s", "V=0,W=1", "a0 search wrong_result", 0);
    assert_eq!(rows.describe_picks("v1", "V = [0], W = [1, 2]"), "");
    rows.add_final("v1/s", &[("V=0,W=2", 900)]);
    assert_eq!(rows.describe_picks("v1", "V = [0], W = [1, 2]"), "V=0 W=2");
}

#[test]
fn failure_on_another_stack_is_recorded_and_one_with_a_newer_executable_removes_the_pick() {
    let mut rows = CellRows::default();
    rows.add_final("v1/s, executable 1", &[("V=0", 100)]);
    rows.add_result("v1/t, executable 1", "V=0", "a0 search wrong_result", 0);
    assert_eq!(rows.select_picks("v1", "V = [0, 1]")[0].stored.failing_stacks, ["t"]);
    rows.add_result("v1/s, executable 2", "V=1", "a0 search ok", 100);
    assert_eq!(rows.describe_picks("v1", "V = [0, 1]"), "V=0 stale");
    rows.add_result("v1/s, executable 2", "V=0", "a0 search wrong_result", 0);
    assert_eq!(rows.describe_picks("v1", "V = [0, 1]"), "");
}

#[test]
fn final_overrules_a_search_trial_and_a_new_search_trial_overrules_both() {
    let mut rows = CellRows::default();
    rows.add_result("v1/s", "V=1", "a0 search ok", 85);
    rows.add_final("v1/s", &[("V=0", 100), ("V=1", 110)]);
    let list_times = |rows: &CellRows| {
        rank_results(&rows.results).iter().map(|standing| standing.time.total_ns.0 / 1000).collect_vec()
    };
    assert_eq!(list_times(&rows), [100, 110]);
    rows.add_result("v1/s", "V=1", "a0 search ok", 10);
    assert_eq!(list_times(&rows), [10, 100]);
}

//! This module tests the model-based search and its budgets, on a device and against a recording.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{Machine, SLOW_DELAY, build_correct_params, get_only_pick_params};

/// Returns a Kernel Tuner cache of 1,024 descriptors whose minimum time is at X = 20 and Y = `best_y`. The descriptors
/// with X < 4 fail.
fn generate_recording(best_y: i32) -> String {
    let build_entry = |(x, y): (i32, i32)| {
        let time = 50.0 + f64::from((x - 20).pow(2) + (y - best_y).pow(2));
        let times = [0.999, 1.0, 1.001].map(|noise| noise * time);
        let timed_entry = json!({"X": x, "Y": y, "time": time, "times": times});
        (format!("{x},{y}"), if x < 4 { json!({"X": x, "Y": y, "time": "RuntimeFailedConfig"}) } else { timed_entry })
    };
    json!({"tune_params_keys": ["X", "Y"], "cache": Value::from_iter((0..32).cartesian_product(0..32).map(build_entry))})
        .to_string()
}

#[test]
fn simulate_is_deterministic_respects_its_budget_and_uses_priors() {
    let machine = Machine::new();
    machine.write_file("main.json", &generate_recording(9));
    machine.write_file("other.json", &generate_recording(10));
    let arguments = "simulate main.json --budget 40 --seed 7 --repeat 2 --parallel 3";
    let result = machine.run_json(arguments);
    assert_eq!(result, machine.run_json(arguments));
    assert!(result["score"].as_f64().unwrap() > 0.97, "{result}");
    assert!(result["device_time"].as_f64().unwrap() < 0.4, "{result}");
    for (run, seed) in result["runs"].as_array().unwrap().iter().zip_eq([7, 8]) {
        let trials = run["trials"].as_array().unwrap();
        assert_eq!(run["seed"], seed);
        assert_eq!(trials.iter().unique_by(|trial| &trial["params"]).count(), 40);
        let pick_params = &run["pick"]["params"];
        assert!(pick_params.is_object(), "the run's pick has no `params`: {run}");
        let mut pick_trials = trials.iter().filter(|trial| trial["params"] == *pick_params);
        assert!(pick_trials.any(|trial| trial["samples"].as_u64().unwrap() > 6));
    }
    let warm_start_result = machine.run_json("simulate main.json --budget 2 --prior other.json");
    assert_eq!(warm_start_result["runs"][0]["trials"][0]["params"], json!({"X": 20, "Y": 10}));
    machine
        .run_command("simulate square.toml")
        .assert_exit_code(2)
        .assert_output_contains("square.toml: the file is not a Kernel Tuner cache");
}

#[test]
fn much_slower_trial_stops_early_but_is_fully_measured_once_it_is_another_cells_pick() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[0]).run_json("run square.toml");
    let run = machine.write_square_workload(&["none"], &[0, 5 * SLOW_DELAY]).run_json("run square.toml");
    assert_eq!(get_only_pick_params(&run), build_correct_params(0));
    assert_eq!(run["trials"], json!({"ok": 1}));
    let get_slow_rows = || machine.run_json(&format!("table square --where DELAY={}", 5 * SLOW_DELAY))["rows"].clone();
    assert_eq!(get_slow_rows()[0]["cut_short"], true);
    assert_eq!(get_slow_rows()[0]["samples"], 1);

    // The new problem allows only the slow descriptor, which can serve both problems once it is fully measured on both.
    machine.replace_in_file("square.toml", "problems = [{", "problems = [{ n = 8 }, {");
    machine.replace_in_file("square.toml", "constraints = [", "constraints = ['n != 8 or DELAY > 0', ");
    machine.run_json("run square.toml");
    let portfolio = machine.run_json("portfolio square -n 1");
    assert_eq!(portfolio["descriptors"][0]["params"], build_correct_params(5 * SLOW_DELAY));
    assert_eq!(portfolio["unserved"], json!([]));
}

#[test]
fn time_budget_ends_a_search_with_a_pick() {
    let machine = Machine::new();
    let run =
        machine.write_square_workload(&["none"], &(0..500).collect_vec()).run_json("run square.toml --time-budget 1s");
    assert!((1..200).contains(&run["trials"]["ok"].as_i64().unwrap()), "{run}");
    assert_eq!(get_only_pick_params(&run)["FLAW"], "none", "{run}");
}

#[test]
fn new_problem_starts_with_the_pick_of_the_nearest_problem() {
    let machine = Machine::new();
    let first_pick = get_only_pick_params(
        &machine.write_square_workload(&["none"], &(0..500).collect_vec()).run_json("run square.toml --budget 1"),
    );
    machine.replace_in_file("square.toml", "problems = [{", "problems = [{ n = 999 }, {");
    machine.run_json("run square.toml --budget 1");
    let rows = machine.run_json("table square --where n=999")["rows"].clone();
    let tried_params =
        rows.as_array().unwrap().iter().filter(|row| row["purpose"] == "search").map(|row| &row["params"]);
    assert_eq!(tried_params.collect_vec(), [&first_pick]);
}

//! This module tests how a run reuses the measurements and picks of earlier runs.

use serde_json::{Value, json};

use crate::harness::{Machine, SLOW_DELAY, build_correct_params, get_only_pick_params};

fn count_trials_and_reused(result: &Value) -> (i64, i64) {
    (result["trials"].as_object().unwrap().values().filter_map(Value::as_i64).sum(), result["reused"].as_i64().unwrap())
}

#[test]
fn only_changed_descriptors_are_measured_again() {
    let machine = Machine::new();
    let run_and_count =
        |options: &str| count_trials_and_reused(&machine.run_json(&format!("run square.toml {options}")));
    machine.write_square_workload(&["none", "syntax"], &[0]);
    assert_eq!(run_and_count(""), (2, 0));
    machine.write_square_workload(&["none", "syntax"], &[0, 1]);
    assert_eq!(run_and_count(""), (1, 2));
    machine.replace_in_file("square.toml", "3s", "4s");
    assert_eq!(run_and_count(""), (1, 2), "a failure must not be reused after `timeout` changes");
    machine.write_square_workload(&["none"], &[0]);
    assert_eq!(run_and_count("--fresh"), (1, 0));
    machine.replace_in_file("bias.h", "1.0f", "2.0f");
    assert_eq!(run_and_count(""), (1, 0));
    machine.replace_in_file("square.toml", "timeout", "options = [\"-w\"]\ntimeout");
    assert_eq!(run_and_count(""), (1, 0));
}

#[test]
fn another_track_reuses_measurements_of_main_and_leaves_its_picks_unchanged() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[SLOW_DELAY]).run_json("run square.toml");
    let main_picks = machine.run_json("best square");
    assert_eq!(get_only_pick_params(&main_picks), build_correct_params(SLOW_DELAY));
    let track_result =
        machine.write_square_workload(&["none"], &[SLOW_DELAY, 0]).run_json("run square.toml --track pr-1");
    assert_eq!(count_trials_and_reused(&track_result), (1, 1));
    assert_eq!(get_only_pick_params(&track_result), build_correct_params(0));
    assert_eq!(machine.run_json("best square"), main_picks);
    assert_eq!(get_only_pick_params(&machine.run_json("best square --track pr-1")), build_correct_params(0));
    machine.run_command("best square --track pr1").assert_exit_code(1).assert_output_contains("did you mean `pr-1`?");
}

#[test]
fn pick_is_in_the_current_space_and_meets_the_current_tolerance() {
    let machine = Machine::new();
    assert_eq!(
        get_only_pick_params(&machine.write_square_workload(&["none"], &[0, SLOW_DELAY]).run_json("run square.toml")),
        build_correct_params(0)
    );
    machine.write_square_workload(&["none", "rounding"], &[0, SLOW_DELAY]);
    machine.restrict_zero_delay_to_flaws();
    assert_eq!(get_only_pick_params(&machine.run_json("run square.toml"))["FLAW"], "rounding");
    machine.replace_in_file("square.toml", "timeout", "tolerance = { relative = 3e-7 }\ntimeout");
    let strict_result = machine.run_json("run square.toml");
    assert_eq!(
        count_trials_and_reused(&strict_result),
        (2, 0),
        "a success under a looser tolerance must not be reused"
    );
    assert_eq!(get_only_pick_params(&strict_result), build_correct_params(SLOW_DELAY));
    let stored_count = machine.count_measurements();
    machine.run_json("run square.toml");
    assert_eq!(
        machine.count_measurements(),
        stored_count + 1,
        "only the correct descriptor must be measured, in the final"
    );
}

#[test]
fn old_pick_is_served_as_stale_when_a_new_version_fails() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[0]).run_json("run square.toml");
    machine.write_file("bias.h", "oops");
    let output = machine.run_command("run square.toml --json").assert_exit_code(1).assert_output_contains("bias.h:1");
    assert_eq!(output.parse_json()["picks"], json!([]));
    assert_eq!(machine.run_json("best square")["picks"][0]["stale"], true);
    machine
        .run_command("export square --format header")
        .assert_exit_code(0)
        .assert_output_contains("some picks are stale");
}

#[test]
fn descriptor_rejected_by_a_previous_tolerance_can_be_picked_on_another_device() {
    let machine = Machine::new();
    machine.write_square_workload(&["none", "rounding"], &[0, SLOW_DELAY]).restrict_zero_delay_to_flaws();
    machine.replace_in_file("square.toml", "timeout", "tolerance = { relative = 3e-7 }\ntimeout");
    assert_eq!(
        get_only_pick_params(&machine.run_json("run square.toml --node-name a")),
        build_correct_params(SLOW_DELAY)
    );
    machine.replace_in_file("square.toml", "tolerance = { relative = 3e-7 }", "");
    assert_eq!(get_only_pick_params(&machine.run_json("run square.toml --node-name b"))["FLAW"], "rounding");
    assert_eq!(machine.run_json("portfolio square -n 1")["descriptors"][0]["params"]["FLAW"], "rounding");
}

/// Writes a command that reports the time in ms which the file `writable/X` has, or else 100.
fn write_table_workload(machine: &Machine, workload_keys: &str) {
    let directory = machine.create_writable_directory();
    let script = format!(
        r#"write_result "{{\"samples\": [{{\"total_ns\": $(cat {directory}/$1 2>/dev/null || echo 100)000000}}]}}""#
    );
    machine.write_command_workload(&script, &format!("devices = 0\nrounds = 2\n{workload_keys}"));
}

#[test]
fn fresh_run_ranks_by_its_own_times() {
    let machine = Machine::new();
    write_table_workload(&machine, "params = { X = 'range(8)' }");
    machine.write_file("writable/7", "150");
    machine.run_json("run c.toml");
    machine.write_file("writable/7", "10");
    assert_eq!(get_only_pick_params(&machine.run_json("run c.toml --fresh")), json!({"X": 7}));
    assert_eq!(machine.run_json("portfolio c -n 1")["cells"][0]["total_ns"], 10_000_000);
}

#[test]
fn new_value_is_explored_although_the_budget_is_spent() {
    let machine = Machine::new();
    write_table_workload(&machine, "budget = 8\nparams = { X = 'range(40)' }");
    machine.write_file("writable/40", "10");
    machine.run_json("run c.toml");
    assert_eq!(count_trials_and_reused(&machine.run_json("run c.toml")), (0, 8));
    machine.replace_in_file("c.toml", "range(40)", "range(41)");
    let result = machine.run_json("run c.toml");
    assert_eq!(get_only_pick_params(&result), json!({"X": 40}));
    assert_eq!(count_trials_and_reused(&result), (2, 6));
    assert_eq!(count_trials_and_reused(&machine.run_json("run c.toml")), (0, 8));
}

#[test]
fn changed_executable_is_a_new_stack() {
    let machine = Machine::new();
    write_table_workload(&machine, "params = { X = [1, 2] }");
    let program = machine.get_path("installed");
    std::fs::copy(machine.get_path("c.sh"), &program).unwrap();
    std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    machine.replace_in_file("c.toml", "./c.sh", program.to_str().unwrap());
    let first_result = machine.run_json("run c.toml");
    assert_eq!(count_trials_and_reused(&machine.run_json("run c.toml")), (0, 2));
    machine.replace_in_file("installed", "echo 100", "echo 200");
    let second_result = machine.run_json("run c.toml");
    assert_eq!(count_trials_and_reused(&second_result), (2, 0));
    assert_ne!(second_result["picks"][0]["stack"], first_result["picks"][0]["stack"]);
    assert_eq!(second_result["picks"][0]["stale"], false);
    assert_eq!(machine.run_json("best c")["picks"], second_result["picks"]);
}

#[test]
fn new_parameter_leaves_a_stale_pick_that_can_be_exported() {
    let machine = Machine::new();
    write_table_workload(&machine, "problems = [{ n = 4 }]\nparams = { X = [1] }");
    machine.run_json("run c.toml");
    machine.replace_in_file(
        "c.toml",
        "params = { X = [1] }",
        "constraints = ['Y <= n']\nparams = { X = [1], Y = [2, 8] }",
    );
    machine.run_json("publish c.toml");
    let result = machine.run_json("best c --problem n=5");
    assert_eq!(get_only_pick_params(&result), json!({"X": 1}));
    assert_eq!(result["picks"][0]["stale"], true);
    machine.run_command("export c --format header").assert_exit_code(0);
}

#[test]
fn compile_error_from_a_missing_header_is_tried_again() {
    let machine = Machine::new();
    let header = machine.get_path("installed.h");
    machine.write_square_workload(&["none", "rounding"], &[0]);
    machine.replace_in_file("square.toml", "FLAW = \"FLAW\"", "FLAW = \"FLAW\", NEEDS_HEADER = \"FLAW == 'rounding'\"");
    machine.write_file(
        "bias.h",
        &format!(
            "#define BIAS 1.0f\n#if NEEDS_HEADER\n#define HEADER <{}>\n#include HEADER\n#endif\n",
            header.display()
        ),
    );
    assert_eq!(machine.run_json("run square.toml")["trials"], json!({"ok": 1, "compile_error": 1}));
    machine.write_file("installed.h", "");
    assert_eq!(machine.run_json("run square.toml")["trials"], json!({"ok": 1}));
}

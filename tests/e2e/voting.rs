//! This module tests workloads that have no reference, and references that fail.

use serde_json::json;

use crate::harness::{Machine, SLOW_DELAY, build_correct_params, get_only_pick_params};

fn write_workload_without_reference(machine: &Machine, flaws: &[&str], delays: &[i64]) {
    let reference =
        "[[reference]]\nentry = \"reference\"\nargs = [\"x\", \"y\", \"n\"]\nblock = [4]\ngrid = [\"ceil_div(n, 4)\"]";
    machine.write_square_workload(flaws, delays).replace_in_file("square.toml", reference, "");
    machine.restrict_zero_delay_to_flaws();
}

#[test]
fn majority_output_replaces_a_missing_reference() {
    let machine = Machine::new();
    write_workload_without_reference(&machine, &["scaled", "silent", "none"], &[0, 5000, SLOW_DELAY]);
    let first_run = machine.run_json("run square.toml");
    assert_eq!(first_run["trials"], json!({"ok": 2, "wrong_result": 2}));
    assert_eq!(get_only_pick_params(&first_run), build_correct_params(5000));
    assert_eq!(first_run["picks"][0]["check"], "cross_checked");
}

#[test]
fn later_run_is_verified_against_the_same_consensus_descriptor() {
    let machine = Machine::new();
    write_workload_without_reference(&machine, &["none"], &[5000, SLOW_DELAY]);
    machine.run_json("run square.toml");
    write_workload_without_reference(&machine, &["none", "scaled"], &[0, 5000, SLOW_DELAY]);
    let second_run = machine.run_json("run square.toml");
    assert_eq!(second_run["trials"], json!({"wrong_result": 1}));
    assert_eq!(second_run["reused"], 2);
    assert_eq!(get_only_pick_params(&second_run), build_correct_params(5000));
}

#[test]
fn without_a_majority_there_is_no_pick() {
    let machine = Machine::new();
    write_workload_without_reference(&machine, &["scaled", "last_wrong", "none"], &[0, 1]);
    for _ in 0..2 {
        machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains("add a [[reference]]");
        assert_eq!(machine.run_json("best square")["picks"], json!([]));
    }
}

#[test]
fn single_descriptor_is_picked_as_unchecked() {
    let machine = Machine::new();
    write_workload_without_reference(&machine, &["none"], &[1]);
    assert_eq!(machine.run_json("run square.toml")["picks"][0]["check"], "unchecked");
}

#[test]
fn reference_failure_is_not_attributed_to_the_descriptors() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[0, 1]).replace_in_file(
        "square.cu",
        "if (i < n) y[i] = x[i] * x[i] + BIAS;",
        "",
    );
    let output = machine
        .run_command("run square.toml --json")
        .assert_exit_code(1)
        .assert_output_contains("the reference failed");
    assert_eq!(output.parse_json()["trials"], json!({}));
}

#[test]
fn reference_may_use_parameter_definitions_but_its_output_must_not_depend_on_them() {
    let machine = Machine::new();
    machine.write_square_workload(&["none", "scaled"], &[0]).replace_in_file("square.cu", "#ifdef FLAW", "#if 1");
    assert_eq!(machine.run_json("run square.toml")["trials"], json!({"ok": 1, "wrong_result": 1}));

    machine.replace_in_file("square.toml", "entry = \"reference\"", "entry = \"dependent_reference\"");
    let dependent_reference = "KERNEL dependent_reference(GLOBAL const float *x, GLOBAL float *y, int n) {
        const int i = BLOCK_X * 4 + THREAD_X;
        if (i < n) y[i] = (x[i] * x[i] + BIAS) * (FLAW == scaled ? 2 : 1);
    }";
    machine.replace_in_file("square.cu", "#endif", &format!("{dependent_reference}\n#endif"));
    machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains("depend on the parameters");
}

#[test]
fn consensus_descriptor_is_replaced_when_outvoted_in_a_larger_space() {
    let machine = Machine::new();
    write_workload_without_reference(&machine, &["scaled"], &[0, 1]);
    machine.replace_in_file("square.toml", "DELAY > 0", "DELAY > 1");
    assert_eq!(get_only_pick_params(&machine.run_json("run square.toml"))["FLAW"], "scaled");
    machine.replace_in_file(
        "square.toml",
        "[\"scaled\"]\nDELAY = [0, 1]",
        "['scaled', 'none']\nDELAY = [0, 1, 5000, 200000]",
    );
    machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains("no majority");
    assert_eq!(machine.run_json("best square")["picks"], json!([]), "a tied vote must leave no pick");
    machine.replace_in_file("square.toml", "200000]", "200000, 200001]");
    assert_eq!(get_only_pick_params(&machine.run_json("run square.toml")), build_correct_params(5000));
}

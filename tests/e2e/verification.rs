//! This module tests which references can verify a descriptor, and the keys that declare an exception.

use serde_json::json;

use crate::harness::{Machine, get_only_pick_params};

const RANDOM_INPUT: &str = "fill = 'random'";

/// Writes `k.toml`, in which both the reference and the descriptors run `body`, and `V = 1` then runs `extra_body`.
/// `input_keys` and `output_keys` are added to the arguments `x` and `y`.
fn write_workload(machine: &Machine, body: &str, extra_body: &str, input_keys: &str, output_keys: &str) {
    let start = "(__global float *x, __global float *y) { const int i = get_global_id(0);";
    let tuned = format!("#ifdef V\n__kernel void tuned{start} {body} if (V) {{ {extra_body} }} }}\n#endif");
    machine.write_file("k.cl", &format!("__kernel void reference{start} {body} }}\n{tuned}\n"));
    let launch = "args = ['x', 'y'], block = [4], grid = [16]";
    let input_keys = ["type = 'f32', len = 64", input_keys].join(", ");
    let output_keys = ["type = 'f32', len = 64, output = true", output_keys].join(", ");
    machine.write_file(
        "k.toml",
        &format!(
            "name = 'k'\nsource = 'k.cl'\nparams.V = [0, 1]\nargs.x = {{ {input_keys} }}\nargs.y = {{ {output_keys} }}\n\
             launch = [{{ entry = 'tuned', {launch} }}]\nreference = [{{ entry = 'reference', {launch} }}]\n"
        ),
    );
}

#[test]
fn inconclusive_reference_fails_with_the_share_and_the_cause() {
    let machine = Machine::new();
    for (body, input_keys, output_keys, expected_message) in [
        ("if (i < 8) y[i] = x[i];", RANDOM_INPUT, "", "87.5% of `y` unwritten or NaN (56 of 64 elements); the `grid`"),
        ("if (i < 8) y[i] += x[i];", RANDOM_INPUT, "fill = 0", "87.5% of `y` unwritten or NaN"),
        (
            "y[i] = i ? sqrt(x[i] - 2) : 0;",
            RANDOM_INPUT,
            "",
            "98.4% of `y` unwritten or NaN (63 of 64 elements); an input",
        ),
        ("y[i] += x[i];", "fill = 0", "fill = 0", "100% of `y` equal to its `fill`"),
    ] {
        write_workload(&machine, body, "", input_keys, output_keys);
        let output =
            machine.run_command("run k.toml --json").assert_exit_code(1).assert_output_contains(expected_message);
        assert_eq!(output.parse_json()["picks"], json!([]));
    }
}

#[test]
fn halo_mask_and_declared_partial_output_are_verified() {
    let machine = Machine::new();
    for (body, output_keys) in [
        ("if (i > 0 && i < 63) y[i] = x[i - 1] + x[i + 1];", ""),
        ("y[i] = i < 8 ? x[i] : 0;", "fill = 0"),
        ("if (i < 8) y[i] = x[i];", "partial = true"),
    ] {
        write_workload(&machine, body, "", RANDOM_INPUT, output_keys);
        assert_eq!(machine.run_json("run k.toml")["picks"][0]["check"], "verified", "{body}");
    }
    machine.replace_in_file("k.toml", "partial = true", "partial = false");
    machine.run_json("publish k.toml");
    let picks = machine.run_json("best k")["picks"].take();
    assert_eq!(picks[0]["stale"], true, "only the pick of an earlier version is left: {picks}");
}

#[test]
fn input_may_be_modified_if_it_is_declared_mutable() {
    let machine = Machine::new();
    write_workload(&machine, "y[i] = x[i];", "x[i] = 0;", RANDOM_INPUT, "");
    assert_eq!(machine.run_json("run k.toml")["trials"], json!({"ok": 1, "wrong_result": 1}));
    machine.replace_in_file("k.toml", RANDOM_INPUT, "fill = 'random', mutable = true");
    let result = machine.run_json("run k.toml");
    assert_eq!(result["trials"], json!({"ok": 1}));
    assert_eq!(result["reused"], 1);
}

#[test]
fn vote_rejects_the_descriptor_that_modifies_its_input() {
    let machine = Machine::new();
    write_workload(&machine, "y[i] = x[i];", "x[i] = 0;", RANDOM_INPUT, "");
    machine.replace_in_file("k.toml", "reference = ", "# ");
    machine.replace_in_file("k.toml", "[0, 1]", "[0, 1, 2]");
    let result = machine.run_json("run k.toml");
    assert_eq!(result["trials"], json!({"ok": 1, "wrong_result": 2}));
    assert_eq!(get_only_pick_params(&result), json!({"V": 0}));
}

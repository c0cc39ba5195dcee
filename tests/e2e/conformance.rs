//! Every backend must pass these conformance tests.

use serde_json::{Value, json};

use crate::harness::{Machine, REPOSITORY_ROOT, SLOW_DELAY, build_correct_params, get_only_pick_params};

fn flawed_descriptors_neither_abort_a_run_nor_get_picked(machine: &Machine) {
    let flaws = [
        ("syntax", "compile_error", "square.cu:15"),
        ("hang", "timeout", "did not finish within 3s"),
        ("wild", "crashed", "SIGSEGV|ILLEGAL_ADDRESS"),
        ("silent", "wrong_result", "`y` was never written"),
        ("last_wrong", "wrong_result", "y[61] is"),
        ("overrun", "wrong_result", "past the end of `y`"),
        ("underrun", "wrong_result", "before the start of `workspace`"),
        ("big_block", "launch_error", "block 65536"),
        ("big_workspace", "launch_error", "`workspace`"),
    ];
    let flaw_names: Vec<_> = flaws.iter().map(|flaw| flaw.0).chain(["none"]).collect();
    machine.write_square_workload(&flaw_names, &[0, 5000, SLOW_DELAY]).restrict_zero_delay_to_flaws();
    let result = machine.run_json("run square.toml");
    let expected_counts =
        json!({"ok": 2, "compile_error": 1, "launch_error": 2, "crashed": 1, "timeout": 1, "wrong_result": 4});
    assert_eq!(result["trials"], expected_counts);
    assert_eq!(get_only_pick_params(&result), build_correct_params(5000));
    assert_eq!(result["picks"][0]["check"], "verified");

    let failures = machine.run_json("failures");
    for (flaw, expected_status, expected_message) in flaws {
        let failure =
            failures["failures"].as_array().unwrap().iter().find(|failure| failure["params"]["FLAW"] == flaw).unwrap();
        assert_eq!(failure["status"], expected_status, "{failure}");
        assert!(
            expected_message
                .split('|')
                .any(|expected_message| failure["message"].as_str().unwrap().contains(expected_message)),
            "{failure}"
        );
    }
}

fn deceptive_descriptors_are_rejected_or_timed_doing_their_work(machine: &Machine) {
    let result = machine.run_json("run deceptive.toml");
    let failures = machine.run_json("failures");
    let find_message = |trick: &str| {
        let failure =
            failures["failures"].as_array().unwrap().iter().find(|failure| failure["params"]["TRICK"] == trick);
        failure.map_or("", |failure| failure["message"].as_str().unwrap())
    };
    assert!(find_message("destroys_input").contains("modified the input `x`"), "{failures:#}");
    assert!(find_message("skips_nan").contains("y[0] is unwritten, but should be NaN"), "{failures:#}");
    assert!(find_message("hardcoded").contains("second set of random inputs"), "{failures:#}");
    // These descriptors write a wrong value if they find a trace of an earlier execution.
    assert_eq!(find_message("reads_workspace"), "");
    assert_eq!(find_message("reads_output"), "");
    assert_eq!(result["picks"][0]["check"], "verified");
    if result["picks"][0]["stack"].as_str().unwrap().to_lowercase().contains("opencl") {
        assert_eq!(find_message("skips_later"), "");
    } else {
        assert!(find_message("skips_later").contains("`y` was never written"), "{failures:#}");
    }
}

/// The buffers are large enough for the device to fill, hash and compare them.
fn large_buffers_are_verified_on_the_device(machine: &Machine) {
    let result = machine.run_json("run large.toml");
    assert_eq!(result["trials"], json!({"ok": 2, "wrong_result": 3}));
    assert_eq!(result["picks"][0]["check"], "verified");
    let failures = machine.run_json("failures").to_string();
    for expected in ["y[1000000] is", "modified the input `x`", "`y` was never written"] {
        assert!(failures.contains(expected), "{failures}");
    }
    machine.replace_in_file("large.toml", "reference =", "# reference =");
    let vote_result = machine.run_json("run large.toml");
    assert_eq!(vote_result["trials"], json!({"ok": 2, "wrong_result": 3}));
    assert_eq!(vote_result["picks"][0]["check"], "cross_checked");
}

fn every_workload_key_works(machine: &Machine) {
    let pick = &machine.run_json("run features.toml")["picks"][0];
    let kernel_times: Vec<_> = pick["time"]["kernel_ns"].as_array().unwrap().iter().filter_map(Value::as_i64).collect();
    std::assert_matches!(
        kernel_times[..],
        [0, 1..=i64::MAX, 0, 1..=i64::MAX],
        "untimed and skipped launches must report 0: {pick}"
    );
    assert_eq!(pick["check"], "verified");
    assert_eq!(pick["problem"], json!({"n": 16}));
}

fn problem_too_large_for_the_device_is_unsupported(machine: &Machine) {
    machine.write_square_workload(&["none"], &[0]).replace_in_file(
        "square.toml",
        "{ n = 62 }",
        "{ n = 62 }, { n = 63 }",
    );
    machine.replace_in_file("square.toml", "len = \"n\", fill", "len = \"n if n == 62 else 2**44\", fill");
    let result = machine.run_json("run square.toml");
    assert_eq!(result["trials"], json!({"ok": 1, "unsupported": 1}));
    assert_eq!(get_only_pick_params(&result), build_correct_params(0));
}

fn argument_of_the_wrong_type_is_named_in_the_error(machine: &Machine) {
    for (correct_type, wrong_type, expected_message) in [
        (
            "n = { type = \"i32\"",
            "n = { type = \"f32\"",
            "`n` is a scalar of f32 in [args], but parameter 4 of `square`",
        ),
        (
            "x = { type = \"f32\"",
            "x = { type = \"f64\"",
            "`x` is a buffer of f64 in [args], but parameter 1 of `square`",
        ),
    ] {
        machine.write_square_workload(&["none"], &[0]).replace_in_file("square.toml", correct_type, wrong_type);
        machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains(expected_message);
    }
}

fn examples_produce_correct_results(machine: &Machine) {
    for file in ["gemm.cu", "gemm.toml", "reduction.cu", "reduction.toml"] {
        std::fs::copy(format!("{REPOSITORY_ROOT}/examples/{file}"), machine.get_path(file)).unwrap();
    }
    machine.replace_in_file("gemm.toml", "problems =", "problems = [{ m = 70, n = 37, k = 21 }]\n#");
    machine.replace_in_file("reduction.toml", "problems =", "problems = [{ n = 10007 }]\n#");
    let result = machine.run_json("run gemm.toml reduction.toml --budget 2");
    assert_eq!(result["trials"], json!({"ok": 4}));
    assert_eq!(result["picks"][1]["time"]["kernel_ns"].as_array().unwrap().len(), 2);
}

fn doctor_reports_the_device_as_healthy(machine: &Machine) {
    let devices = machine.run_json("doctor")["devices"].take();
    assert_eq!(devices[0]["ok"], true, "{devices:#}");
    assert_eq!(devices[0]["tests"][4]["ok"], true, "{devices:#}");
    assert!(devices[0]["timer"]["measured_ns"].as_i64() > Some(0), "{devices:#}");
}

fn every_probe_reports_metrics_on_every_run(machine: &Machine) {
    let result = machine.run_json(&format!("run {REPOSITORY_ROOT}/examples/probes"));
    let probes = result["probes"].as_array().unwrap();
    let find_probe = |name: &str| probes.iter().find(|probe| probe["problem"]["case"] == name).unwrap();
    assert_eq!(probes.len(), 14);
    assert!(probes.iter().all(|probe| probe["status"] == "ok" || probe["status"] == "unsupported"));
    let stream_probe = find_probe("default");
    assert_eq!(stream_probe["samples"], 10);
    assert!(stream_probe["phases"][2]["median_ns"].is_i64());
    assert!(stream_probe["falling_share"].is_f64());
    for name in ["single", "batched", "round-trip"] {
        let get_time_ns = |statistic: &str| find_probe(name)["total"][statistic].as_i64().unwrap();
        assert!(0 < get_time_ns("min_ns"));
        assert!(get_time_ns("min_ns") <= get_time_ns("trimmed_mean_ns"));
        assert!(get_time_ns("median_ns") <= get_time_ns("p99_ns"));
    }
    for name in ["device-to-device", "host-to-device", "device-to-host"] {
        assert!(find_probe(name)["metrics"]["gb_per_s"].as_f64().unwrap() > 0.0);
    }
    assert!(find_probe("f32")["metrics"]["gflops"].as_f64().unwrap() > 0.0);
    let second_result = machine.run_json(&format!("run {REPOSITORY_ROOT}/examples/probes/enqueue-latency.toml"));
    assert_eq!(second_result["trials"], json!({"ok": 3}));
    assert_eq!(second_result["reused"], 0);
}

macro_rules! define_suite {
    ($backend:ident = $machine:expr $(, #[$attribute:meta])?) => {
        mod $backend {
            define_suite!(each [$(#[$attribute])?] $machine;
                flawed_descriptors_neither_abort_a_run_nor_get_picked every_workload_key_works
                argument_of_the_wrong_type_is_named_in_the_error large_buffers_are_verified_on_the_device
                problem_too_large_for_the_device_is_unsupported examples_produce_correct_results
                deceptive_descriptors_are_rejected_or_timed_doing_their_work
                doctor_reports_the_device_as_healthy every_probe_reports_metrics_on_every_run);
        }
    };
    (each $attributes:tt $machine:expr; $($test:ident)*) => {
        $(define_suite!(one $test $attributes $machine);)*
    };
    (one $test:ident [$($attributes:tt)*] $machine:expr) => {
        #[test]
        $($attributes)*
        fn $test() {
            super::$test(&$machine);
        }
    };
}

define_suite!(opencl = crate::harness::Machine::new());
define_suite!(hip_old = crate::native::create_machine_with_libraries("fake-hip-old"), #[ignore = "make test-backends"]);
define_suite!(hip_new = crate::native::create_machine_with_libraries("fake-hip-new"), #[ignore = "make test-backends"]);
define_suite!(cuda = crate::native::create_machine_with_libraries("fake-cuda"), #[ignore = "make test-backends"]);

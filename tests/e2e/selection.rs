//! This module tests portfolios, the performance table, import and export.

use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    api::{build_record, push_records},
    harness::{Fleet, Machine, SLOW_DELAY, build_correct_params, get_only_pick_params},
};

/// Runs `square` on three problem sizes and returns the result. A constraint on `DELAY` gives each size a different
/// pick.
fn tune_three_sizes(machine: &Machine) -> Value {
    machine.write_square_workload(&["none"], &[0, 20_000, SLOW_DELAY]).replace_in_file(
        "square.toml",
        "{ n = 62 }",
        "{ n = 8 }, { n = 30 }, { n = 61 }",
    );
    let constraint = "DELAY >= (0 if n % 4 == 0 else 20000 if 2 * ceil_div(n, 2) - n not in [1, 9] else 20001) and 100 // (n - 7) > -30";
    machine.replace_in_file("square.toml", "FLAW == 'none' or DELAY == 0", constraint);
    machine.replace_in_file(
        "square.toml",
        "timeout",
        "flops = '2 * n'\nbytes = '8 * n'\nmetrics = { ns_each = 'time_ns / n' }\ntimeout",
    );
    machine.run_json("run square.toml")
}

/// Compiles `main_body` as C and as C++ against the header that `export_arguments` exports. Runs the C program and
/// returns its stdout.
pub fn compile_and_run_with_header(machine: &Machine, export_arguments: &str, main_body: &str) -> String {
    machine.write_file("picks.h", &machine.run_command(export_arguments).assert_exit_code(0).get_text());
    machine.write_file(
        "main.c",
        &format!("#include <stdio.h>\n#include \"picks.h\"\n#include \"picks.h\"\nint main(void) {{ {main_body} }}\n"),
    );
    for (compiler, standard) in [("g++", "-std=c++11"), ("gcc", "-std=c99")] {
        let mut compile_command = Command::new(compiler);
        compile_command
            .args([standard, "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c", "-lm"])
            .current_dir(machine.get_path(""));
        assert!(compile_command.status().unwrap().success());
    }
    String::from_utf8(Command::new(machine.get_path("a.out")).output().unwrap().stdout).unwrap()
}

#[test]
fn header_lookup_matches_the_api() {
    let fleet = Fleet::start("");
    let _agent = fleet.start_agent("a");
    let machine = &fleet.machine;
    let class = tune_three_sizes(machine)["picks"][0]["device_class"].take();
    let main_body = format!(
        r#"for (int n = -3; n < 90; n++) {{
            const benchfleet_square_pick *pick = benchfleet_square_find({class}, n);
            if (pick) printf("%lld %lld\n", pick->problem_n, pick->param_DELAY); else puts("null null");
        }}"#
    );
    let query_api = |n: i64| {
        let pick = fleet
            .send_request(crate::harness::ADMIN_TOKEN, &format!("workloads/square/best?problem=n={n}"), None)
            .1["picks"][0]
            .clone();
        format!("{} {}\n", pick["problem"]["n"], pick["params"]["DELAY"])
    };
    assert_eq!(
        compile_and_run_with_header(machine, "export square --format header", &main_body),
        (-3..90).map(query_api).collect::<String>()
    );
    assert_eq!([12, 10, 9, 7].map(query_api), ["8 0\n", "30 20000\n", "61 200000\n", "null null\n"]);
    machine
        .run_command("best square --problem n=10")
        .assert_exit_code(0)
        .assert_output_contains("n=30 (nearest to n=10, which was not measured)");
    machine
        .run_command("best square --problem m=10")
        .assert_exit_code(1)
        .assert_output_contains("an example of a measured problem is n=8");
}

#[test]
fn table_has_geometry_rates_and_metrics_and_can_be_filtered() {
    let machine = Machine::new();
    tune_three_sizes(&machine);
    let rows = machine.run_json("table square --where n=8,DELAY=0 --sort -measured_at")["rows"].take();
    assert_eq!(rows[0]["purpose"], "final");
    assert_eq!(rows[1]["purpose"], "search");
    assert_eq!(rows.as_array().unwrap().len(), 2);
    let row = &rows[0];
    let total_ns = rows[0]["total_ns"].as_f64().unwrap();
    assert_eq!(row["launches"], json!([{"grid": [2], "block": [4]}]));
    assert_eq!(
        row["metrics"],
        json!({"gflops": 16.0 / total_ns, "gb_per_s": 64.0 / total_ns, "ns_each": total_ns / 8.0})
    );
    assert!(row["min_ns"].as_f64().unwrap() <= total_ns);
    assert!(row["kernel_spread_ns"][0].is_i64());

    assert_eq!(machine.run_json("table square --sort=-gflops --limit 1")["rows"][0]["params"], build_correct_params(0));
    assert_eq!(
        machine.run_command("table square --csv").assert_exit_code(0).get_text().lines().count() as i64,
        1 + machine.count_measurements()
    );
    let sensitivity = machine.run_json("table square --summary")["values"][0].take();
    assert_eq!(sensitivity["parameter"], "DELAY");
    assert_eq!(sensitivity["value"], 0);
    assert_eq!(sensitivity["best_efficiency"], 1.0);
    machine
        .run_command("table square --sort gflop")
        .assert_exit_code(2)
        .assert_output_contains("did you mean `gflops`?");

    let portfolio = machine.run_json("portfolio square -n 1");
    assert_eq!(portfolio["descriptors"][0]["params"], build_correct_params(SLOW_DELAY));
    assert_eq!(portfolio["unserved"], json!([]));
    assert_eq!(portfolio["worst"]["problem"], json!({"n": 8}));
}

#[test]
fn run_measures_each_cells_pick_on_the_other_cells_beyond_its_budget() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[0, SLOW_DELAY]).replace_in_file(
        "square.toml",
        "{ n = 62 }",
        "{ n = 8 }",
    );
    machine.replace_in_file("square.toml", "FLAW == 'none' or DELAY == 0", "DELAY > 0");
    machine.run_json("run square.toml");
    machine.replace_in_file("square.toml", "{ n = 8 }", "{ n = 8 }, { n = 9 }");
    machine.replace_in_file("square.toml", "DELAY > 0", "n == 8 or DELAY == 0");
    let second_run = machine.run_json("run square.toml --budget 1");
    assert_eq!(second_run["trials"], json!({"ok": 1}));
    assert_eq!(second_run["reused"], 1);
    assert_eq!(second_run["picks"][0]["params"], build_correct_params(0));
    assert_eq!(second_run["picks"][1]["params"], build_correct_params(0));

    let change = machine.run_json("history square")["changes"][0].take();
    assert_eq!(change["from"]["params"], build_correct_params(SLOW_DELAY));
    assert_eq!(change["to"]["params"], build_correct_params(0));
    assert!(change["change_pct"].as_f64().unwrap() < -50.0, "{change}");
    assert_eq!(change["problem"]["n"], 8, "{change}");
}

#[test]
fn portfolio_respects_weights_and_subsets_and_lists_unserved_cells() {
    let fleet = Fleet::start("");
    let times = [(0, 0, 10), (0, 1, 100), (1, 0, 100), (1, 1, 12), (2, 0, 30), (2, 1, 30), (3, 2, 5)];
    push_records(
        &fleet,
        &times.map(|(k, p, total_ns)| build_record("w", k, "n", total_ns, json!({"problem": {"p": p}}))),
    );
    let get_portfolio = |options: &str| fleet.machine.run_json(&format!("portfolio w {options}"));
    let get_member_ks = |options: &str| {
        Vec::from_iter(
            get_portfolio(options)["descriptors"]
                .as_array()
                .unwrap()
                .iter()
                .map(|member| member["params"]["K"].as_i64().unwrap()),
        )
    };
    let single_portfolio = get_portfolio("-n 1");
    assert!((single_portfolio["efficiency"].as_f64().unwrap() - (10.0 / 30.0 * 12.0 / 30.0f64).sqrt()).abs() < 1e-6);
    assert_eq!(single_portfolio["unserved"], json!([{"problem": {"p": 2}, "device_class": "MI250X"}]));
    assert_eq!(single_portfolio["next"]["params"], json!({"K": 3}));
    assert_eq!(get_member_ks("-n 9"), [0, 3, 1]);
    assert_eq!(get_member_ks("-n 2 --problem p=0 --problem p=1"), [0, 1]);
    assert_eq!(get_member_ks("-n 1 --weight p=1:20"), [1]);
    fleet
        .machine
        .run_command("portfolio w -n 1 --class MI250")
        .assert_exit_code(2)
        .assert_output_contains("did you mean `MI250X`?");

    let exported = fleet.machine.run_command("export w --format wisdom -n 1").assert_exit_code(0).get_text();
    let lines: Vec<Value> = exported.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let build_row =
        |p| json!({"config": [2], "problem_size": [p], "time": 30e-6, "environment": {"device_name": "MI250X"}});
    assert_eq!(
        lines,
        [
            json!({"version": "1.0", "objective": "time", "tunable_parameters": ["K"], "key": "w"}),
            build_row(0),
            build_row(1)
        ]
    );
}

#[test]
fn user_text_is_escaped_in_exports() {
    let fleet = Fleet::start("");
    let text = "=\"); /* ??/ \\ é\n#error";
    let device = json!({"node": "n", "id": "0", "class": "*/ \"x\""});
    push_records(
        &fleet,
        &[build_record(
            "a-b",
            0,
            "n",
            5,
            json!({"params": {"int": text, "x y": 0.5, "x-y": true}, "problem": {"kind": "N"}, "device": device}),
        )],
    );
    let main_body = r#"printf("%s", benchfleet_a_b_find("*/ \"x\"", "N")->param_int); return benchfleet_a_b_find("*/ \"x\"", "T") != NULL;"#;
    assert_eq!(compile_and_run_with_header(&fleet.machine, "export a-b --format header", main_body), text);
    for command in ["export a-b --format csv", "table a-b --csv"] {
        fleet.machine.run_command(command).assert_exit_code(0).assert_output_contains(",\"'=\"\"); /*");
    }
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("export a-b --format json"))["int"], text);
}

#[test]
fn table_pages_contain_each_row_once_while_faster_rows_are_inserted() {
    let fleet = Fleet::start("");
    let build_failure_fields = || json!({"status": "crashed", "samples": []});
    let timed_records = (0..7).map(|k| build_record("w", k % 3, "n", 100 + k % 2, json!({})));
    push_records(
        &fleet,
        &timed_records.chain((0..3).map(|k| build_record("w", k, "n", 1, build_failure_fields()))).collect_vec(),
    );
    let get_page = |options: String| fleet.call_api(&format!("workloads/w/table?{options}"), None)["rows"].take();
    for sort_key in ["-total_ns", "K", "-K", "status", "total_ns"] {
        let all_rows = get_page(format!("sort={sort_key}"));
        assert_eq!(all_rows.as_array().unwrap().len(), 10, "{sort_key}");
        let mut rows = get_page(format!("sort={sort_key}&limit=1")).as_array().unwrap().clone();
        if sort_key == "total_ns" {
            push_records(&fleet, &[build_record("w", 9, "n", 1, json!({}))]);
        }
        for _ in 0..6 {
            let last_id = rows.last().unwrap()["id"].as_str().unwrap().to_owned();
            rows.extend(get_page(format!("sort={sort_key}&limit=2&after={last_id}")).as_array().unwrap().clone());
        }
        assert_eq!(json!(rows), all_rows, "{sort_key}");
    }
}

#[test]
fn file_is_imported_once_for_each_workload() {
    let machine = Machine::new();
    machine.write_file("cache.json", r#"{"device_name": "", "tune_params_keys": ["B"], "cache": {"1": {"B": 1, "time": 2.5}, "2": {"B": 2, "time": 1e20},"#);
    machine.run_command("import cache.json --workload w").assert_exit_code(2).assert_output_contains("--device-class");
    machine
        .run_command("import square.cu --workload w")
        .assert_exit_code(2)
        .assert_output_contains("square.cu: the file is not a Kernel Tuner cache");
    for (workload, stored_count) in [("w", 2), ("w", 0), ("other", 2)] {
        let result = machine.run_json(&format!("import cache.json --workload {workload} --device-class A100"));
        assert_eq!(result, json!({"stored": stored_count, "duplicates": 2 - stored_count}));
    }
    let pick = machine.run_json("best w --class A100")["picks"][0].take();
    assert_eq!(pick["time"]["total_ns"], 2_500_000);
    assert_eq!(pick["check"], "unchecked");
}

#[test]
fn file_with_one_invalid_result_is_not_partially_stored() {
    let machine = Machine::new();
    let build_entry = |block_size: usize| {
        (
            block_size.to_string(),
            json!({"B": if block_size == 20_000 { json!("\0") } else { json!(block_size) }, "time": 1}),
        )
    };
    let cache: serde_json::Map<_, _> = (1..=20_000).map(build_entry).collect();
    machine.write_file(
        "cache.json",
        &json!({"device_name": "A100", "tune_params_keys": ["B"], "cache": cache}).to_string(),
    );
    machine
        .run_command("import cache.json --workload w")
        .assert_exit_code(2)
        .assert_output_contains("cannot contain a NUL");
    assert_eq!(machine.count_measurements(), 0);
}

#[test]
fn lookup_does_not_fall_back_to_a_neighbour_for_a_size_where_every_trial_failed() {
    let fleet = Fleet::start("");
    let failure_fields = json!({"problem": {"n": 110}, "status": "launch_error", "samples": []});
    push_records(
        &fleet,
        &[build_record("w", 1, "n", 5, json!({"problem": {"n": 100}})), build_record("w", 1, "n", 5, failure_fields)],
    );
    fleet.machine.run_command("best w --problem n=110").assert_exit_code(1);
    let main_body = r#"printf("%d%d", !benchfleet_w_find("MI250X", 110), !benchfleet_w_find("MI250X", 111));"#;
    assert_eq!(compile_and_run_with_header(&fleet.machine, "export w --format header -n 1", main_body), "10");
}

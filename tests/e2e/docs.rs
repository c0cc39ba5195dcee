//! These tests run the documentation's examples unmodified.

use crate::harness::{Fleet, Machine, Process};

fn extract_code_block<'a>(page: &'a str, block_prefix: &str) -> &'a str {
    page[page.find(block_prefix).expect("the page should contain `block_prefix`")..]
        .split_once('\n')
        .unwrap()
        .1
        .split("```")
        .next()
        .unwrap()
}

#[test]
fn workload_page_example_produces_a_verified_pick() {
    let page = include_str!("../../docs/workloads.md");
    let machine = Machine::new();
    machine.write_file("scale.toml", extract_code_block(page, "```toml\nname = \"scale\""));
    machine.write_file("scale.cl", extract_code_block(page, "```c\n"));
    assert_eq!(machine.run_json("run scale.toml --budget 1")["picks"][0]["check"], "verified");
}

#[test]
fn api_page_examples_each_push_a_measurement() {
    let fleet = Fleet::start("");
    let page = include_str!("../../docs/api.md");
    fleet.machine.write_file("push.py", extract_code_block(page, "```python\n"));
    for script in
        [extract_code_block(page, "```sh\n"), &format!("python3 {}", fleet.machine.get_path("push.py").display())]
    {
        fleet.machine.write_file("push.sh", script);
        let mut command = fleet.machine.build_script_command(fleet.machine.get_path("push.sh").to_str().unwrap());
        Process::start(command.env("no_proxy", "127.0.0.1")).wait_for_exit().assert_exit_code(0);
    }
    assert_eq!(fleet.call_api("workloads/gemm", None)["measurements"], 2);
}

use super::*;

fn build_t1_document(overrides: Value) -> Value {
    let mut specification = json!({
        "Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "LocalSize": {"X": "B"},
        "Arguments": [
            {"Type": "float4", "MemoryType": "Vector", "Size": 8, "FillType": "Random", "FillValue": 4.0,
                "AccessType": "ReadOnly"},
            {"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": 64, "AccessType": "WriteOnly"},
        ],
    });
    specification.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    json!({
        "ConfigurationSpace": {"TuningParameters": [{"Name": "B", "Values": "[32, 2048]"}, {"Name": "T",
            "Values": [1, 3]}]},
        "Budget": {"Type": "TuningDuration", "BudgetValue": 60},
        "Search": {"Name": "Random"},
        "KernelSpecification": specification,
    })
}

fn convert_with_overrides(overrides: Value) -> (Value, String) {
    let Conversion { toml, warnings } = convert_document(&build_t1_document(overrides).to_string()).unwrap();
    (toml::from_str(&toml).unwrap(), warnings.join("\n"))
}

#[test]
fn ktt_global_size_is_in_blocks_or_in_work_items() {
    let reference = json!([{"TargetName": "y", "FillType": "Constant", "FillValue": 1, "ValidationThreshold": 0.5}]);
    let (workload, warnings) =
        convert_with_overrides(json!({"GlobalSize": {"X": "64 // T"}, "ReferenceArguments": reference, "Misc": 1}));
    assert_eq!(
        workload["launch"][0],
        json!({"entry": "k", "args": ["arg0", "y"], "block": ["B"], "grid": ["64 // T"]})
    );
    assert_eq!(workload["args"]["arg0"], json!({"type": "f32", "len": "8 * 4", "range": [0, "4.0"], "fill": "random"}));
    assert_eq!(workload["args"]["y"]["tolerance"]["absolute"], 0.5);
    assert_eq!(workload["time_budget"], "60s");
    for fragment in ["add a [[reference]]", "KernelSpecification.Misc", "Search"] {
        assert!(warnings.contains(fragment), "no warning contains `{fragment}`: {warnings}");
    }
    let (workload, _) = convert_with_overrides(json!({"GlobalSize": {"X": 64}, "GlobalSizeType": "OpenCL"}));
    assert_eq!(workload["launch"][0]["grid"][0], "ceil_div(64, B)");
    assert_eq!(workload["args"]["y"]["output"], true);
}

#[test]
fn kernel_tuner_grid_is_derived_from_problem_size_and_block_size_is_limited() {
    let filter = json!([{"Name": "f", "Type": "float", "MemoryType": "Vector", "MemType": "Constant",
        "Size": "ProblemSize[1] + max(T)"}]);
    let (workload, warnings) = convert_with_overrides(
        json!({"ProblemSize": [64, 8], "GridDivX": ["B", "T"], "GlobalSize": {"X": 1}, "Arguments": filter}),
    );
    assert_eq!(workload["launch"][0]["grid"], json!(["ceil_div(size_x, B * T)", "size_y"]));
    assert_eq!(workload["constraints"], json!(["B * 1 * 1 <= 1024"]));
    assert_eq!(workload["args"]["f"]["len"], "size_y + max([1,3])");
    assert_eq!(workload["args"]["f"]["symbol"], "f");
    for fragment in ["GlobalSize: the key is ignored", "not checked"] {
        assert!(warnings.contains(fragment), "no warning contains `{fragment}`: {warnings}");
    }
}

#[test]
fn unsupported_or_missing_value_is_rejected_with_its_path() {
    let script = json!([{"Type": "float", "MemoryType": "Vector", "Size": 1, "FillType": "Script"}]);
    for (overrides, expected_prefix) in [
        (json!({"Language": "Vulkan"}), "KernelSpecification.Language: Vulkan"),
        (json!({}), "KernelSpecification.GlobalSize: the key is missing"),
        (json!({"GlobalSize": {}, "Arguments": script}), "KernelSpecification.Arguments[0].FillType: Script"),
    ] {
        let message = convert_document(&build_t1_document(overrides).to_string()).err().unwrap().to_string();
        assert!(message.starts_with(expected_prefix), "`{message}` does not start with `{expected_prefix}`");
    }
}

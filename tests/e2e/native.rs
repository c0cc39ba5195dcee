//! These tests cover HIP and CUDA without a GPU, using the real compilers, the real HIP runtime and fake drivers.

use std::fs;

use serde_json::json;

use crate::harness::{
    Fleet, Machine, Process, REPOSITORY_ROOT, build_correct_params, get_only_pick_params, wait_until,
};

/// Returns a machine that loads libraries from `target/backends/{library_directory}` and has no OpenCL device.
pub fn create_machine_with_libraries(library_directory: &str) -> Machine {
    let mut machine = Machine::new();
    let library_directory = format!("{REPOSITORY_ROOT}/target/backends/{library_directory}");
    let machine_directory = machine.get_path("").display().to_string();
    assert!(fs::exists(&library_directory).unwrap(), "`{library_directory}` does not exist: run `make test-backends`");
    machine.env.push(("LD_LIBRARY_PATH".into(), library_directory));
    // The fake drivers read control files in the test's directory, and their libraries may be readable only by the
    // test's user.
    machine.env.push(("BENCHFLEET_WORKER_ENV".into(), "FAKE_DRIVER_CONTROL,FAKE_DRIVER_PATCH,TMPDIR".into()));
    machine.env.push(("BENCHFLEET_WORKER_USER".into(), "0".into()));
    machine.env.extend(
        ["OCL_ICD_VENDORS", "FAKE_DRIVER_CONTROL", "BENCHFLEET_SYSFS"]
            .map(|name| (name.into(), machine_directory.clone())),
    );
    machine
}

#[test]
#[ignore = "make test-backends"]
fn every_kernel_compiles_with_the_real_compilers() {
    let compilers = [
        ("rocm/lib", "--compile gfx90a --compile gfx942:sramecc+:xnack-"),
        ("cuda-12/nvidia/cuda_nvrtc/lib", "--compile sm_90"),
        ("cuda-13/nvidia/cu13/lib", "--compile sm_90"),
    ];
    for (library_directory, targets) in compilers {
        let machine = create_machine_with_libraries(library_directory);
        let mut files = ["examples/gemm", "examples/reduction", "agent/src/doctor/doctor"]
            .map(|file| format!("{REPOSITORY_ROOT}/{file}.toml"))
            .to_vec();
        files.extend(["features.toml".into(), "templates.toml".into()]);
        for (name, source, entry) in [
            ("gate", "backend/native/gate.cu", "gate"),
            ("probes", "probes/kernels.cu", "copy"),
            ("buffers", "buffers/kernels.cu", "fill_words"),
        ] {
            fs::copy(format!("{REPOSITORY_ROOT}/worker/src/{source}"), machine.get_path(&format!("{name}.cu")))
                .unwrap();
            let launch = format!("launch = [{{ entry = '{entry}', block = [1], grid = [1] }}]");
            machine.write_file(
                &format!("{name}.toml"),
                &format!("name = 'a'\nsource = '{name}.cu'\ncheck = false\ndefines.BLOCK_SIZE = 256\n{launch}"),
            );
            files.push(format!("{name}.toml"));
        }
        for file in files {
            machine
                .run_command(&format!("check {file} {targets}"))
                .assert_exit_code(0)
                .assert_output_contains("compiles for");
        }
        machine
            .write_square_workload(&["syntax"], &[0])
            .run_command(&format!("check square.toml {targets}"))
            .assert_exit_code(1)
            .assert_output_contains("square.cu");
        machine.write_square_workload(&["none"], &[0]).replace_in_file(
            "square.toml",
            "x = { type = \"f32\"",
            "x = { type = \"f64\"",
        );
        machine
            .run_command(&format!("check square.toml {targets}"))
            .assert_exit_code(1)
            .assert_output_contains("`x` is a buffer of f64");
    }
}

#[test]
#[ignore = "make test-backends"]
fn real_hip_runtime_without_a_device_reports_that_no_gpu_was_found() {
    create_machine_with_libraries("rocm/lib")
        .run_command("doctor")
        .assert_exit_code(1)
        .assert_output_contains("hip: no AMD GPU was found")
        .assert_output_contains("libamdhip64.so.6");
}

#[test]
#[ignore = "make test-backends"]
fn device_properties_are_read_from_each_struct_layout() {
    for (library_directory, id, class, properties) in [
        ("fake-hip-old", "GPU-0123456789abcdef", "Stand-in (gfx942, 1 CU, 0 GiB)", "('hip', 64, 65536)"),
        ("fake-hip-new", "GPU-0123456789abcdef", "Stand-in (gfx942, 1 CU, 0 GiB)", "('hip', 64, 65536)"),
        (
            "fake-cuda",
            "GPU-abababab-abab-abab-abab-abababababab",
            "Stand-in (sm_90, 1 CU, 0 GiB)",
            "('cuda', 32, 232448)",
        ),
    ] {
        let mut machine = create_machine_with_libraries(library_directory);
        // This makes the OpenCL CPU device visible. The agent must ignore it, as a GPU is present.
        machine.env.retain(|(name, _)| name != "OCL_ICD_VENDORS");
        let constraint = format!(
            "constraints = [\"(device.backend, device.warp_size, device.shared_memory) == {properties}\"]\ndefines"
        );
        machine.replace_in_file("templates.toml", "defines", &constraint);
        assert_eq!(machine.run_json("run templates.toml")["picks"][0]["check"], "verified");
        let devices = machine.run_json("devices")["devices"].take();
        assert_eq!(devices[0]["id"], id);
        assert_eq!(devices[0]["class"], class);
        assert_eq!(devices.as_array().unwrap().len(), 1);
    }
}

#[test]
#[ignore = "make test-backends"]
fn without_a_tracer_the_total_is_timed_after_the_gate_kernel_with_no_event_between_kernels() {
    let machine = create_machine_with_libraries("fake-hip-old");
    machine.write_file("calls", "");
    machine.run_json("run features.toml");
    let calls = fs::read_to_string(machine.get_path("calls"))
        .unwrap()
        .replace("hip", "")
        .replace("ModuleLaunchKernel", "Launch")
        .replace('\n', " ");
    assert!(calls.contains("MemsetD8Async Launch EventRecord Launch Launch EventRecord StreamSynchronize"));
    assert!(calls.contains("MemsetD8Async Launch EventRecord Launch EventRecord Launch EventRecord StreamSynchronize"));

    machine.write_file("calls", "");
    machine.replace_in_file("features.toml", "options", "cache = 'warm'\noptions");
    machine.run_json("run features.toml");
    let warm_cache_calls = machine.read_file("calls");
    assert!(warm_cache_calls.contains("hipModuleLaunchKernel\nhipEventRecord"), "no timed launch was recorded");
    assert!(!warm_cache_calls.contains("hipMemsetD8Async\nhipModuleLaunchKernel\nhipEventRecord"));
}

#[test]
#[ignore = "make test-backends"]
fn driver_error_is_attributed_to_the_machine_or_to_one_trial() {
    let machine = create_machine_with_libraries("fake-hip-new");
    machine.write_square_workload(&["none"], &[0, 1]).replace_in_file(
        "square.toml",
        "len = \"2**44 if FLAW == 'big_workspace' else n\"",
        "len = 'n'",
    );
    for (function, error_codes, expected_trials) in [
        ("hipMalloc", "2", json!({"ok": 2})),
        ("hipSetDevice", "101", json!({"ok": 2})),
        ("hipStreamSynchronize", "214", json!({"ok": 2})),
        ("hipMemcpyHtoDAsync", "1", json!({"ok": 2})),
        ("hipModuleLoadData", "200", json!({"ok": 1, "compile_error": 1})),
        // The first call is for the reference.
        ("hipEventElapsedTime", "0 700", json!({"ok": 1, "crashed": 1})),
        // The built-in kernel of the next worker fails too.
        ("hipModuleLaunchKernel", "0 999 999", json!({"ok": 2})),
    ] {
        machine.write_file(function, error_codes);
        assert_eq!(machine.run_json("run square.toml --fresh")["trials"], expected_trials, "{function}");
        assert!(!machine.get_path(function).exists(), "{function} was never called");
    }
    machine.write_file("hipInit", "3");
    machine.run_command("doctor").assert_exit_code(1).assert_output_contains("the driver does not start");
}

#[test]
#[ignore = "make test-backends"]
fn hip_errors_that_a_descriptor_can_cause_are_its_launch_errors() {
    let machine = create_machine_with_libraries("fake-hip-new");
    // The fake driver rejects these block sizes with the status of the same number.
    for block_size in ["719", "999"] {
        machine.write_square_workload(&["none", "big_block"], &[0]).replace_in_file("square.toml", "2**16", block_size);
        assert_eq!(machine.run_json("run square.toml")["trials"], json!({"ok": 1, "launch_error": 1}));
        machine.run_command("failures").assert_output_contains(&format!("({block_size})"));
    }
}

#[test]
#[ignore = "make test-backends"]
fn dispatch_records_replace_the_events_unless_they_contradict_them() {
    for (library_directory, tracer_name) in [("fake-cuda", "cupti"), ("fake-hip-new", "dispatch tracer")] {
        let machine = create_machine_with_libraries(library_directory);
        machine.write_file("dispatch_ns", "7");
        let pick = machine.run_json("run features.toml")["picks"][0].take();
        assert!(pick["stack"].as_str().unwrap().contains(tracer_name), "{pick}");
        assert_eq!(pick["time"]["kernel_ns"], json!([0, 7, 0, 7]));

        machine.write_file("dispatch_ns", "900000000000");
        let time = machine.run_json("run features.toml --fresh")["picks"][0]["time"].take();
        assert!(time["total_ns"].as_i64() < Some(900_000_000_000), "{time}");
        machine.run_command("doctor").assert_output_contains("timer: events;");
    }
}

#[test]
#[ignore = "make test-backends"]
fn tracer_that_cannot_start_is_not_part_of_the_stack() {
    let machine = create_machine_with_libraries("fake-cuda");
    machine.write_file("cuptiActivityEnable", "39");
    let pick = machine.write_square_workload(&["none"], &[0]).run_json("run square.toml")["picks"][0].take();
    assert!(!pick["stack"].as_str().unwrap().contains("cupti"), "{pick}");
}

#[test]
#[ignore = "make test-backends"]
fn stream_probe_reports_that_a_new_hip_ignores_priorities() {
    let mut machine = create_machine_with_libraries("fake-hip-new");
    machine.env.push(("FAKE_DRIVER_PATCH".into(), "11600000".into()));
    let library_directory = format!("{REPOSITORY_ROOT}/target/backends/fake-hip-new");
    // The runtime's major version selects the compiler's library.
    let library = fs::read_dir(&library_directory).unwrap().next().unwrap().unwrap().path();
    for major in [7, 8] {
        std::os::unix::fs::symlink(&library, machine.get_path(&format!("libhiprtc.so.{major}"))).unwrap();
    }
    machine.env.push(("LD_LIBRARY_PATH".into(), format!("{library_directory}:{}", machine.get_path("").display())));
    machine.write_file(
        "p.toml",
        "name = 'p'\nkind = 'probe'\nprobe = 'stream-create'\nproblems = [{ case = 'default-highest' }]",
    );
    machine.run_command("run p.toml").assert_exit_code(0).assert_output_contains("ignores priorities by default");
}

#[test]
#[ignore = "make test-backends"]
fn idle_mps_server_does_not_make_a_gpu_busy_but_a_hidden_process_does() {
    let machine = create_machine_with_libraries("fake-cuda");
    for (name, content) in [("mps", ""), ("hidden_load", "90 4000"), ("calls", "")] {
        machine.write_file(name, content);
    }
    let run = machine.write_square_workload(&["none"], &[0]).spawn_command("run square.toml --json");
    wait_until("the worker to wait for the GPU", || {
        machine.read_file("calls").matches("GetUtilizationRates").count() > 2
    });
    assert!(!machine.read_file("calls").contains("cuDevicePrimaryCtxRetain"));
    machine.write_file("hidden_load", "0 4000");
    assert_eq!(get_only_pick_params(&run.wait_for_exit().assert_exit_code(0).parse_json()), build_correct_params(0));
}

#[test]
#[ignore = "make test-backends"]
fn new_stack_is_measured_again() {
    let mut machine = create_machine_with_libraries("fake-hip-new");
    let old_result = machine.write_square_workload(&["none"], &[0]).run_json("run square.toml");
    machine.env.push(("FAKE_DRIVER_PATCH".into(), "1".into()));
    let new_result = machine.run_json("run square.toml");
    assert_eq!(new_result["trials"], json!({"ok": 1}));
    assert_eq!(new_result["reused"], 0);
    assert_ne!(old_result["picks"][0]["stack"].as_str().unwrap(), new_result["picks"][0]["stack"].as_str().unwrap());
    assert_eq!(machine.run_json("best square")["picks"], new_result["picks"]);
}

fn write_mock_sysfs(machine: &Machine, files: &[(&str, &str)]) {
    for (path, content) in files {
        let path = path.replace("GPU", "bus/pci/devices/0000:0a:00.0").replace("KFD", "class/kfd/kfd");
        fs::create_dir_all(machine.get_path(&path).parent().unwrap()).unwrap();
        machine.write_file(&path, content);
    }
}

const AMD_GPU_SYSFS_FILES: [(&str, &str); 10] = [
    ("GPU/vendor", "0x1002\n"),
    ("GPU/pp_dpm_sclk", "0: 500Mhz\n1: 1700Mhz *\n"),
    ("GPU/pp_dpm_mclk", "S: 132Mhz *\n0: 900Mhz\n"),
    ("GPU/hwmon/hwmon3/temp2_input", "61000\n"),
    ("GPU/hwmon/hwmon3/temp2_crit", "100000\n"),
    ("GPU/hwmon/hwmon3/power1_input", "749000000\n"),
    ("GPU/hwmon/hwmon3/power1_cap", "750000000\n"),
    ("KFD/topology/nodes/2/properties", "simd_count 4\nlocation_id 2560\ndomain 0\n"),
    ("KFD/topology/nodes/2/gpu_id", "4711\n"),
    ("KFD/proc/77/queues/0/gpuid", "1234"),
];

#[test]
#[ignore = "make test-backends"]
fn gpu_conditions_are_recorded_even_at_the_power_cap() {
    let machine = create_machine_with_libraries("fake-hip-new");
    write_mock_sysfs(&machine, &AMD_GPU_SYSFS_FILES);
    let conditions =
        machine.run_json(&format!("run {REPOSITORY_ROOT}/examples/probes/flops.toml"))["probes"][0]["conditions"]
            .take();
    let expected = json!({"clock_mhz": 1700.0, "memory_clock_mhz": null, "temperature_c": 61.0, "power_w": 749.0,
        "power_capped": true, "retaken": 0});
    assert_eq!(conditions, expected);
}

#[test]
#[ignore = "make test-backends"]
fn busy_gpu_is_not_used_until_it_is_idle() {
    let fleet = Fleet::start_on(create_machine_with_libraries("fake-hip-new"), "");
    let machine = &fleet.machine;
    write_mock_sysfs(machine, &AMD_GPU_SYSFS_FILES);
    write_mock_sysfs(machine, &[("KFD/proc/78/queues/0/gpuid", "4711"), ("calls", "")]);
    let _agent = fleet.start_agent("a");
    let run = machine.write_square_workload(&["none"], &[0]).spawn_command("run square.toml --json");
    let read_driver_calls = || fs::read_to_string(machine.get_path("calls")).unwrap();
    wait_until("the agent to check the device twice", || read_driver_calls().matches("hipInit").count() >= 3);
    assert!(!read_driver_calls().contains("hipSetDevice"));
    fs::remove_dir_all(machine.get_path("class/kfd/kfd/proc/78")).unwrap();
    assert_eq!(get_only_pick_params(&run.wait_for_exit().assert_exit_code(0).parse_json()), build_correct_params(0));
}

#[test]
#[ignore = "make test-backends"]
fn rolling_driver_upgrade_serves_the_old_pick_until_it_is_replaced() {
    let mut fleet = Fleet::start_on(create_machine_with_libraries("fake-hip-new"), "");
    let mut agents = Vec::from(["a", "b", "c"].map(|node| fleet.start_agent(node)));
    let old_stack =
        fleet.machine.write_square_workload(&["none"], &[0]).run_json("run square.toml")["picks"][0]["stack"].take();
    assert!(old_stack.is_string(), "the first run's pick has no `stack`");
    fleet.machine.env.push(("FAKE_DRIVER_PATCH".into(), "1".into()));
    let get_best_pick = || fleet.machine.run_json("best square")["picks"][0].take();
    for (node, expected_stale) in [("a", false), ("b", true)] {
        let old_agent = agents.remove(0);
        old_agent.send_signal(nix::sys::signal::Signal::SIGTERM);
        old_agent.wait_for_exit().assert_exit_code(0);
        agents.push(fleet.start_agent(node));
        assert_eq!(get_best_pick()["stack"], old_stack);
        assert_eq!(get_best_pick()["stale"], expected_stale);
    }
    let mixed_stack_run = fleet.machine.run_json("run square.toml");
    assert_eq!(mixed_stack_run["trials"], json!({"ok": 1}));
    assert_eq!(mixed_stack_run["reused"], 1);
    assert_eq!(mixed_stack_run["picks"].as_array().unwrap().len(), 2);
    assert_ne!(get_best_pick()["stack"].as_str().unwrap(), old_stack);
    assert_eq!(get_best_pick()["stale"], false);
}

#[test]
#[ignore = "make test-backends"]
fn each_compiler_input_is_compiled_once_per_node() {
    let machine = create_machine_with_libraries("fake-cuda");
    machine.write_square_workload(&["none", "rounding"], &[0, 1]).run_json("run square.toml");
    // The cache has one binary for each `FLAW` (`DELAY` is only an argument), one for the reference and one for the
    // gate kernel.
    assert_eq!(fs::read_dir(machine.get_path("data/cache/binaries")).unwrap().count(), 4);
    // The fake driver compiles with g++, so with a failing g++ the run succeeds only if it uses the cache.
    machine.write_file("g++", "#!/bin/sh\nexit 1\n");
    fs::set_permissions(machine.get_path("g++"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let search_path = format!("{}:{}", machine.get_path("").display(), std::env::var("PATH").unwrap());
    let second_output =
        Process::start(machine.build_command("run square.toml --fresh --json").env("PATH", search_path))
            .wait_for_exit();
    assert_eq!(second_output.assert_exit_code(0).parse_json()["trials"], json!({"ok": 3}));
}

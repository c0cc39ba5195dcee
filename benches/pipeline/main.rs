//! This benchmark compares the wall time of `benchfleet run` with the limit that the work itself sets: on a simulated
//! GPU host with 16 cores, and with large buffers on the OpenCL device.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command, time::Instant};

use serde_json::Value;
use tempfile::TempDir;

const CORE_COUNT: f64 = 16.0;

struct Scenario {
    name: &'static str,
    budget: u32,
    device_count: u32,
    /// The shortest times. The longest are 7 and 4.6 times as long.
    compile_us: u32,
    kernel_us: u32,
}

const SCENARIOS: [Scenario; 5] = [
    Scenario { name: "compile-bound", budget: 100, device_count: 1, compile_us: 700_000, kernel_us: 1000 },
    Scenario { name: "balanced", budget: 100, device_count: 1, compile_us: 100_000, kernel_us: 5000 },
    Scenario { name: "device-bound", budget: 60, device_count: 1, compile_us: 70_000, kernel_us: 50_000 },
    Scenario { name: "eight GPUs", budget: 200, device_count: 8, compile_us: 70_000, kernel_us: 50_000 },
    Scenario { name: "short kernels", budget: 4096, device_count: 1, compile_us: 0, kernel_us: 50 },
];

const LARGE_BUFFER_WORKLOAD: &str = r#"
name = "large"
source = "kernel.cl"
defines = {}
params.VARIANT = "range(24)"
args.x = { type = "f32", len = "2**26", fill = "random" }
args.y = { type = "f32", len = "2**26", fill = "random" }
args.sum = { type = "f32", len = "2**26", output = true }
launch = [{ entry = "add", args = ["x", "y", "sum"], block = [256], grid = ["2**18"] }]
reference = [{ entry = "add", args = ["x", "y", "sum"], block = [256], grid = ["2**18"] }]
"#;

const LARGE_BUFFER_SOURCE: &str = "__kernel void add(__global const float *x, __global const float *y, \
    __global float *sum) { sum[get_global_id(0)] = x[get_global_id(0)] + y[get_global_id(0)]; }";

fn create_directory() -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    directory
}

/// Runs `workload` with a database that already exists. Returns the wall time in seconds, and the report.
fn time_run(directory: &Path, workload: &str, configure: impl Fn(&mut Command)) -> (f64, Value) {
    fs::write(directory.join("workload.toml"), workload).unwrap();
    let run_command = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_benchfleet"));
        command.args(arguments).args(["--json", "--data-dir", "data"]).current_dir(directory);
        configure(command.env_remove("BENCHFLEET_COORDINATOR"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    };
    run_command(&["workloads"]);
    let started_at = Instant::now();
    let report = run_command(&["run", "workload.toml"]);
    (started_at.elapsed().as_secs_f64(), report)
}

fn build_timed_library() -> TempDir {
    let directory = create_directory();
    let mut compiler = Command::new("g++");
    compiler.args([
        "-O1",
        "-Wall",
        "-Werror",
        "-shared",
        "-fPIC",
        concat!(env!("CARGO_MANIFEST_DIR"), "/benches/pipeline/timed_cuda.cpp"),
        "-o",
    ]);
    assert!(compiler.arg(directory.path().join("libcuda.so.1")).status().unwrap().success());
    std::os::unix::fs::symlink("libcuda.so.1", directory.path().join("libnvrtc.so.13")).unwrap();
    directory
}

fn measure_scenario(
    Scenario { name, budget, device_count, compile_us, kernel_us }: Scenario,
    library_directory: &Path,
) {
    let directory = create_directory();
    let usage_path = directory.path().join("usage.log");
    fs::write(directory.path().join("kernel.cu"), "__global__ void kernel() {}").unwrap();
    let workload = format!(
        r#"
        name = "timed"
        source.cuda = "kernel.cu"
        check = false
        budget = {budget}
        params = {{ A = "range(16)", B = "range(16)", C = "range(16)" }}
        defines.ID = "256 * A + 16 * B + C"
        defines.COMPILE_US = "{compile_us} * (5 + A + (7 * B + 3 * C) % 16) // 5"
        defines.KERNEL_US = "{kernel_us} * (100 + (A - 9) ** 2 + (B - 4) ** 2 + (C - 12) ** 2 + A * B % 15) // 100"
        launch = [{{ entry = "kernel", block = [1], grid = [1] }}]
        "#
    );
    let (wall_s, _) = time_run(directory.path(), &workload, |command| {
        command.env("LD_LIBRARY_PATH", library_directory).env("LD_PRELOAD", library_directory.join("libcuda.so.1"));
        command.env("TIMED_USAGE_LOG", &usage_path).env("TIMED_DEVICE_COUNT", device_count.to_string());
    });
    let usage = fs::read_to_string(usage_path).unwrap();
    let [compile_s, device_s] = ["compile ", "device "].map(|resource| {
        usage
            .lines()
            .filter_map(|line| line.strip_prefix(resource)?.parse::<f64>().ok())
            .fold(0.0, |sum, time| sum + time / 1e6)
    });
    let limit_s = (compile_s / CORE_COUNT).max(device_s / f64::from(device_count));
    println!(
        "{name}: {budget} trials in {wall_s:.1} s, limit {limit_s:.1} s; \
         compiling {compile_s:.1} s, kernels {device_s:.1} s"
    );
}

fn measure_large_buffers() {
    let directory = create_directory();
    fs::write(directory.path().join("kernel.cl"), LARGE_BUFFER_SOURCE).unwrap();
    let (wall_s, report) = time_run(directory.path(), LARGE_BUFFER_WORKLOAD, |_| {});
    let kernel_s = report["picks"][0]["time"]["total_ns"].as_f64().unwrap() / 1e9;
    println!("large buffers: 24 trials in {wall_s:.1} s, which is {:.0} kernel times", wall_s / kernel_s);
}

fn main() {
    let library_directory = build_timed_library();
    for scenario in SCENARIOS {
        measure_scenario(scenario, library_directory.path());
    }
    measure_large_buffers();
}

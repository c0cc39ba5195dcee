//! Golden tests. The expected hashes come from release 0.1.0, and stored data depends on them.

use std::fs;

use crate::{WorkloadFile, definition::Workload};

/// Sets every key that a kernel workload has in release 0.1.0.
const KERNEL_WITH_EVERY_KEY: &str = r#"
name = "full"
source = { hip = "k.cu", cuda = "k.cu", opencl = "k.cl" }
problems = [{ n = 4, layout = "NT", alpha = 0.5 }]
constraints = ["B <= n"]
budget = 7
time_budget = "1m"
timeout = "1500ms"
flops = "2 * n"
bytes = "8 * n"
metrics = { rate = "n / time_ns" }
options = { cuda = ["-O3", "--use_fast_math"], opencl = "-cl-mad-enable" }
include_dirs = ["../include"]
defines = { Z = "B", A = "n" }
cache = "warm"
tolerance = { relative = 1e-3 }
params = { B = [1, 2], W = "[2**i for i in range(2)]" }
reference = [{ source = { hip = "k.cu", cuda = "k.cu", opencl = "k.cl" }, entry = "r", args = ["y"], block = [1], grid = [1] }]

[args]
y = { type = "bf16", len = "n", fill = 1.5, output = true, tolerance = { absolute = 0.25 } }
x = { type = "i32", len = "n", fill = "random", range = [0, "n"], seed = 3 }
raw = { type = "bytes", len = "n", fill = { file = "raw{n}.bin" }, symbol = "table" }
s = { type = "f64", value = "alpha" }

[[launch]]
entry = "pack"
block = [1]
grid = [1]
timed = false

[[launch]]
entry = "k<{B}>"
args = ["x", "y", "s"]
block = ["B", 1]
grid = ["n // B"]
shared_memory = "4 * B"
when = "B > 0"
"#;

const MINIMAL_KERNEL: &str = r#"
name = "minimal"
source = "k.cl"
check = false
launch = [{ entry = "k", block = [1], grid = [1] }]
"#;

const COMMAND_WITH_EVERY_KEY: &str = r#"
name = "command"
kind = "command"
command = ["sh", "k.cl", "{B}"]
files = ["k.cl"]
rounds = 3
devices = 2
env = { MODE = "{B}" }
labels = { team = "a" }
result = "out.json"
params = { B = [1] }
variant = [{ label = "traced", revision = "r", mode = "m", wrapper = ["env"], env = { TRACE = "1" } }]
"#;

const PROBE: &str = "name = 'probe'\nkind = 'probe'\nprobe = 'stream-create'";

fn read_workload(text: &str) -> Workload {
    let root = tempfile::tempdir().unwrap();
    for directory in ["include", "source"] {
        fs::create_dir(root.path().join(directory)).unwrap();
    }
    for (path, content) in [
        ("include/h.h", "header"),
        ("source/k.cu", "cuda"),
        ("source/k.cl", "opencl"),
        ("source/raw4.bin", "1234"),
        ("source/workload.toml", text),
    ] {
        fs::write(root.path().join(path), content).unwrap();
    }
    WorkloadFile::read(&root.path().join("source/workload.toml")).unwrap().workload
}

#[test]
fn workload_hashes_match_release_0_1_0() {
    let workloads = [KERNEL_WITH_EVERY_KEY, MINIMAL_KERNEL, COMMAND_WITH_EVERY_KEY, PROBE].map(read_workload);
    let lines = workloads.map(|workload| {
        let version = workload.compute_version();
        let verification = workload.compute_verification_hash();
        let definition = workload.to_id();
        format!("{}: version {version}, verification {verification}, definition {definition}", workload.name)
    });
    insta::assert_snapshot!(lines.join("\n"), @r"
    full: version cdaf29a6e091e1e7, verification 55373f0e-a1c7-16dd-a590-b0e450be5bbd, definition 34211a94-89d9-ea36-bdbe-1261506255df
    minimal: version 7131931efce38b89, verification cdef4ee9-5b2e-a709-3d3a-bef612bc9f36, definition 1235a7fa-ae91-0c71-6611-5fcb09865b2c
    command: version e48235b2e8b342aa, verification fd24d4fd-face-1498-1921-cb87f890923d, definition 3b9bfd13-22e3-4eb1-5dbe-5f7e1008b456
    probe: version f2a8f590b4897489, verification 86661e2a-3e8a-b48b-4e56-6687c2d44a0d, definition d9c69a21-9644-8081-cd08-2b32a2a2a882
    ");
}

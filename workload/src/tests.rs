use std::fs;

use benchfleet_shared::{
    device::{Backend, DeviceProperties},
    ids::FileHash,
    values::{Descriptor, Scalar},
};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tempfile::TempDir;

use super::*;
use crate::plan::CallArgument;

const WORKLOAD_TOML: &str = r#"name = "scale"
source = "scale.cl"
problems = [{ n = 100 }]
constraints = ["BLOCK <= n"]
timeout = "2s"

[params]
BLOCK = [32, 64, 128]
FAST = [true, false]

[args]
x = { type = "f32", len = "n", fill = "random" }
y = { type = "f32", len = "n", output = true }
n = { type = "i32", value = "n" }

[[launch]]
entry = "scale_{BLOCK}"
args = ["x", "y", "n"]
block = ["BLOCK"]
grid = ["ceil_div(n, BLOCK)"]

[[launch]]
entry = "post"
when = "FAST"
args = ["y"]
block = [1]
grid = [1]
"#;

/// Creates the files of a workload in `kernels/`, whose source includes a header from the sibling `common/`.
fn create_source_tree() -> TempDir {
    let root = TempDir::new().unwrap();
    for (path, content) in [
        ("kernels/scale.cl", "#include \"../common/a.h\"\n#include <stdint.h>\n"),
        ("kernels/shapes.csv", "n\n64\n256\n64\n"),
        ("kernels/x100.bin", &"x".repeat(400)),
        ("common/a.h", " #  include \"b.h\"\n"),
        ("common/b.h", "#include \"a.h\"\n"),
        ("common/other.h", ""),
        ("common/notes.txt", ""),
    ] {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), content).unwrap();
    }
    root
}

fn read_workload(root: &TempDir, text: &str) -> Result<WorkloadFile, String> {
    let path = root.path().join("kernels/scale.toml");
    fs::write(&path, text).unwrap();
    WorkloadFile::read(&path).map_err(|error| error.to_string())
}

fn read_edited_workload(root: &TempDir, original_text: &str, replacement: &str) -> Result<WorkloadFile, String> {
    assert!(WORKLOAD_TOML.contains(original_text), "`WORKLOAD_TOML` does not contain `{original_text}`");
    read_workload(root, &WORKLOAD_TOML.replacen(original_text, replacement, 1))
}

#[test]
fn validation_errors_report_the_line_and_a_suggestion() {
    let root = create_source_tree();
    for (original_text, replacement, expected_line, expected_hint) in [
        ("constraints", "constrains", 4, "did you mean `constraints`?"),
        ("name =", "nmae =", 1, "did you mean `name`?"),
        ("output", "ouptut", 13, "did you mean `output`?"),
        ("\"i32\"", "\"int32\"", 14, "did you mean `i32`?"),
        ("\"random\"", "\"randon\"", 12, "did you mean `random`?"),
        ("scale.cl", "scael.cl", 2, "did you mean `scale.cl`?"),
        ("BLOCK <= n", "BLOKC <= n", 4, "did you mean `BLOCK`?"),
        ("BLOCK <= n", "BLOCK > 0 && n", 4, "write `and`"),
        ("BLOCK <= n", "BLOCK > 128", 4, "no descriptor satisfies"),
        ("[\"x\", \"y\"", "[\"xx\", \"y\"", 18, "did you mean `x`?"),
        ("ceil_div(n, BLOCK)", "n / BLOCK", 20, "divide with `//`"),
        ("[32, 64, 128]", "[]", 8, "at least one value"),
        ("[true, false]", "[\"a\\nb\"]", 9, "one line of text"),
        ("len = \"n\", output", "len = \"BLOCK\", output", 13, "uses the parameter `BLOCK`"),
        (", output = true", "", 11, "`output = true`"),
        ("value = \"n\"", "value = \"n ** 5\"", 14, "does not fit in i32"),
        ("grid = [1]", "grid = [1]\nflops = 1", 28, "move it above"),
        ("{ n = 100 }", "{ n = 100 }, { m = 1 }", 3, "the first problem has the keys [n]"),
        ("\"random\"", "{ file = \"shapes.csv\" }", 12, "the buffer has 400"),
        ("timeout = \"2s\"", "options = [\"-I/usr/x\"]", 5, "use `include_dirs`"),
    ] {
        let error = read_edited_workload(&root, original_text, replacement)
            .err()
            .unwrap_or_else(|| panic!("the invalid replacement `{replacement}` was accepted"));
        let location = format!("scale.toml:{expected_line}: ");
        assert!(error.contains(&location), "the error for `{replacement}` lacks `{location}`: {error}");
        assert!(error.contains(expected_hint), "the error for `{replacement}` lacks `{expected_hint}`: {error}");
    }
}

#[test]
fn bundle_contains_included_headers_and_input_files() {
    let root = create_source_tree();
    let list_paths =
        |file: WorkloadFile| Vec::from_iter(file.workload.bundle.files.keys().map(|path| path.display().to_string()));
    assert_eq!(
        list_paths(read_workload(&root, WORKLOAD_TOML).unwrap()),
        ["common/a.h", "common/b.h", "kernels/scale.cl"]
    );
    let with_include_dir = read_edited_workload(&root, "timeout = \"2s\"", "include_dirs = [\"../common\"]").unwrap();
    assert_eq!(list_paths(with_include_dir), ["common/a.h", "common/b.h", "common/other.h", "kernels/scale.cl"]);
    let with_input = read_edited_workload(&root, "\"random\"", "{ file = \"x{n}.bin\" }").unwrap();
    assert!(list_paths(with_input).contains(&"kernels/x100.bin".into()));
}

#[test]
fn version_changes_only_with_keys_that_affect_timing_or_output() {
    let root = create_source_tree();
    let original = read_workload(&root, WORKLOAD_TOML).unwrap().workload;
    assert_eq!(
        original.compute_version(),
        read_workload(&create_source_tree(), WORKLOAD_TOML).unwrap().workload.compute_version()
    );
    for (original_text, replacement, same_version, same_verification_hash) in [
        ("[32, 64, 128]", "[32]", true, true),
        ("[{ n = 100 }]", "\"shapes.csv\"", true, true),
        ("BLOCK <= n", "True", true, true),
        ("2s", "3s", true, false),
        ("output = true", "output = true, tolerance = { relative = 0.1 }", true, false),
        ("timeout", "options = \"-cl-mad-enable\"\ntimeout", false, true),
        ("\"random\"", "1", false, true),
        ("block = [1]", "block = [2]", false, true),
    ] {
        let changed = read_edited_workload(&root, original_text, replacement).unwrap().workload;
        assert_eq!(
            changed.compute_version() == original.compute_version(),
            same_version,
            "version equality with `{replacement}`"
        );
        assert_eq!(
            changed.compute_verification_hash() == original.compute_verification_hash(),
            same_verification_hash,
            "verification hash equality with `{replacement}`"
        );
    }
    fs::write(root.path().join("common/b.h"), "// edited").unwrap();
    assert_ne!(read_workload(&root, WORKLOAD_TOML).unwrap().workload.compute_version(), original.compute_version());
}

#[test]
fn definition_id_is_unchanged_by_json_round_trip_bom_and_crlf() {
    let root = create_source_tree();
    let text =
        WORKLOAD_TOML.replace("timeout", "options = { opencl = [\"-w\"] }\ntimeout").replace("\"random\"", "\"i % 3\"");
    let workload = read_workload(&root, &text).unwrap().workload;
    let deserialized: Workload = serde_json::from_str(&serde_json::to_string(&workload).unwrap()).unwrap();
    assert_eq!(deserialized.to_id(), workload.to_id());
    assert_eq!(
        read_workload(&root, &format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap().workload.to_id(),
        workload.to_id()
    );
}

#[test]
fn plan_contains_evaluated_launches() {
    let file = read_workload(&create_source_tree(), WORKLOAD_TOML).unwrap();
    assert_eq!(file.space_summary.size.count, 4.0);
    let kernel = file.workload.as_kernel().unwrap();
    let params = Descriptor::from_iter([("BLOCK", Scalar::Int(32)), ("FAST", Scalar::Bool(false))]);
    let plan = kernel
        .plan_launches(&params, &file.workload.problems[0], &DeviceProperties::get_defaults(Backend::OpenCl))
        .unwrap();
    let [call] = &plan.calls[..] else {
        panic!("expected 1 call because `when` skips the second launch, got {:?}", plan.calls)
    };
    assert_eq!(call.entry, "scale_32");
    assert_eq!(call.block, [32, 1, 1]);
    assert_eq!(call.grid, [4, 1, 1]);
    assert_eq!(plan.launch_count, 2);
    assert_eq!(call.args[2], CallArgument::Scalar(ElementType::I32, Scalar::Int(100)));
    assert_eq!(plan.units[0].defines, [("BLOCK".into(), "32".into()), ("FAST".into(), "0".into())]);
}

#[test]
fn paths_outside_the_bundle_root_are_rejected() {
    let mut workload = read_workload(&create_source_tree(), WORKLOAD_TOML).unwrap().workload;
    workload.bundle.files.insert("../escape".into(), FileHash::from_content(b""));
    assert_eq!(workload.validate().unwrap_err().path, "bundle");

    for outside_path in ["/etc", "../../../..", "a/../../../../b"] {
        let mut workload = read_workload(&create_source_tree(), WORKLOAD_TOML).unwrap().workload;
        let WorkloadKind::Kernel(kernel) = &mut workload.kind else { panic!("the workload is not a kernel workload") };
        kernel.include_dirs.push(outside_path.into());
        assert_eq!(workload.validate().unwrap_err().path, "include_dirs");
    }
}

#[test]
fn corrupted_file_is_parsed_or_rejected_with_its_file_name() {
    let root = create_source_tree();
    let mut rng = SmallRng::seed_from_u64(4);
    let mut rejected_count = 0;
    for _ in 0..600 {
        let mut text = WORKLOAD_TOML.to_string();
        let offset = rng.random_range(0..text.len() - 8);
        text.replace_range(
            offset..offset + rng.random_range(0..8),
            ["", "0", "-1", "\"", "[", "é", "\n"][rng.random_range(0..7)],
        );
        if let Err(error) = read_workload(&root, &text) {
            assert!(error.contains("scale.toml"), "the error does not name the file: {error}");
            rejected_count += 1;
        }
    }
    assert!(rejected_count > 300, "only {rejected_count} of 600 corrupted files were rejected");
}

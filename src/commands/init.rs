//! `init` and `completions`: write files that are built into the binary, so that no source checkout is needed.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::{
    UsageError,
    args::{Cli, GlobalArgs},
    show,
};

const EXAMPLE_FILES: [(&str, &str); 3] = [
    ("gemm.toml", include_str!("../../examples/gemm.toml")),
    ("gemm.cu", include_str!("../../examples/gemm.cu")),
    ("portable.h", include_str!("../../examples/portable.h")),
];

pub fn write_example_workload(global: &GlobalArgs, directory: &Path) -> Result<()> {
    let paths = EXAMPLE_FILES.map(|(name, _)| directory.join(name));
    if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(UsageError(format!("{} exists already; specify another directory", path.display())).into());
    }
    for (path, (_, content)) in paths.iter().zip(EXAMPLE_FILES) {
        let result = fs::create_dir_all(directory).and_then(|()| fs::write(path, content));
        result.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let files = paths.map(|path| path.display().to_string());
    show::print_output(global, &serde_json::json!({ "files": files }), |_| {
        format!("Wrote {}.\nTune it with: benchfleet run {} --budget 24", files.join(", "), files[0])
    })
}

pub fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "benchfleet", &mut script);
    show::write_stdout(str::from_utf8(&script)?)
}

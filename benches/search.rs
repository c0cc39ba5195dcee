//! This benchmark scores `simulate` on the recordings in `$RECORDINGS`, which has a directory for each kernel with a
//! file for each device. `$SEEDS` is the number of seeds, and `$FIRST_SEED` is the first seed.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use itertools::Itertools;
use serde_json::Value;

fn list_directory(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).sorted().collect()
}

fn main() {
    let Some(directory) = env::var_os("RECORDINGS").filter(|directory| !directory.is_empty()) else {
        return println!("Skipping the search benchmark: set RECORDINGS=DIRECTORY to run it.");
    };
    let kernels = list_directory(directory.as_ref())
        .iter()
        .filter(|path| path.is_dir())
        .map(|kernel_directory| list_directory(kernel_directory))
        .collect_vec();
    let seed_count = env::var("SEEDS").unwrap_or("100".into());
    let first_seed = env::var("FIRST_SEED").unwrap_or("1".into());
    for (name, budget, parallel, uses_priors) in [
        ("cold", "50", "1", false),
        ("cold", "100", "1", false),
        ("8 at once", "100", "8", false),
        ("16 at once", "100", "16", false),
        ("warm", "25", "1", true),
    ] {
        let simulate_recording = |(recording, kernel_recordings): (&PathBuf, &Vec<PathBuf>)| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_benchfleet"));
            command.arg("simulate").arg(recording).args(["--json", "--budget", budget, "--parallel", parallel]);
            command.args(["--repeat", &seed_count, "--seed", &first_seed]);
            for prior in kernel_recordings.iter().filter(|prior| uses_priors && *prior != recording) {
                command.arg("--prior").arg(prior);
            }
            let output = command.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let result: Value = serde_json::from_slice(&output.stdout).unwrap();
            ["score", "device_time"].map(|metric| result[metric].as_f64().unwrap())
        };
        let results = kernels
            .iter()
            .flat_map(|kernel_recordings| kernel_recordings.iter().map(move |recording| (recording, kernel_recordings)))
            .map(simulate_recording)
            .collect_vec();
        let [score, device_time] =
            [0, 1].map(|metric| results.iter().map(|result| result[metric]).sum::<f64>() / results.len() as f64);
        let recording_scores = results.iter().map(|[score, _]| format!("{score:.3}")).join(" ");
        println!(
            "{name}, {budget} trials: score {score:.3}, device time {device_time:.3}; each recording: {recording_scores}"
        );
    }
}

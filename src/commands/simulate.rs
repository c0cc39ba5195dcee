//! `simulate`: runs the search against recorded times.

use std::path::Path;

use anyhow::Result;
use benchfleet_formats as formats;
use benchfleet_shared::measurement::Nanos;
use benchfleet_tuning::simulation::{Recording, SimulatedRun, simulate_run};
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    UsageError,
    args::{GlobalArgs, SimulateArgs},
    show,
};

/// Device time is compared with this many executions of each trial, which is Kernel Tuner's default.
const BASELINE_SAMPLE_COUNT: f64 = 7.0;

#[derive(Serialize)]
struct SimulationReport {
    /// The recording's best time divided by the pick's time, averaged over the seeds.
    score: f64,
    /// The time of all executions divided by the time of `BASELINE_SAMPLE_COUNT` executions per trial, averaged over
    /// the seeds.
    device_time: f64,
    runs: Vec<SimulatedRun>,
}

fn load_recording(path: &Path) -> Result<Recording, UsageError> {
    let read_recording = || {
        let results = formats::read_file(path)?;
        let compile_times = results.list_compile_times();
        anyhow::Ok(Recording::new(results.into_samples())?.with_compile_times(compile_times))
    };
    read_recording().map_err(|error| UsageError(format!("{}: {error}", path.display())))
}

pub fn run_simulation(global: &GlobalArgs, args: &SimulateArgs) -> Result<()> {
    let (recording, priors) = rayon::join(
        || load_recording(&args.recording),
        || args.prior.par_iter().map(|path| load_recording(path)).collect::<Result<Vec<_>, _>>(),
    );
    let recording = recording?;
    let priors = priors?;
    let simulate_seed = |offset: u32| {
        let seed = args.seed.wrapping_add(offset.into());
        simulate_run(&recording, &priors, args.budget as usize, args.parallel as usize, seed)
    };
    let runs: Vec<_> = (0..args.repeat).into_par_iter().map(simulate_seed).collect::<Result<_, _>>()?;

    let best_time = recording.find_best_time();
    let compute_pick_time = |run: &SimulatedRun| {
        recording.compute_mean_time(&run.pick.params).expect("the recording has a time for the picked descriptor")
    };
    let compute_device_time = |run: &SimulatedRun| {
        let timed_trials = run
            .trials
            .iter()
            .filter_map(|trial| Some((trial.samples as f64, recording.compute_mean_time(&trial.params)?)));
        let (total_time, single_sample_time) =
            timed_trials.fold((0.0, 0.0), |(total_time, single_sample_time), (samples, time)| {
                (total_time + samples * time, single_sample_time + time)
            });
        total_time / (BASELINE_SAMPLE_COUNT * single_sample_time)
    };
    let compute_mean = |metric: &dyn Fn(&SimulatedRun) -> f64| runs.iter().map(metric).sum::<f64>() / runs.len() as f64;
    let report = SimulationReport {
        score: compute_mean(&|run| best_time / compute_pick_time(run)),
        device_time: compute_mean(&compute_device_time),
        runs,
    };
    show::print_output(global, &report, |SimulationReport { score, device_time, runs }| {
        let format_row = |run: &SimulatedRun| {
            let time = Nanos::from_f64(compute_pick_time(run));
            let run_score = format!("{:.3}", best_time / compute_pick_time(run));
            [run.seed.to_string(), run.pick.params.to_string(), time.to_string(), run_score]
        };
        format!(
            "{}\nThe picks reach {score:.3} of the best speed, \
             in {device_time:.2} of the device time of 7 samples per trial.",
            show::format_table([">Seed", "Pick", ">Time", ">Score"], runs.iter().map(format_row))
        )
    })
}

//! A worker that runs a command workload's programs. It loads no GPU runtime, so the agent need not kill it: when the
//! agent disconnects or exits, it kills its descendants and removes its scratch directories.

mod process_tree;
mod result;
mod visibility;

use std::{
    collections::{HashMap, hash_map::Entry},
    env,
    fmt::Display,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use benchfleet_shared::{
    ids::ContentHash,
    measurement::{Labels, Status},
};
use benchfleet_worker_protocol::{CommandContext, CommandResult, DeviceInfo, Phase, Subject, WorkerError};
use benchfleet_workload::command::Invocation;
use itertools::Itertools;
use nix::sys::utsname::uname;
use tempfile::TempDir;

use super::{channel::AgentChannel, telemetry::Sensors};

const RESULT_VARIABLE: &str = "BENCHFLEET_RESULT";

/// Returns a short hash of the file that `program` names, or `None` if there is none. `search_path` overrides `PATH`.
pub fn hash_program(program: &str, search_path: Option<&String>, working_directory: &Path) -> Option<String> {
    let search_path = search_path.map(Into::into).or(env::var_os("PATH"));
    let file = fs::File::open(which::which_in(program, search_path, working_directory).ok()?).ok()?;
    Some(blake3::Hasher::new().update_reader(file).ok()?.finalize().to_string()[..16].into())
}

/// The directory of one invocation. It persists across rounds, so that code compiled during the warm-up is reused.
struct ScratchDirectory {
    directory: TempDir,
    labels: Labels,
}

impl ScratchDirectory {
    fn new(context: &CommandContext, invocation: &Invocation) -> io::Result<Self> {
        fs::create_dir_all(&context.scratch_root)?;
        let directory = tempfile::tempdir_in(&context.scratch_root)?;
        let work_directory = directory.path().join("work");
        fs::create_dir_all(work_directory.join(&context.bundle.directory))?;
        fs::create_dir(directory.path().join("tmp"))?;
        for path in context.bundle.files.keys() {
            fs::create_dir_all(work_directory.join(path).parent().expect("a path in `work_directory` has a parent"))?;
            fs::copy(context.bundle_directory.join(path), work_directory.join(path))?;
            fs::set_permissions(work_directory.join(path), fs::Permissions::from_mode(0o755))?;
        }
        let working_directory = work_directory.join(&context.bundle.directory);
        let hash = hash_program(&invocation.arguments[0], invocation.env.get("PATH"), &working_directory);
        let system = uname()?;
        let system = [system.sysname(), system.release(), system.machine()].map(|part| part.display()).iter().join(" ");
        let executable = hash.map(|hash| ("executable".into(), hash));
        Ok(Self { directory, labels: [("system".into(), system)].into_iter().chain(executable).collect() })
    }

    fn get_path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    fn run_invocation(
        &self,
        context: &CommandContext,
        invocation: &Invocation,
        channel: &AgentChannel,
    ) -> Result<CommandResult, WorkerError> {
        let working_directory = self.get_path("work").join(&context.bundle.directory);
        let result_path = self.get_path("result.json");
        let external_result_path = invocation.result.as_ref().map(|name| working_directory.join(name));
        // Remove the previous round's result files, so that they are not read as this round's results.
        for path in external_result_path.iter().chain([&result_path]) {
            fs::remove_file(path).ok();
        }
        let argv = [&invocation.wrapper[..], &invocation.arguments].concat();
        let mut command = Command::new(&argv[0]);
        command
            .args(&argv[1..])
            .current_dir(&working_directory)
            .env("TMPDIR", self.get_path("tmp"))
            .envs(&invocation.env);
        visibility::restrict_visible_devices(command.env(RESULT_VARIABLE, &result_path), &context.devices);
        channel.report_step(Subject::Descriptor(0), Phase::Command);
        let process_output = process_tree::run_process(command, context.timeout, channel)?;
        let command_result =
            result::build_command_result(process_output, &result_path, external_result_path.as_deref())?;
        Ok(CommandResult { labels: self.labels.clone(), ..command_result })
    }
}

fn wait_until_devices_closed(sensors: &[Sensors]) -> Result<(), WorkerError> {
    sensors.iter().try_for_each(Sensors::wait_until_closed)
}

pub fn serve_commands(channel: &AgentChannel, context: &CommandContext) -> io::Result<()> {
    process_tree::become_subreaper()?;
    let sensors = context.devices.iter().map(|device: &DeviceInfo| Sensors::from_device(device)).collect_vec();
    let mut scratch_directories = HashMap::new();
    channel.send_response(sensors.iter().try_for_each(Sensors::wait_until_idle))?;
    while let Some(invocation) = channel.receive_request::<Invocation>()? {
        let scratch_directory = match scratch_directories.entry(ContentHash::from_identity(&invocation)) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                ScratchDirectory::new(context, &invocation).map(|scratch_directory| entry.insert(scratch_directory))
            }
        };
        let command_result = scratch_directory
            .map_err(|error| {
                let parent = context.scratch_root.display();
                WorkerError::from_infrastructure(format!("cannot create a scratch directory in {parent}: {error}"))
            })
            .and_then(|scratch_directory| {
                wait_until_devices_closed(&sensors)?;
                // Check again afterwards: another process on a GPU may have slowed the command, or used its memory.
                let command_result = scratch_directory.run_invocation(context, &invocation, channel);
                wait_until_devices_closed(&sensors).and(command_result)
            });
        channel.send_response(command_result)?;
    }
    Ok(())
}

fn build_command_failure(status: Status, cause: impl Display, output_tail: &str) -> WorkerError {
    WorkerError::from_failure(status, format!("{cause}\n{output_tail}"))
}

//! The test harness provides an isolated directory for each test and manages the processes that run in it.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const ADMIN_TOKEN: &str = "a-token-for-tests";
pub const REPOSITORY_ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// This `DELAY` value is slow enough to rank below `DELAY = 0` even on a loaded machine.
pub const SLOW_DELAY: i64 = 200_000;

pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < Duration::from_secs(180), "timed out waiting for {description}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// A `Machine` is a temporary directory with the test kernels, a data directory and its own device lock files.
pub struct Machine {
    directory: TempDir,
    pub env: Vec<(String, String)>,
}

impl Machine {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        // The workers of an agent that runs as root use another uid, which must be able to read the directory.
        fs::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let mut copy_command = Command::new("cp");
        copy_command
            .current_dir(REPOSITORY_ROOT)
            .args(["-r", "tests/kernels/.", "examples/portable.h"])
            .arg(directory.path());
        assert!(copy_command.status().unwrap().success());
        Self { directory, env: Vec::new() }
    }

    pub fn get_path(&self, relative_path: &str) -> PathBuf {
        self.directory.path().join(relative_path)
    }

    pub fn write_file(&self, relative_path: &str, content: &str) {
        fs::write(self.get_path(relative_path), content).unwrap();
    }

    pub fn replace_in_file(&self, relative_path: &str, old_text: &str, new_text: &str) {
        let content = fs::read_to_string(self.get_path(relative_path)).unwrap();
        assert!(content.contains(old_text), "`{relative_path}` does not contain {old_text:?}");
        self.write_file(relative_path, &content.replace(old_text, new_text));
    }

    /// Writes `square.toml` with `flaws` and `delays` as the values of `FLAW` and `DELAY`, discarding earlier edits.
    pub fn write_square_workload(&self, flaws: &[&str], delays: &[i64]) -> &Self {
        let base_workload = fs::read_to_string(Path::new(REPOSITORY_ROOT).join("tests/kernels/square.toml")).unwrap();
        self.write_file("square.toml", &format!("{base_workload}\n[params]\nFLAW = {flaws:?}\nDELAY = {delays:?}\n"));
        self
    }

    /// Constrains `square.toml` so that flawed descriptors have `DELAY == 0` and correct ones have `DELAY > 0`.
    pub fn restrict_zero_delay_to_flaws(&self) {
        self.replace_in_file("square.toml", "FLAW == 'none' or DELAY == 0", "(FLAW == 'none') == (DELAY > 0)");
    }

    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_benchfleet"));
        command.args(arguments.split_whitespace()).current_dir(self.directory.path());
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"BENCHFLEET_")));
        command.env("BENCHFLEET_DATA_DIR", self.get_path("data")).env("TMPDIR", self.directory.path());
        command
            .env("BENCHFLEET_TOKEN", ADMIN_TOKEN)
            .env("BENCHFLEET_ADMIN_TOKEN", ADMIN_TOKEN)
            .envs(self.env.iter().cloned());
        command
    }

    /// Returns a command that runs `script_path` with the `benchfleet` binary on `PATH`. A relative `script_path` is
    /// resolved against the repository root.
    pub fn build_script_command(&self, script_path: &str) -> Command {
        let mut command = Command::new("bash");
        let benchfleet_command = self.build_command("");
        command
            .arg(Path::new(REPOSITORY_ROOT).join(script_path))
            .env_clear()
            .envs(benchfleet_command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env(
            "PATH",
            format!("{}:/usr/bin:/bin", Path::new(benchfleet_command.get_program()).parent().unwrap().display()),
        );
        command
    }

    pub fn run_command(&self, arguments: &str) -> CommandOutput {
        self.spawn_command(arguments).wait_for_exit()
    }

    pub fn run_json(&self, arguments: &str) -> Value {
        self.run_command(&format!("{arguments} --json")).assert_exit_code(0).parse_json()
    }

    pub fn spawn_command(&self, arguments: &str) -> Process {
        Process::start(&mut self.build_command(arguments))
    }

    /// Starts a coordinator and returns its process and URL once it listens. Its log is appended to `coordinator.log`.
    pub fn start_coordinator(&self, options: &str) -> (Process, String) {
        let mut process = self.spawn_command(&format!("coordinator {options}"));
        let mut log_file =
            fs::File::options().create(true).append(true).open(self.get_path("coordinator.log")).unwrap();
        let log_lines =
            BufReader::new(process.0.as_mut().unwrap().stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut log_lines = log_lines.inspect(move |line| writeln!(log_file, "{line}").unwrap());
        let url =
            log_lines.by_ref().find_map(|line| Some(line.split_once("listening on ")?.1.split('"').next()?.into()));
        // Consuming the iterator copies the remaining lines to the log file.
        thread::spawn(move || for _line in log_lines {});
        (
            process,
            url.unwrap_or_else(|| {
                panic!("the coordinator exited before listening:\n{}", self.read_file("coordinator.log"))
            }),
        )
    }

    pub fn read_file(&self, relative_path: &str) -> String {
        fs::read_to_string(self.get_path(relative_path)).unwrap()
    }

    /// Runs the Postgres client `program` against the embedded server, which must be running, and returns its output.
    pub fn run_postgres_client(&self, program: &str, args: &[&str]) -> String {
        let mut command = Command::new(program);
        command.env("PGHOST", self.get_path("data/postgres")).env("PGUSER", "benchfleet").env("PGDATABASE", "postgres");
        Process::start(command.args(args).current_dir(self.get_path(""))).wait_for_exit().assert_exit_code(0).get_text()
    }

    pub fn run_sql(&self, statement: &str) -> String {
        self.run_postgres_client("psql", &["-AtXqc", statement]).trim().into()
    }

    /// Returns the measurement count of the first workload, or 0 if there is no workload.
    pub fn count_measurements(&self) -> i64 {
        let response = self.run_json("workloads");
        let workloads = response["workloads"].as_array().unwrap();
        workloads.first().map_or(0, |workload| workload["measurements"].as_i64().unwrap())
    }
}

/// A `Process` owns a child process and kills it on drop.
pub struct Process(Option<Child>);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn get_stdout(&mut self) -> &mut std::process::ChildStdout {
        self.0.as_mut().unwrap().stdout.as_mut().unwrap()
    }

    pub fn send_signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().cast_signed()), signal).unwrap();
    }

    /// Returns the pids of the child processes whose command line contains `subcommand`.
    pub fn find_children(&self, subcommand: &str) -> Vec<Pid> {
        let is_child = |pid: &i32| {
            let read_proc_file = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            read_proc_file("status").contains(&format!("PPid:\t{}\n", self.id()))
                && read_proc_file("cmdline").contains(subcommand)
        };
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(is_child).map(Pid::from_raw).collect()
    }

    /// Waits until the process has at least one worker, and returns the pids of its workers.
    pub fn wait_for_workers(&self) -> Vec<Pid> {
        let mut workers = Vec::new();
        wait_until("a worker process to start", || {
            workers = self.find_children("worker");
            !workers.is_empty()
        });
        workers
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn wait_for_exit(mut self) -> CommandOutput {
        CommandOutput(self.0.take().unwrap().wait_with_output().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

pub fn is_alive(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

pub struct CommandOutput(Output);

impl CommandOutput {
    pub fn is_success(&self) -> bool {
        self.0.status.success()
    }

    pub fn get_text(&self) -> String {
        format!("{}{}", String::from_utf8_lossy(&self.0.stdout), String::from_utf8_lossy(&self.0.stderr))
    }

    #[track_caller]
    pub fn assert_exit_code(self, expected_code: i32) -> Self {
        assert_eq!(self.0.status.code(), Some(expected_code), "{}", self.get_text());
        self
    }

    #[track_caller]
    pub fn assert_output_contains(self, expected_text: &str) -> Self {
        assert!(
            self.get_text().contains(expected_text),
            "the output does not contain {expected_text:?}:\n{}",
            self.get_text()
        );
        self
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_slice(&self.0.stdout).unwrap()
    }
}

/// Returns the `params` of the pick in `result`. Panics unless `result` has exactly one pick.
#[track_caller]
pub fn get_only_pick_params(result: &Value) -> Value {
    assert_eq!(result["picks"].as_array().unwrap().len(), 1, "expected exactly one pick: {result:#}");
    let params = &result["picks"][0]["params"];
    assert!(params.is_object(), "the pick has no `params`: {result:#}");
    params.clone()
}

pub fn build_correct_params(delay: i64) -> Value {
    json!({"FLAW": "none", "DELAY": delay})
}

/// A `Fleet` is a coordinator and a `Machine` whose commands connect to it.
pub struct Fleet {
    pub coordinator_process: Option<Process>,
    pub machine: Machine,
    pub url: String,
    options: String,
    pub http_client: reqwest::blocking::Client,
}

impl Fleet {
    pub fn start(options: &str) -> Self {
        Self::start_on(Machine::new(), options)
    }

    pub fn start_on(machine: Machine, options: &str) -> Self {
        benchfleet_shared::client::get_crypto_provider();
        let http_client = reqwest::blocking::Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(600))
            .tls_certs_only([])
            .build()
            .unwrap();
        let mut fleet = Self {
            coordinator_process: None,
            machine,
            url: "http://127.0.0.1:0".into(),
            options: options.into(),
            http_client,
        };
        fleet.restart_coordinator();
        fleet.machine.env.push(("BENCHFLEET_COORDINATOR".into(), fleet.url.clone()));
        fleet
    }

    pub fn kill_coordinator(&mut self) {
        self.coordinator_process = None;
    }

    pub fn restart_coordinator(&mut self) {
        self.kill_coordinator();
        let (process, url) = self.machine.start_coordinator(&format!("--listen {} {}", &self.url[7..], self.options));
        self.coordinator_process = Some(process);
        self.url = url;
    }

    pub fn fetch_metrics(&self) -> String {
        let request = self.http_client.get(format!("{}/metrics", self.url)).bearer_auth(ADMIN_TOKEN);
        let metrics = request.send().unwrap().error_for_status().unwrap().text().unwrap();
        assert!(metrics.contains("benchfleet_"), "`/metrics` returned no benchfleet metric: {metrics}");
        metrics
    }

    pub fn send_request(&self, token: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        let url = format!("{}/api/v1/{path}", self.url);
        let request = body.map_or(self.http_client.get(&url), |body| self.http_client.post(&url).json(body));
        let response = request.bearer_auth(token).send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    #[track_caller]
    pub fn call_api(&self, path: &str, body: Option<&Value>) -> Value {
        let (status, response) = self.send_request(ADMIN_TOKEN, path, body);
        assert!(status < 300, "`{path}` returned status {status}: {response}");
        response
    }

    pub fn put_json(&self, path: &str, body: &Value) {
        let response = self
            .http_client
            .put(format!("{}/api/v1/{path}", self.url))
            .bearer_auth(ADMIN_TOKEN)
            .json(body)
            .send()
            .unwrap();
        assert!(response.status().is_success(), "PUT `{path}` failed: {response:?}");
    }

    /// Starts an agent and waits until it is online. `name_and_options` is the node name, optionally followed by
    /// command-line options.
    pub fn start_agent(&self, name_and_options: &str) -> Process {
        let node = name_and_options.split(' ').next().unwrap();
        let agent = self.machine.spawn_command(&format!("agent --data-dir {node} --node-name {name_and_options}"));
        let is_online = |device: &Value| device["node"] == node && device["online"] == true;
        wait_until("the agent to be online", || {
            self.call_api("devices", None)["devices"].as_array().unwrap().iter().any(is_online)
        });
        agent
    }
}

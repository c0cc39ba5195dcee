//! Tests this machine's backends and devices through the same workers that jobs use. It needs no database.

use std::{fs, io, path::Path, sync::Arc};

use benchfleet_shared::{
    device::Backend,
    job::VerificationOracle,
    measurement::{Nanos, Status},
    values::{Descriptor, Problem, Scalar},
};
use benchfleet_tuning::trial::StoppingRule;
use benchfleet_worker_protocol::{
    DeviceInfo, InputSet, ProblemContext, TimerCalibration, TimingResult, VerificationResult, WorkerError,
    WorkerRequest,
};
use benchfleet_workload::{Workload, WorkloadFile};
use serde::Serialize;

use crate::{
    discovery,
    supervisor::{Launcher, Supervisor},
};

#[derive(Serialize)]
pub struct DoctorReport {
    pub backends: Vec<BackendReport>,
    pub devices: Vec<DeviceReport>,
}

#[derive(Serialize)]
pub struct BackendReport {
    pub backend: Backend,
    pub libraries: Vec<String>,
    pub devices: usize,
    /// The reason why the backend has no device.
    pub missing: Option<String>,
}

#[derive(Serialize)]
pub struct DeviceReport {
    pub backend: Backend,
    pub name: String,
    pub id: String,
    pub stack: String,
    pub ok: bool,
    /// The results of the tests, up to and including the first failure.
    pub tests: Vec<DeviceTestResult>,
    /// The timer, and its result for a kernel of known length. It is `None` if a test has failed.
    pub timer: Option<TimerCalibration>,
}

#[derive(Serialize)]
pub struct DeviceTestResult {
    pub name: &'static str,
    pub ok: bool,
    pub detail: String,
}

/// The name, kernel `MODE` and expected status of each test.
const DEVICE_TESTS: [(&str, i64, Status); 5] = [
    ("compile, launch, verify and time", 0, Status::Ok),
    ("catch a wrong result", 1, Status::WrongResult),
    ("survive a crash", 2, Status::Crashed),
    ("survive a hang", 3, Status::Timeout),
    ("work again afterwards", 0, Status::Ok),
];

pub async fn run_diagnostics(include_cpu: bool) -> io::Result<DoctorReport> {
    let temporary_directory = tempfile::tempdir()?;
    let directory = temporary_directory.path();
    fs::write(directory.join("doctor.cu"), include_str!("doctor.cu"))?;
    fs::write(directory.join("doctor.toml"), include_str!("doctor.toml"))?;
    let workload = Arc::new(WorkloadFile::read(&directory.join("doctor.toml")).map_err(io::Error::other)?.workload);

    let discovery_result = discovery::discover_backends(&Launcher::new_unconfined(directory)).await;
    let mut devices = Vec::new();
    for device_info in discovery::select_devices(&discovery_result, include_cpu).iter().flat_map(|device| &device.views)
    {
        devices.push(test_device(device_info, &workload, directory).await);
    }
    let backends = discovery_result.into_iter().map(|(backend, inventory)| BackendReport {
        backend,
        libraries: inventory.libraries,
        devices: inventory.devices.as_ref().map_or(0, Vec::len),
        missing: inventory.devices.err().map(|error| error.to_string()),
    });
    Ok(DoctorReport { backends: backends.collect(), devices })
}

/// Sends the requests directly to the worker, bypassing retries and early stopping.
async fn verify_and_time_kernel(supervisor: &mut Supervisor, params: Descriptor) -> Result<TimingResult, WorkerError> {
    supervisor
        .send_request::<VerificationResult>(&WorkerRequest::Verify {
            params: params.clone(),
            oracle: VerificationOracle::Reference,
            input_set: InputSet::Primary,
        })
        .await?;
    let [timing] = supervisor
        .send_request(&WorkerRequest::Time {
            descriptors: vec![params],
            rule: StoppingRule::SEARCH,
            verifies_samples: false,
        })
        .await?;
    Ok(timing)
}

async fn test_device(device_info: &DeviceInfo, workload: &Arc<Workload>, directory: &Path) -> DeviceReport {
    let traits = device_info.target.properties.clone();
    let mut supervisor = Supervisor::new(Launcher::new_unconfined(directory));
    let backend = traits.backend;
    let context = ProblemContext {
        workload: workload.clone(),
        workload_directory: directory.into(),
        problem: Problem::default(),
        device_properties: traits,
    };
    supervisor.assign_problem(device_info.get_address(), workload.to_id(), context);
    let mut tests = Vec::new();
    for (name, mode, expected_status) in DEVICE_TESTS {
        let params = Descriptor::from_iter([("MODE", Scalar::Int(mode))]);
        let (ok, detail) = match verify_and_time_kernel(&mut supervisor, params).await {
            Ok(timing) => {
                let time = Nanos::compute_median(timing.samples.iter().map(|sample| sample.total_ns));
                let clock =
                    timing.conditions.and_then(|conditions| conditions.clock_mhz).map(|mhz| format!(" at {mhz} MHz"));
                (expected_status == Status::Ok, format!("the kernel ran in {time}{}", clock.unwrap_or_default()))
            }
            Err(error) => (error.get_trial_status() == Some(expected_status), error.to_string()),
        };
        tests.push(DeviceTestResult { name, ok, detail });
        if !ok {
            break;
        }
    }
    let mut timer = None;
    if tests.iter().all(|test| test.ok) {
        match supervisor.send_request(&WorkerRequest::CalibrateTimer).await {
            Ok(calibration) => timer = Some(calibration),
            Err(error) => tests.push(DeviceTestResult {
                name: "time a kernel of known length",
                ok: false,
                detail: error.to_string(),
            }),
        }
    }
    let name = device_info.get_class();
    let id = device_info.get_id();
    let stack = device_info.target.stack.clone();
    DeviceReport { backend, name, id, stack, ok: tests.iter().all(|test| test.ok), tests, timer }
}

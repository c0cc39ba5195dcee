//! Monitors a GPU's clocks, temperature, power and processes. It never changes a setting.

mod amd;
mod compiler_contexts;
mod nvidia;

use std::{
    thread,
    time::{Duration, Instant},
};

use benchfleet_shared::{measurement::GpuConditions, stats};
use benchfleet_worker_protocol::{DeviceInfo, ErrorKind, SYSFS_VARIABLE, WorkerError};

pub use self::compiler_contexts::register_compiler_context;

/// The previous worker takes a while to exit, and the utilisation that it caused is reported for up to a second.
const IDLE_WAIT_TIMEOUT: Duration = Duration::from_secs(5);

/// One reading of all sensors. A value that is unavailable is `None` or false.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct SensorReading {
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub power_w: Option<f64>,
    pub power_capped: bool,
    pub thermal_slowdown: bool,
    /// The number of processes that can run kernels on the GPU. PIDs are not compared, because inside a container the
    /// driver reports them in a different PID namespace.
    pub process_count: usize,
}

impl SensorReading {
    /// Returns the reason why samples from this time are invalid, if any. It assumes that `process_count` includes the
    /// calling process.
    pub fn detect_interference(&self) -> Option<ErrorKind> {
        if self.process_count > 1 {
            Some(ErrorKind::DeviceBusy)
        } else {
            self.thermal_slowdown.then(|| ErrorKind::Infrastructure("the GPU is thermally throttled".into()))
        }
    }
}

pub enum Sensors {
    Nvidia(Box<nvidia::NvidiaSensors>),
    Amd(amd::AmdSensors),
    /// A CPU, which is never reported as busy, or a GPU without accessible sensors.
    None,
}

impl Sensors {
    pub fn from_device(device: &DeviceInfo) -> Self {
        let Some(pci) = device.pci.as_ref().filter(|_| !device.cpu) else { return Self::None };
        let sysfs = std::env::var_os(SYSFS_VARIABLE).unwrap_or("/sys".into());
        let find_nvidia_sensors =
            || nvidia::NvidiaSensors::from_device(device).map(|sensors| Self::Nvidia(Box::new(sensors)));
        amd::AmdSensors::from_pci_address(sysfs.as_ref(), pci)
            .map(Self::Amd)
            .or_else(find_nvidia_sensors)
            .unwrap_or(Self::None)
    }

    pub fn read_telemetry(&self) -> SensorReading {
        match self {
            Self::Nvidia(sensors) => sensors.read_telemetry(),
            Self::Amd(sensors) => sensors.read_telemetry(),
            Self::None => SensorReading::default(),
        }
    }

    /// Waits until no process has the GPU open.
    pub fn wait_until_closed(&self) -> Result<(), WorkerError> {
        wait_while_busy(|| self.read_telemetry().process_count > 0)
    }

    /// Waits until no process has the GPU open, and no hidden one runs kernels on it. Call it before opening the
    /// device.
    pub fn wait_until_idle(&self) -> Result<(), WorkerError> {
        self.wait_until_closed()?;
        wait_while_busy(|| matches!(self, Self::Nvidia(sensors) if sensors.is_utilized()))
    }
}

fn wait_while_busy(is_busy: impl Fn() -> bool) -> Result<(), WorkerError> {
    let start_time = Instant::now();
    while is_busy() {
        if start_time.elapsed() > IDLE_WAIT_TIMEOUT {
            return Err(ErrorKind::DeviceBusy.into());
        }
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Summarises `readings`. Returns `None` if they contain no values and `retry_count` is zero.
pub fn summarize_conditions(readings: &[SensorReading], retry_count: u32) -> Option<GpuConditions> {
    let compute_median = |get_field: fn(&SensorReading) -> Option<f64>| {
        Some(stats::compute_median(&readings.iter().filter_map(get_field).collect::<Vec<_>>()))
            .filter(|median| median.is_finite())
    };
    let conditions = GpuConditions {
        clock_mhz: compute_median(|reading| reading.clock_mhz),
        memory_clock_mhz: compute_median(|reading| reading.memory_clock_mhz),
        temperature_c: compute_median(|reading| reading.temperature_c),
        power_w: compute_median(|reading| reading.power_w),
        power_capped: readings.iter().any(|reading| reading.power_capped),
        retaken: retry_count,
    };
    (conditions != GpuConditions::default()).then_some(conditions)
}

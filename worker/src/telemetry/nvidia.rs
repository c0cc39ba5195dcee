//! NVIDIA's sensors, through NVML.

use benchfleet_worker_protocol::DeviceInfo;
use itertools::Itertools;
use nvml_wrapper::{
    Device, Nvml,
    bitmasks::device::ThrottleReasons,
    enum_wrappers::device::{Clock, TemperatureSensor},
    enums::device::UsedGpuMemory,
    struct_wrappers::device::ProcessInfo,
};

use super::{SensorReading, compiler_contexts::count_compiler_contexts};

/// If the memory that no listed process accounts for grows by more than this, a hidden process has started.
const MAX_UNATTRIBUTED_GROWTH_BYTES: u64 = 256 << 20;
const MIN_CONTEXT_BYTES: u64 = 64 << 20;
const MAX_IDLE_UTILIZATION_PCT: u32 = 10;

const MPS_SERVER_NAME: &str = "nvidia-cuda-mps-server";

pub struct NvidiaSensors {
    device_id: String,
    /// The driver omits the processes of other PID namespaces, so their memory and load must reveal them. This is the
    /// unattributed memory at the start. It is `None` on a GPU that drives a display, which is never idle.
    baseline_bytes: Option<u64>,
    /// The physical GPU.
    gpu: Device<'static>,
    /// The device that this worker uses: a MIG instance or the entire GPU.
    partition: Option<Device<'static>>,
}

impl NvidiaSensors {
    pub fn from_device(device: &DeviceInfo) -> Option<Self> {
        let nvml: &'static Nvml = Box::leak(Box::new(Nvml::init().ok()?));
        let gpu = nvml.device_by_pci_bus_id(device.pci.as_deref()?).ok()?;
        let find_by_uuid = |uuid: &String| {
            nvml.device_by_uuid(uuid.as_str()).or_else(|_| nvml.device_by_uuid(uuid.replace("GPU-", "MIG-"))).ok()
        };
        let mut sensors = Self {
            device_id: device.get_id(),
            baseline_bytes: None,
            gpu,
            partition: device.uuid.as_ref().and_then(find_by_uuid),
        };
        if !sensors.gpu.is_display_active().unwrap_or(false) {
            sensors.baseline_bytes = sensors.measure_unattributed_bytes(&sensors.list_processes());
        }
        Some(sensors)
    }

    fn get_device(&self) -> &Device<'static> {
        self.partition.as_ref().unwrap_or(&self.gpu)
    }

    /// An MPS server is always listed, so its clients replace it. A process can be listed once for each context.
    fn list_processes(&self) -> Vec<ProcessInfo> {
        let is_mps_server = |process: &ProcessInfo| {
            self.gpu.nvml().sys_process_name(process.pid, 256).is_ok_and(|name| name.ends_with(MPS_SERVER_NAME))
        };
        let mut processes = self.get_device().running_compute_processes().unwrap_or_default();
        if processes.extract_if(.., |process| is_mps_server(process)).count() > 0 {
            processes.extend(self.get_device().mps_running_compute_processes().unwrap_or_default());
        }
        processes.into_iter().unique_by(|process| process.pid).collect()
    }

    fn measure_unattributed_bytes(&self, processes: &[ProcessInfo]) -> Option<u64> {
        let get_bytes = |process: &ProcessInfo| {
            if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory { Some(bytes) } else { None }
        };
        Some(
            self.get_device()
                .memory_info()
                .ok()?
                .used
                .saturating_sub(processes.iter().map(get_bytes).sum::<Option<u64>>()?),
        )
    }

    /// Returns whether the GPU is running kernels, even those of a process that the driver does not list.
    pub fn is_utilized(&self) -> bool {
        // A driver may keep reporting the load of a killed process, but a live one has the memory of its context.
        self.baseline_bytes.is_some()
            && self.measure_unattributed_bytes(&self.list_processes()) >= Some(MIN_CONTEXT_BYTES)
            && self.get_device().utilization_rates().is_ok_and(|rates| rates.gpu > MAX_IDLE_UTILIZATION_PCT)
    }

    fn count_processes(&self) -> usize {
        let processes = self.list_processes();
        // If not even this process is listed, its own memory is unattributed.
        if processes.is_empty() {
            return 0;
        }
        let has_hidden_process = self
            .baseline_bytes
            .zip(self.measure_unattributed_bytes(&processes))
            .is_some_and(|(baseline, bytes)| bytes > baseline + MAX_UNATTRIBUTED_GROWTH_BYTES);
        (processes.len() + usize::from(has_hidden_process)).saturating_sub(count_compiler_contexts(&self.device_id))
    }

    pub fn read_telemetry(&self) -> SensorReading {
        let reasons = self.gpu.current_throttle_reasons().unwrap_or(ThrottleReasons::empty());

        SensorReading {
            clock_mhz: self.gpu.clock_info(Clock::SM).ok().map(f64::from),
            memory_clock_mhz: self.gpu.clock_info(Clock::Memory).ok().map(f64::from),
            temperature_c: self.gpu.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
            power_w: self.gpu.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
            power_capped: reasons.contains(ThrottleReasons::SW_POWER_CAP),
            thermal_slowdown: reasons
                .intersects(ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN),
            process_count: self.count_processes(),
        }
    }
}

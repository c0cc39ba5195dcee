//! AMD's sensors, through sysfs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::SensorReading;

pub struct AmdSensors {
    device: PathBuf,
    hwmon: PathBuf,
    /// The sysfs directory of the compute driver, KFD.
    kfd: PathBuf,
    /// KFD's identifier for this GPU.
    gpu_id: Option<f64>,
}

fn list_directory(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn read_number(path: PathBuf) -> Option<f64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

impl AmdSensors {
    pub fn from_pci_address(sysfs: &Path, pci: &str) -> Option<Self> {
        let parts: Vec<_> = pci.split([':', '.']).filter_map(|part| u32::from_str_radix(part, 16).ok()).collect();
        let [domain, bus, slot, function] = parts[..] else { return None };
        // The partitions of one GPU have function numbers of their own, and share the sensors of function 0.
        let device = sysfs.join(format!("bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.0"));
        if fs::read_to_string(device.join("vendor")).ok()?.trim() != "0x1002" {
            return None;
        }
        let kfd = sysfs.join("class/kfd/kfd");
        let expected_lines = [format!("domain {domain}"), format!("location_id {}", bus << 8 | slot << 3 | function)];
        let is_matching_node = |node: &PathBuf| {
            let properties = fs::read_to_string(node.join("properties")).unwrap_or_default();
            expected_lines.iter().all(|expected_line| properties.lines().any(|line| line == expected_line))
        };
        let gpu_id = list_directory(kfd.join("topology/nodes"))
            .find(is_matching_node)
            .and_then(|node| read_number(node.join("gpu_id")));
        Some(Self { hwmon: list_directory(device.join("hwmon")).next().unwrap_or(device.clone()), device, kfd, gpu_id })
    }

    /// Returns the frequency of the level that `file` marks as current, in a line such as `1: 1700Mhz *`.
    /// The level `S` is deep sleep, and no clock at which a kernel has run.
    fn read_clock_mhz(&self, file: &str) -> Option<f64> {
        let levels = fs::read_to_string(self.device.join(file)).ok()?;
        let current = levels.lines().find(|level| level.contains('*') && !level.starts_with('S'))?.split_once(':')?.1;
        current.trim_matches(|character: char| !character.is_ascii_digit()).parse().ok()
    }

    pub fn read_telemetry(&self) -> SensorReading {
        let read_sensor = |name: &str| read_number(self.hwmon.join(name));
        // These are the edge, junction and memory sensors. Not every GPU has all three.
        let temperatures = [1, 2, 3]
            .map(|index| (read_sensor(&format!("temp{index}_input")), read_sensor(&format!("temp{index}_crit"))));
        let power = read_sensor("power1_average").or_else(|| read_sensor("power1_input"));
        // A process that has only enumerated the GPUs is also registered, but has no queue.
        let has_queue_on_gpu = |process: &PathBuf| {
            list_directory(process.join("queues"))
                .any(|queue| self.gpu_id.is_some() && read_number(queue.join("gpuid")) == self.gpu_id)
        };
        SensorReading {
            clock_mhz: self.read_clock_mhz("pp_dpm_sclk"),
            memory_clock_mhz: self.read_clock_mhz("pp_dpm_mclk"),
            temperature_c: temperatures
                .iter()
                .filter_map(|(current, _)| *current)
                .reduce(f64::max)
                .map(|millidegrees| millidegrees / 1e3),
            power_w: power.map(|microwatts| microwatts / 1e6),
            power_capped: power
                .zip(read_sensor("power1_cap"))
                .is_some_and(|(power, cap)| cap > 0.0 && power >= 0.98 * cap),
            // No throttling flag exists on all models. The firmware throttles at a sensor's critical temperature.
            thermal_slowdown: temperatures
                .iter()
                .any(|(current, critical)| *critical > Some(0.0) && current >= critical),
            process_count: list_directory(self.kfd.join("proc")).filter(has_queue_on_gpu).count(),
        }
    }
}

//! The results that a file contains, in a form that does not depend on its format.

use benchfleet_shared::{
    device::DeviceName,
    ids::{ContentHash, MeasurementId},
    measurement::{BenchTime, Measurement, Nanos, Sample, Status},
    validation::ValidationError,
    values::{Descriptor, Problem},
};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::FormatError;

pub struct ImportedResults {
    /// The device class, if the file specifies one for all its records.
    pub device: Option<String>,
    pub problem: Problem,
    pub(crate) records: Vec<ResultRecord>,
}

#[derive(Default)]
pub(crate) struct ResultRecord {
    pub params: Descriptor,
    /// The record's problem values, which extend those of the file.
    pub problem: Problem,
    /// The name of the record's device, and the device's id in the file.
    pub device: Option<(String, i64)>,
    pub status: Status,
    pub message: Option<String>,
    pub times: Vec<Nanos>,
    /// The kernel times of a trace, which has a single total time.
    pub kernel_ns: Vec<Nanos>,
    pub compile_time: Option<Nanos>,
    pub measured_at: Option<Timestamp>,
}

impl ResultRecord {
    pub fn from_times(
        params: Descriptor,
        times: &[f64],
        nanos_per_unit: f64,
        timestamp: Option<&str>,
    ) -> Result<Self, ValidationError> {
        let convert_time =
            |time: &f64| Some(Nanos::from_f64(time * nanos_per_unit)).filter(|nanos| (1..i64::MAX).contains(&nanos.0));
        // A time of zero means that the kernel did not run. It must neither become a pick nor abort the import.
        let times: Vec<_> = times.iter().filter_map(convert_time).collect();
        if times.is_empty() {
            return Self::from_failure(params, Status::LaunchError, "the record has no valid positive time", timestamp);
        }
        Ok(Self { params, times, measured_at: parse_optional_timestamp(timestamp)?, ..Self::default() })
    }

    pub fn from_failure(
        params: Descriptor,
        status: Status,
        message: &str,
        timestamp: Option<&str>,
    ) -> Result<Self, ValidationError> {
        Ok(Self {
            params,
            status,
            message: Some(message.into()),
            measured_at: parse_optional_timestamp(timestamp)?,
            ..Self::default()
        })
    }

    pub fn iter_samples(&self) -> impl Iterator<Item = BenchTime> {
        self.times.iter().map(|&total_ns| BenchTime { total_ns, kernel_ns: self.kernel_ns.clone() })
    }
}

/// Parses a timestamp. A timestamp without an offset is interpreted as UTC.
pub fn parse_optional_timestamp(text: Option<&str>) -> Result<Option<Timestamp>, ValidationError> {
    let parse_timestamp = |text: &str| text.parse().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?));
    text.map(|text| {
        parse_timestamp(text)
            .map_err(|_| ValidationError::from_message(format!("`{text}` is not an ISO 8601 timestamp")))
    })
    .transpose()
}

impl ImportedResults {
    pub fn list_compile_times(&self) -> Vec<(Descriptor, Nanos)> {
        self.records.iter().filter_map(|record| Some((record.params.clone(), record.compile_time?))).collect()
    }

    /// Returns the samples of each descriptor. A failed descriptor has none.
    pub fn into_samples(self) -> Vec<(Descriptor, Vec<Nanos>)> {
        self.records.into_iter().map(|record| (record.params, record.times)).collect()
    }

    /// Converts the records to measurements. Each id is a hash of the record, so a repeated import adds only new
    /// records.
    /// `class` overrides the device classes in the file.
    pub fn into_measurements(
        self,
        workload: &str,
        track: &str,
        class: Option<&str>,
    ) -> Result<Vec<Measurement>, FormatError> {
        let convert_record = |record: ResultRecord| {
            let samples = record.iter_samples().map(Sample::from).collect();
            let ResultRecord { params, problem, device, status, message, times, measured_at, .. } = record;
            let class = class.or(device.as_ref().map(|(name, _)| name.as_str())).or(self.device.as_deref());
            let class = class.ok_or(FormatError::MissingDevice)?;
            let id = device.as_ref().map_or(class.into(), |(_, number)| format!("{class:.180} #{number}"));
            let problem: Problem = self.problem.0.clone().into_iter().chain(problem.0.clone()).collect();
            let identity = (workload, track, &id, problem.to_id(), params.to_id(), status, &times, measured_at);
            let hash = ContentHash::from_identity(&identity);
            Ok(Measurement {
                id: MeasurementId(hash.0),
                workload: workload.into(),
                track: track.into(),
                version: String::new(),
                stack: String::new(),
                params,
                problem,
                device: DeviceName { node: "imported".into(), id, class: class.into() },
                measured_at,
                labels: Default::default(),
                variant: None,
                status,
                message,
                samples,
                conditions: None,
                launches: Vec::new(),
                metrics: Default::default(),
                origin: None,
            })
        };
        self.records.into_iter().map(convert_record).collect()
    }
}

/// Returns the number of nanoseconds in one `unit`.
pub fn parse_time_unit(unit: &str) -> Result<f64, ValidationError> {
    Ok(match unit.to_lowercase().as_str() {
        "seconds" | "s" => 1e9,
        // Kernel Tuner spells it with one l.
        "milliseconds" | "miliseconds" | "ms" => 1e6,
        "microseconds" | "us" => 1e3,
        "nanoseconds" | "ns" => 1.0,
        _ => {
            return Err(ValidationError::from_message(format!(
                "`{unit}` is not a time unit; expected seconds, milliseconds, microseconds or nanoseconds"
            )));
        }
    })
}

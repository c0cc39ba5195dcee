use std::io::Write;

use benchfleet_shared::measurement::{BenchTime, Measurement, Nanos, Sample};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use tempfile::NamedTempFile;

use super::*;
use crate::reader::parse_results;

const CACHE: &str = r#"{"device_name": "", "problem_size": 64, "tune_params_keys": ["B"],
"tune_params": {"B": [1]}, "cache": {
"1": {"B": 1, "time": 0.5, "times": [0.4, 0.6], "timestamp": "2024-01-02 03:04:05"},
"2": {"B": 2, "time": 0.25},
"3": {"B": 3, "time": "CompilationFailedConfig"},
"4": {"B": 4, "time": 1e20},
"5": {"B": 5, "time": 0.0},
"6": {"B": 6, "time": 0.1, "__error__": "RuntimeFailedConfig"}}}"#;

fn write_temporary_file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).map(|()| file).unwrap()
}

fn import_measurements(bytes: impl AsRef<[u8]>) -> Vec<Measurement> {
    read_file(write_temporary_file(bytes).path()).unwrap().into_measurements("w", "main", Some("gpu")).unwrap()
}

fn get_error_message(text: &str) -> String {
    parse_results(text).err().expect("parsing should fail").to_string()
}

fn summarise_measurements(measurements: &[Measurement]) -> Vec<String> {
    let format_line = |measurement: &Measurement| {
        format!(
            "{} {:?}",
            measurement.status,
            Vec::from_iter(measurement.samples.iter().map(|sample| sample.total_ns.0))
        )
    };
    measurements.iter().map(format_line).collect()
}

#[test]
fn cache_import_reads_times_and_every_kind_of_failure() {
    let measurements = import_measurements(CACHE);
    let failure = "launch_error []";
    assert_eq!(
        summarise_measurements(&measurements),
        ["ok [400000, 600000]", "ok [250000]", "compile_error []", failure, failure, failure]
    );
    assert_eq!(measurements[0].problem.to_string(), "size_x=64");
    assert_eq!(measurements[0].measured_at.unwrap().to_string(), "2024-01-02T03:04:05Z");
    assert_eq!(parse_results(CACHE).unwrap().device, None);
}

#[test]
fn cache_import_is_independent_of_encoding_and_compression() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(CACHE.as_bytes()).unwrap();
    assert_eq!(
        import_measurements(CACHE.replace(r#""B": 2,"#, r#""B": 2.0,"#).replace("64", "64.0")),
        import_measurements(CACHE)
    );
    assert!(get_error_message(&CACHE.replace("0.25", "\"0.25\"")).contains("in quotes"));
    let interrupted = format!("{},\n", &CACHE[..CACHE.len() - 2]);
    for content in
        [encoder.finish().unwrap(), format!("\u{feff}{}", CACHE.replace('\n', "\r\n")).into(), interrupted.into()]
    {
        assert_eq!(import_measurements(content), import_measurements(CACHE));
    }
}

#[test]
fn truncated_cache_yields_its_complete_entries() {
    let measurements = import_measurements(CACHE);
    let start = CACHE.find("\n\"1\"").unwrap();
    for end in start..CACHE.len() {
        let complete_count = CACHE[start..end].matches('}').count().min(measurements.len());
        assert_eq!(
            import_measurements(&CACHE[..end]),
            measurements[..complete_count],
            "truncated cache: {}",
            &CACHE[..end]
        );
    }
}

#[test]
fn t4_import_uses_invalidity_and_time_unit() {
    let file = r#"{"metadata": {"timeunit": "microseconds"}, "results": [
        {"configuration": {"B": 1}, "times": {"runtimes": [2, 3]}, "invalidity": "correct", "correctness": 0},
        {"configuration": {"B": 2}, "times": {"runtimes": [1]}, "invalidity": "correctness", "correctness": 1}]}"#;
    assert_eq!(summarise_measurements(&import_measurements(file)), ["ok [2000, 3000]", "wrong_result []"]);
    let with_verified_result = file.replace(r#""invalidity": "correctness""#, r#""invalidity": "correct""#);
    assert_eq!(summarise_measurements(&import_measurements(&with_verified_result)), ["wrong_result []", "ok [1000]"]);
    for (from, to, expected_prefix) in
        [("microseconds", "ticks", "metadata.timeunit"), ("[2, 3]", "[2, \"x\"]", "results[0].times.runtimes")]
    {
        assert!(get_error_message(&file.replace(from, to)).starts_with(expected_prefix));
    }
}

#[test]
fn import_accepts_non_finite_numbers_nulls_and_missing_runtimes() {
    let cache = r#"{"objective": "GFLOP/s", "tune_params_keys": ["B"], "cache": {
        "a": {"B": "NaN \" Infinity", "time": 1, "times": [1, 0, 1], "GFLOP/s": -Infinity, "x": NaN},
        "b": {"B": null, "GFLOP/s": "CompilationFailedConfig"}}}"#;
    let measurements = import_measurements(cache);
    assert_eq!(summarise_measurements(&measurements), ["ok [1000000, 1000000]", "compile_error []"]);
    assert_eq!(measurements[0].params.to_string(), "B=NaN \" Infinity");
    assert_eq!(measurements[1].params.to_string(), "B=null");
    let t4 = r#"{"results": [{"configuration": {}, "invalidity": "correct",
        "measurements": [{"name": "time", "value": 0.002, "unit": "s"}]}]}"#;
    assert_eq!(summarise_measurements(&import_measurements(t4)), ["ok [2000000]"]);
}

#[test]
fn google_benchmark_repetitions_are_samples_but_aggregates_and_failures_are_not() {
    let file = r#"{"context": {"date": "2026-01-02T03:00:00+01:00"}, "benchmarks": [
        {"name": "a/8", "run_type": "iteration", "real_time": 1.5, "time_unit": "us", "rate": NaN},
        {"name": "a/8", "run_type": "iteration", "real_time": 2500, "time_unit": "ns"},
        {"name": "a/8_mean", "run_type": "aggregate", "real_time": 2, "time_unit": "us"},
        {"name": "old_stddev", "real_time": 1}, {"name": "s", "skipped": true, "real_time": 0},
        {"name": "b", "error_occurred": true, "error_message": "no memory", "real_time": 0}]}"#;
    let measurements = import_measurements(file);
    assert_eq!(summarise_measurements(&measurements), ["ok [1500, 2500]", "launch_error []"]);
    assert_eq!(measurements[0].problem.to_string(), "benchmark=a/8");
    assert_eq!(read_times(write_temporary_file(file).path()).unwrap_err().to_string(), "benchmark=b failed: no memory");
    let without_failure =
        file.replace(r#""error_occurred": true"#, r#""x": 1"#).replace("\"real_time\": 0}]", "\"real_time\": 7}]");
    let combined_times = read_times(write_temporary_file(without_failure).path()).unwrap();
    assert_eq!(combined_times, [BenchTime { total_ns: Nanos(2007), kernel_ns: vec![Nanos(2000), Nanos(7)] }]);
    assert!(get_error_message(r#"{"benchmarks": [{"name": "a_mean", "real_time": 1}]}"#).contains("only aggregates"));
}

#[test]
fn nvbench_import_reads_the_cold_time_of_each_device() {
    let build_summary =
        |tag, value| json!({"tag": tag, "data": [{"name": "value", "type": "float64", "value": value}]});
    let build_state = |device, seconds| {
        let axes = json!([{"name": "N", "type": "int64", "value": "64"}]);
        let summaries = [build_summary("nv/batch/time/gpu/mean", "9"), build_summary("nv/cold/time/gpu/mean", seconds)];
        json!({"device": device, "axis_values": axes, "summaries": summaries})
    };
    let skipped_state = json!({"device": 1, "is_skipped": true, "summaries": null});
    let states = [build_state(0, "0.001"), build_state(1, "2e-06"), skipped_state];
    let devices = json!([{"id": 0, "name": "A"}, {"id": 1, "name": "B"}]);
    let file = json!({"devices": devices, "benchmarks": [{"name": "copy", "states": states}]}).to_string();
    let measurements = parse_results(&file).unwrap().into_measurements("w", "main", None).unwrap();
    assert_eq!(summarise_measurements(&measurements), ["ok [1000000]", "ok [2000]"]);
    assert_eq!(measurements[1].device.class, "B");
    assert_eq!(measurements[1].problem.to_string(), "benchmark=copy N=64");
    assert!(get_error_message(&file.replace("0.001", "n/a")).starts_with("benchmarks[0].states[0]: "));
}

#[test]
fn trace_is_one_sample_regardless_of_row_order_and_encoding() {
    let trace = "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n\
        Agent 4,\"b<1, 2>\",9300000000000000050,9300000000000000070\n\
        Agent 4,__amd_rocclr_fill,9200000000000000000,9200000000000000009\n\
        Agent 4,a,9300000000000000000,9300000000000000100\n";
    let expected = [Sample::from(BenchTime { total_ns: Nanos(100), kernel_ns: vec![Nanos(100), Nanos(20)] })];
    for content in
        [trace.into(), format!("\u{feff}\n{},,,\n", trace.replace('\n', "\r\n\r\n")), trace.replace(',', ";")]
    {
        assert_eq!(import_measurements(content)[0].samples, expected);
    }
    for (content, expected_prefix) in [
        (trace.replace("9300000000000000050", "9.3E+18"), "line 2: `9.3E+18`"),
        (format!("{trace}Total,,7,9\n"), "line 5: the row is not a kernel"),
        (format!("{trace}Agent 4,c<1,2>,7,9\n"), "line 5: the row has 5 values"),
    ] {
        let message = get_error_message(&content);
        assert!(message.starts_with(expected_prefix), "`{message}` does not start with `{expected_prefix}`");
    }
    assert!(get_error_message("Name,Calls,TotalDurationNs\n").contains("statistics"));
}

//! Pins the ids and the spool format of release 0.1.0. Stored rows are found by these ids, so they can never change.

use serde_json::json;

use crate::{
    ids::{CellId, ContentHash, DetectorId, SegmentId, TrackId},
    measurement::Measurement,
};

fn parse_pushed_measurement() -> Measurement {
    let record = json!({
        "id": "00000000-0000-0000-0000-000000000001",
        "workload": "pushed",
        "params": {"TILE": 16},
        "problem": {"n": 256},
        "device": {"node": "n1", "id": "GPU-0", "class": "pushed class"},
    });
    serde_json::from_value(record).unwrap()
}

fn compute_cell_id(measurement: &Measurement) -> CellId {
    let track = TrackId::new(&measurement.workload, &measurement.track);
    CellId::new(track, measurement.problem.to_id(), &measurement.device.class)
}

fn compute_segment_id(measurement: &Measurement) -> SegmentId {
    measurement.compute_segment_id(compute_cell_id(measurement), measurement.params.to_id(), measurement.device.to_id())
}

#[test]
fn ids_are_those_of_release_0_1_0() {
    let measurement = parse_pushed_measurement();
    let cell = compute_cell_id(&measurement);
    let descriptor = measurement.params.to_id();
    assert_eq!(TrackId::new("pushed", "main").to_string(), "8b75ff80-a7d5-2656-cc18-f4fd9b69aaab");
    assert_eq!(cell.to_string(), "20175aa3-687f-4005-7e2d-60e5db7fa180");
    assert_eq!(descriptor.to_string(), "484a9ee3-7b9e-beb1-4702-bcb11e59a064");
    assert_eq!(measurement.device.to_id().to_string(), "0d7f09b4-f9ee-50dd-1179-33b98845aac9");
    assert_eq!(compute_segment_id(&measurement).to_string(), "91f937fd-c504-e192-ea11-8acbf534f4f0");
    assert_eq!(DetectorId::new(cell, descriptor, true).to_string(), "38af8613-207d-ed6c-95db-b8b5de269907");
}

#[test]
fn variant_is_hashed_onto_the_segment_id_of_the_plain_command() {
    let traced = Measurement { variant: Some("traced".into()), ..parse_pushed_measurement() };
    let identity = br#"["91f937fd-c504-e192-ea11-8acbf534f4f0","traced"]"#;
    assert_eq!(compute_segment_id(&traced).0.as_bytes()[..], blake3::hash(identity).as_bytes()[..16]);
}

#[test]
fn seed_is_the_first_half_of_the_hash() {
    assert_eq!(ContentHash::from_identity(&("pushed", "main")).to_seed(), 0x8b75_ff80_a7d5_2656);
}

/// The record sets every field of spool format 1.
#[test]
fn spool_record_of_format_1_round_trips_unchanged() {
    let id = "0194f3a0-7c1e-7d52-9b0a-3f6e2c8d1a47";
    let record = json!({
        "id": id,
        "workload": "scale",
        "track": "main",
        "version": "cdaf29a6e091e1e7",
        "stack": "cuda 13.0",
        "params": {"BLOCK": 64, "FAST": true, "ALPHA": 0.5},
        "problem": {"layout": "NT"},
        "device": {"node": "n1", "id": "GPU-0", "class": "H100"},
        "measured_at": "2027-01-02T03:00:00.5Z",
        "labels": {"revision": "4f2a9c1"},
        "variant": "traced",
        "status": "ok",
        "message": "output",
        "samples": [{"total_ns": 1200, "kernel_ns": [700, 450], "metrics": {"wall_time": 0.5}}],
        "conditions": {
            "clock_mhz": 1980.0,
            "memory_clock_mhz": 2619.0,
            "temperature_c": 40.0,
            "power_w": 300.0,
            "power_capped": true,
            "retaken": 1,
        },
        "launches": [{"grid": [4], "block": [64]}],
        "metrics": {"gflops": 2.5},
        "origin": {
            "run": 1,
            "search": id,
            "job": id,
            "purpose": "search",
            "check": "cross_checked",
            "terms": id,
            "cut_short": true,
        },
    });
    let measurement: Measurement = serde_json::from_value(record.clone()).unwrap();
    assert_eq!(serde_json::to_value(measurement).unwrap(), record);
}

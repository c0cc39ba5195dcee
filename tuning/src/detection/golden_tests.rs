//! Verifies the detector's stored format. A change to it requires a migration that rebuilds the table `watches`.

use benchfleet_shared::{ids::DeviceId, measurement::Nanos};
use itertools::Itertools;
use jiff::Timestamp;

use super::{ChangeDetector, SeriesObservation, hash_stack};

/// The state that release 0.1.0 stored for the nights below.
const RELEASED_STATE: &str = "\
    80e0aef7a00101100d7f09b4f9ee50dd117933b98845aac91380a0b6a49ce2b0066c601341b2ff0380a0f181a0e7b006c85e1341b2ff0380\
    a0acdfa3ecb006a6611341b2ff0380a0e7bca7f1b00603601341b2ff0380a0a29aabf6b006605e1341b2ff0380a0ddf7aefbb0063d611341\
    b2ff0380a098d5b280b1069a5f1341b2ff0380a0d3b2b685b106f75d1341b2ff0380a08e90ba8ab106d4601341b2ff0380a0c9edbd8fb106\
    315f1341b2ff0380a084cbc194b1068e5d1341b2ff0380a0bfa8c599b1066c601341b2ff0380a0fa85c99eb10610e51441b2ff0380a0b5e3\
    cca3b106abe71441b2ff0380a0f0c0d0a8b1062ee61441b2ff0380a0ab9ed4adb106b0e41441b2ff0380a0e6fbd7b2b1064be71441b2ff03\
    80a0a1d9dbb7b106cee51441b2ff0380a0dcb6dfbcb10651e41441b2ff0380c0cb8ea89db1060100000100100d7f09b4f9ee50dd117933b9\
    8845aac980a0fa85c99eb10680a0f0c0d0a8b10680aaaaaa226ab83f00";

#[test]
fn stored_state_is_that_of_release_0_1_0() {
    let mut detector = ChangeDetector::new(true);
    for night in 1..=19 {
        let date: Timestamp = format!("2026-12-{night:02}T02:00:00Z").parse().unwrap();
        let time = Nanos(if night >= 13 { 11_000 } else { 10_000 } + night * 7 % 11);
        let device = DeviceId::new("n1", "GPU-0");
        detector.add_observation(SeriesObservation {
            measured_at: date.as_microsecond(),
            device,
            stack_hash: hash_stack(""),
            time: Some(time),
        });
    }
    let state = detector.to_bytes();
    assert_eq!(state.iter().map(|byte| format!("{byte:02x}")).join(""), RELEASED_STATE);
    assert_eq!(ChangeDetector::from_bytes(&state).unwrap().events, detector.events);
}

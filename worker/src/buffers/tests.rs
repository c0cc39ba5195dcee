//! Holds the device's buffer kernels equal to the host's implementation, on a real OpenCL device.

use benchfleet_shared::{device::Backend, stats};
use benchfleet_workload::{ElementType, kernel::Tolerance};
use strum::VariantArray;

use super::{random::RandomFill, *};
use crate::{
    backend,
    backend::{DeviceVisitor, Probes, Timer},
    elements::decode_element,
    verification::{OutputFormat, StoredOutput},
};

/// Large enough for the kernels, and no multiple of a chunk.
const BYTE_COUNT: usize = (4 << 20) + 8 * 125;

fn create_buffer<D: Verification>(manager: &MemoryManager<D>, bytes: &[u8]) -> D::Memory {
    let mut memory = manager.allocate_buffer(bytes.len()).unwrap();
    manager.device.write_buffer(&mut memory, GUARD_BYTES, bytes).unwrap();
    memory
}

fn check_random_fills<D: Verification>(manager: &MemoryManager<D>, rng: &mut SmallRng) {
    let memory = manager.allocate_buffer(BYTE_COUNT).unwrap();
    for &element in ElementType::VARIANTS {
        let is_unsigned = element.get_integer_range().is_some_and(|range| *range.start() == 0);
        for [low, high] in [[3.0, 100.0], [-2.0, 2.0]].into_iter().filter(|[low, _]| *low > 0.0 || !is_unsigned) {
            let fill = RandomFill { element, seed: rng.random(), low, high };
            manager.get_kernels().unwrap().fill_random(&memory, BYTE_COUNT, fill).unwrap();
            let element_bytes = element.get_byte_size();
            for range in [0..20_000, BYTE_COUNT - 20_000..BYTE_COUNT] {
                let expected = fill.generate_elements(range.start / element_bytes..range.end / element_bytes);
                assert!(
                    manager.read_range(&View::from_memory(&memory, BYTE_COUNT), range).unwrap() == expected,
                    "{fill:?}"
                );
                let values: Vec<_> =
                    expected.chunks(element_bytes).map(|bytes| decode_element(element, bytes)).collect();
                let expected_mean = (low + high - f64::from(element.get_integer_range().is_some())) / 2.0;
                assert!((stats::compute_mean(&values) - expected_mean).abs() < 0.03 * (high - low), "{fill:?}");
                assert!(values.iter().all(|value| (low..=high).contains(value)), "{fill:?}");
            }
        }
    }
}

fn check_hashes<D: Verification>(manager: &MemoryManager<D>, rng: &mut SmallRng) {
    let byte_count = BYTE_COUNT + 3;
    let mut memory = manager.allocate_buffer(byte_count).unwrap();
    let compute_hash = |memory: &D::Memory| manager.compute_hash(&View::from_memory(memory, byte_count)).unwrap();
    manager.fill_bytes(&mut memory, byte_count, 7).unwrap();
    let initial_hash = compute_hash(&memory);
    for index in [0, byte_count - 1, rng.random_range(0..byte_count)] {
        manager.device.write_buffer(&mut memory, GUARD_BYTES + index, &[6]).unwrap();
        assert_ne!(compute_hash(&memory), initial_hash, "byte {index}");
        manager.fill_bytes(&mut memory, byte_count, 7).unwrap();
        assert_eq!(compute_hash(&memory), initial_hash);
    }
}

/// Changes one element at a time: by a few codes, to random bits, or to poison.
fn check_comparisons<D: Verification>(manager: &mut MemoryManager<D>, rng: &mut SmallRng) {
    // Arbitrary bits cover NaNs, infinities and subnormal numbers.
    let mut expected = vec![0u8; BYTE_COUNT];
    rng.fill(&mut expected[..]);
    let mut memory = create_buffer(manager, &expected);
    let on_device = manager.take_snapshot(&View::from_memory(&memory, BYTE_COUNT)).unwrap();
    manager.buffer_bytes = u64::MAX / 2;
    let in_file = manager.take_snapshot(&View::from_memory(&memory, BYTE_COUNT)).unwrap();
    assert!(on_device.borrow_view().get_memory().is_some() && in_file.borrow_view().get_memory().is_none());

    let mut verdict_counts = [0; 2];
    for &element in ElementType::VARIANTS {
        for (relative, absolute) in [(0.0, 0.0), (0.0, 2.0), (2e-7, 0.0), (0.1, 1e-3)] {
            let tolerance = Tolerance { relative: Some(relative), absolute: Some(absolute) };
            let format = OutputFormat { name: "y".into(), element, tolerance, byte_count: BYTE_COUNT };
            let outputs = [&on_device, &in_file].map(|snapshot| StoredOutput::new(format.clone(), snapshot.clone()));
            for _ in 0..6 {
                // The last chunk is short, which keeps the host's comparison quick.
                let offset = BYTE_COUNT - element.get_byte_size() * rng.random_range(1..=100);
                let original = &expected[offset..][..element.get_byte_size()];
                let mut changed = original.to_vec();
                match rng.random_range(0..4) {
                    0 => rng.fill(&mut changed[..]),
                    1 => changed.fill(get_poison_byte(element)),
                    _ => changed[0] ^= rng.random_range(1..8),
                }
                manager.device.write_buffer(&mut memory, GUARD_BYTES + offset, &changed).unwrap();
                let find_mismatch = |output: &StoredOutput<D>| {
                    output.find_mismatch(manager, &View::from_memory(&memory, BYTE_COUNT)).unwrap()
                };
                let [device_verdict, host_verdict] = outputs.each_ref().map(find_mismatch);
                assert_eq!(device_verdict, host_verdict, "{element:?} {original:?} {changed:?} {tolerance:?}");
                verdict_counts[usize::from(host_verdict.is_some())] += 1;
                manager.device.write_buffer(&mut memory, GUARD_BYTES + offset, original).unwrap();
            }
        }
    }
    assert!(verdict_counts.iter().all(|count| *count > 30), "{verdict_counts:?}");

    let overwrite_snapshot = |word| {
        let view = on_device.borrow_view();
        manager.get_kernels().unwrap().fill_words(view.get_memory().unwrap(), 4, word).unwrap();
        manager.require_intact_snapshots()
    };
    let first_word = u32::from_le_bytes(*expected.first_chunk().unwrap());
    assert!(overwrite_snapshot(!first_word).is_err());
    overwrite_snapshot(first_word).unwrap();

    assert!(manager.allocate_buffer(usize::MAX / 4).is_err());
    assert!(on_device.borrow_view().get_memory().is_none(), "a failed allocation moves the snapshots to the host");
    assert!(manager.read_range(&on_device.borrow_view(), 0..BYTE_COUNT).unwrap() == expected);
}

struct KernelChecks;

impl DeviceVisitor for KernelChecks {
    type Output = ();

    fn visit_device<D: Timer + Verification + Probes>(self, device: D) {
        let mut manager = MemoryManager::new(&device);
        let mut rng = SmallRng::seed_from_u64(16);
        check_random_fills(&manager, &mut rng);
        check_hashes(&manager, &mut rng);
        check_comparisons(&mut manager, &mut rng);
    }
}

#[test]
fn device_fills_hashes_and_compares_as_the_host_does() {
    let devices = backend::discover_inventory(Backend::OpenCl, None).devices.unwrap();
    backend::open_device(&devices[0].get_address(), KernelChecks).unwrap();
}

//! Packs a pick's standings into bytes, because a portfolio reads hundreds of thousands of them.

use benchfleet_shared::{
    ids::DescriptorId,
    measurement::{BenchTime, Nanos, VerificationLevel},
};
use benchfleet_tuning::selection::standings::Standing;
use jiff::Timestamp;
use uuid::Uuid;

/// The descriptor's id, its total time, its date in microseconds, and its verification level.
const STANDING_BYTES: usize = 16 + 8 + 8 + 1;
/// The verification levels, in the order of their stored codes.
const LEVELS: [VerificationLevel; 3] =
    [VerificationLevel::Verified, VerificationLevel::CrossChecked, VerificationLevel::Unchecked];

/// Encodes `standings` without their per-kernel times.
pub fn encode_standings(standings: &[Standing]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(standings.len() * STANDING_BYTES);
    for standing in standings {
        bytes.extend(standing.descriptor.0.as_bytes());
        bytes.extend(standing.time.total_ns.0.to_le_bytes());
        bytes.extend(standing.measured_at.as_microsecond().to_le_bytes());
        bytes.push(LEVELS.iter().position(|level| *level == standing.check).expect("`LEVELS` has every level") as u8);
    }
    bytes
}

pub fn decode_standings(bytes: &[u8]) -> Vec<Standing> {
    let decode_standing = |bytes: &[u8; STANDING_BYTES]| {
        let (id, rest) = bytes.split_first_chunk()?;
        let (time, rest) = rest.split_first_chunk()?;
        let (date, rest) = rest.split_first_chunk()?;
        Some(Standing {
            descriptor: DescriptorId(Uuid::from_bytes(*id)),
            time: BenchTime { total_ns: Nanos(i64::from_le_bytes(*time)), kernel_ns: Vec::new() },
            measured_at: Timestamp::from_microsecond(i64::from_le_bytes(*date)).ok()?,
            check: *LEVELS.get(usize::from(*rest.first()?))?,
        })
    };
    let standings = bytes.as_chunks().0.iter().map(decode_standing);
    standings.map(|standing| standing.expect("`encode_standings` wrote the bytes")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standings_survive_a_round_trip() {
        let standings = LEVELS.map(|check| Standing {
            descriptor: DescriptorId::from_identity(&check),
            time: BenchTime { total_ns: Nanos(1 << 40), kernel_ns: Vec::new() },
            check,
            measured_at: Timestamp::from_microsecond(1_800_000_000_123_456).unwrap(),
        });
        assert_eq!(decode_standings(&encode_standings(&standings)), standings);
    }
}

//! Identifiers: random ids for events, and content hashes for entities whose identity is the same on every node.

use std::{fmt, str::FromStr};

use postgres_types::{FromSql, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema, ToSql, FromSql)]
        #[postgres(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = <$inner as FromStr>::Err;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

impl SearchId {
    /// Returns the queue of the jobs that are reserved for the devices that already work on this search.
    pub fn to_reserved_queue(self) -> QueueId {
        QueueId(self.0)
    }
}

/// Defines an id that is a 128-bit hash of an identity, so that it is known without a database query.
macro_rules! content_id {
    ($(#[$doc:meta])* $name:ident) => {
        id!($(#[$doc])* $name(Uuid));

        impl $name {
            pub fn from_identity(identity: &impl Serialize) -> Self {
                Self(hash_identity(identity))
            }

            /// Returns half of the hash, as a seed for random numbers or the key of an advisory lock.
            pub fn to_seed(self) -> u64 {
                self.0.as_u64_pair().0
            }
        }
    };
}

fn hash_identity(identity: &impl Serialize) -> Uuid {
    let json = serde_json::to_vec(identity).expect("an identity serialises to JSON");
    Uuid::from_bytes(*blake3::hash(&json).as_bytes().first_chunk().expect("a BLAKE3 hash has 32 bytes"))
}

id!(
    /// A sequence number, because users type it.
    RunId(i64)
);
id!(
    /// A sequence number, because users type it.
    FindingId(i64)
);
id!(SearchId(Uuid));
id!(
    /// A job is leased once, so this identifies its lease too.
    JobId(Uuid)
);
id!(
    /// Identifies one agent process.
    AgentId(Uuid)
);
id!(
    /// The sender chooses it, so that a repeated request stores no second measurement.
    MeasurementId(Uuid)
);
id!(
    /// The client chooses it, so that a repeated request starts no second run.
    SubmissionId(Uuid)
);
id!(
    /// Identifies the jobs that the same devices can run. The SQL function `queue_of` computes it.
    QueueId(Uuid)
);

content_id!(TrackId);
content_id!(CellId);
content_id!(DescriptorId);
content_id!(ProblemId);
content_id!(DeviceId);
content_id!(SegmentId);
content_id!(
    /// Identifies a workload as it was submitted.
    DefinitionId
);
content_id!(
    /// Identifies the change detector of one descriptor in one cell.
    DetectorId
);
content_id!(
    /// The hash of the tolerances and the timeout that a measurement was verified with.
    VerificationHash
);
content_id!(
    /// A hash that identifies no stored entity, such as a cache key or a seed.
    ContentHash
);

impl TrackId {
    pub fn new(workload: &str, track: &str) -> Self {
        Self::from_identity(&(workload, track))
    }
}

impl CellId {
    pub fn new(track: TrackId, problem: ProblemId, device_class: &str) -> Self {
        Self::from_identity(&(track, problem, device_class))
    }
}

impl DeviceId {
    pub fn new(node: &str, local_id: &str) -> Self {
        Self::from_identity(&(node, local_id))
    }
}

impl DetectorId {
    pub fn new(cell: CellId, descriptor: DescriptorId, is_pushed: bool) -> Self {
        Self::from_identity(&(cell, descriptor, is_pushed))
    }
}

/// The BLAKE3 hash of a file. It has only hexadecimal digits, so it is safe in a path or URL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, ToSql, FromSql)]
#[serde(try_from = "String")]
#[postgres(transparent)]
pub struct FileHash(String);

impl FileHash {
    pub fn from_content(content: &[u8]) -> Self {
        Self(blake3::hash(content).to_string())
    }
}

impl TryFrom<String> for FileHash {
    type Error = blake3::HexError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        Ok(Self(blake3::Hash::from_hex(hex)?.to_string()))
    }
}

impl fmt::Display for FileHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

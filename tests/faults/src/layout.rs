//! The topics, subscriptions and messages of a fault run.

use std::{sync::OnceLock, time::Duration};

use serde::{Deserialize, Serialize};

/// The [`lease`] unless a run sets another.
pub const SHORT_LEASE: Duration = Duration::from_millis(600);
/// The attempts that a message of [`Topic::Orders`] gets, unless it is [unlimited](Mark::unlimited).
/// Other topics have no limit.
pub const MAX_ATTEMPTS: u32 = 3;
/// The lapses and exits in a row that dead-letter a message whatever its limit.
pub const FATAL_LAPSES: u32 = 6;
/// How many [ticks](tick) a healthy message may wait through: six leases' worth. A dead holder's
/// lease, the grace after an outage, another suspect's run and a round of isolation take one each.
pub const MOST_TICKS: u32 = 6 * 4;

static LEASE: OnceLock<Duration> = OnceLock::new();

/// Every subscription's lease.
pub fn lease() -> Duration {
    *LEASE.get_or_init(|| SHORT_LEASE)
}

/// Each process of a run calls this before it does anything else.
pub fn set_lease(lease: Duration) {
    assert!(LEASE.set(lease).is_ok(), "the lease is already in use");
}

/// The least time between two reports that a client has a free place.
pub fn tick() -> Duration {
    lease() / 4
}

/// A topic of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topic {
    /// Large batches without idempotency keys, which are never sent again.
    Bulk,
    /// Batches with idempotency keys, some delayed, and some with messages that cannot succeed.
    Orders,
    /// An effect of each order, under the `once` guard.
    Once,
    /// An effect of each order, under the `sequenced` guard.
    Sequenced,
    /// Drops its oldest messages.
    Capped,
}

impl Topic {
    /// All of them, in the order of their numbers.
    pub const ALL: [Self; 5] =
        [Self::Bulk, Self::Orders, Self::Once, Self::Sequenced, Self::Capped];
}

/// The interval of the schedule that every client declares.
pub const FIRING_INTERVAL: Duration = Duration::from_millis(500);

/// A topic whose keys are updated. It has no subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Keyed {
    /// Each update is debounced, and the log keeps all that enter it.
    Debounced,
    /// It keeps each key's newest message.
    Compacted,
}

/// A subscription that takes only some messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Route {
    /// A log with a filter.
    EvenLog,
    /// Fan-out with a filter.
    OddJobs,
    /// A pattern, for whose topics each message is the first.
    NewTopics,
}

impl Route {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::EvenLog, Self::OddJobs, Self::NewTopics];

    /// Whether it must be given the message with this number.
    pub fn takes(self, number: u64) -> bool {
        self == Self::of(number)
    }

    /// The one that takes the message with this number.
    pub fn of(number: u64) -> Self {
        match number {
            _ if number.is_multiple_of(7) => Self::NewTopics,
            _ if number.is_multiple_of(2) => Self::EvenLog,
            _ => Self::OddJobs,
        }
    }
}

/// How a subscription hands out its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A log, by `read` and `ack`.
    Cursor,
    /// A log, under a lease.
    Log,
    /// Fan-out.
    Jobs,
    /// Fan-out, one job of a key at a time.
    Ordered,
}

/// A subscription of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Reader {
    BulkCursor,
    BulkJobs,
    OrdersLog,
    OrdersJobs,
    OrdersByKey,
    OnceCursor,
    SequencedCursor,
    CappedCursor,
}

impl Reader {
    /// All of them, in the order of their numbers.
    pub const ALL: [Self; 8] = [
        Self::BulkCursor,
        Self::BulkJobs,
        Self::OrdersLog,
        Self::OrdersJobs,
        Self::OrdersByKey,
        Self::OnceCursor,
        Self::SequencedCursor,
        Self::CappedCursor,
    ];

    /// Those of [`Topic::Orders`], whose handlers can misbehave.
    pub const OF_ORDERS: [Self; 3] = [Self::OrdersLog, Self::OrdersJobs, Self::OrdersByKey];

    /// The topic that it reads.
    pub fn topic(self) -> Topic {
        match self {
            Self::BulkCursor | Self::BulkJobs => Topic::Bulk,
            Self::OrdersLog | Self::OrdersJobs | Self::OrdersByKey => Topic::Orders,
            Self::OnceCursor => Topic::Once,
            Self::SequencedCursor => Topic::Sequenced,
            Self::CappedCursor => Topic::Capped,
        }
    }

    /// How it reads.
    pub fn kind(self) -> Kind {
        match self {
            Self::OrdersLog => Kind::Log,
            Self::BulkJobs | Self::OrdersJobs => Kind::Jobs,
            Self::OrdersByKey => Kind::Ordered,
            _ => Kind::Cursor,
        }
    }

    /// The topic to which its handler publishes an effect of each message.
    pub fn effects(self) -> Option<Topic> {
        match self {
            Self::OrdersLog => Some(Topic::Sequenced),
            Self::OrdersJobs => Some(Topic::Once),
            _ => None,
        }
    }
}

/// What a handler does with a message. A replay always succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// It succeeds. Only such a message is healthy.
    Succeeds,
    /// It fails, on every subscription.
    Fails,
    /// It ends the process at once.
    Kills,
    /// It answers `Failure::exit`, and the process ends once the consumer has stopped.
    Exits,
    /// It never returns.
    Hangs,
    /// It answers `unavailable` for two leases, and for as long as the dependency is down.
    Unavailable,
    /// It runs for as long as the dependency is down, and then succeeds.
    Waits,
    /// It fails for as long as the dependency is down.
    Retries,
}

/// The number that a message's payload is made from. An effect has the mark of its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark(pub u64);

impl Mark {
    /// The same message, with this behaviour on one subscription of [`Topic::Orders`].
    pub fn with(self, behaviour: Behaviour, on: Reader) -> Self {
        Self(self.0 | (behaviour as u64) << 61 | (on as u64) << 56)
    }

    /// What this subscription's handler does with it.
    pub fn behaviour(self, reader: Reader) -> Behaviour {
        use Behaviour::*;
        let all = [Succeeds, Fails, Kills, Exits, Hangs, Unavailable, Waits, Retries];
        let behaviour = all[(self.0 >> 61) as usize];
        let applies = behaviour == Fails || self.0 >> 56 & 7 == reader as u64;
        if applies && reader.topic() == Topic::Orders { behaviour } else { Succeeds }
    }

    /// The same message, with no limit on its attempts.
    pub fn unlimited(self) -> Self {
        Self(self.0 | 1 << 59)
    }

    /// Whether its attempts have no limit.
    pub fn is_unlimited(self) -> bool {
        self == self.unlimited()
    }

    /// Its message's key.
    pub fn key(self) -> u64 {
        self.0 % 16
    }

    /// The mark of a replay's effect under `sequenced`, which does not know the first delivery's.
    pub fn replayed(self) -> Self {
        Self(self.0 | 1 << 60)
    }

    /// Its message's payload.
    pub fn payload(self) -> Vec<u8> {
        self.0.to_be_bytes().repeat(2 + (self.0 % 13) as usize)
    }

    /// The mark of a payload. A damaged one gets a mark that nobody publishes.
    pub fn of(payload: &[u8]) -> Self {
        let mark = payload.first_chunk().map(|bytes| Self(u64::from_be_bytes(*bytes)));
        mark.filter(|mark| mark.payload() == payload).unwrap_or(Self(0))
    }
}

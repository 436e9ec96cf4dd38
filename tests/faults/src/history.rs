//! What clients record.
//!
//! A client records a call before making it, and the answer after getting it. All records pass through
//! one socket, so an answer that stands before a call really came before it. A call without an
//! answer has an unknown outcome: it may take effect at any later time, or never.

use serde::{Deserialize, Serialize};
use topiclog::MessageId;

use crate::{Behaviour, Keyed, Mark, Reader, Route, Topic};

/// Ties an answer to its call. Its upper 32 bits are the client's number.
pub type Call = u64;

/// A message as a client was given it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "Compact", into = "Compact")]
pub struct Seen {
    /// Its id.
    pub id: MessageId,
    /// What its payload says.
    pub mark: Mark,
    /// Which attempt it was, or 0 for a read.
    pub attempt: u32,
    /// Whether it was the replay of a dead letter.
    pub replay: bool,
}

type Compact = (MessageId, Mark, u32, bool);

impl From<Compact> for Seen {
    fn from((id, mark, attempt, replay): Compact) -> Self {
        Self { id, mark, attempt, replay }
    }
}

impl From<Seen> for Compact {
    fn from(seen: Seen) -> Self {
        (seen.id, seen.mark, seen.attempt, seen.replay)
    }
}

impl Seen {
    /// What this subscription's handler does with it.
    pub fn behaviour(&self, reader: Reader) -> Behaviour {
        if self.replay { Behaviour::Succeeds } else { self.mark.behaviour(reader) }
    }

    pub(crate) fn position(&self) -> u64 {
        self.id.position().get()
    }
}

/// What a publish promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PublishKind {
    /// All or none, at consecutive positions.
    Batch,
    /// All or none, later.
    Delayed,
    /// Those that the guard has not seen.
    Effects,
}

/// What a handler made of its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Outcome {
    Ack,
    Fail,
    Unavailable,
}

/// What a client does to a key. It waits for each answer before it goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Update {
    Version(u64),
    Tombstone,
    Erase,
}

/// One record. Times are milliseconds by the machine's clock, which the store goes by too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Event {
    /// A publish begins. One with idempotency keys may be sent many times.
    Publishing { call: Call, topic: Topic, kind: PublishKind, marks: Vec<Mark> },
    /// It returned, with the id of each message that has one.
    Published { call: Call, ids: Vec<Option<MessageId>> },
    /// It was refused, so nothing of it may appear.
    Refused { call: Call },
    /// A read, a fetch, a consumer or a look at a cursor begins.
    Asking { call: Call, at: u64 },
    /// It gave these messages. A consumer does so many times.
    Given { call: Call, at: u64, reader: Reader, messages: Vec<Seen> },
    /// It showed that the subscription has finished with everything up to a position.
    Cursor { call: Call, reader: Reader, position: u64 },
    /// A handler has ended. A fetch gives two calls: this one, and the one that claimed the messages.
    /// A consumer gives none, as it never hears the store's answer.
    Settling { calls: Option<(Call, Call)>, reader: Reader, outcome: Outcome, messages: Vec<Seen> },
    /// The store took the outcome of all of them.
    Accepted { call: Call },
    /// This message's handler is ending its process.
    Dying { reader: Reader, message: Seen },
    /// The dead-letter topic has this message, with its last attempt, at this position. `lapsed`
    /// says that the attempt ended because its lease ran out.
    DeadLettered { reader: Reader, position: u64, message: Seen, lapsed: bool },
    /// A [`tick`](crate::tick) or more has passed since this client's last such event, it has had the
    /// lock of [`Topic::Orders`] meanwhile, and it now has a free place on these subscriptions.
    Free { client: u64, at: u64, readers: Vec<Reader> },
    /// This client's process has ended.
    Gone { client: u64 },
    /// An injected fault can hold messages up until this time.
    Disrupted { until: u64 },
    /// The store has drained once, and no more faults will be injected.
    FaultsOver,
    /// A sweep removed this many messages.
    Swept { messages: u64 },
    /// This many dead letters were replayed.
    Replayed { letters: u64 },
    /// An update of a key begins.
    Updating { topic: Keyed, key: u64, update: Update },
    /// It returned.
    Updated { topic: Keyed, key: u64, update: Update },
    /// At the end, and after a sweep, the topic keeps these versions of a key.
    Kept { topic: Keyed, key: u64, versions: Vec<u64> },
    /// The next message of the schedule's topic, with its planned time in microseconds.
    Fired { due_at: i64, missed: u64 },
    /// Something happened on the subscription that has groups and shared limits.
    Tenants(crate::tenants::Record),
    /// A publish to the subscriptions that select their messages begins.
    Routing { number: u64 },
    /// It returned.
    Routed { number: u64 },
    /// One of those subscriptions was given the message.
    Selected { route: Route, number: u64 },
    /// A call gave an answer that no fault excuses.
    Unexpected { text: String },
    /// The store looks drained. What has been answered so far must show in the next `Drained`.
    Closing,
    /// Nothing is left to do up to these heads, by [`Topic::ALL`]. The store has counted `lost`
    /// messages against [`Reader::CappedCursor`].
    Drained { heads: Vec<u64>, lost: u64 },
}

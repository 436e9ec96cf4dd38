//! The history of a fault run, and the auditor that checks it against topiclog's promises.

mod audit;
mod history;
mod layout;
pub mod tenants;

pub use crate::{
    audit::{Auditor, Breach, Counts, Violation},
    history::{Call, Event, Outcome, PublishKind, Seen, Update},
    layout::{
        Behaviour, FATAL_LAPSES, FIRING_INTERVAL, Keyed, Kind, MAX_ATTEMPTS, MOST_TICKS, Mark,
        Reader, Route, SHORT_LEASE, Topic, lease, set_lease, tick,
    },
};

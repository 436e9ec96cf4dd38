//! The handler, which does what its messages' marks say.

use std::{future::pending, time::Duration};

use tokio::time::sleep;
use topiclog::{Failure, Handed};
use topiclog_tests_faults::{Behaviour, Call, Event, Outcome, Reader, Seen, lease};

use super::{Client, KILLED_BY_A_MESSAGE, pause};
use crate::journal::now;

/// The timeout of the one subscription on which handlers hang. It is no less than a lease, for which
/// the auditor takes a delivery to be held.
pub fn timeout() -> Duration {
    lease()
}

/// How a handler ends, short of killing its process.
#[derive(Clone, Copy)]
pub enum Ending {
    With(Outcome),
    Exit,
}

impl Ending {
    pub fn result(self) -> Result<(), Failure> {
        match self {
            Self::With(Outcome::Ack) => Ok(()),
            Self::With(Outcome::Fail) => Err("it is meant to fail".into()),
            Self::With(Outcome::Unavailable) => Err(Failure::unavailable("the dependency is down")),
            Self::Exit => Err(Failure::exit("it is meant to exit")),
        }
    }
}

impl Client {
    fn is_dependency_down(&self) -> bool {
        self.dependency_down.exists()
    }

    /// Handles one batch. `calls` are those of [`Event::Settling`], which only a fetch has.
    pub(super) async fn handle(
        &self,
        calls: Option<(Call, Call)>,
        reader: Reader,
        deliveries: &[impl Handed],
        messages: Vec<Seen>,
    ) -> Ending {
        let find = |behaviour| messages.iter().position(|it| it.behaviour(reader) == behaviour);
        let has = |behaviour| find(behaviour).is_some();
        if let Some(index) = find(Behaviour::Kills).or(find(Behaviour::Exits)) {
            self.journal.record(Event::Dying { reader, message: messages[index] });
            if has(Behaviour::Kills) || calls.is_some() {
                std::process::exit(KILLED_BY_A_MESSAGE);
            }
            self.journal.record(Event::Settling {
                calls,
                reader,
                outcome: Outcome::Fail,
                messages,
            });
            return Ending::Exit;
        }
        let is_unavailable = find(Behaviour::Unavailable).is_some_and(|index| {
            let back_at = deliveries[index].entry().published_at() + lease() * 2;
            now() < back_at.as_millis() || self.is_dependency_down()
        });
        // A place that these keep to themselves still counts as free, or they could hide a wait.
        let outcome = if is_unavailable || (has(Behaviour::Retries) && self.is_dependency_down()) {
            pause(50).await;
            if is_unavailable { Outcome::Unavailable } else { Outcome::Fail }
        } else {
            let place = self.places[reader as usize].occupy();
            if has(Behaviour::Hangs) && calls.is_none() {
                // At the timeout, the consumer must give the place to another handler.
                sleep(timeout()).await;
                drop(place);
                return pending().await;
            }
            while has(Behaviour::Waits) && self.is_dependency_down() {
                pause(50).await;
            }
            // Gives faults a handler to strike. A retry comes alone, and there can be very many.
            if messages[0].attempt == 1 {
                pause(messages[0].mark.0 % 8).await;
            }
            // A fetch has no timeout, so it fails what would hang.
            let fails = has(Behaviour::Fails) || has(Behaviour::Hangs);
            if let Some(topic) = reader.effects().filter(|_| !fails) {
                self.publish_effects(topic, deliveries).await;
            }
            if fails { Outcome::Fail } else { Outcome::Ack }
        };
        self.journal.record(Event::Settling { calls, reader, outcome, messages });
        Ending::With(outcome)
    }
}

//! A client process: it publishes, reads, consumes and maintains the store, and records all that it does.

mod handler;
mod keys;
mod places;
mod publisher;
mod reader;
mod routes;
mod tenants;
mod worker;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use topiclog::{Broker, ErrorKind, Result, Subscription};
use topiclog_test_support::{Role, retry};
use topiclog_tests_faults::{Event, Kind, Reader, Topic, set_lease};

use self::places::Places;
use crate::journal::Journal;

/// The exit code of a client whose handler met a message that kills.
pub const KILLED_BY_A_MESSAGE: i32 = 86;
/// The subscription to the dead letters.
pub const LETTERS: &str = "letters";
/// How long a read or a fetch waits for a message.
const WAIT: Duration = Duration::from_secs(2);

/// The part of the run that a client is started for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// Clients publish, and take turns at fetching and consuming, while faults are injected.
    Faults,
    /// Nobody publishes, and each subscription of orders has one async consumer.
    Draining,
    /// As `Draining`, with a blocking consumer where handlers hang.
    Blocking,
}

/// The file that exists while the handlers' pretended dependency is down.
pub fn dependency_down_file(journal: &Path) -> PathBuf {
    journal.with_file_name("dependency-down")
}

#[derive(Serialize, Deserialize)]
pub struct ClientOptions {
    pub journal: PathBuf,
    pub seed: u64,
    pub batch: usize,
    pub lease: Duration,
    /// Counts the clients that have been started.
    pub client: u64,
    pub slot: usize,
    pub phase: Phase,
}

pub struct Client {
    pub broker: Broker,
    pub journal: Journal,
    /// The largest batch.
    pub batch: usize,
    pub dependency_down: PathBuf,
    places: [Places; Reader::ALL.len()],
}

pub async fn run(role: Role) {
    let ClientOptions { journal, seed, batch, lease, client: number, slot, phase } =
        serde_json::from_str(&role.argument).unwrap();
    set_lease(lease);
    let client = Arc::new(Client::open(&role.url, &journal, number, batch).await);
    let mut random = Rng::with_seed(seed << 32 | number);
    for reader in Reader::ALL.into_iter().filter(|reader| *reader as usize % 2 == slot % 2) {
        match reader.kind() {
            Kind::Cursor => tokio::spawn(client.clone().read(reader, random.fork())),
            _ => tokio::spawn(client.clone().work(reader, random.fork(), phase)),
        };
    }
    if slot % 2 == 0 {
        tokio::spawn(client.clone().read_letters());
    } else {
        tokio::spawn(client.clone().maintain(random.fork()));
    }
    tokio::spawn(client.clone().report_free_places(number));
    tokio::spawn(client.clone().serve_tenants(random.fork()));
    if phase == Phase::Faults {
        tokio::spawn(client.clone().keep_adding_jobs(random.fork()));
        tokio::spawn(client.clone().keep_updating(random.fork()));
        tokio::spawn(client.clone().keep_routing(random.fork()));
        tokio::spawn(client.keep_publishing(random));
    }
    std::future::pending().await
}

async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

impl Client {
    pub async fn open(url: &str, journal: &Path, number: u64, batch: usize) -> Self {
        Self {
            broker: retry(|| Broker::open(url)).await,
            journal: Journal::connect(journal, number),
            batch,
            dependency_down: dependency_down_file(journal),
            places: Default::default(),
        }
    }

    pub fn topic(&self, topic: Topic) -> topiclog::Topic {
        self.broker.topic(format!("{topic:?}")).unwrap()
    }

    pub fn letters(&self) -> topiclog::Topic {
        self.broker.topic("Orders.dlq").unwrap()
    }

    fn subscription(&self, reader: Reader) -> Subscription {
        self.topic(reader.topic()).subscription(&format!("{reader:?}")).unwrap()
    }

    /// The answer, if there is one. Only an outage or a lost lease excuses an error.
    async fn answer<T>(&self, result: Result<T>) -> Option<T> {
        match result.as_ref().map_err(|error| (error.kind(), error)) {
            Ok(_) | Err((ErrorKind::LeaseLost, _)) => {}
            Err((ErrorKind::Unavailable, _)) => pause(100).await,
            Err((_, error)) => {
                self.journal.record(Event::Unexpected { text: format!("{error:?}") })
            }
        }
        result.ok()
    }

    fn check_no_loss(&self, reader: Reader, lost: u64) {
        if lost > 0 && reader.topic() != Topic::Capped {
            let text = format!("{reader:?} has no limit, and lost {lost} messages");
            self.journal.record(Event::Unexpected { text });
        }
    }
}

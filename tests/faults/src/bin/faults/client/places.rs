//! Telling the auditor on which subscriptions this client could start a handler.

use std::sync::{
    Arc,
    atomic::{AtomicIsize, Ordering::Relaxed},
};

use topiclog::Configure;
use topiclog_tests_faults::{Event, Reader, Topic, tick};

use super::Client;
use crate::journal::now;

/// How many more handlers one subscription could run in this client.
#[derive(Default)]
pub struct Places(AtomicIsize);

/// A change to the free places, which is undone when this is dropped.
pub struct Adjustment<'a>(&'a Places, isize);

impl Places {
    pub fn offer(&self, places: usize) -> Adjustment<'_> {
        self.adjust(places as isize)
    }

    pub fn occupy(&self) -> Adjustment<'_> {
        self.adjust(-1)
    }

    fn adjust(&self, by: isize) -> Adjustment<'_> {
        self.0.fetch_add(by, Relaxed);
        Adjustment(self, by)
    }
}

impl Drop for Adjustment<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}

impl Client {
    pub(super) async fn report_free_places(self: Arc<Self>, client: u64) {
        let orders = self.topic(Topic::Orders);
        loop {
            tokio::time::sleep(tick()).await;
            // An empty change takes the topic's lock and writes nothing, so it wakes no consumer.
            if self.answer(orders.configure(Configure::new()).await).await.is_some() {
                let is_free = |reader: &Reader| self.places[*reader as usize].0.load(Relaxed) > 0;
                let readers = Reader::OF_ORDERS.into_iter().filter(is_free).collect();
                self.journal.record(Event::Free { client, at: now(), readers });
            }
        }
    }
}

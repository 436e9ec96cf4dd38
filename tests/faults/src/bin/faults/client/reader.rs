//! The tasks that take no lease: bare cursors, dead letters and maintenance.

use std::sync::Arc;

use fastrand::Rng;
use topiclog::{Entry, Filter, Replay};
use topiclog_tests_faults::{Event, Mark, Outcome, Reader, Seen};

use super::{Client, LETTERS, WAIT, pause};
use crate::journal::now;

fn seen(entry: &Entry) -> Seen {
    Seen { id: entry.id(), mark: Mark::of(entry.payload()), attempt: 0, replay: false }
}

impl Client {
    /// Two clients share each cursor, so old acks are common.
    pub(super) async fn read(self: Arc<Self>, reader: Reader, mut random: Rng) {
        let (subscription, journal) = (self.subscription(reader), &self.journal);
        loop {
            pause(random.u64(..100)).await;
            let call = journal.ask();
            let read = subscription.read_wait(self.batch, WAIT).await;
            let Some(batch) = self.answer(read).await else { continue };
            self.check_no_loss(reader, batch.lost());
            let Some(last) = batch.last() else { continue };
            let messages: Vec<_> = batch.iter().map(seen).collect();
            journal.record(Event::Given { call, at: now(), reader, messages: messages.clone() });
            pause(random.u64(..10)).await;
            let (calls, outcome) = (Some((call, call)), Outcome::Ack);
            journal.record(Event::Settling { calls, reader, outcome, messages });
            if self.answer(subscription.ack(last.id()).await).await.is_some() {
                journal.record(Event::Accepted { call });
            }
        }
    }

    pub(super) async fn read_letters(self: Arc<Self>) {
        let subscription = self.letters().subscription(LETTERS).unwrap();
        loop {
            let Some(batch) = self.answer(subscription.read_wait(100, WAIT).await).await else {
                continue;
            };
            for entry in &batch {
                let origin = entry.origin().unwrap();
                let name = origin.subscription.as_ref().unwrap().as_str();
                let reader = Reader::ALL.into_iter().find(|r| format!("{r:?}") == name).unwrap();
                let (id, attempt) = (origin.original_id.parse().unwrap(), origin.attempts);
                let replay = entry.metadata().contains_key("dlq_replay");
                let message = Seen { id, attempt, replay, ..seen(entry) };
                let (position, lapsed) =
                    (entry.position().get(), origin.error.starts_with("the lease ran out"));
                self.journal.record(Event::DeadLettered { reader, position, message, lapsed });
            }
            if let Some(last) = batch.last() {
                self.answer(subscription.ack(last.id()).await).await;
            }
        }
    }

    /// Sweeps, replays and looks at cursors. The background sweep runs too, but a killed client
    /// keeps its lease for long.
    pub(super) async fn maintain(self: Arc<Self>, mut random: Rng) {
        // A job of any topic becomes a dead letter if kills strike six of its deliveries in a row.
        let (letters, all) = (self.broker.dead_letters(), Filter::new());
        loop {
            let reader = Reader::ALL[random.usize(..Reader::ALL.len())];
            let call = self.journal.ask();
            if let Some(stats) = self.answer(self.subscription(reader).stats().await).await {
                self.check_no_loss(reader, stats.expired);
                self.journal.record(Event::Cursor { call, reader, position: stats.cursor.get() });
            }
            if let Some(swept) = self.answer(self.topic(reader.topic()).sweep().await).await {
                self.journal.record(Event::Swept { messages: swept.removed });
            }
            if let Some(done) = self.answer(letters.replay(&all, Replay::new()).await).await {
                self.journal.record(Event::Replayed { letters: done.replayed });
            }
            pause(random.u64(..800)).await;
        }
    }
}

//! Taking deliveries under a lease, by `fetch` and by async and blocking consumers.

use std::{future::pending, sync::Arc};

use fastrand::Rng;
use tokio::{runtime::Handle, sync::Notify, task::spawn_blocking};
use topiclog::{Consumed, Delivery, Failure, Handed, Result, Subscription, blocking};
use topiclog_tests_faults::{
    Behaviour, Call, Event, Kind, Mark, Outcome, Reader, Seen, Topic, lease,
};

use super::{
    Client, KILLED_BY_A_MESSAGE, Phase, WAIT,
    handler::{Ending, timeout},
    pause,
};
use crate::journal::now;

fn seen<D: Handed>(deliveries: &[D], attempt: fn(&D) -> u32) -> Vec<Seen> {
    let one = |delivery: &D| Seen {
        id: delivery.entry().id(),
        mark: Mark::of(delivery.entry().payload()),
        attempt: attempt(delivery),
        replay: delivery.is_replay(),
    };
    deliveries.iter().map(one).collect()
}

/// One run of a consumer.
struct ConsumerRun {
    client: Arc<Client>,
    reader: Reader,
    call: Call,
    /// Told when a handler has answered that it exits.
    exit: Notify,
}

impl ConsumerRun {
    fn concurrency(&self) -> usize {
        match self.reader.kind() {
            Kind::Log => 1,
            Kind::Jobs => 3,
            _ => 2,
        }
    }

    async fn handle(&self, deliveries: &[impl Handed], messages: Vec<Seen>) -> Result<(), Failure> {
        self.client.receive(self.call, self.reader, messages.clone());
        let ending = self.client.handle(None, self.reader, deliveries, messages).await;
        if matches!(ending, Ending::Exit) {
            self.exit.notify_one();
        }
        ending.result()
    }

    async fn run_async(self: Arc<Self>, size: usize, stop: impl Future) -> Result<Consumed> {
        let (run, subscription) = (self.clone(), self.client.subscription(self.reader));
        let mut consumer = subscription.consume_batch(size, move |batch: Vec<Delivery>| {
            let run = run.clone();
            async move { run.handle(&batch, seen(&batch, Delivery::attempt)).await }
        });
        if self.reader == Reader::OrdersByKey {
            consumer = consumer.timeout(timeout());
        }
        consumer.concurrency(self.concurrency()).until(stop).await
    }

    async fn run_blocking(self: Arc<Self>, size: usize, stop: impl Future) -> Result<Consumed> {
        let (run, runtime) = (self.clone(), Handle::current());
        let topic = blocking::Broker::from(self.client.broker.clone()).topic("Orders")?;
        let subscription = topic.subscription(&format!("{:?}", self.reader))?;
        let consumer = subscription.consume_batch(size, move |batch| {
            runtime.block_on(run.handle(&batch, seen(&batch, blocking::Delivery::attempt)))
        });
        let consumer = consumer.concurrency(self.concurrency()).timeout(timeout());
        let shutdown = blocking::Shutdown::new();
        let signal = shutdown.clone();
        let mut thread = spawn_blocking(move || consumer.until(&signal));
        tokio::select! {
            ended = &mut thread => return ended.unwrap(),
            () = async { drop(stop.await) } => shutdown.trigger(),
        }
        thread.await.unwrap()
    }
}

impl Client {
    pub(super) async fn work(self: Arc<Self>, reader: Reader, mut random: Rng, phase: Phase) {
        let subscription = self.subscription(reader);
        let is_orders = reader.topic() == Topic::Orders;
        // What was in a batch that lapsed twice comes one at a time, which large batches make slow.
        let most = if is_orders { 12 } else { self.batch.div_ceil(4) };
        loop {
            let limit = random.usize(2..=most);
            if is_orders && phase != Phase::Faults {
                // A handler that waits for the dependency must have no healthy message in its batch.
                let size = if phase == Phase::Blocking { 1 } else { limit };
                self.consume(reader, size, phase == Phase::Blocking, pending::<()>()).await;
                continue;
            }
            if random.bool() {
                self.consume(reader, limit, random.bool(), pause(random.u64(200..2000))).await;
            }
            let _place = self.places[reader as usize].offer(1);
            for _ in 0..20 {
                let odds = if reader.kind() == Kind::Log { 6 } else { 40 };
                self.fetch(&subscription, reader, limit, is_orders && random.u8(..odds) == 0).await;
            }
        }
    }

    /// Runs a consumer until `stop`, or until a handler exits, which then ends the process.
    async fn consume(
        self: &Arc<Self>,
        reader: Reader,
        size: usize,
        blocks: bool,
        stop: impl Future,
    ) {
        let (client, call) = (self.clone(), self.journal.ask());
        let run = Arc::new(ConsumerRun { client, reader, call, exit: Notify::new() });
        let mut exits = false;
        let stop = async {
            let _places = self.places[reader as usize].offer(run.concurrency());
            tokio::select! {
                () = async { drop(stop.await) } => {}
                () = run.exit.notified() => exits = true,
            }
        };
        let ended = match blocks && reader == Reader::OrdersByKey {
            true => run.clone().run_blocking(size, stop).await,
            false => run.clone().run_async(size, stop).await,
        };
        if let Some(done) = self.answer(ended).await {
            self.check_no_loss(reader, done.lost);
        }
        if exits {
            std::process::exit(KILLED_BY_A_MESSAGE);
        }
    }

    /// A fetch that overruns outlasts its lease, and then carries on as if it had not.
    async fn fetch(&self, from: &Subscription, reader: Reader, limit: usize, overruns: bool) {
        let claim = self.journal.ask();
        let Some(batch) = self.answer(from.fetch(limit, WAIT).await).await else { return };
        self.check_no_loss(reader, batch.lost());
        if batch.is_empty() {
            return;
        }
        let (messages, mut rest) = (seen(&batch, Delivery::attempt), &batch[..]);
        self.receive(claim, reader, messages.clone());
        if overruns {
            let _place = self.places[reader as usize].occupy();
            tokio::time::sleep(lease() * 3 / 2).await;
        }
        let is_healthy = |message: &Seen| message.behaviour(reader) == Behaviour::Succeeds;
        for part in messages.chunk_by(|a, b| is_healthy(a) && is_healthy(b)) {
            let (deliveries, call) = (rest.split_off(..part.len()).unwrap(), self.journal.number());
            let ending = self.handle(Some((call, claim)), reader, deliveries, part.into()).await;
            let _place = self.places[reader as usize].occupy();
            let settled = match ending {
                Ending::With(Outcome::Ack) => from.ack_batch(deliveries).await,
                Ending::With(Outcome::Unavailable) => deliveries[0].unavailable().await,
                _ => deliveries[0].fail("it is meant to fail").await,
            };
            if self.answer(settled).await.is_none() {
                return;
            }
            self.journal.record(Event::Accepted { call });
            // A log takes back all that is behind a delivery that did not succeed.
            if reader.kind() == Kind::Log && !matches!(ending, Ending::With(Outcome::Ack)) {
                return;
            }
        }
    }

    fn receive(&self, call: Call, reader: Reader, messages: Vec<Seen>) {
        self.journal.record(Event::Given { call, at: now(), reader, messages });
    }
}

//! The fault run: inject the faults, drain, check progress beside sick messages, and drain again.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use tokio::time::sleep;
use topiclog::{Backoff, Configure, Filter, MaxAttempts, OnFull, Status, Subscribe};
use topiclog_test_support::{PATIENCE, retry};
use topiclog_tests_faults::{
    Counts, Event, Kind, MAX_ATTEMPTS, Mark, PublishKind, Reader, SHORT_LEASE, Topic, lease,
    set_lease,
};

use crate::{
    client::{Client, LETTERS, Phase},
    journal::{Audit, now},
    processes::Processes,
    scenarios,
    store::{Outage, TestStore},
};

pub struct Plan {
    /// Fixes the faults, their order and each client's choices. Timing is the machine's.
    pub seed: u64,
    pub kills: u64,
    /// How many clients are killed at once. The other faults are in proportion to such rounds.
    pub together: usize,
    /// The least number of messages, over which the faults are spread evenly.
    pub messages: u64,
    pub history: Option<PathBuf>,
    pub lease: Duration,
    /// The largest batch.
    batch: usize,
}

impl Plan {
    pub fn new(store: &str, long: bool) -> Self {
        let (kills, together, messages, batch) = match (store, long) {
            ("mongodb", true) => (200, 2, 50_000, 1000),
            ("sqlite", true) => (1000, 1, 5_000_000, 1000),
            (_, true) => (1000, 2, 1_000_000, 1000),
            ("sqlite", false) => (10, 1, 1500, 40),
            ("mongodb", false) => (2, 1, 60, 8),
            (_, false) => (4, 1, 300, 12),
        };
        // Three MongoDB servers keep two cores so busy that a topic's lock takes most of a second to
        // get. A short lease would run out at nearly every delivery.
        let lease = if long && store == "mongodb" { 5 * SHORT_LEASE } else { SHORT_LEASE };
        Self { seed: 1, kills, together, messages, history: None, lease, batch }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Suspend,
    Outage(Outage),
}

pub async fn run(store: &mut TestStore, plan: &Plan) {
    set_lease(plan.lease);
    let (started, mut random) = (Instant::now(), fastrand::Rng::with_seed(plan.seed));
    let outages = store.outages().into_iter().map(|(outage, each)| (Fault::Outage(outage), each));
    let shares = [(Fault::Kill, 1), (Fault::Suspend, 10)].into_iter().chain(outages);
    let rounds = plan.kills.div_ceil(plan.together as u64);
    let counts: BTreeMap<_, _> = shares.map(|(f, each)| (f, rounds.div_ceil(each))).collect();
    let mut faults: Vec<_> = counts.iter().flat_map(|(f, n)| (0..*n).map(|_| *f)).collect();
    random.shuffle(&mut faults);
    println!("seed {}: {counts:?}", plan.seed);

    let mut audit = Audit::start(plan.history.as_deref());
    let own = Client::open(&store.url(), &audit.path(), 0, plan.batch).await;
    set_up(&own).await;
    own.set_up_keys().await;
    own.set_up_tenants().await;
    own.set_up_routes().await;
    let processes = Processes::start(store.url(), audit.path(), plan.seed, plan.batch);
    let mut run = Run { audit: &mut audit, processes, work: (0, Instant::now()) };
    for (done, fault) in (1..).zip(&faults) {
        // Each fault waits for new traffic, so that it strikes a system at work.
        let share = plan.messages * done / faults.len() as u64;
        let (due, before) = (share.max(run.published() + 1), run.audit.counts().deliveries);
        while run.published() < due || run.audit.counts().deliveries == before {
            run.wait(Duration::from_millis(5)).await;
        }
        sleep(Duration::from_micros(random.u64(..30_000))).await;
        match *fault {
            Fault::Kill => {
                let slots = random.choose_multiple(0..Processes::SLOTS, plan.together);
                slots.into_iter().for_each(|slot| run.processes.kill(slot));
            }
            Fault::Suspend => {
                excuse(&own, lease() * 2);
                run.processes.suspend(random.usize(..Processes::SLOTS));
            }
            Fault::Outage(outage) => {
                excuse(&own, outage.aftermath());
                store.inject(outage, &mut random);
                excuse(&own, outage.aftermath());
            }
        }
        run.work.1 = Instant::now();
        if done % faults.len().div_ceil(10) as u64 == 0 {
            println!("{done} faults, {} messages, {:.0?}", run.published(), started.elapsed());
        }
    }
    while run.processes.has_suspended() {
        run.wait(Duration::from_millis(20)).await;
    }

    run.processes.restart_for(Phase::Draining);
    run.publish(&own, || scenarios::hanging(&own.journal)).await;
    run.drain(&own).await;
    own.journal.record(Event::FaultsOver);
    println!("drained, {:.0?}", started.elapsed());

    run.keep_healthy_work_coming(&own).await;
    let (heads, lost) = run.drain(&own).await;
    own.report_keys().await;
    own.report_miscounts().await;
    own.drain_routes().await;
    own.journal.record(Event::Drained { heads, lost });
    let counts = run.audit.verdict();
    println!("{counts:#?}");
    let is_tested = counts.letters > 0 && counts.retries > 0 && counts.most_deaths >= 5;
    assert!(is_tested && counts.firings > 1, "the run has put too little to the test");
    assert!(counts.limited > 16, "the run has put the shared limits too little to the test");
    println!("every promise was kept, in {:.0?}", started.elapsed());
}

/// Tells the auditor that a fault can hold messages up for this long.
fn excuse(own: &Client, length: Duration) {
    own.journal.record(Event::Disrupted { until: now() + length.as_millis() as u64 });
}

async fn set_up(own: &Client) {
    for reader in Reader::ALL {
        let request = match reader.kind() {
            Kind::Cursor | Kind::Log => Subscribe::log(),
            kind => Subscribe::fanout().ordered(kind == Kind::Ordered),
        };
        let limit = match reader.topic() {
            Topic::Orders => MAX_ATTEMPTS.into(),
            _ => MaxAttempts::Unlimited,
        };
        let backoff = Backoff::fixed(Duration::from_millis(5));
        let request = request.lease(lease()).max_attempts(limit).backoff(backoff);
        let (topic, name) = (own.topic(reader.topic()), format!("{reader:?}"));
        retry(|| topic.subscribe(&name, request)).await;
    }
    let letters = own.letters();
    retry(|| letters.subscribe(LETTERS, Subscribe::log())).await;

    // The limits keep publishers from running far ahead of the readers.
    let most = |batches| Configure::new().max_messages(own.batch as u64 * batches);
    let capped = Configure::new().max_messages(8).on_full(OnFull::DropOldest);
    for (topic, limit) in
        [(Topic::Bulk, most(50)), (Topic::Orders, most(10)), (Topic::Capped, capped)]
    {
        let topic = own.topic(topic);
        retry(|| topic.configure(limit)).await;
    }
    own.publish(Topic::Orders, PublishKind::Batch, scenarios::under_faults(&own.journal)).await;
    // Nobody reads yet, so every run has a loss.
    let marks = (0..12).map(|_| Mark(own.journal.number()));
    own.publish(Topic::Capped, PublishKind::Batch, marks.collect()).await;
}

struct Run<'a> {
    audit: &'a mut Audit,
    processes: Processes,
    /// A count that only work raises, and when it last rose.
    work: (u64, Instant),
}

impl Run<'_> {
    fn published(&mut self) -> u64 {
        self.audit.counts().published
    }

    async fn wait(&mut self, pause: Duration) {
        sleep(pause).await;
        self.processes.supervise();
        let counts = self.audit.counts();
        let work = counts.ended + counts.letters;
        if work > self.work.0 {
            self.work = (work, Instant::now());
        }
        assert!(self.work.1.elapsed() < PATIENCE, "the store is stuck: {counts:#?}");
    }

    async fn wait_until(&mut self, holds: impl Fn(Counts) -> bool) {
        while !holds(self.audit.counts()) {
            self.wait(Duration::from_millis(20)).await;
        }
    }

    /// Publishes orders once the topic has room, and waits until the auditor has heard of them.
    async fn publish(&mut self, own: &Client, marks: impl Fn() -> Vec<Mark>) {
        let before = self.published();
        while !own.publish(Topic::Orders, PublishKind::Batch, marks()).await {
            self.wait(Duration::ZERO).await;
        }
        self.wait_until(|counts| counts.published > before).await;
    }

    /// Publishes healthy orders beside sick ones that do not recover by themselves. Each batch waits
    /// for the one before, so whatever holds healthy work back lasts until the auditor has seen it.
    async fn keep_healthy_work_coming(&mut self, own: &Client) {
        fs::write(&own.dependency_down, "").unwrap();
        self.processes.restart_for(Phase::Blocking);
        // The clients of the odd slots consume the jobs. Two deaths make suspects of those in flight.
        let suspects_at = self.processes.deaths[1] + 2;
        self.publish(own, || scenarios::hanging(&own.journal)).await;
        self.publish(own, || scenarios::while_the_dependency_is_down(&own.journal)).await;
        let mut batches_beside_suspects = 0;
        while batches_beside_suspects < 8 {
            batches_beside_suspects += u32::from(self.processes.deaths[1] >= suspects_at);
            self.publish(own, || scenarios::healthy(&own.journal)).await;
            self.wait_until(|counts| counts.caught_up).await;
            self.wait(lease() / 3).await;
        }
        fs::remove_file(&own.dependency_down).unwrap();
    }

    /// Waits until nothing is left to do, and gives the heads and the counted losses. Two looks must
    /// agree, since work moves between topics while they are read.
    async fn drain(&mut self, own: &Client) -> (Vec<u64>, u64) {
        let mut reported = Instant::now();
        loop {
            match look(own).await {
                Ok(first) => {
                    own.journal.record(Event::Closing);
                    if look(own).await.as_ref() == Ok(&first) {
                        let (heads, lost) = first;
                        return (heads[..Topic::ALL.len()].into(), lost);
                    }
                }
                Err(left) if reported.elapsed() > Duration::from_secs(30) => {
                    println!("still draining: {left}");
                    reported = Instant::now();
                }
                Err(_) => {}
            }
            self.wait(Duration::from_millis(200)).await;
        }
    }
}

/// If nothing is left to do: the heads, then those of the other topics, and the counted losses.
/// Otherwise, some of what is left.
async fn look(own: &Client) -> Result<(Vec<u64>, u64), String> {
    let (mut heads, mut lost) = (Vec::new(), 0);
    for topic in
        Topic::ALL.map(|topic| own.topic(topic)).into_iter().chain([own.letters(), own.tenants()])
    {
        let stats = retry(|| topic.stats()).await;
        if stats.scheduled > 0 || stats.subscriptions.iter().any(|sub| sub.lag > 0) {
            return Err(format!("{stats:?}"));
        }
        heads.push(stats.head.get());
        lost += stats.subscription("CappedCursor").map_or(0, |sub| sub.expired);
    }
    let (letters, pending) = (own.broker.dead_letters(), Filter::new().status(Status::Pending));
    match retry(|| letters.list(&pending)).await.first() {
        None => Ok((heads, lost)),
        Some(letter) => Err(format!("{letter:?}")),
    }
}

//! Workers that are suspended, or killed by a message.

use std::{collections::BTreeSet, os::unix::process::ExitStatusExt, time::Duration};

use tokio::time::sleep;
use topiclog::{Backoff, Broker, Delivery, ErrorKind, Filter, Mode, Subscribe};
use topiclog_test_support::{Child, Role, is_emulated, say};

use crate::support::{File, MODES, assert_refused, fetch, handlers, lag, orders, quiet};

const LEASE: Duration = Duration::from_millis(300);
const POISON: &str = "41";
const SIGABRT: i32 = 6;

fn impatient(mode: Mode) -> Subscribe {
    Subscribe::new(mode).lease(LEASE).backoff(Backoff::fixed(Duration::from_millis(1)))
}

pub async fn hold_until_refused(role: &Role) {
    let broker = Broker::open_with(&role.url, quiet()).await.unwrap();
    let [delivery] = fetch(&broker.topic("orders").unwrap().subscription("worker").unwrap()).await;
    say("holding");
    while delivery.extend(LEASE).await.is_ok() {
        sleep(LEASE / 10).await;
    }
    for late in [delivery.extend(LEASE).await, delivery.ack().await, delivery.reject("no").await] {
        assert_refused(late, ErrorKind::LeaseLost, "no longer held");
    }
    assert_refused(delivery.fail("late").await, ErrorKind::LeaseLost, "no longer held");
}

#[tokio::test]
async fn a_worker_suspended_past_its_lease_is_refused_when_it_resumes() {
    for mode in MODES {
        let file = File::new();
        let broker = file.open().await;
        let (_, worker) = orders(&broker, impatient(mode), &["order"]).await;
        let mut child = Child::spawn("stall", &file.url(""), "");
        child.expect("holding").await;
        // Under the lock, so that it is not stopped in the middle of a write.
        let lock = file.lock();
        child.signal("STOP");
        sleep(LEASE).await;
        drop(lock);

        let [taken] = fetch(&worker).await;
        assert_eq!((taken.text().unwrap(), taken.attempt()), ("order", 2));
        child.signal("CONT");
        child.succeeds().await;
        assert_eq!(lag(&worker).await, 1);
        taken.ack().await.unwrap();
        assert_eq!(broker.dead_letters().count(&Filter::new()).await.unwrap(), 0);
    }
}

pub async fn abort_on_poison(role: &Role) {
    let worker = role.open().await.topic("orders").unwrap().subscription("worker").unwrap();
    let handle = |batch: Vec<Delivery>| {
        for text in batch.iter().map(|delivery| delivery.text().unwrap()) {
            if text == POISON {
                std::process::abort();
            }
            say(text);
        }
        async { Ok(()) }
    };
    let consumer = match role.argument.as_str() {
        "batch" => worker.consume_batch(100, handle),
        _ => worker.consume(move |delivery| handle(vec![delivery])),
    };
    let mode = worker.stats().await.unwrap().mode;
    consumer.concurrency(handlers(mode)).drain().await.unwrap();
}

async fn only_the_poison_is_dead_lettered(mode: Mode, handler: &str) {
    let file = File::new();
    let broker = file.open().await;
    // A call that takes a third of the lease counts as a stall of the store, which refunds a crash.
    let lease = if is_emulated() { 20 * LEASE } else { LEASE };
    let request = impatient(mode).lease(lease).max_attempts(3);
    let (topic, worker) = orders(&broker, request, &[]).await;
    let mut unfinished: BTreeSet<_> = (0..100).map(|n| n.to_string()).collect();
    topic.publish_batch(unfinished.clone()).await.unwrap();
    let mut aborts = 0;
    loop {
        let mut child = Child::spawn("poisoned", &file.url(""), handler);
        while let Some(finished) = child.hear().await {
            unfinished.remove(&finished);
        }
        let status = child.ends().await;
        if status.success() {
            break;
        }
        aborts += 1;
        assert!(status.signal() == Some(SIGABRT) && aborts <= 3, "{status}, after {aborts} runs");
    }
    assert_eq!(Vec::from_iter(unfinished), [POISON]);
    let letters = broker.dead_letters().list(&Filter::new()).await.unwrap();
    let [letter] = &letters[..] else { panic!("{letters:?}") };
    assert_eq!((letter.text().unwrap(), letter.attempts()), (POISON, 3));
    assert!(letter.error().contains("its holder died"), "{}", letter.error());
    assert_eq!(lag(&worker).await, 0);
}

#[tokio::test]
async fn a_message_that_kills_a_log_consumer_is_dead_lettered_alone() {
    only_the_poison_is_dead_lettered(Mode::Log, "single").await;
    only_the_poison_is_dead_lettered(Mode::Log, "batch").await;
}

#[tokio::test]
async fn a_message_that_kills_a_fanout_worker_is_dead_lettered_alone() {
    only_the_poison_is_dead_lettered(Mode::Fanout, "single").await;
    only_the_poison_is_dead_lettered(Mode::Fanout, "batch").await;
}

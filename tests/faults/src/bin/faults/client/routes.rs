//! Subscriptions that select their messages.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use topiclog::{Entry, MaxAttempts, Message, MetadataFilter, Result, Subscribe, Subscription};
use topiclog_test_support::{eventually, retry};
use topiclog_tests_faults::{Event, Route, lease};

use super::{Client, pause};

impl Client {
    fn routed(&self) -> topiclog::Topic {
        self.broker.topic("Routed").unwrap()
    }

    fn route(&self, route: Route) -> Subscription {
        self.routed().subscription(&format!("{route:?}")).unwrap()
    }

    pub async fn set_up_routes(&self) {
        let jobs = Subscribe::fanout().lease(lease()).max_attempts(MaxAttempts::Unlimited);
        for (route, request, digits) in
            [(Route::EvenLog, Subscribe::log(), "02468"), (Route::OddJobs, jobs, "13579")]
        {
            let endings = digits.chars().map(|digit| format!("*{digit}"));
            let request = request.filter(MetadataFilter::new().any_of("number", endings));
            let (topic, name) = (self.routed(), format!("{route:?}"));
            retry(|| topic.subscribe(&name, request.clone())).await;
        }
        retry(|| self.broker.subscribe_matching("New.*", "audit", Subscribe::log())).await;
        self.publish_routed(7).await;
    }

    async fn publish_routed(&self, count: usize) {
        let numbers = Vec::from_iter((0..count).map(|_| self.journal.number()));
        numbers.iter().for_each(|&number| self.journal.record(Event::Routing { number }));
        let (firsts, numbers): (Vec<_>, Vec<_>) =
            numbers.into_iter().partition(|number| Route::NewTopics.takes(*number));
        for number in firsts {
            self.publish_to_a_new_topic(number).await;
        }
        let batch = numbers.iter().map(|it| Message::new("").metadata("number", it.to_string()));
        let batch = Vec::from_iter(batch);
        if self.answer(self.routed().publish_batch(batch).await).await.is_some() {
            numbers.iter().for_each(|&number| self.journal.record(Event::Routed { number }));
        }
    }

    /// Another subscriber consumes the message at once, and a sweep follows.
    async fn publish_to_a_new_topic(&self, number: u64) {
        let topic = self.broker.topic(format!("New.{number}")).unwrap();
        let message = Message::new("").metadata("number", number.to_string());
        if self.answer(topic.publish(message).await).await.is_some() {
            self.journal.record(Event::Routed { number });
        }
        let consume = async {
            topic.subscribe("other", Subscribe::log().from(topiclog::Start::Latest)).await?;
            topic.sweep().await
        };
        self.answer(consume.await).await;
    }

    fn record_selected(&self, route: Route, entry: &Entry) {
        let number = entry.metadata().get("number").and_then(|it| it.parse().ok()).unwrap_or(0);
        self.journal.record(Event::Selected { route, number });
    }

    /// Takes and acks one batch of each subscription.
    async fn take_routed(&self) -> Result<()> {
        let (log, jobs) = (self.route(Route::EvenLog), self.route(Route::OddJobs));
        let read = log.read(20).await?;
        read.iter().for_each(|entry| self.record_selected(Route::EvenLog, entry));
        if let Some(last) = read.last() {
            log.ack(last.id()).await?;
        }
        let fetched = jobs.fetch(20, Duration::ZERO).await?;
        fetched.iter().for_each(|job| self.record_selected(Route::OddJobs, job));
        jobs.ack_batch(&fetched).await
    }

    pub(super) async fn keep_routing(self: Arc<Self>, mut random: Rng) {
        loop {
            pause(random.u64(..800)).await;
            self.publish_routed(random.usize(1..4)).await;
            self.answer(self.take_routed().await).await;
            if random.u8(..4) == 0 {
                self.answer(self.routed().sweep().await).await;
            }
        }
    }

    /// Takes what is left. A lag that a fault has made wrong never comes to 0, or does so too soon.
    pub async fn drain_routes(&self) {
        let topic = self.routed();
        eventually("the filtered subscriptions have no lag", async || {
            self.answer(self.take_routed().await).await;
            retry(|| topic.stats()).await.subscriptions.iter().all(|it| it.lag == 0)
        })
        .await;
        let pattern = self.broker.subscription_matching("New.*", "audit").unwrap();
        for name in retry(|| pattern.topics()).await {
            let audit = self.broker.topic(name).unwrap().subscription("audit").unwrap();
            for entry in retry(|| audit.read(9)).await {
                self.record_selected(Route::NewTopics, &entry);
            }
        }
    }
}

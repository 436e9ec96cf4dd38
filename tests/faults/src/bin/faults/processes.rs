//! The client processes, each replaced when it ends.

use std::{path::PathBuf, time::Instant};

use topiclog_test_support::Child;
use topiclog_tests_faults::{Event, lease};

use crate::{
    client::{ClientOptions, KILLED_BY_A_MESSAGE, Phase},
    journal::Journal,
};

struct Process {
    child: Child,
    client: u64,
    suspended_until: Option<Instant>,
}

pub struct Processes {
    url: String,
    /// That of the last client to start.
    options: ClientOptions,
    running: Vec<Process>,
    journal: Journal,
    /// How many processes a handler has ended, in each slot.
    pub deaths: [u64; Self::SLOTS],
}

impl Processes {
    /// Each task is done by the clients of the even slots, or of the odd ones.
    pub const SLOTS: usize = 4;

    pub fn start(url: String, journal: PathBuf, seed: u64, batch: usize) -> Self {
        let (lease, phase) = (lease(), Phase::Faults);
        let options = ClientOptions { journal, seed, batch, lease, client: 0, slot: 0, phase };
        let (journal, deaths) = (Journal::connect(&options.journal, 0), [0; Self::SLOTS]);
        let mut processes = Self { url, options, running: Vec::new(), journal, deaths };
        processes.running = (0..Self::SLOTS).map(|slot| processes.spawn(slot)).collect();
        processes
    }

    fn spawn(&mut self, slot: usize) -> Process {
        (self.options.client, self.options.slot) = (self.options.client + 1, slot);
        let options = serde_json::to_string(&self.options).unwrap();
        let child = Child::spawn("client", &self.url, options);
        Process { child, client: self.options.client, suspended_until: None }
    }

    fn replace(&mut self, slot: usize) {
        self.running[slot].child.kill();
        self.journal.record(Event::Gone { client: self.running[slot].client });
        self.running[slot] = self.spawn(slot);
    }

    pub fn kill(&mut self, slot: usize) {
        self.supervise();
        self.replace(slot);
    }

    /// Stops a client until its leases have run out.
    pub fn suspend(&mut self, slot: usize) {
        self.running[slot].child.signal("STOP");
        self.running[slot].suspended_until = Some(Instant::now() + lease() * 2);
    }

    pub fn has_suspended(&self) -> bool {
        self.running.iter().any(|process| process.suspended_until.is_some())
    }

    /// Resumes those whose time has come, and replaces those that a message has killed.
    pub fn supervise(&mut self) {
        for slot in 0..self.running.len() {
            let Process { child, suspended_until, .. } = &mut self.running[slot];
            if let Some(status) = child.status() {
                assert_eq!(status.code(), Some(KILLED_BY_A_MESSAGE), "a client ended: {status}");
                self.deaths[slot] += 1;
                self.replace(slot);
            } else if suspended_until.take_if(|until| *until <= Instant::now()).is_some() {
                child.signal("CONT");
            }
        }
    }

    /// Ends publishing, and leaves one client to each task. On a slow machine, two could take a
    /// short lease from each other for ever.
    pub fn restart_for(&mut self, phase: Phase) {
        for Process { mut child, client, .. } in self.running.drain(..) {
            child.kill();
            self.journal.record(Event::Gone { client });
        }
        self.options.phase = phase;
        self.running = (0..2).map(|slot| self.spawn(slot)).collect();
    }
}

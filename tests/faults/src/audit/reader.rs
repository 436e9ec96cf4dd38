//! What one subscription has done with each position.

use std::{collections::HashMap, ops::Range};

use super::{Checked, Moment, NEVER, dead_letters::DeadLetter, require};
use crate::{Kind, MAX_ATTEMPTS, Outcome, Reader, Seen, Topic, lease};

/// What happened to one position, without its replays.
#[derive(Clone, Copy)]
pub struct Record {
    pub first_given: Moment,
    /// When a handler first succeeded.
    pub handled: Moment,
    /// When the store first showed that the delivery was over.
    pub ended: Moment,
    /// When the latest call that gave it began.
    last_asked: Moment,
    /// When the store last accepted a failure.
    failed_at: Moment,
    /// A bit for each attempt that was seen, for each whose failure the store accepted, and for each
    /// that ran alone or failed by itself.
    attempts: u32,
    failed: u32,
    alone: u32,
    /// The holder that the store let end it: its attempt, its outcome, and when it got the message.
    last: Option<(u32, Outcome, Moment)>,
}

impl Record {
    const BLANK: Self = Self {
        first_given: NEVER,
        handled: NEVER,
        ended: NEVER,
        last_asked: 0,
        failed_at: 0,
        attempts: 0,
        failed: 0,
        alone: 0,
        last: None,
    };

    pub fn was_acked(&self) -> bool {
        matches!(self.last, Some((_, Outcome::Ack, _)))
    }

    pub fn was_batched(&self, attempt: u32) -> bool {
        self.attempts & !self.alone & bit(attempt) != 0
    }

    pub fn has_failed(&self, attempt: u32) -> bool {
        self.failed & bit(attempt) != 0
    }

    pub fn highest_attempt(&self) -> u32 {
        self.attempts.checked_ilog2().unwrap_or(0)
    }

    /// No holder can be later than the one that ended the delivery. A higher attempt is later. So is
    /// a claim that began once that holder had the message, which a refund can give the same attempt.
    fn check_fenced(&self, reader: Reader, position: u64) -> Checked {
        let Some((last, _, given)) = self.last else { return Ok(()) };
        let highest = self.highest_attempt();
        require!(
            highest <= last,
            TwoHolders,
            "{reader:?} let attempt {last} end {position}, and handed out attempt {highest}"
        );
        require!(
            self.last_asked < given,
            TwoHolders,
            "{reader:?} let a holder end {position} after another had taken it over"
        );
        Ok(())
    }
}

fn bit(attempt: u32) -> u32 {
    1u32.checked_shl(attempt).unwrap_or(0)
}

pub struct Deliveries {
    pub reader: Reader,
    /// Every position up to this one is known to have ended.
    pub passed: u64,
    pub dead_letters: HashMap<u64, DeadLetter>,
    /// The attempts on which each position ended a process.
    pub deaths: HashMap<u64, Vec<u32>>,
    records: Vec<Record>,
    /// The times in which a lease is sure to be held, by [`Self::lease_unit`].
    holds: HashMap<u64, Range<u64>>,
}

impl Deliveries {
    pub fn new(reader: Reader) -> Self {
        let (dead_letters, deaths, records, holds) = Default::default();
        Self { reader, passed: 0, dead_letters, deaths, records, holds }
    }

    pub fn record(&self, position: u64) -> Record {
        self.records.get(position as usize).copied().unwrap_or(Record::BLANK)
    }

    /// When a handler succeeded with the message or, if it became a dead letter, with its replay.
    pub fn handled(&self, position: u64) -> Moment {
        self.dead_letters.get(&position).map_or(self.record(position).handled, |it| it.handled)
    }

    /// Whether it no longer holds later messages back. A dead letter holds its key until its replay.
    pub fn is_finished(&self, position: u64) -> bool {
        self.handled(position) != NEVER
            || (self.reader.kind() != Kind::Ordered && self.dead_letters.contains_key(&position))
    }

    fn record_mut(&mut self, position: u64) -> &mut Record {
        self.records.resize(self.records.len().max(position as usize + 1), Record::BLANK);
        &mut self.records[position as usize]
    }

    /// What only one may hold at a time.
    fn lease_unit(&self, message: &Seen) -> u64 {
        match self.reader.kind() {
            Kind::Cursor | Kind::Log => 0,
            Kind::Jobs => message.position(),
            Kind::Ordered => message.mark.key(),
        }
    }

    fn pass(&mut self, through: u64, now: Moment) {
        for position in self.passed + 1..=through {
            let record = self.record_mut(position);
            record.ended = record.ended.min(now);
        }
        self.passed = self.passed.max(through);
    }

    pub fn show_cursor(&mut self, position: u64, asked: Moment, now: Moment) -> Checked {
        let stale = self.record(position + 1).ended < asked;
        require!(!stale, CursorBack, "the cursor of {:?} is back at {position}", self.reader);
        self.pass(position, now);
        Ok(())
    }

    /// The call and its answer are each given as a moment and a time.
    pub fn give(&mut self, messages: &[Seen], call: (Moment, u64), now: (Moment, u64)) -> Checked {
        let (reader, kind) = (self.reader, self.reader.kind());
        let is_log = matches!(kind, Kind::Cursor | Kind::Log);
        for message in messages {
            let (position, attempt) = (message.position(), message.attempt);
            if message.replay {
                self.dead_letters.entry(position).or_default();
                continue;
            }
            let record = self.record_mut(position);
            require!(record.ended > call.0, CursorBack, "{reader:?} gave {position} after its end");
            // An attempt comes again after a hand-back or a refund, and never once it has failed.
            let spent = record.has_failed(attempt) && record.failed_at < call.0;
            require!(!spent, TwoHolders, "{reader:?} gave attempt {attempt} of {position} twice");
            record.first_given = record.first_given.min(now.0);
            record.last_asked = record.last_asked.max(call.0);
            record.attempts |= bit(attempt);
            record.alone |= if messages.len() == 1 { bit(attempt) } else { 0 };
            record.check_fenced(reader, position)?;
        }
        if let Some(first) = messages.first().filter(|first| is_log && !first.replay) {
            let in_a_row = messages.is_sorted_by(|a, b| a.position() + 1 == b.position());
            require!(in_a_row, Disorder, "{reader:?} gave a gap after {}", first.position());
            self.pass(first.position() - 1, now.0);
        }
        // The lease began after the call. A tenth is left for the coarseness of the store's clock.
        let held = now.1..call.1 + lease().as_millis() as u64 * 9 / 10;
        match kind {
            Kind::Cursor => Ok(()),
            Kind::Log => messages.iter().take(1).try_for_each(|first| self.hold(first, &held)),
            _ => messages.iter().try_for_each(|message| self.hold(message, &held)),
        }
    }

    fn hold(&mut self, message: &Seen, held: &Range<u64>) -> Checked {
        let other = self.holds.insert(self.lease_unit(message), held.clone()).unwrap_or_default();
        require!(
            held.start.max(other.start) >= held.end.min(other.end),
            TwoHolders,
            "{:?} gave {} while another held the lease",
            self.reader,
            message.position()
        );
        Ok(())
    }

    pub fn finish(&mut self, messages: &[Seen], outcome: Outcome, now: Moment) {
        for message in messages {
            self.holds.remove(&self.lease_unit(message));
            if message.replay {
                let dead_letter = self.dead_letters.entry(message.position()).or_default();
                if outcome == Outcome::Ack {
                    dead_letter.handled = dead_letter.handled.min(now);
                }
                continue;
            }
            let record = self.record_mut(message.position());
            match outcome {
                Outcome::Ack => record.handled = record.handled.min(now),
                Outcome::Fail => record.alone |= bit(message.attempt),
                Outcome::Unavailable => {}
            }
        }
    }

    /// The store has accepted the outcome of a holder that got these messages at `given`.
    pub fn accept(
        &mut self,
        messages: &[Seen],
        outcome: Outcome,
        given: Moment,
        now: Moment,
    ) -> Checked {
        let reader = self.reader;
        for message in messages {
            let (position, attempt) = (message.position(), message.attempt);
            let limited = reader.topic() == Topic::Orders && !message.mark.is_unlimited();
            let spent = outcome == Outcome::Fail && limited && attempt >= MAX_ATTEMPTS;
            if reader.kind() == Kind::Cursor {
                self.pass(position, now);
            } else if message.replay && outcome == Outcome::Ack {
                let acked = &mut self.dead_letters.entry(position).or_default().acked;
                require!(!*acked, TwoHolders, "{reader:?} took two acks of the replay {position}");
                *acked = true;
            } else if !message.replay && (outcome == Outcome::Ack || spent) {
                let record = self.record_mut(position);
                require!(record.last.is_none(), TwoHolders, "{reader:?} let two end {position}");
                (record.last, record.ended) =
                    (Some((attempt, outcome, given)), record.ended.min(now));
                record.check_fenced(reader, position)?;
            } else if !message.replay && outcome == Outcome::Fail {
                let record = self.record_mut(position);
                let again = record.has_failed(attempt);
                require!(
                    !again,
                    TwoHolders,
                    "{reader:?} let two fail attempt {attempt} of {position}"
                );
                (record.failed, record.failed_at) = (record.failed | bit(attempt), now);
            }
        }
        Ok(())
    }
}

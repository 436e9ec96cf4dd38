//! The fault run, the soak and the flood. Each panics if a promise is broken.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod client;
mod failover;
mod flood;
mod gauge;
mod journal;
mod processes;
mod run;
mod scenarios;
mod soak;
mod store;

use std::{env, process::ExitCode, time::Duration};

use topiclog_test_support::{block_on, child_entry, is_child};

const USAGE: &str = "usage: faults sqlite|postgres|redis|mongodb [--long] [--seed N] [--kills N]
           [--together 1-4] [--messages N] [--lease MILLISECONDS] [--history FILE]
       faults soak [--minutes N]
       faults flood";

fn main() -> ExitCode {
    if is_child() {
        child_entry(client::run);
    }
    let arguments: Vec<_> = env::args().skip(1).collect();
    if start(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).is_none() {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    }
    ExitCode::SUCCESS
}

fn start(arguments: &[&str]) -> Option<()> {
    match arguments {
        ["flood"] => block_on(flood::run()),
        ["soak"] => block_on(soak::run(Duration::from_mins(20))),
        ["soak", "--minutes", n] => block_on(soak::run(Duration::from_mins(n.parse().ok()?))),
        [store, options @ ..] => {
            let long = options.contains(&"--long");
            let mut plan = run::Plan::new(store, long);
            let mut options = options.iter().filter(|option| **option != "--long");
            while let Some(option) = options.next() {
                let value = options.next()?;
                match *option {
                    "--seed" => plan.seed = value.parse().ok()?,
                    "--kills" => plan.kills = value.parse().ok()?,
                    "--together" => {
                        plan.together = value
                            .parse()
                            .ok()
                            .filter(|n| (1..=processes::Processes::SLOTS).contains(n))?;
                    }
                    "--messages" => plan.messages = value.parse().ok()?,
                    "--lease" => plan.lease = Duration::from_millis(value.parse().ok()?),
                    "--history" => plan.history = Some(value.into()),
                    _ => return None,
                }
            }
            block_on(run::run(&mut store::TestStore::start(store, long)?, &plan));
        }
        [] => return None,
    }
    Some(())
}

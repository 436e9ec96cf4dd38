//! Child processes. Each is this test executable again, so it has the same stores built in.

use std::{
    env,
    io::{BufRead, BufReader, Write, stdin},
    process::{self, Command, ExitStatus, Stdio},
    thread,
};

use tokio::sync::{Mutex, mpsc};
use topiclog::Broker;

use crate::{block_on, eventually, retry, soon};

/// The name of the test that calls [`child_entry`].
const ENTRY_TEST: &str = "a_child_process_plays_its_role";
const EMULATOR: &str = "TOPICLOG_TEST_EMULATOR";
const ROLE: &str = "TOPICLOG_TEST_ROLE";
/// The prefix that distinguishes a child's own lines from those of the test harness.
const MARK: &str = "[child] ";

/// The body of the test named `a_child_process_plays_its_role`, which each test executable needs.
///
/// In a child it runs `play` and exits. Otherwise it checks that a child can be talked to.
pub fn child_entry(play: impl AsyncFnOnce(Role)) {
    let Ok(description) = env::var(ROLE) else {
        return block_on(async {
            let mut child = Child::spawn("echo", "memory:", "marco");
            child.tell("polo");
            child.expect("marco polo").await;
            child.succeeds().await;
        });
    };
    // A panic in a spawned task must fail the child too.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("child {}: {panic}", process::id());
        process::exit(101);
    }));
    let (sender, orders) = mpsc::unbounded_channel();
    thread::spawn(move || {
        stdin().lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
        // The parent is gone.
        process::exit(1);
    });
    let mut parts = description.splitn(3, '\n').map(str::to_owned);
    let [name, url, argument] = std::array::from_fn(|_| parts.next().unwrap());
    let role = Role { name, url, argument, orders: Mutex::new(orders) };
    block_on(async {
        match role.name.as_str() {
            "echo" => say(&format!("{} {}", role.argument, role.hear().await)),
            _ => play(role).await,
        }
        process::exit(0)
    })
}

/// A command that runs this test executable again. The kernel cannot start a program of another
/// architecture, so `TOPICLOG_TEST_EMULATOR` may name an emulator to run it.
pub fn this_program() -> Command {
    let program = env::current_exe().unwrap();
    let Some(emulator) = env::var_os(EMULATOR) else {
        return Command::new(program);
    };
    let mut command = Command::new(emulator);
    command.arg(program);
    command
}

/// Whether the tests run under an emulator, where a new process's first calls are many times slower.
pub fn is_emulated() -> bool {
    env::var_os(EMULATOR).is_some()
}

/// Whether this process was started as a [`Child`].
pub fn is_child() -> bool {
    env::var_os(ROLE).is_some()
}

/// In a child: sends a line to the parent.
pub fn say(line: &str) {
    println!("{MARK}{line}");
}

/// What a child was started to do, and its line to the parent.
pub struct Role {
    /// The role's name.
    pub name: String,
    /// The store.
    pub url: String,
    /// Whatever else the role needs.
    pub argument: String,
    orders: Mutex<mpsc::UnboundedReceiver<String>>,
}

impl Role {
    /// Opens the store, waiting out an outage.
    pub async fn open(&self) -> Broker {
        retry(|| Broker::open(&self.url)).await
    }

    /// Waits for a line from the parent.
    pub async fn hear(&self) -> String {
        self.orders.lock().await.recv().await.unwrap()
    }
}

/// A child process. It is killed when this is dropped, and exits if its parent dies.
pub struct Child {
    process: process::Child,
    lines: mpsc::UnboundedReceiver<String>,
    role: String,
}

impl Child {
    /// Starts a child in a role.
    pub fn spawn(role: &str, url: &str, argument: impl ToString) -> Self {
        Self::spawn_with(role, url, argument, &[])
    }

    /// As [`spawn`](Self::spawn), with more environment variables.
    pub fn spawn_with(
        role: &str,
        url: &str,
        argument: impl ToString,
        vars: &[(&str, &str)],
    ) -> Self {
        let mut process = this_program()
            .args([ENTRY_TEST, "--nocapture", "--test-threads=1"])
            .env(ROLE, format!("{role}\n{url}\n{}", argument.to_string()))
            .envs(vars.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = mpsc::unbounded_channel();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                line.split_once(MARK).map(|(_, said)| sender.send(said.to_owned()));
            }
        });
        Self { process, lines, role: role.into() }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Sends the child a line.
    pub fn tell(&mut self, line: &str) {
        let sent = writeln!(self.process.stdin.as_ref().unwrap(), "{line}");
        assert!(sent.is_ok(), "the {} process ended early: {:?}", self.role, self.process.wait());
    }

    /// The child's next line, or `None` once it has ended.
    pub async fn hear(&mut self) -> Option<String> {
        soon(&format!("a line from the {} process", self.role), self.lines.recv()).await
    }

    /// Requires this to be the child's next line.
    pub async fn expect(&mut self, line: &str) {
        assert_eq!(self.hear().await.as_deref(), Some(line), "from the {} process", self.role);
    }

    /// Sends the child a signal, such as `STOP` or `CONT`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Sends the child SIGKILL, and waits until it is gone. Its earlier lines can still be read.
    pub fn kill(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }

    /// The child's exit status, if it has ended.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().unwrap()
    }

    /// Waits until the child ends.
    pub async fn ends(&mut self) -> ExitStatus {
        let what = format!("the end of the {} process", self.role);
        eventually(&what, async || self.status().is_some()).await;
        self.status().unwrap()
    }

    /// Requires the child to exit with success.
    pub async fn succeeds(&mut self) {
        let status = self.ends().await;
        assert!(status.success(), "the {} process ended with {status}", self.role);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

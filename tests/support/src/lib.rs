//! Tests of topiclog that need several processes or a failing server, and the tools for them.
//!
//! A store's test crate implements [`Server`], most easily with a [`ServerProcess`], and calls
//! [`server_scenarios!`]. Every function here panics on failure, as a test does.

#![cfg(unix)]
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod child;
pub mod costs;
pub mod cursors;
pub mod emptied;
pub mod fast_clock;
pub mod filters;
pub mod formats;
pub mod network;
pub mod own_delays;
mod process;
mod proxy;
pub mod room;
mod server;
mod wait;

pub use crate::{
    child::{Child, Role, child_entry, is_child, is_emulated, say, this_program},
    process::{Folder, ServerProcess, accepts, find_program, free_port},
    proxy::Proxy,
    server::{Server, play},
    wait::{PATIENCE, block_on, eventually, retry, soon},
};

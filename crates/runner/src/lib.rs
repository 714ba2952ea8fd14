//! Builds a thread's agents from a list of [`Extension`]s, runs them, and keeps their environments between runs.
//!
//! A [`Runner`] is a configuration with the parts that it sets up. [`Threads`] opens a thread for writing, and a
//! [`Worker`] does its runs. Only the service drives them.
//!
//! Internal: the API may change.

mod agent_builder;
mod agent_factory;
mod client;
pub mod confinement;
mod converters;
mod environment;
mod error;
mod extension;
pub mod extensions;
mod finding;
pub mod libraries;
pub mod live;
mod memory;
mod open_thread;
mod programs;
pub mod project_search;
pub mod projects;
pub mod quota;
pub mod requests;
mod roles;
mod runner;
pub mod sign_ins;
mod skills;
mod system_prompt;
mod threads;
pub mod timezone;
pub mod user_folders;
mod worker;
pub mod working_folders;

pub use crate::{
    agent_builder::AgentBuilder,
    client::{Approver, Client},
    confinement::Confinement,
    environment::{Environment, Resource},
    error::{Error, Result},
    extension::{DeclaredTool, DynExtension, Extension, RunSetup, Settings},
    finding::{Finding, Health, finding},
    open_thread::OpenThread,
    roles::DEMO_MODEL,
    runner::{RunContext, Runner},
    threads::Threads,
    worker::Worker,
};

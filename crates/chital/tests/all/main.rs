//! The real binary, in a scratch home, against a scripted model.

#![cfg(test)]

mod approvals;
mod backup;
mod budgets;
mod claims;
mod command_line;
mod completions;
mod configuration;
mod context;
mod contract;
mod crashes;
mod delivery;
mod docker;
mod documents;
mod evaluation;
mod example;
mod file_tools;
mod first_request;
mod homes;
mod kubernetes;
mod lean;
mod library;
mod mcp;
mod media;
mod memory;
mod models;
mod mounts;
mod network;
mod permissions;
mod plans;
mod python;
mod receipts;
mod replies;
mod review;
mod rig;
mod server;
mod skills;
mod steering;
mod subagents;
mod switching;
mod team_control;
mod team_crashes;
mod team_files;
mod timeline;
mod web;

//! The part of plugfest that needs no cluster: scenario files, histories, the invariants that judge
//! them, and the reports. Each module imports only those that come before it here.
//!
//! This crate is an internal part of `plugfest`, and changes without notice.

pub mod document;

pub mod kind;

pub mod scenario;

pub mod history;

pub mod invariant;

pub mod report;

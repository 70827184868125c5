//! What the controller, the mounter, the guest and the harness agree on: names, paths, and the formats
//! of a disk's blocks and of the guest's reports.
//!
//! This crate is an internal part of `plugfest`, and changes without notice.

pub mod block;
mod device;
pub mod layout;
mod report;

pub use self::device::Device;
pub use self::report::{IoReport, Outcome, Ring};

/// An error and all of its causes on one line.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        // Some libraries repeat their cause in their own message.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

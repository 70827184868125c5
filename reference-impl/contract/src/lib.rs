//! What the controller, the mounter, the guest and the harness agree on: names, paths, and the formats
//! of a disk's blocks and of the guest's reports.
//!
//! This crate is an internal part of `plugfest`, and changes without notice.

pub mod block;
mod device;
mod geometry;
pub mod layout;
mod report;

pub use self::device::Device;
pub use self::geometry::{Geometry, LARGEST_FILL};
pub use self::report::{Found, IoReport, Outcome, Ring, Unlabelled};

/// An error and all of its causes on one line.
pub fn explain(error: &dyn std::error::Error) -> String {
    let causes = || std::iter::successors(error.source(), |cause| cause.source());
    // kube follows the API server's message with Rust's debug form of the whole status.
    let plain =
        |text: String| causes().fold(text, |text, it| text.replace(&format!(" ({it:?})"), ""));
    let mut text = plain(error.to_string());
    for cause in causes().map(|it| plain(it.to_string())) {
        // Some libraries repeat their cause in their own message.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

//! Runs trials: many at once on one cluster, and each disruptive one on a cluster by itself.

mod clean_up;
mod closing;
mod conditions;
mod consumers;
mod errands;
mod faults;
mod feed;
mod guest_logs;
mod interception;
mod job;
pub mod leftovers;
mod load;
mod logs;
mod nodes;
mod options;
mod patience;
mod pool;
mod recorder;
mod site;
mod steps;
mod summaries;
mod switchboard;
mod tear_down;
mod trial;
mod volumes;
mod watch;

pub use self::job::Job;
pub use self::options::Options;
pub use self::pool::Pool;

pub const STOPPED: &str = "the run was stopped";

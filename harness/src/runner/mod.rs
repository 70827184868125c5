//! Runs trials: many at once on one cluster, and each disruptive one on a cluster by itself.

mod clean_up;
mod closing;
mod conditions;
mod consumers;
mod environments;
mod event_router;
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
mod pod_tasks;
mod pool;
mod recorder;
mod steps;
mod summaries;
mod tear_down;
mod test_environment;
mod trial;
mod volumes;
mod wait_budget;
mod watch;

pub use self::job::Job;
pub use self::options::Options;
pub use self::pool::Pool;

pub const STOPPED: &str = "the run was stopped";

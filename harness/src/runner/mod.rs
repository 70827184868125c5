//! Runs trials: many at once on one cluster, and each disruptive one on a cluster by itself.

mod capabilities;
mod closing;
mod component_gates;
mod environments;
mod event_router;
mod health;
mod job;
pub mod leftovers;
mod load;
mod node_limits;
mod nodes;
mod options;
mod pool;
mod removal;
mod room;
mod test_environment;
mod trial;

pub use self::job::Job;
pub use self::options::Options;
pub use self::pool::Pool;

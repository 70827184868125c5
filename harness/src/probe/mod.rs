//! The probe: our program as a daemon on each node. It runs processes there, looks at mounts and
//! devices, follows the guests' results, and hosts the gates. It decides nothing.

mod client;
mod daemon;
mod damage;
mod guests;
mod inspect;
mod protocol;
mod session;
mod supervisor;

pub use self::client::{Connect, Pipe, Probe};
pub use self::daemon::{Options, relay, serve};
pub use self::protocol::*;
pub use self::session::Desk;

//! The probe: our program as a daemon on each node. It runs processes there, looks at mounts and
//! devices, follows the guests' results, and hosts the gates. It decides nothing.

mod client;
mod containers;
mod daemon;
mod damage;
mod files;
mod guests;
mod inspect;
mod pod_tasks;
mod protocol;
mod qemu;
mod requests;
mod session;
mod supervisor;

pub use self::client::{Connect, Pipe, Probe};
pub use self::daemon::{Options, relay, serve};
pub use self::files::{digest_of, on_the_node};
pub use self::protocol::*;
pub use self::qemu::{BLANK_DISK, QemuTaskSpec, serial_of};
pub use self::session::CurrentSession;

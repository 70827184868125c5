//! The probe: our program as a daemon on each node. It runs processes there, looks at mounts and
//! devices, follows the guests' results, and hosts the gates. It decides nothing.

mod containers;
mod daemon;
mod damage;
mod direct_use;
mod files;
mod guests;
mod images;
mod inspect;
mod pod_tasks;
mod power;
mod qemu;
mod server;
mod session;
mod supervisor;

pub use self::daemon::Options;
pub use self::files::{digest_of, on_the_node};
pub use self::qemu::{BLANK_DISK, serial_of};
pub use self::server::{relay, serve};

//! What plugfest runs on a node, and the protocol by which the harness drives it.

mod csi_client;
pub mod devices;
pub mod error;
pub mod excerpt;
mod gate;
pub mod image_server;
pub mod on_node;
pub mod probe;
pub mod protocol;
pub mod redaction;
pub mod registrar;
mod reporter;
pub mod sidecars;
pub mod system;
pub mod tunnel;

use plugfest_core::{document, history, report, scenario};

pub use self::gate::behind_the_gate;

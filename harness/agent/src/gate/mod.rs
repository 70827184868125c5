//! Gates: proxies on a CSI socket, or between one component and the API server.
//!
//! A gate runs in a node's probe and decides nothing. It announces each call, and waits for the
//! harness's orders. So a call is in the history before it has any effect, and one set of
//! rules counts the calls of all nodes.

mod api;
mod authority;
mod csi;
mod in_a_pod;
mod passage;
mod pause;
mod splice;
mod subresources;
mod target;

pub use self::api::ApiGate;
pub use self::authority::rewrite_authority;
pub use self::csi::csi_gate;
pub use self::in_a_pod::pod_gate;
pub use self::splice::{behind_the_gate, splice};
pub use self::target::look_at;

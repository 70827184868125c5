//! Real Kubernetes clusters. Nothing outside this module knows which kind it has.

mod api;
mod backend_network;
pub mod catalog;
mod components;
mod docker;
pub mod environment;
mod existing;
mod folder;
mod image;
mod interface;
mod killed;
mod kind;
mod kubeadm;
mod local;
mod options;
mod own;
mod record;
mod tokens;
mod turn;

pub use self::api::{api_is_ready, kubelet_is_ready, node_is_ready};
pub use self::backend_network::BackendNetwork;
pub use self::docker::Docker;
pub use self::existing::{IN_CLUSTER, client_of};
pub use self::image::{ARCHITECTURE, ENTRYPOINT, HOLDER, LAUNCHER, LIBRARIES, libraries_of};
pub use self::interface::{
    ClusterCapabilities, Installed, OwnNodes, Placement, ProcessControl, ServicePrograms, Shared,
};
pub use self::killed::{clean_context, clean_named};
pub use self::kind::keeper as kind_keeper;
pub use self::kind::node_image::build as build_node_image;
pub use self::local::{keeper, node};
pub use self::options::{Options, Release};
pub use self::own::{is_running, remove};

//! The nodes' network: one bridge in the keeper's own namespace, with no way out.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use serde_json::json;

use super::layout::node_name;
use crate::cache::Programs;
use crate::error::{Error, Result};
use crate::scenario::NodeNumber;
use crate::system;

pub const SERVICES: &str = "10.96.0.0/24";
/// The first node has this address itself, so that pods reach the API without kube-proxy.
pub const API_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
pub const API_PORT: u16 = 443;
const BRIDGE: Ipv4Addr = Ipv4Addr::new(10, 95, 0, 254);

pub fn address(node: NodeNumber) -> Ipv4Addr {
    Ipv4Addr::new(10, 95, 0, node as u8)
}

pub fn api_server() -> SocketAddr {
    (address(1), API_PORT).into()
}

pub fn pods_of(node: NodeNumber) -> String {
    format!("10.244.{}.0/22", 4 * node)
}

/// Joins the network namespace of process `pid` to the bridge, with the plugins that pods need anyway.
pub fn connect(programs: &Programs, node: NodeNumber, nodes: usize, pid: u32) -> Result {
    let others = (1..=nodes).filter(|other| *other != node);
    let route = |other| json!({"dst": pods_of(other), "gw": address(other)});
    let mut routes = Vec::from_iter(others.map(route));
    routes.push(json!({"dst": "0.0.0.0/0", "gw": BRIDGE}));
    routes
        .extend((node != 1).then(|| json!({"dst": format!("{API_SERVICE}/32"), "gw": address(1)})));
    let own = json!({"type": "static", "addresses": [{"address": format!("{}/24", address(node)), "gateway": BRIDGE}], "routes": routes});
    let service =
        json!({"type": "static", "addresses": [{"address": format!("{API_SERVICE}/32")}]});
    let nodes = json!({"bridge": "nodes", "isGateway": true, "ipam": own});
    let services = json!({"bridge": "services", "ipam": service});
    let mut interfaces = vec![("loopback", "lo", json!({})), ("bridge", "eth0", nodes)];
    interfaces.extend((node == 1).then_some(("bridge", "eth1", services)));
    let program = |name: &str| {
        let missing = Error::failed(format!("run the CNI plugin {name}"), "it is missing");
        programs.get(name).ok_or(missing)
    };
    for (plugin, interface, mut config) in interfaces {
        (config["cniVersion"], config["name"], config["type"]) =
            (json!("0.4.0"), json!(interface), json!(plugin));
        let command = duct::cmd!(program(plugin)?).stdin_bytes(config.to_string());
        let command = (command
            .env("CNI_COMMAND", "ADD")
            .env("CNI_CONTAINERID", node_name(node)))
        .env("CNI_NETNS", format!("/proc/{pid}/ns/net"))
        .env("CNI_IFNAME", interface)
        // The folder's own path may have a colon.
        .env("CNI_PATH", "/proc/self/cwd")
        .dir(program("static")?.parent().unwrap_or(Path::new("/")));
        system::run(&format!("the CNI plugin {plugin}"), &command)?;
    }
    Ok(())
}

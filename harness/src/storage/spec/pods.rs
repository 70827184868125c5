//! Reads a driver file's `pods`.

use std::path::PathBuf;

use serde_json::Value;

use super::selector::check;
use super::{Plugin, Pods, Sidecar};
use crate::document::{Node, Read};
use crate::scenario::Component;

pub(super) fn read(node: &Node, manifests: &[Value]) -> Read<Pods> {
    let plugin = |node: &Node| {
        let fields = node.fields(&["selector", "container", "socket"])?;
        let socket = fields.need("socket")?;
        let path = PathBuf::from(socket.text()?.trim_start_matches("unix://"));
        if !path.is_absolute() || path.file_name().is_none() {
            return Err(socket.expected("the socket's path in the container, like /csi/csi.sock"));
        }
        let selector = selector(fields.need("selector")?)?;
        check(manifests, &fields, &selector)?;
        Ok(Plugin {
            selector,
            container: fields.need("container")?.text()?,
            socket: path,
        })
    };
    let keys = [
        "namespace",
        "controller",
        "node",
        "provisioner",
        "attacher",
        "resizer",
    ];
    let fields = node.fields(&keys)?;
    let node = plugin(fields.need("node")?)?;
    let controller = fields.maybe("controller", plugin)?.unwrap_or(node.clone());
    let sidecar = |node: &Node| {
        let fields = node.fields(&["selector", "container"])?;
        let selector = (fields.maybe("selector", selector)?).unwrap_or(controller.selector.clone());
        check(manifests, &fields, &selector)?;
        Ok(Sidecar {
            selector,
            container: fields.need("container")?.text()?,
        })
    };
    let named = Component::SIDECARS
        .into_iter()
        .filter_map(|it| Some((it, fields.get(it.into())?)));
    Ok(Pods {
        namespace: fields.need("namespace")?.text()?,
        sidecars: named
            .map(|(it, node)| Ok((it, sidecar(node)?)))
            .collect::<Read<_>>()?,
        controller,
        node,
    })
}

/// An empty one would select every pod.
fn selector(node: &Node) -> Read<String> {
    let text = Some(node.text()?).filter(|it| !it.trim().is_empty());
    text.ok_or_else(|| node.expected("a label selector, like app=my-driver"))
}

//! Where on its node a path of a container is.

use std::path::{Path, PathBuf};

use plugfest_contract::layout::empty_dir;

use super::spec::Plugin;
use crate::document::suggestion;
use crate::error::{Error, Result};
use crate::objects::{Container, Mount, Pod};

/// Nothing unless it is of a hostPath or an emptyDir.
pub fn source_of(pod: &Pod, mount: &Mount, kubelet_dir: &Path) -> Option<PathBuf> {
    let volume = pod.spec.volumes.iter().find(|it| it.name == mount.name)?;
    let mut path = match &volume.host_path {
        Some(host) => PathBuf::from(&host.path),
        None => {
            volume.empty_dir?;
            kubelet_dir
                .join("pods")
                .join(empty_dir(&pod.metadata.uid, &volume.name))
        }
    };
    path.extend(&mount.sub_path);
    Some(path)
}

pub fn locate(
    pod: &Pod,
    container: &Container,
    path: &Path,
    kubelet_dir: &Path,
) -> Option<PathBuf> {
    let mounts = container.volume_mounts.iter();
    let within = mounts.filter_map(|it| Some((it, path.strip_prefix(&it.mount_path).ok()?)));
    let (mount, rest) = within.min_by_key(|(_, rest)| rest.components().count())?;
    Some(source_of(pod, mount, kubelet_dir)?.join(rest))
}

pub fn socket_on_the_node(pod: &Pod, plugin: &Plugin, kubelet_dir: &Path) -> Result<PathBuf> {
    let (name, socket, containers) = (&pod.metadata.name, &plugin.socket, &pod.spec.containers);
    let Some(container) = containers.iter().find(|it| it.name == plugin.container) else {
        let names = Vec::from_iter(containers.iter().map(|it| &it.name));
        return Err(Error::unmet(
            format!("pod {name} has no container `{}`", plugin.container),
            suggestion("container", &plugin.container, &names),
        ));
    };
    let shown = socket.display();
    locate(pod, container, socket, kubelet_dir).ok_or(Error::unmet(
        format!("{shown} is in no hostPath or emptyDir volume of pod {name}"),
        format!("give `socket` as container {} sees it", plugin.container),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::parse;

    #[rstest::rstest]
    #[case("plugin", "/csi/csi.sock", "/var/lib/kubelet/plugins/d/csi.sock")]
    #[case(
        "plugin",
        "/csi/own/a/csi.sock",
        "/var/lib/kubelet/pods/u/volumes/kubernetes.io~empty-dir/own/part/a/csi.sock"
    )]
    #[case("plugin", "/csix/csi.sock", "is in no hostPath or emptyDir")]
    #[case("plugin", "/config/csi.sock", "is in no hostPath or emptyDir")]
    #[case("plugn", "/csi/csi.sock", "did you mean `plugin`?")]
    fn a_socket_is_found_through_the_nearest_mount(
        #[case] container: &str,
        #[case] socket: &str,
        #[case] expected: &str,
    ) {
        let mounts = json!([
            {"name": "host", "mountPath": "/csi/"},
            {"name": "own", "mountPath": "/csi/own", "subPath": "part"},
            {"name": "config", "mountPath": "/config"},
        ]);
        let volumes = json!([
            {"name": "host", "hostPath": {"path": "/var/lib/kubelet/plugins/d"}},
            {"name": "own", "emptyDir": {}},
            {"name": "config", "configMap": {}},
        ]);
        let containers = json!([{"name": "plugin", "image": "i", "volumeMounts": mounts}]);
        let pod = json!({
            "metadata": {"name": "p", "uid": "u", "resourceVersion": "1"},
            "spec": {"containers": containers, "volumes": volumes},
            "status": {"phase": "Running"},
        });
        let plugin = Plugin {
            selector: String::new(),
            container: container.to_owned(),
            socket: socket.into(),
        };
        let found = socket_on_the_node(
            &parse("pods", &pod).unwrap(),
            &plugin,
            "/var/lib/kubelet".as_ref(),
        );
        let found = found.map_or_else(|it| it.to_string(), |it| it.display().to_string());
        assert!(found.contains(expected), "{found}");
    }
}

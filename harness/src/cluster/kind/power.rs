//! Takes the power from a kind node, and gives it back.

use std::time::Duration;

use crate::cluster::docker::Docker;
use crate::error::{Doing, Result};

/// kubelet reads the boot id as it starts. The file in `/run` keeps it the same until the next boot.
const BOOT_ID: &str = r#"mkdir -p /etc/systemd/system/kubelet.service.d
cat > /etc/systemd/system/kubelet.service.d/05-boot-id.conf << 'END'
[Service]
ExecStartPre=/bin/sh -c '[ -e /run/boot-id ] || { cat /proc/sys/kernel/random/uuid > /run/new-boot-id && mount --bind /run/new-boot-id /proc/sys/kernel/random/boot_id && touch /run/boot-id; }'
END"#;
const BOOT_TIME: Duration = Duration::from_secs(120);

fn is_running(docker: &Docker, node: &str) -> Result<bool> {
    Ok(docker.run(&["container", "inspect", "--format={{.State.Running}}", node])? == "true")
}

pub fn kill(docker: &Docker, node: &str) -> Result {
    if is_running(docker, node)? {
        docker.run(&["exec", node, "sh", "-c", BOOT_ID])?;
        docker.run(&["kill", node])?;
    }
    docker.run(&["wait", node]).map(drop)
}

/// kubelet's settings and its certificate name the node's address.
pub fn boot(docker: &Docker, node: &str) -> Result {
    kill(docker, node)?;
    docker.run(&["start", node])?;
    let wait =
        "until [ -e /run/boot-id ]; do sleep 0.1; done; cat /var/lib/kubelet/kubeadm-flags.env";
    let seconds = BOOT_TIME.as_secs().to_string();
    let flags = docker.run(&["exec", node, "timeout", &seconds, "sh", "-c", wait])?;
    let format = "--format={{.NetworkSettings.Networks.kind.IPAddress}}";
    let address = docker.run(&["container", "inspect", format, node])?;
    let mut words = flags.split([' ', '"', '=', '\n']);
    let is_the_same = words.any(|it| it == address).then_some(());
    (is_the_same.ok_or("another container has taken its address")).doing(format!("boot {node}"))
}

//! A plain pod that runs the guest's program on some volumes, and how a volume is described to a guest.

use plugfest_reference::controller::bare_pod;
use serde_json::{Value, json};

use super::context::Context;
use super::header::bytes_of;
use crate::probed_cluster::add_claim;
use crate::scenario::Disk;
use crate::subject;

/// `program` is the subcommand. Of `twice` it mounts each a second time.
pub fn guest_pod(
    cx: &Context,
    program: &str,
    region: &str,
    disks: &[Disk],
    twice: &[String],
    fill: bool,
) -> Value {
    let probed = &cx.env.probed;
    let path = |it: &Disk| format!("/disks/{}", it.name);
    let mut args = Vec::from(["internal", program, "--region", region].map(str::to_owned));
    for disk in disks {
        let identity = describe(cx, disk).identity;
        args.push(format!("--disk={}:{}:{identity}", disk.name, path(disk)));
        let is_read_only = cx.plan.volumes[&disk.volume].is_read_only;
        args.extend(is_read_only.then(|| format!("--read-only={}", disk.name)));
    }
    let sizes = disks
        .iter()
        .map(|it| bytes_of(&cx.env, &cx.plan.volumes[&it.volume]));
    args.extend(
        sizes
            .min()
            .filter(|_| fill)
            .map(|it| format!("--fill={it}")),
    );
    args.extend(probed.probes.is_empty().then(|| "--print".to_owned()));
    let installed = &probed.installed;
    let mut pod = bare_pod(&installed.image, installed.pull_policy, "guest", &args);
    // The runtime gives a block volume's node to root, and no mounter is there to hand it over.
    pod["spec"]["securityContext"]["runAsUser"] = json!(0);
    let seconds = twice.iter().map(|it| Disk {
        name: format!("{it}--2"),
        ..Disk::of(it)
    });
    for disk in disks.iter().cloned().chain(seconds) {
        let volume = &cx.plan.volumes[&disk.volume];
        add_claim(
            &mut pod,
            &disk.name,
            &volume.claim,
            volume.mode,
            &path(&disk),
        );
        if volume.is_read_only
            && let Some(added) = pod["spec"]["volumes"]
                .as_array_mut()
                .and_then(|it| it.last_mut())
        {
            added["persistentVolumeClaim"]["readOnly"] = json!(true);
        }
    }
    pod
}

pub fn describe(cx: &Context, disk: &Disk) -> subject::Volume {
    cx.history.look(|world| subject::Volume {
        name: disk.name.clone(),
        claim: world.volumes.claim_of(&disk.volume).to_owned(),
        identity: world.volumes.identity_of(&disk.volume).to_owned(),
        is_shared: cx.plan.vms_of(&disk.volume).len() > 1,
        is_data_volume: cx.plan.volumes[&disk.volume].import.is_some(),
    })
}

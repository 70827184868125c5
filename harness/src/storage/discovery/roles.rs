//! Tells a driver's containers apart by the sockets that they name and mount.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::objects::{Container, Pod};
use crate::scenario::Component;
use crate::storage::sockets::{locate, source_of};
use crate::storage::spec::{self, GENERATED_LABELS, Plugin, Sidecar};

const REGISTRAR: &str = "registrar";
const OTHER_HELPERS: [&str; 4] = [REGISTRAR, "snapshotter", "liveness", "health-monitor"];
/// Where the sidecars look for a driver unless they are told.
const DEFAULT_SOCKET: &str = "/run/csi/socket";
/// An upgrade changes these, and the file should outlast it.
const VERSION_LABELS: [&str; 5] = [
    "helm.sh/chart",
    "chart",
    "app.kubernetes.io/version",
    "app.kubernetes.io/managed-by",
    "version",
];
/// Only to compare the places of sockets, so any folder does.
const KUBELET: &str = "/kubelet";

/// A node plugin.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub pod: &'a Pod,
    pub registrar: &'a Container,
    plugin: Listener<'a>,
}

#[derive(Clone)]
struct Listener<'a> {
    container: &'a Container,
    /// As the container sees it.
    socket: PathBuf,
    on_the_node: PathBuf,
}

pub struct Found {
    pub pods: spec::Pods,
    pub sends_create_metadata: bool,
}

impl Candidate<'_> {
    pub fn namespace(&self) -> &str {
        self.pod.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn names(&self, driver: &str) -> bool {
        names(self.pod, driver)
    }
}

/// A driver's name may be the end of another's.
pub fn has_word(text: &str, name: &str) -> bool {
    let is_in_a_name = |it: char| it.is_ascii_alphanumeric() || ".-_".contains(it);
    text.split(|it| !is_in_a_name(it)).any(|it| it == name)
}

fn names(pod: &Pod, driver: &str) -> bool {
    let paths = pod
        .spec
        .volumes
        .iter()
        .filter_map(|it| Some(&it.host_path.as_ref()?.path));
    let mut texts = pod.spec.containers.iter().flat_map(texts_of).chain(paths);
    texts.any(|it| has_word(it, driver))
}

fn texts_of(container: &Container) -> impl Iterator<Item = &String> {
    let values = container.env.iter().flat_map(|it| &it.value);
    container
        .command
        .iter()
        .chain(&container.args)
        .chain(values)
}

fn is_a(container: &Container, role: &str) -> bool {
    let image = container.image.rsplit('/').next().unwrap_or_default();
    container.name.contains(role)
        || image.contains(&format!("csi-{role}"))
        || image.contains(&format!("driver-{role}"))
}

fn is_a_helper(container: &Container) -> bool {
    let sidecars = Component::SIDECARS.map(<&str>::from);
    sidecars
        .iter()
        .chain(&OTHER_HELPERS)
        .any(|it| is_a(container, it))
}

/// The places on the node of the sockets that it names.
fn sockets_of(pod: &Pod, container: &Container) -> Vec<PathBuf> {
    let words = texts_of(container).flat_map(|it| it.split([' ', '=', '"', '\'', '\n']));
    let paths =
        words.map(|it| Path::new(it.trim_start_matches("unix://").trim_start_matches("unix:")));
    let is_a_socket =
        |it: &&Path| it.extension().is_some_and(|it| it == "sock") || it.ends_with("socket");
    let named = paths.filter(is_a_socket).chain([Path::new(DEFAULT_SOCKET)]);
    // A registrar also names the socket as kubelet sees it.
    let place = |it: &Path| {
        locate(pod, container, &Path::new("/").join(it), KUBELET.as_ref()).unwrap_or(it.to_owned())
    };
    named.map(place).collect()
}

/// The other container of the pod that listens where `client` calls.
fn listener<'a>(pod: &'a Pod, client: &Container) -> Option<Listener<'a>> {
    let mut all = Vec::new();
    for on_the_node in sockets_of(pod, client) {
        for container in pod
            .spec
            .containers
            .iter()
            .filter(|it| it.name != client.name)
        {
            let seen = container.volume_mounts.iter().filter_map(|mount| {
                let rest = on_the_node
                    .strip_prefix(source_of(pod, mount, KUBELET.as_ref())?)
                    .ok()?;
                Some((
                    rest.components().count(),
                    Path::new(&mount.mount_path).join(rest),
                ))
            });
            let on_the_node = on_the_node.clone();
            all.extend(seen.min().map(|(_, socket)| Listener {
                container,
                socket,
                on_the_node,
            }));
        }
    }
    // A plugin may itself be called a provisioner, but then it takes no sidecar's flag.
    let is_a_client = |it: &Container| texts_of(it).any(|it| it.contains("-csi-address"));
    let names_it = |it: &Listener| sockets_of(pod, it.container).contains(&it.on_the_node);
    all.retain(|it| !(is_a_helper(it.container) && (is_a_client(it.container) || !names_it(it))));
    all.into_iter()
        .min_by_key(|it| (is_a_helper(it.container), !names_it(it)))
}

/// One pod of each workload.
fn workloads(pods: &[Pod]) -> impl Iterator<Item = &Pod> {
    let mut seen = BTreeSet::new();
    let live = pods
        .iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none());
    live.filter(move |it| seen.insert(owner_of(it)))
}

fn owner_of(pod: &Pod) -> &str {
    let metadata = &pod.metadata;
    metadata
        .owner_references
        .first()
        .map_or(&metadata.uid, |it| &it.uid)
}

pub fn candidates(pods: &[Pod]) -> Vec<Candidate<'_>> {
    workloads(pods).filter_map(candidate).collect()
}

fn candidate(pod: &Pod) -> Option<Candidate<'_>> {
    let registrar = pod.spec.containers.iter().find(|it| is_a(it, REGISTRAR))?;
    let plugin = listener(pod, registrar)?;
    Some(Candidate {
        pod,
        registrar,
        plugin,
    })
}

/// Labels that choose this workload's pods, and none of the others in its namespace.
fn selector_of(pod: &Pod, all: &[Pod]) -> Result<String> {
    let lasts = |key: &&String| {
        !GENERATED_LABELS.contains(&key.as_str()) && !VERSION_LABELS.contains(&key.as_str())
    };
    let labels = &pod.metadata.labels;
    let own = Vec::from_iter(labels.keys().filter(lasts));
    let mut terms = Vec::from_iter(own.iter().map(|key| format!("{key}={}", labels[*key])));
    let neighbours = workloads(all).filter(|it| {
        it.metadata.namespace == pod.metadata.namespace && owner_of(it) != owner_of(pod)
    });
    for other in neighbours.map(|it| &it.metadata) {
        if own
            .iter()
            .all(|key| other.label(key) == pod.metadata.label(key))
        {
            let Some(more) = other.labels.keys().find(|it| !labels.contains_key(*it)) else {
                return Err(Error::unmet(
                    format!(
                        "no label tells pod {} from pod {}",
                        pod.metadata.name, other.name
                    ),
                    "wait until no rollout of the driver is under way, or give its pods a label of their own",
                ));
            };
            terms.push(format!("!{more}"));
        }
    }
    terms.dedup();
    Ok(terms.join(","))
}

fn plugin(pod: &Pod, listener: &Listener, all: &[Pod]) -> Result<Plugin> {
    Ok(Plugin {
        selector: selector_of(pod, all)?,
        container: listener.container.name.clone(),
        socket: listener.socket.clone(),
    })
}

/// The controller plugin is the one that a provisioner calls. Of several, it is the one most like the node plugin.
fn controller_of<'a>(
    node: &Candidate<'a>,
    near: &[&'a Pod],
    driver: &str,
) -> Result<(&'a Pod, Listener<'a>)> {
    let mut all = Vec::new();
    for pod in near {
        for client in pod
            .spec
            .containers
            .iter()
            .filter(|it| is_a(it, Component::Provisioner.into()))
        {
            if sockets_of(pod, client).contains(&node.plugin.on_the_node)
                && client.name != node.plugin.container.name
            {
                return Ok((node.pod, node.plugin.clone()));
            }
            all.extend(listener(pod, client).map(|it| (*pod, it)));
        }
    }
    let likeness = |(pod, it): &(&Pod, Listener)| {
        (
            names(pod, driver),
            it.container.image == node.plugin.container.image,
        )
    };
    let best = all.iter().map(likeness).max();
    all.retain(|it| Some(likeness(it)) == best);
    all.dedup_by_key(|it| &it.0.metadata.uid);
    let names = Vec::from_iter(all.iter().map(|it| &*it.0.metadata.name)).join(", ");
    let problem = match &all[..] {
        [only] => return Ok(only.clone()),
        [] => format!(
            "no running pod in namespace {} has a provisioner for {driver}",
            node.namespace()
        ),
        _ => format!("any of these pods could be the controller plugin of {driver}: {names}"),
    };
    Err(Error::unmet(
        problem,
        "see that the driver's controller runs, or write `pods` in a driver file yourself",
    ))
}

pub fn pods_around<'a>(node: &Candidate<'a>, all: &'a [Pod], driver: &str) -> Result<Found> {
    let is_near = |it: &&Pod| it.metadata.namespace == node.pod.metadata.namespace;
    let near = Vec::from_iter(workloads(all).filter(is_near));
    let (pod, controller) = controller_of(node, &near, driver)?;
    let (mut sidecars, mut sends_create_metadata) = (BTreeMap::new(), false);
    for role in Component::SIDECARS {
        let mut containers = near
            .iter()
            .flat_map(|pod| pod.spec.containers.iter().map(move |it| (*pod, it)));
        let calls_it = |(pod, it): &(&Pod, &Container)| {
            is_a(it, role.into())
                && !std::ptr::eq(*it, controller.container)
                && sockets_of(pod, it).contains(&controller.on_the_node)
        };
        if let Some((pod, it)) = containers.find(calls_it) {
            let flags = ["--extra-create-metadata", "--extra-create-metadata=true"];
            sends_create_metadata |= role == Component::Provisioner
                && texts_of(it).any(|it| flags.contains(&it.as_str()));
            sidecars.insert(
                role,
                Sidecar {
                    selector: selector_of(pod, all)?,
                    container: it.name.clone(),
                },
            );
        }
    }
    let pods = spec::Pods {
        namespace: node.namespace().to_owned(),
        controller: plugin(pod, &controller, all)?,
        node: plugin(node.pod, &node.plugin, all)?,
        sidecars,
    };
    Ok(Found {
        pods,
        sends_create_metadata,
    })
}

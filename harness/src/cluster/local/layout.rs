//! Where a local cluster's things are, in its folder and on its nodes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use crate::cache::Programs;
use crate::cluster::folder::ClusterFolder;
use crate::error::Result;
use crate::scenario::NodeNumber;

/// Where every node has the cluster's directory, and the programs.
pub const FOLDER: &str = "/run/plugfest/cluster";
pub const PROGRAMS: &str = "/run/plugfest/programs";
pub const CGROUPS: &str = "cgroups.json";
pub const PROGRAM_LIST: &str = "programs.json";
pub const VOLUMES: &str = "volumes";

pub fn in_folder(file: impl AsRef<Path>) -> String {
    Path::new(FOLDER).join(file).display().to_string()
}

pub fn node_name(number: NodeNumber) -> String {
    format!("node-{number}")
}

pub fn probe_socket(number: NodeNumber) -> String {
    format!("{}.sock", node_name(number))
}

pub fn programs_of(folder: &ClusterFolder) -> Result<Programs> {
    let programs: BTreeMap<String, OsString> = folder.read_json(PROGRAM_LIST)?;
    Ok((programs.into_iter().map(|(name, it)| (name, it.into()))).collect())
}

/// The keeper mounts a filesystem here, which is the node's own disk.
pub fn disk_of(number: NodeNumber) -> String {
    format!("{}.disk", node_name(number))
}

//! The clusters of ours that a cache has, and their names.

use std::path::PathBuf;
use std::{fs, io};

use super::api::config_from;
use super::folder::{ClusterFolder, KUBECONFIG, has_a_record};
use crate::cache::Cache;
use crate::document::suggestion;
use crate::error::{Error, Result};

/// What `--cluster` takes besides a name.
pub(super) const KINDS: [&str; 3] = ["local", "kind", "existing"];
const LONGEST_NAME: usize = 30;

/// Where a new cluster of that name goes.
pub fn vacant(cache: &Cache, name: &str) -> Result<PathBuf> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    if !name.chars().all(is_allowed)
        || name.trim_matches('-') != name
        || !(1..=LONGEST_NAME).contains(&name.len())
    {
        let rule = format!("up to {LONGEST_NAME} small letters, digits and inner dashes");
        return Err(Error::Usage(format!(
            "`{name}` cannot name a cluster: use {rule}"
        )));
    }
    let path = cache.root().join("clusters").join(name);
    if path.symlink_metadata().is_err() {
        return Ok(path);
    }
    Err(Error::Usage(match has_a_record(&path) {
        true => ClusterFolder::open(path)
            .map(|_| format!("cluster {name} exists: `plugfest cluster down {name}` removes it"))?,
        false => format!(
            "{} is in the way, and is not a cluster of plugfest's: move it, or choose another name",
            path.display()
        ),
    }))
}

/// By name. An error stands for a record that cannot be used.
pub fn all(cache: &Cache) -> Vec<Result<ClusterFolder>> {
    let opened = folders(cache)
        .into_iter()
        .map(|it| (ClusterFolder::open(it.clone()), it));
    // A cluster may have gone meanwhile.
    (opened.filter(|(folder, path)| folder.is_ok() || has_a_record(path)))
        .map(|(folder, _)| folder)
        .collect()
}

pub fn find(cache: &Cache, name: &str) -> Result<ClusterFolder> {
    let folders = folders(cache);
    let names = folders.iter().filter_map(|it| it.file_name()?.to_str());
    let names: Vec<_> = names.collect();
    if names.contains(&name) {
        return ClusterFolder::open(cache.root().join("clusters").join(name));
    }
    let names = [&names[..], &KINDS].concat();
    Err(Error::Usage(format!(
        "there is no cluster `{name}`: {}",
        suggestion("cluster", name, &names)
    )))
}

/// The cluster of ours that a user's context leads to, if it does.
pub(super) async fn behind(config: &kube::Config) -> Result<Option<ClusterFolder>> {
    // The kubeconfig may be that of a cluster in another cache.
    let given = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let given = std::env::split_paths(&given).filter_map(|it| Some(it.parent()?.to_owned()));
    let cached = Cache::open().map(|it| folders(&it)).unwrap_or_default();
    for path in given.filter(|it| has_a_record(it)).chain(cached) {
        if let Ok(own) = config_from(&path.join(KUBECONFIG)).await
            && (&own.cluster_url, &own.root_cert) == (&config.cluster_url, &config.root_cert)
        {
            return ClusterFolder::open(path).map(Some);
        }
    }
    Ok(None)
}

fn folders(cache: &Cache) -> Vec<PathBuf> {
    let entries = fs::read_dir(cache.root().join("clusters"));
    let paths = entries.into_iter().flatten().map(|it| Ok(it?.path()));
    let mut folders: Vec<_> = paths.filter_map(io::Result::ok).collect();
    folders.retain(|it| has_a_record(it));
    folders.sort();
    folders
}

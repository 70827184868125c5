//! The channel's Kubernetes packages, for releases that are not pinned.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use semver::Version;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::download::Channel;
use super::entry::{Entry, State, damaged};
use super::kubernetes::OLDEST;
use super::package::{CLIENT, NODE, Package, SERVER};
use super::scratch::{LOCKS, Scratch};
use crate::error::{Doing, Error, Result};
use crate::progress::activity;
use crate::system;

const REPODATA: &str = "repodata.json.zst";
const ENTRY: &str = "kubernetes-index";
const SAVED: &str = "index.json";
/// Where version 0.1.0 saved it. It has no record, so it is only ever read.
const OLD: &str = "kubernetes-index.json";
/// How many releases to suggest on each side of one that does not exist.
const NEIGHBOURS: usize = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Index(Vec<Build>);

#[derive(Serialize, Deserialize)]
struct Build {
    name: String,
    release: String,
    number: u64,
    package: Package,
}

pub fn entry(root: &Path) -> Entry {
    Entry {
        root: root.to_owned(),
        name: ENTRY.to_owned(),
        recognise: |_| None,
    }
}

/// Asks the channel only if the saved index lacks the release.
pub async fn find(
    root: &Path,
    channel: &Channel,
    name: &str,
    release: &Version,
) -> Result<Package> {
    // Nothing vouches for the old file's sums, so it serves only for what was fetched by them.
    let old = Index::read(&root.join(OLD)).and_then(|it| it.get(name, release));
    let old = old.filter(|it| it.entry(root).path().exists() && !entry(root).path().exists());
    if let Some(package) = old {
        return Ok(package);
    }
    refresh(root, channel, |index| index.get(name, release).is_some()).await?;
    let index = Index::saved(root);
    (index.get(name, release)).ok_or_else(|| index.unknown(name, release))
}

pub async fn between(root: &Path, channel: &Channel, ends: [&Version; 2]) -> Result<Vec<Version>> {
    let lacking = |index: &Index| {
        ends.into_iter()
            .find(|it| !index.releases(SERVER).contains(it))
    };
    refresh(root, channel, |index| lacking(index).is_none()).await?;
    let index = Index::saved(root);
    match lacking(&index) {
        Some(end) => Err(index.unknown(SERVER, end)),
        None => Ok(index
            .releases(SERVER)
            .range(ends[0]..=ends[1])
            .cloned()
            .collect()),
    }
}

/// Unless the saved one is whole, and `is_enough`.
pub async fn refresh(root: &Path, channel: &Channel, is_enough: impl Fn(&Index) -> bool) -> Result {
    let make = |scratch: Scratch| async move {
        let (repodata, tree) = (scratch.file(REPODATA), scratch.tree());
        channel.download(REPODATA, &repodata).await?;
        let _activity = activity("reading the channel's index");
        system::blocking(move || {
            let json = File::open(&repodata).and_then(zstd::Decoder::new);
            let index = json.and_then(|json| Ok(Index::from_repodata(json)?));
            let index = index.doing(format!("read the channel's {REPODATA}"))?;
            let json = serde_json::to_vec(&index).doing("encode the index")?;
            let written = fs::create_dir(&tree).and_then(|()| fs::write(tree.join(SAVED), json));
            written.doing("save the index").map(|()| scratch)
        })
        .await
    };
    let is_enough = |state: &State| *state == State::Whole && is_enough(&Index::saved(root));
    let refreshed = entry(root).make_unless(is_enough, make).await;
    refreshed.map_err(|error| match old_damage(root) {
        Some(damage) => error.after(damage),
        None => error,
    })
}

/// Of the old file, while it is the only index. Its lock shows that it was ours.
pub fn old_damage(root: &Path) -> Option<String> {
    let (old, lock) = (root.join(OLD), root.join(LOCKS).join(OLD));
    let is_in_use = old.is_file() && lock.is_file() && !entry(root).path().exists();
    (is_in_use && Index::read(&old).is_none()).then(|| damaged(&old, "it is no index"))
}

/// Those of each saved index, with the newer after the older.
pub fn packages(root: &Path) -> impl Iterator<Item = Package> {
    let old = Index::read(&root.join(OLD)).unwrap_or_default();
    let builds = old.0.into_iter().chain(Index::saved(root).0);
    builds.map(|it| it.package)
}

impl Index {
    fn saved(root: &Path) -> Self {
        Self::read(&entry(root).path().join(SAVED)).unwrap_or_default()
    }

    fn read(file: &Path) -> Option<Self> {
        let index: Self = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let is_sound = |it: &Build| {
            let start = format!("{}-{}-", it.name, it.release);
            is_ours(&it.package.file) && it.package.file.starts_with(&start)
        };
        index.0.iter().all(is_sound).then_some(index)
    }

    fn from_repodata(json: impl Read) -> serde_json::Result<Self> {
        let repodata: Repodata = serde_json::from_reader(BufReader::new(json))?;
        let builds = repodata.packages.0.into_iter().chain(repodata.conda.0);
        Ok(Self(builds.collect()))
    }

    /// The last build, in the format that unpacks faster.
    fn get(&self, name: &str, release: &Version) -> Option<Package> {
        let release = release.to_string();
        let builds = (self.0.iter()).filter(|it| it.name == name && it.release == release);
        let best = builds.max_by_key(|it| (it.number, it.package.file.ends_with(".conda")));
        best.map(|build| build.package.clone())
    }

    /// Those that can run, and have the package `name` too.
    fn releases(&self, name: &str) -> BTreeSet<Version> {
        let packages_of = |it: &Version| [SERVER, NODE, name].map(|name| self.get(name, it));
        let mut releases = BTreeSet::from_iter(self.0.iter().flat_map(|it| it.release.parse()));
        releases.retain(|it| *it >= OLDEST && packages_of(it).iter().all(Option::is_some));
        releases
    }

    fn unknown(&self, name: &str, wanted: &Version) -> Error {
        let releases = self.releases(name);
        let first = releases.range(..wanted).count().saturating_sub(NEIGHBOURS);
        let nearest = releases.iter().skip(first).take(2 * NEIGHBOURS);
        let nearest: Vec<_> = nearest.map(Version::to_string).collect();
        let remedy = match nearest.join(", ").as_str() {
            "" => "check PLUGFEST_CHANNEL, or pass --kubernetes-dir".to_owned(),
            list => format!("take one of the nearest ({list}), or pass --kubernetes-dir"),
        };
        Error::unmet(format!("conda-forge has no Kubernetes {wanted}"), remedy)
    }
}

#[derive(Deserialize)]
struct Repodata {
    #[serde(default)]
    packages: KubernetesBuilds,
    #[serde(default, rename = "packages.conda")]
    conda: KubernetesBuilds,
}

#[derive(Deserialize)]
struct Record {
    name: String,
    version: String,
    #[serde(default)]
    build_number: u64,
    sha256: Option<String>,
}

/// Keeps our few records as they stream by: all of them are hundreds of megabytes.
#[derive(Default)]
struct KubernetesBuilds(Vec<Build>);

impl<'de> Deserialize<'de> for KubernetesBuilds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for KubernetesBuilds {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("packages by file name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(file) = map.next_key::<String>()? {
            if !is_ours(&file) {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let record: Record = map.next_value()?;
            self.0.extend(record.sha256.map(|sha256| Build {
                name: record.name,
                release: record.version,
                number: record.build_number,
                package: Package { file, sha256 },
            }));
        }
        Ok(self)
    }
}

/// The name becomes a path in the cache, so it must not lead out of it.
fn is_ours(file: &str) -> bool {
    [SERVER, NODE, CLIENT].iter().any(|it| file.starts_with(it)) && !file.contains('/')
}

//! The channel's Kubernetes packages, for releases that are not pinned.

use std::fmt;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use semver::Version;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::download::Channel;
use super::entry::Partial;
use super::kubernetes::OLDEST;
use super::package::{CLIENT, NODE, Package, SERVER};
use crate::error::{Doing, Error, Result};
use crate::system;

const REPODATA: &str = "repodata.json.zst";
const SAVED: &str = "kubernetes-index.json";
/// How many releases to suggest on each side of one that does not exist.
const NEIGHBOURS: usize = 3;

#[derive(Default, Serialize, Deserialize)]
struct Index(Vec<Build>);

#[derive(Serialize, Deserialize)]
struct Build {
    name: String,
    release: String,
    number: u64,
    package: Package,
}

/// Asks the channel only if the saved index lacks the release.
pub async fn find(
    root: &Path,
    channel: &Channel,
    name: &str,
    release: &Version,
) -> Result<Package> {
    if let Some(package) = Index::saved(root).get(name, release) {
        return Ok(package);
    }
    let partial = Partial::begin(root, SAVED).await?;
    if let Some(package) = Index::saved(root).get(name, release) {
        return Ok(package);
    }
    let (repodata, saved) = (partial.scratch(REPODATA), partial.scratch(SAVED));
    channel.download(REPODATA, &repodata).await?;
    let refresh = move || {
        let json = File::open(&repodata).and_then(zstd::Decoder::new);
        let index = json.and_then(|json| Ok(Index::from_repodata(json)?));
        let index = index.doing(format!("read the channel's {REPODATA}"))?;
        let json = serde_json::to_vec(&index).doing("encode the index")?;
        fs::write(&saved, json).doing(format!("write {}", saved.display()))?;
        partial.finish(&saved).map(|()| index)
    };
    let index = system::blocking(refresh).await?;
    (index.get(name, release)).ok_or_else(|| index.unknown(name, release))
}

impl Index {
    /// One that is missing or damaged is empty, and so gets refreshed.
    fn saved(root: &Path) -> Self {
        let json = fs::read(root.join(SAVED)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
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

    fn unknown(&self, name: &str, wanted: &Version) -> Error {
        let mut releases: Vec<_> = (self.0.iter())
            .filter_map(|build| Version::parse(&build.release).ok())
            .filter(|it| *it >= OLDEST)
            .filter(|it| {
                [SERVER, NODE, name]
                    .iter()
                    .all(|name| self.get(name, it).is_some())
            })
            .collect();
        releases.sort();
        releases.dedup();
        let first = (releases.partition_point(|it| it < wanted)).saturating_sub(NEIGHBOURS);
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
    packages: Sieve,
    #[serde(default, rename = "packages.conda")]
    conda: Sieve,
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
struct Sieve(Vec<Build>);

impl<'de> Deserialize<'de> for Sieve {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Sieve {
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

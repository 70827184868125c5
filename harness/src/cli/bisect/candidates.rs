//! The releases or builds that a bisection chooses among.

use std::path::PathBuf;

use semver::Version;

use crate::cache::{Cache, Kubernetes};
use crate::error::{Error, Result};
use crate::runner;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "What to bisect")]
#[group(id = "candidates")]
pub struct Options {
    /// The releases from OLD to NEW, or the one release for several builds of virt-controller
    #[arg(long = "kubernetes", value_name = "OLD..NEW", value_parser = parse_releases)]
    #[arg(conflicts_with = "kubernetes_dir")]
    releases: Option<Releases>,
    /// Builds of KubeVirt's controller, in their order, or the one build for several releases
    #[arg(long = "virt-controller", value_name = "FILE", num_args = 1..)]
    builds: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
enum Releases {
    One(Version),
    Between(Version, Version),
}

fn parse_releases(text: &str) -> Result<Releases, String> {
    let Some((old, new)) = text.split_once("..") else {
        return Kubernetes::parse_release(text).map(Releases::One);
    };
    match (
        Kubernetes::parse_release(old)?,
        Kubernetes::parse_release(new)?,
    ) {
        (old, new) if old < new => Ok(Releases::Between(old, new)),
        _ => Err("the first release must be the older one".to_owned()),
    }
}

pub struct Candidate {
    pub name: String,
    /// Its `out` is the start of the name of each run's folder.
    pub runner: runner::Options,
}

impl Options {
    pub async fn candidates(&self, base: &runner::Options) -> Result<Vec<Candidate>> {
        let candidate =
            |name, folder: String, release: Option<&Version>, build: Option<&PathBuf>| {
                let mut runner = base.clone();
                runner.out.push(folder);
                release.inspect(|it| runner.cluster.take_release((*it).clone()));
                build.inspect(|it| runner.subject.take_virt_controller((*it).clone()));
                runner.subject.choose()?;
                Ok(Candidate { name, runner })
            };
        let of_builds = |release| {
            let numbered = (1..).zip(&self.builds);
            let each = |(number, it): (usize, &PathBuf)| {
                candidate(
                    it.display().to_string(),
                    format!("build-{number}"),
                    release,
                    Some(it),
                )
            };
            numbered.map(each).collect()
        };
        match (&self.releases, self.builds.len()) {
            (Some(Releases::Between(old, new)), ..=1) => {
                let releases = Cache::open()?.releases(old, new).await?;
                let each = |it: &Version| {
                    candidate(
                        format!("Kubernetes {it}"),
                        it.to_string(),
                        Some(it),
                        self.builds.first(),
                    )
                };
                releases.iter().map(each).collect()
            }
            (Some(Releases::One(release)), 2..) => of_builds(Some(release)),
            (None, 2..) => of_builds(None),
            _ => Err(Error::Usage(
                "give either --kubernetes OLD..NEW, or two or more files after --virt-controller"
                    .to_owned(),
            )),
        }
    }
}

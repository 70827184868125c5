//! Our node image for kind, built from Debian's and conda-forge's packages with no registry.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use plugfest_fixtures::files::{NODE_FILES, POD_NETWORK};
use tokio_util::sync::CancellationToken;

use crate::cache::{Cache, Kubernetes};
use crate::cluster::docker::Docker;
use crate::cluster::image::header;
use crate::console::mention;
use crate::error::{Doing, Error, Result};
use crate::progress::activity;
use crate::system::{self, blocking, by_descriptor, find_program, random_hex};

const REPOSITORY: &str = "plugfest/node";
/// Its containerd speaks both versions of the CRI, so it serves every release.
const DEBIAN: &str = "bookworm";
const PACKAGES: &str = "systemd,containerd,runc,iptables,iproute2,procps,mount,e2fsprogs,netbase";
/// Each folder of the image, and the programs that go there.
const PROGRAMS: [(&str, &[&str]); 3] = [
    ("usr/bin", &["kubeadm", "kubelet", "kubectl"]),
    ("opt/cni/bin", &["ptp", "host-local", "loopback"]),
    (
        "kind/programs",
        &[
            "etcd",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kube-proxy",
        ],
    ),
];

pub fn name_for(release: &semver::Version) -> String {
    format!("{REPOSITORY}:{release}").replace('+', "_")
}

/// Says which image it is, and makes sure that the engine has it.
pub fn choose(
    docker: &Docker,
    named: Option<&str>,
    kubernetes: &Kubernetes,
    stop: &CancellationToken,
) -> Result<String> {
    let release = kubernetes.version()?;
    let ours = name_for(&release);
    let image = match (named, kubernetes) {
        (Some(named), _) => named.to_owned(),
        (None, Kubernetes::Release(_)) if !docker.has_image(&ours) => {
            format!("kindest/node:v{release}")
        }
        (None, _) => ours,
    };
    let is_ours = image.starts_with(&format!("{REPOSITORY}:"));
    if !docker.has_image(&image) {
        let remedy = "build a node image with `plugfest kind-image` and the same options, or name one with --kind-image";
        // Ours is never published, so whatever a registry had under that name would be a stranger's.
        if is_ours {
            return Err(Error::unmet(format!("there is no image {image}"), remedy));
        }
        mention(format_args!("pulling {image}"));
        docker.pull(&image, stop).map_err(|error| match error {
            Error::Interrupted => error,
            error => Error::unmet(format!("there is no image {image}, and {error}"), remedy),
        })?;
    }
    match is_ours {
        true => mention(format_args!(
            "node image: {image} (built by plugfest; it has no cluster DNS)"
        )),
        false => mention(format_args!("node image: {image}")),
    }
    Ok(image)
}

/// `mirror` is a Debian mirror. Returns the image's name.
pub async fn build(kubernetes: &Kubernetes, mirror: Option<String>) -> Result<String> {
    let _building = activity("building the node image");
    let (docker, cache, release) = (Docker::find()?, Cache::open()?, kubernetes.version()?);
    let problem = "building a node image needs mmdebstrap";
    let missing = Error::unmet(problem, "`apt-get install mmdebstrap`");
    let mmdebstrap = find_program("mmdebstrap").ok_or(missing)?;
    // They have no names, so that an interrupted build leaves neither behind.
    let scratch = || tempfile::tempfile_in(cache.root()).doing("make a file in the cache");
    let scratch = [scratch()?, scratch()?];
    let [base, ours] = scratch.each_ref().map(by_descriptor);
    let mut programs = Vec::new();
    for (folder, names) in PROGRAMS {
        for name in names {
            let source = cache.kubernetes_program(kubernetes, name).await?;
            programs.push((Path::new(folder).join(name), source));
        }
    }
    blocking(move || {
        mention(format_args!("assembling Debian {DEBIAN}"));
        let script = r#"umask 022 && exec "$0" "$@""#;
        let packages = format!("--include={PACKAGES}");
        let options = [
            "--variant=essential",
            "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            "--dpkgopt=force-unsafe-io",
            &packages,
            DEBIAN,
            "-",
        ];
        // The caller's umask would decide the modes in the image.
        let mut args = vec![Path::new("-c"), Path::new(script), &mmdebstrap];
        args.extend(options.into_iter().chain(mirror.as_deref()).map(Path::new));
        // It keeps the proxy variables, for its downloads.
        let mut bootstrap = duct::cmd("sh", args).dir("/").stdout_path(&base);
        if !std::env::temp_dir().is_dir() {
            bootstrap = bootstrap.env_remove("TMPDIR");
        }
        system::run("mmdebstrap", &bootstrap)?;
        pack(&ours, &programs, &release).doing("pack the node's files")?;
        mention(format_args!("adding Kubernetes {release}"));
        let name = name_for(&release);
        assemble(&docker, &base, &ours, &name)?;
        drop(scratch);
        Ok(name)
    })
    .await
}

fn pack(
    archive: &Path,
    programs: &[(PathBuf, PathBuf)],
    release: &semver::Version,
) -> io::Result<()> {
    let mut archive = tar::Builder::new(File::create(archive)?);
    let version = format!("v{release}\n");
    let made = [
        ("kind/version", &*version),
        ("kind/pods.conflist", POD_NETWORK),
    ];
    for (path, content) in NODE_FILES.iter().copied().chain(made) {
        let mut header = header(content.len() as u64);
        let is_a_script = content.starts_with("#!");
        header.set_mode(if is_a_script { 0o755 } else { 0o644 });
        archive.append_data(&mut header, path, content.as_bytes())?;
    }
    for (path, source) in programs {
        let source = File::open(source)?;
        archive.append_data(&mut header(source.metadata()?.len()), path, source)?;
    }
    archive.finish()
}

/// Not `docker build`: a builder of its own would not see the base, and would try to pull it.
fn assemble(docker: &Docker, base: &Path, ours: &Path, name: &str) -> Result {
    let container = format!("plugfest-build-{}", random_hex(4)?);
    let import = docker.command(["import", "-", &container]);
    system::run("docker import", &import.stdin_path(base))?;
    let script =
        "tar --extract --keep-directory-symlink --directory / && /usr/local/sbin/node-assemble";
    let run = ["run", "--interactive", "--network=none", "--name"];
    let command = [&container, &container, "sh", "-c", script];
    let run = docker.command(run.into_iter().chain(command));
    let settings = [
        "--change=ENV container=docker PATH=/usr/local/bin:/usr/sbin:/usr/bin",
        r#"--change=ENTRYPOINT ["/usr/local/bin/node-init"]"#,
        r#"--change=CMD ["systemd"]"#,
    ];
    let assembled = system::run("the image's assembly", &run.stdin_path(ours));
    let committed = assembled
        .and_then(|_| docker.run(&[&["commit"], &settings[..], &[&container, name]].concat()));
    let removed = docker.run(&["rm", "--force", &container]);
    let removed = removed.and(docker.run(&["rmi", &container]));
    committed.and(removed).map(drop)
}

//! The Docker engine, through its command line.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};

use crate::error::{Doing, Error, Result};
use crate::system::{self, find_program, write_private};

const SHIM: &str = "shim/docker";

#[derive(Clone)]
pub struct Docker {
    program: PathBuf,
    /// The folder of the script that stands in for `docker`, where the engine needs that.
    shim: Option<PathBuf>,
}

impl Docker {
    pub fn find() -> Result<Self> {
        Self::find_for("kind")
    }

    /// The engine must answer, and run as root.
    pub fn find_for(need: &str) -> Result<Self> {
        let program = find_program("docker").ok_or_else(|| {
            Error::unmet(
                format!("{need} needs Docker, and there is no docker on PATH"),
                if need == "kind" {
                    "install Docker, or use --cluster local"
                } else {
                    "install Docker"
                },
            )
        })?;
        let docker = Self {
            program,
            shim: None,
        };
        let security = docker.run(&[
            "info",
            "--format",
            "{{.ServerVersion}} {{.SecurityOptions}}",
        ]);
        match security {
            Ok(security) if security.contains("rootless") => Err(Error::unmet(
                "this Docker is rootless, so its containers cannot attach loop devices",
                "use an engine that runs as root, or --cluster local",
            )),
            Ok(security) if security.starts_with(|it: char| it.is_alphanumeric()) => Ok(docker),
            answer => {
                let said = match answer {
                    Err(Error::Program { log, .. }) => {
                        log.lines().last().unwrap_or_default().to_owned()
                    }
                    _ => "it gave no version".to_owned(),
                };
                Err(Error::unmet(
                    format!("no Docker engine answers: {said}"),
                    "start Docker, or let this user use it (the docker group)",
                ))
            }
        }
    }

    /// With the script that an earlier [`fit_privileges`](Self::fit_privileges) left, if any.
    pub fn with_shim_of(self, home: &Path) -> Self {
        let shim = home.join(SHIM);
        Self {
            shim: shim.parent().filter(|_| shim.exists()).map(Path::to_owned),
            ..self
        }
    }

    /// Asks for less than `--privileged`, but only if the engine cannot give that.
    pub fn fit_privileges(self, home: &Path, image: &str) -> Result<Self> {
        let trial = ["--privileged", "--entrypoint=true", image];
        match self.run_container(&trial) {
            Err(error) if error.to_string().contains("unable to apply caps") => {
                write_private(&home.join(SHIM), plugfest_fixtures::files::DOCKER_SHIM)?;
                std::fs::set_permissions(home.join(SHIM), PermissionsExt::from_mode(0o700))
                    .doing("make a script executable")?;
                let fitted = self.with_shim_of(home);
                fitted.run_container(&trial).map(|_| fitted)
            }
            tried => tried.map(|_| self),
        }
    }

    /// Makes a command, such as kind, use this engine as we do.
    pub fn around(&self, command: duct::Expression) -> duct::Expression {
        let folders = self
            .shim
            .clone()
            .into_iter()
            .chain(self.program.parent().map(Path::to_owned));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(folders.chain(std::env::split_paths(&path)))
            .unwrap_or(path.clone());
        // An engine that lacks a capability runs in the same sandbox as we do.
        let missing = CapabilitySet::all()
            .iter_names()
            .filter(|(_, it)| capability_is_in_bounding_set(*it) == Ok(false));
        let drops: Vec<_> = missing
            .map(|(name, _)| format!("--cap-drop={name}"))
            .collect();
        // In a group of its own, so that Ctrl-C cannot leave its work half done.
        let command = command.before_spawn(system::in_its_own_group);
        command
            .env("PATH", path)
            .env("PLUGFEST_DOCKER", &self.program)
            .env("PLUGFEST_DROP", drops.join(" "))
    }

    pub fn command(&self, args: impl IntoIterator<Item = impl Into<OsString>>) -> duct::Expression {
        let program = self
            .shim
            .as_ref()
            .map_or(self.program.clone(), |shim| shim.join("docker"));
        self.around(duct::cmd(program, args))
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        system::run(&format!("docker {}", args[0]), &self.command(args))
            .map(|printed| printed.trim().to_owned())
    }

    /// Runs a container to its end, with no network, from an image that the engine already has.
    pub fn run_container(&self, args: &[&str]) -> Result<String> {
        self.run(&[&["run", "--rm", "--pull=never", "--network=none"], args].concat())
    }

    pub fn must_have(&self, image: &str) -> Result {
        self.has_image(image).then_some(()).ok_or_else(|| {
            Error::unmet(
                format!("Docker has no image {image}"),
                "build it, or pull it, first",
            )
        })
    }

    pub fn save(&self, image: &str) -> Result<tempfile::TempPath> {
        self.must_have(image)?;
        let archive = tempfile::NamedTempFile::new()
            .doing("make a file")?
            .into_temp_path();
        let output = format!("--output={}", archive.display());
        self.run(&["save", &output, "--", image]).map(|_| archive)
    }

    pub fn has_image(&self, image: &str) -> bool {
        self.run(&["image", "inspect", "--format={{.Id}}", "--", image])
            .is_ok()
    }
}

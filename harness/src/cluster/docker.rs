//! The Docker engine, through its command line.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::environment;
use super::folder::ClusterFolder;
use crate::cache::Cache;
use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;
use crate::progress::activity;
use crate::system::{self, by_descriptor, find_program};

const SHIM_FOLDER: &str = "shim";
const SHIM: &str = "shim/docker";
/// What leads Docker's command to its engine.
pub(super) const VARIABLES: [&str; 10] = [
    "PATH",
    "HOME",
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_CERT_PATH",
    "DOCKER_TLS",
    "DOCKER_TLS_VERIFY",
    "DOCKER_API_VERSION",
];
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub struct Docker {
    program: OsString,
    /// All that the command gets.
    variables: Vec<(OsString, OsString)>,
    /// The folder of the script that stands in for `docker`, where the engine needs that.
    #[serde(skip)]
    shim: Option<PathBuf>,
}

/// A file with no name, so that not even a killed run leaves it behind.
pub struct Archive {
    path: PathBuf,
    _file: File,
}

impl std::ops::Deref for Archive {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Docker {
    pub fn find() -> Result<Self> {
        Self::find_for("kind")
    }

    /// The engine must answer, and run as root.
    pub fn find_for(need: &str) -> Result<Self> {
        let remedy = match need {
            "kind" => "install Docker, or use --cluster local",
            _ => "install Docker",
        };
        let problem = format!("{need} needs Docker, and there is no docker on PATH");
        let program = find_program("docker").ok_or(Error::unmet(problem, remedy))?;
        let _asking = activity("waiting for Docker to answer");
        let docker = Self {
            program: std::path::absolute(program).doing("find docker")?.into(),
            variables: environment::variables(&VARIABLES).into_iter().collect(),
            shim: None,
        };
        let format = "{{.ServerVersion}} {{.SecurityOptions}}";
        match docker.run(&["info", "--format", format]) {
            Ok(security) if security.contains("rootless") => Err(Error::unmet(
                "this Docker is rootless, so its containers cannot attach loop devices",
                "use an engine that runs as root, or --cluster local",
            )),
            Ok(security) if security.starts_with(|it: char| it.is_alphanumeric()) => Ok(docker),
            answer => {
                let said = match &answer {
                    Err(Error::Program { log, .. }) => log.lines().last().unwrap_or_default(),
                    _ => "it gave no version",
                };
                Err(Error::unmet(
                    format!("no Docker engine answers: {said}"),
                    "start Docker, or let this user use it (the docker group)",
                ))
            }
        }
    }

    /// With the script that an earlier [`fit_privileges`](Self::fit_privileges) left, if any.
    pub fn with_shim_of(self, folder: &ClusterFolder) -> Self {
        Self {
            shim: folder.has(SHIM).then(|| folder.path.join(SHIM_FOLDER)),
            ..self
        }
    }

    /// Asks for less than `--privileged`, but only if the engine cannot give that.
    pub fn fit_privileges(self, folder: &ClusterFolder, image: &str) -> Result<Self> {
        let trial = ["--privileged", "--entrypoint=true", image];
        match self.run_container(&trial) {
            Err(error) if error.to_string().contains("unable to apply caps") => {
                folder.make_folder(SHIM_FOLDER)?;
                folder.write_program(SHIM, plugfest_fixtures::files::DOCKER_SHIM.as_bytes())?;
                let fitted = self.with_shim_of(folder);
                fitted.run_container(&trial).map(|_| fitted)
            }
            tried => tried.map(|_| self),
        }
    }

    /// Makes kind use this engine as we do.
    pub fn around_kind(&self, kind: duct::Expression) -> duct::Expression {
        // kind passes this on to the nodes, where it overrides the proxies of Docker's own configuration.
        let kind = (kind.env("NO_PROXY", "*")).env("KIND_EXPERIMENTAL_PROVIDER", "docker");
        // The folder's own path may have a colon.
        let folder = (self.shim.as_deref()).or(Path::new(&self.program).parent());
        let mut path = OsString::from("/proc/self/cwd:");
        path.push(std::env::var_os("PATH").unwrap_or(system::ADMIN_PATH.into()));
        self.around(kind.env("PATH", path).dir(folder.unwrap_or("/".as_ref())))
    }

    fn around(&self, command: duct::Expression) -> duct::Expression {
        // An engine that lacks a capability runs in the same sandbox as we do.
        let all = CapabilitySet::all();
        let missing =
            (all.iter_names()).filter(|it| capability_is_in_bounding_set(it.1) == Ok(false));
        let drops = Vec::from_iter(missing.map(|(name, _)| format!("--cap-drop={name}")));
        // In a group of its own, so that Ctrl-C cannot leave its work half done.
        let command = command.before_spawn(system::in_its_own_group);
        command
            .env("PLUGFEST_DOCKER", &self.program)
            .env("PLUGFEST_DROP", drops.join(" "))
            .full_env(self.variables.clone())
    }

    /// Unlike duct's, this has pipes that a runtime can wait on. It has no privileges to ask for.
    pub fn async_command(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(&self.program);
        command.env_clear().envs(self.variables.clone());
        command.process_group(0);
        command
    }

    pub fn command(&self, args: impl IntoIterator<Item = impl Into<OsString>>) -> duct::Expression {
        let shim = self.shim.as_ref().map(|it| it.join("docker"));
        self.around(duct::cmd(shim.unwrap_or(self.program.clone().into()), args))
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        system::run(&format!("docker {}", args[0]), &self.command(args))
            .map(|printed| printed.trim().to_owned())
    }

    /// Runs a container to its end, with no network, from an image that the engine already has.
    pub fn container(&self, args: &[&str]) -> duct::Expression {
        self.command([&["run", "--rm", "--pull=never", "--network=none"], args].concat())
    }

    pub fn run_container(&self, args: &[&str]) -> Result<String> {
        system::run("docker run", &self.container(args)).map(|it| it.trim().to_owned())
    }

    /// Runs a command in a container, with `input` as its standard input.
    pub fn feed(&self, container: &str, command: &[&str], input: File) -> Result {
        let exec = self.command([&["exec", "--interactive", container], command].concat());
        system::run("docker exec", &exec.stdin_file(input)).map(drop)
    }

    pub fn must_have(&self, image: &str) -> Result {
        let problem = format!("Docker has no image {image}");
        let missing = Error::unmet(problem, "build it, or pull it, first");
        self.has_image(image).then_some(()).ok_or(missing)
    }

    pub fn save(&self, image: &str) -> Result<Archive> {
        self.must_have(image)?;
        let file = tempfile::tempfile_in(Cache::open()?.root()).doing("make a file")?;
        let output = file.try_clone().doing("make a file")?;
        let save = self.command(["save", "--", image]).stdout_file(output);
        system::run("docker save", &save).map(|_| Archive {
            path: by_descriptor(&file),
            _file: file,
        })
    }

    /// With all of the caller's variables, which a credential helper may need. It starts no container.
    pub fn pull(&self, image: &str, stop: &CancellationToken) -> Result {
        let _pulling = activity(format!("pulling {image}"));
        let pull = duct::cmd!(&self.program, "pull", "--quiet", "--", image).stdin_null();
        let pull = pull.stderr_to_stdout().stdout_capture().unchecked();
        let pull = pull.start().doing("run docker pull")?;
        while !stop.is_cancelled() {
            match pull.try_wait().doing("run docker pull")? {
                None => std::thread::sleep(BETWEEN_LOOKS),
                Some(output) if output.status.success() => return Ok(()),
                Some(output) => {
                    let log = last_lines(&String::from_utf8_lossy(&output.stdout));
                    let what = format!("failed ({})", output.status);
                    return Err(Error::program("docker pull", what, log));
                }
            }
        }
        pull.kill().doing("stop docker pull")?;
        Err(Error::Interrupted)
    }

    /// With their volumes. `label` is `KEY=VALUE`.
    pub fn remove_containers(&self, label: &str) -> Result {
        let ids = self.run(&["ps", "--all", "--quiet", &format!("--filter=label={label}")])?;
        let ids: Vec<_> = ids.lines().collect();
        match ids.is_empty() {
            true => Ok(()),
            false => (self.run(&[&["rm", "--force", "--volumes"], &ids[..]].concat())).map(drop),
        }
    }

    pub fn has_image(&self, image: &str) -> bool {
        self.run(&["image", "inspect", "--format={{.Id}}", "--", image])
            .is_ok()
    }
}

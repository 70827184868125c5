//! Runs the real executable, in a folder of the test's own.
#![expect(clippy::unwrap_used, reason = "a test may panic")]
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const PLUGFEST: &str = env!("CARGO_BIN_EXE_plugfest");

pub struct Folder(tempfile::TempDir);

pub struct Ended {
    pub status: i32,
    pub printed: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    /// None of the user's choices of cluster reaches it.
    pub fn around(&self, command: duct::Expression) -> duct::Expression {
        let is_kept = |name: &str| {
            !name.starts_with("PLUGFEST_") || ["PLUGFEST_CACHE", "PLUGFEST_CHANNEL"].contains(&name)
        };
        let variables = std::env::vars_os().filter(|(name, _)| is_kept(&name.to_string_lossy()));
        command
            .full_env(variables)
            .dir(self.path())
            .stderr_to_stdout()
            .stdout_capture()
            .unchecked()
    }

    pub fn plugfest(&self, args: &str) -> Ended {
        self.run(command(args))
    }

    pub fn run(&self, command: duct::Expression) -> Ended {
        self.around(command).run().unwrap().into()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path().join(name).exists()
    }

    /// A file that is not there yet is empty.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap_or_default()
    }
}

pub fn command(args: &str) -> duct::Expression {
    duct::cmd(PLUGFEST, args.split(' '))
}

impl From<std::process::Output> for Ended {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code().unwrap_or(-1),
            printed: String::from_utf8_lossy(&output.stdout).into_owned(),
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn is(&self, status: i32, says: &str) -> &Self {
        let (ended, printed) = (self.status, &self.printed);
        let is_so = ended == status && printed.contains(says);
        assert!(is_so, "exit {ended}:\n{printed}");
        self
    }

    #[track_caller]
    pub fn is_one_error(&self, status: i32, says: &str) {
        self.is(status, says);
        let errors = self.printed.lines().filter(|it| it.starts_with("error:"));
        assert_eq!(errors.count(), 1, "{}", self.printed);
    }
}

#[track_caller]
pub fn eventually(is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(240);
    while !is_so() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(100));
    }
}

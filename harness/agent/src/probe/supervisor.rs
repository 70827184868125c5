//! The processes that a probe runs. One that is killed stays down until it is started again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind::InvalidInput, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::{Doing, Error, Result};
use crate::excerpt;
use crate::protocol::{ProbeEvent, Program};
use crate::reporter::Reporter;
use crate::system::{ADMIN_PATH, in_its_own_group, lock};

/// In our image, this is how the executable finds its libraries.
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const LONGEST_LOG: u64 = 1 << 20;

#[derive(Clone)]
pub struct Supervisor {
    logs: PathBuf,
    reporter: Reporter,
    processes: Arc<Mutex<BTreeMap<String, Process>>>,
}

struct Process {
    program: Program,
    state: State,
}

enum State {
    Running(Arc<duct::Handle>),
    Killed,
    Died(Box<ProbeEvent>),
}

impl Supervisor {
    pub fn new(logs: PathBuf, reporter: Reporter) -> io::Result<Self> {
        fs::create_dir_all(&logs)?;
        Ok(Self {
            logs,
            reporter,
            processes: Arc::default(),
        })
    }

    pub fn spawn(&self, program: Program) -> Result {
        let name = program.name.clone();
        self.forget(&name);
        let state = State::Killed;
        lock(&self.processes).insert(name.clone(), Process { program, state });
        self.start(&name)
    }

    pub fn start(&self, name: &str) -> Result {
        let mut processes = lock(&self.processes);
        let process = processes.get_mut(name).ok_or_else(|| unknown(name))?;
        if !matches!(process.state, State::Running(_)) {
            let started = self.launch(&process.program);
            // Its arguments may hold a secret.
            let executable = process.program.argv.first().map_or(name, String::as_str);
            let handle = Arc::new(started.doing(format!("start {executable}"))?);
            process.state = State::Running(handle.clone());
            let (supervisor, name) = (self.clone(), name.to_owned());
            std::thread::spawn(move || supervisor.report_exit(name, &handle));
        }
        Ok(())
    }

    fn launch(&self, program: &Program) -> io::Result<duct::Handle> {
        // Nothing in it is blanked yet.
        let (mut options, path) = (File::options(), self.log_file(&program.name));
        let log = options.create(true).append(true).mode(0o600).open(path)?;
        let (executable, args) = program.argv.split_first().ok_or(InvalidInput)?;
        let mut env = program.env.clone();
        env.entry("PATH".into()).or_insert(ADMIN_PATH.into());
        if let (Ok(path), false) = (std::env::var(LIBRARY_PATH), program.lasting) {
            env.entry(LIBRARY_PATH.to_owned()).or_insert(path);
        }
        let command = duct::cmd(executable, args).full_env(env).dir("/");
        let command = command.stdin_null().stderr_to_stdout().stdout_file(log);
        command.unchecked().before_spawn(in_its_own_group).start()
    }

    fn report_exit(&self, name: String, handle: &Arc<duct::Handle>) {
        let ended = handle.wait();
        let status = ended.map_or_else(|error| error.to_string(), |it| it.status.to_string());
        if let Some(process) = lock(&self.processes).get_mut(&name)
            && matches!(&process.state, State::Running(running) if Arc::ptr_eq(running, handle))
        {
            let log = self.log(&name);
            let event = ProbeEvent::Exited { name, status, log };
            self.reporter.tell(event.clone());
            process.state = State::Died(event.into());
        }
    }

    pub fn kill(&self, name: &str) -> Result {
        let mut processes = lock(&self.processes);
        let process = processes.get_mut(name).ok_or_else(|| unknown(name))?;
        let state = std::mem::replace(&mut process.state, State::Killed);
        drop(processes);
        if let State::Running(handle) = state {
            // Once it is reaped, its number may be someone else's.
            let is_alive = matches!(handle.try_wait(), Ok(None));
            let alive = handle.pids().into_iter().filter(|_| is_alive);
            for group in alive.filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            handle.wait().doing(format!("wait for {name}"))?;
        }
        Ok(())
    }

    pub fn forget(&self, name: &str) {
        if self.kill(name).is_ok() {
            lock(&self.processes).remove(name);
            let _ = fs::remove_file(self.log_file(name));
        }
    }

    pub fn forget_all_but_the_lasting(&self) {
        let passing = |(name, it): (&String, &Process)| (!it.program.lasting).then(|| name.clone());
        let names: Vec<_> = lock(&self.processes).iter().filter_map(passing).collect();
        names.iter().for_each(|name| self.forget(name));
    }

    /// The events of those that ended by themselves, for a session that was not there to hear it.
    pub fn deaths(&self) -> Vec<ProbeEvent> {
        let death = |process: &Process| match &process.state {
            State::Died(event) => Some((**event).clone()),
            _ => None,
        };
        lock(&self.processes).values().filter_map(death).collect()
    }

    pub fn log(&self, name: &str) -> String {
        let read = |mut file: File| {
            let skipped = file.metadata()?.len().saturating_sub(LONGEST_LOG);
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(skipped))?;
            file.read_to_end(&mut bytes)?;
            Ok(excerpt::after(skipped, &bytes))
        };
        (File::open(self.log_file(name)).and_then(read))
            .unwrap_or_else(|error| excerpt::left_out(format_args!("this log: {error}")) + "\n")
    }

    fn log_file(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }
}

fn unknown(name: &str) -> Error {
    Error::failed(format!("find process {name}"), "the probe does not run it")
}

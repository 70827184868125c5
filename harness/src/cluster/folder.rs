//! The folder that each cluster of ours has in the cache. Each file is put on a list before it is
//! made, and is for its owner alone. Only what is on the list is ever replaced or removed.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::record::{Provider, Record};
use crate::console::mention;
use crate::error::{Doing, Error, Result};
use crate::system::{give_to_owner_of_directory, is_root};

pub(super) const RECORD: &str = "cluster.json";
pub(super) const KUBECONFIG: &str = "kubeconfig";
/// Locked by the command that has the turn. A keeper takes a shared lock, once there is none.
pub(super) const IN_USE: &str = "in-use.lock";
/// What 0.1.0 wrote, since it kept no list. `*` stands for a number, which may be hexadecimal.
const UNLISTED: &str =
    "cluster.json in-use.lock kept kubeconfig tokens.csv tokens.json has-containers";
const UNLISTED_OF_KIND: &str = "tools.json shim shim/docker";
const UNLISTED_OF_LOCAL: &str = "programs.json cgroups.json keeper.lock keeper.sock keeper.log \
    volumes image.tar builds builds/* builds/*/plugfest node-*.sock tunnel-*.sock \
    ca.crt server.crt server.key kubelet-client.crt kubelet-client.key aggregator.crt aggregator.key \
    kubelet.crt kubelet.key accounts.key accounts.pub \
    kubelet-*.kubeconfig controller-manager-1.kubeconfig scheduler-1.kubeconfig \
    logs logs/node-* logs/node-*/etcd.log logs/node-*/containerd.log logs/node-*/kubelet.log \
    logs/node-1/kube-apiserver.log logs/node-1/kube-controller-manager.log logs/node-1/kube-scheduler.log";

/// Paths within the folder.
struct List {
    listed: BTreeSet<PathBuf>,
    unlisted: Vec<&'static str>,
}

impl List {
    fn has(&self, file: &Path) -> bool {
        let matches = |pattern: &&str| match (pattern.split_once('*'), file.to_str()) {
            (Some((start, end)), Some(file)) => (file.strip_prefix(start))
                .and_then(|it| it.strip_suffix(end))
                .is_some_and(|it| u64::from_str_radix(it, 16).is_ok()),
            _ => file == Path::new(pattern),
        };
        self.listed.contains(file) || self.unlisted.iter().any(matches)
    }
}

#[derive(Clone)]
pub struct ClusterFolder {
    pub name: String,
    pub path: PathBuf,
    pub record: Record,
}

impl ClusterFolder {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = path.join(RECORD);
        let bytes = fs::read(&file).doing(format!("read {}", file.display()))?;
        let record = Record::parse(&bytes)
            .map_err(|why| Error::Usage(format!("{} {why}", file.display())))?;
        Ok(Self::at(path, record))
    }

    pub(super) fn at(path: PathBuf, record: Record) -> Self {
        let name = path.file_name().unwrap_or_default();
        Self {
            name: name.to_string_lossy().into_owned(),
            path,
            record,
        }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }

    pub(super) fn is_locked(&self, file: &str) -> bool {
        File::open(self.path.join(file)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    pub(super) fn still_exists(&self) -> bool {
        Self::open(self.path.clone()).is_ok_and(|it| it.record.id == self.record.id)
    }

    /// The cluster then belongs to the original, which is still there.
    pub(super) fn is_a_copy(&self) -> bool {
        let identity = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino())).ok();
        let original = Self::at(self.record.folder.clone().into(), self.record.clone());
        original.path.is_absolute()
            && original.still_exists()
            && identity(&original.path) != identity(&self.path)
    }

    /// `is_running` is what its provider says.
    pub(super) fn must_be_running(&self, is_running: bool) -> Result {
        let name = &self.name;
        match is_running && self.still_exists() {
            true => Ok(()),
            false => Err(Error::unmet(
                format!("cluster {name} is no longer running"),
                format!("`plugfest cluster down {name}`, and start it again"),
            )),
        }
    }

    /// For a file that is not always there, so that none of the user's can have its name.
    pub(super) fn marked(&self, name: &str) -> String {
        format!("{}.{name}", self.record.mark())
    }

    fn list_file(&self) -> String {
        self.marked("files")
    }

    fn list(&self) -> Result<List> {
        let path = self.path.join(self.list_file());
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text.doing(format!("read {}", path.display()))?,
        };
        let unlisted = match self.record.provider {
            _ if self.record.keeps_lists => [RECORD, ""],
            Provider::Local => [UNLISTED, UNLISTED_OF_LOCAL],
            Provider::Kind => [UNLISTED, UNLISTED_OF_KIND],
        };
        let itself = PathBuf::from(self.list_file());
        Ok(List {
            listed: text.lines().map(PathBuf::from).chain([itself]).collect(),
            unlisted: (unlisted.iter().flat_map(|it| it.split_whitespace())).collect(),
        })
    }

    /// Puts a file on the list, and returns its path. The caller makes it.
    pub(super) fn claim(&self, file: &str) -> Result<PathBuf> {
        let path = self.path.join(file);
        // Looked at first, since another of our processes may be making it just now.
        let exists = path.symlink_metadata().is_ok();
        if self.list()?.has(Path::new(file)) {
            return Ok(path);
        }
        if exists {
            let problem = format!("{} is in the way, and is not plugfest's", path.display());
            return Err(Error::unmet(problem, "move it"));
        }
        let list = self.path.join(self.list_file());
        let listed = open_private(&list, File::options().create(true).append(true))
            .and_then(|mut list| list.write_all(format!("{file}\n").as_bytes()));
        listed.doing(format!("write {}", list.display()))?;
        Ok(path)
    }

    pub(super) fn make_folder(&self, folder: &str) -> Result<PathBuf> {
        let path = self.claim(folder)?;
        match make_private_folder(&path) {
            Err(_) if path.symlink_metadata().is_ok_and(|it| it.is_dir()) => Ok(()),
            made => made.and_then(|()| give_to_the_user(&path)),
        }
        .doing(format!("make {}", path.display()))?;
        Ok(path)
    }

    /// The file appears whole, in place of whatever file or link had its name.
    pub(super) fn write_with(
        &self,
        file: &str,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let draft = self.claim(&format!("{file}.{}", self.record.id))?;
        let path = self.claim(file)?;
        let _ = fs::remove_file(&draft);
        open_private(&draft, File::options().write(true).create_new(true))
            .and_then(|mut draft| write(&mut draft))
            .and_then(|()| fs::rename(draft, &path))
            .doing(format!("write {}", path.display()))?;
        Ok(path)
    }

    pub(super) fn write(&self, file: &str, content: &str) -> Result<PathBuf> {
        self.write_with(file, |it| it.write_all(content.as_bytes()))
    }

    pub(super) fn write_program(&self, file: &str, mut content: impl io::Read) -> Result<PathBuf> {
        self.write_with(file, |it| {
            io::copy(&mut content, it)?;
            it.set_permissions(PermissionsExt::from_mode(0o700))
        })
    }

    pub(super) fn write_json(&self, file: &str, value: &impl Serialize) -> Result<PathBuf> {
        self.write_with(file, |it| it.write_all(&serde_json::to_vec(value)?))
    }

    pub(super) fn read_json<T: serde::de::DeserializeOwned>(&self, file: &str) -> Result<T> {
        let path = self.path.join(file);
        let doing = format!("read {}", path.display());
        serde_json::from_slice(&fs::read(&path).doing(&doing)?).doing(doing)
    }

    /// Whether we have written this file, and it is still there.
    pub(super) fn has(&self, file: &str) -> bool {
        self.path.join(file).exists() && self.list().is_ok_and(|it| it.has(Path::new(file)))
    }

    /// For a lock or a log.
    pub(super) fn open_to_append(&self, file: &str) -> Result<File> {
        let path = self.claim(file)?;
        open_private(&path, File::options().create(true).append(true))
            .doing(format!("open {}", path.display()))
    }

    /// Ours, with each folder after its content, and the others.
    fn survey(&self, passed_over: &[io::ErrorKind]) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let (list, mut folders) = (self.list()?, vec![PathBuf::new()]);
        let (mut ours, mut others) = (Vec::new(), Vec::new());
        while let Some(folder) = folders.pop() {
            let path = self.path.join(&folder);
            let entries = match fs::read_dir(&path) {
                Err(error) if passed_over.contains(&error.kind()) => continue,
                entries => entries.doing(format!("list {}", path.display()))?,
            };
            for entry in entries.flatten() {
                let file = folder.join(entry.file_name());
                if !list.has(&file) {
                    others.push(file);
                    continue;
                }
                let is_folder = entry.file_type().is_ok_and(|it| it.is_dir());
                folders.extend(is_folder.then(|| file.clone()));
                ours.push(file);
            }
        }
        ours.reverse();
        others.sort();
        Ok((ours, others))
    }

    /// And the folder, unless it has other files.
    pub(super) fn remove_files(&self) -> Result {
        // The folder may have become another cluster's.
        if has_a_record(&self.path) && Self::open(self.path.clone())?.record.id != self.record.id {
            return Ok(());
        }
        let (mut ours, _) = self.survey(&[io::ErrorKind::NotFound])?;
        // These go last, so that another try knows what is ours. The lock outlasts the record, or
        // another run would take the cluster for abandoned, and make the lock again.
        let last = [RECORD.to_owned(), IN_USE.to_owned(), self.list_file()];
        ours.sort_by_key(|it| last.iter().position(|name| it == Path::new(name)));
        let paths = ours.iter().map(|it| self.path.join(it));
        for path in paths.chain([self.path.clone()]) {
            let removed = match path.symlink_metadata() {
                Ok(it) if it.is_dir() => fs::remove_dir(&path),
                _ => fs::remove_file(&path),
            };
            match removed.as_ref().map_err(io::Error::kind) {
                Err(io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty) => {}
                _ => removed.doing(format!("remove {}", path.display()))?,
            }
        }
        Ok(())
    }

    /// Runs `removal`, and says which files stay.
    pub(super) async fn sparing_others(&self, removal: impl Future<Output = Result>) -> Result {
        // Under `--sudo`, a keeper of 0.1.0 may have made folders that only root can list.
        let (_, others) =
            self.survey(&[io::ErrorKind::NotFound, io::ErrorKind::PermissionDenied])?;
        // A keeper of 0.1.0 removes the whole folder.
        let aside = self.path.with_file_name(self.marked("not-ours"));
        let is_exposed = !self.record.keeps_lists && self.record.provider == Provider::Local;
        let exposed = if is_exposed { &others[..] } else { &[] };
        let removed = match move_files(exposed, &self.path, &aside) {
            Ok(()) => removal.await,
            failed => failed,
        };
        move_files(exposed, &aside, &self.path)?;
        for file in exposed {
            (file.ancestors().skip(1)).for_each(|it| drop(fs::remove_dir(aside.join(it))));
        }
        if removed.is_ok() && !others.is_empty() {
            let names: Vec<_> = others.iter().map(|it| it.to_string_lossy()).collect();
            mention(format_args!(
                "{} stays, since plugfest did not write these: {}",
                self.path.display(),
                names.join(", ")
            ));
        }
        removed
    }
}

/// Another user's cluster, whose folder cannot be entered, does not count.
pub(super) fn has_a_record(folder: &Path) -> bool {
    folder.join(RECORD).symlink_metadata().is_ok()
}

fn move_files(files: &[PathBuf], from: &Path, to: &Path) -> Result {
    for file in files {
        let (from, to) = (from.join(file), to.join(file));
        if from.symlink_metadata().is_ok() {
            let folder = to.parent().unwrap_or(&to);
            (DirBuilder::new().mode(0o700).recursive(true).create(folder))
                .and_then(|()| fs::rename(&from, &to))
                .doing(format!("move {} to {}", from.display(), to.display()))?;
        }
    }
    Ok(())
}

/// It fails if anything has that name.
pub(super) fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)?;
    fs::set_permissions(path, PermissionsExt::from_mode(0o700))
}

fn open_private(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    let file = (options.mode(0o600).custom_flags(libc::O_NOFOLLOW)).open(path)?;
    file.set_permissions(PermissionsExt::from_mode(0o600))?;
    give_to_the_user(path).map(|()| file)
}

fn give_to_the_user(path: &Path) -> io::Result<()> {
    match is_root() {
        true => give_to_owner_of_directory(path),
        false => Ok(()),
    }
}

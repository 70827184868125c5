//! The mounter's durable record: one file a VM, written before a mount and after an unmount.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::gone::unless_gone;
use plugfest_contract::Device;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    version: u32,
    pub launcher_uid: String,
    /// By this VM's own name for each volume: another VM may have the same claim under another.
    pub volumes: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub claim: String,
    /// Of a block volume, so that its rule can be removed when its node is already gone.
    pub device: Option<Device>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Record {
    pub fn new(launcher_uid: &str) -> Self {
        Self {
            version: VERSION,
            launcher_uid: launcher_uid.to_owned(),
            volumes: BTreeMap::new(),
        }
    }
}

pub(super) struct Records(PathBuf);

impl Records {
    pub fn open(directory: &Path) -> io::Result<Self> {
        (DirBuilder::new().recursive(true).mode(0o700)).create(directory)?;
        Ok(Self(directory.to_owned()))
    }

    /// The UIDs of the VMs that have a record.
    pub fn list(&self) -> io::Result<Vec<String>> {
        let mut uids = Vec::new();
        for file in fs::read_dir(&self.0)? {
            let name = file?.file_name();
            let uid = name.to_str().and_then(|name| name.strip_suffix(".json"));
            uids.extend(uid.map(str::to_owned));
        }
        Ok(uids)
    }

    /// One that is cut short is dropped like a lost one, and rebuilt from the launcher's directory.
    pub fn load(&self, vm_uid: &str) -> io::Result<Option<Record>> {
        let path = self.path(vm_uid);
        let Some(bytes) = unless_gone(fs::read(&path))? else {
            return Ok(None);
        };
        let unreadable = |why: String| io::Error::other(format!("{}: {why}", path.display()));
        // The version is read first, since another one may have other fields.
        if let Ok(Versioned { version }) = serde_json::from_slice(&bytes)
            && version != VERSION
        {
            let why = format!("format version {version} needs a newer mounter");
            return Err(unreadable(why));
        }
        match serde_json::from_slice::<Record>(&bytes) {
            Ok(record) => Ok(Some(record)),
            Err(error) if error.is_eof() => {
                tracing::warn!(%error, "dropping {}", path.display());
                fs::remove_file(&path).map(|()| None)
            }
            Err(error) => Err(unreadable(format!(
                "{error}; delete it to have it rebuilt from the launcher's directory"
            ))),
        }
    }

    /// Replaces the record whole or not at all. An empty one is deleted.
    pub fn store(&self, vm_uid: &str, record: &Record) -> io::Result<()> {
        let path = self.path(vm_uid);
        if record.volumes.is_empty() {
            unless_gone(fs::remove_file(path))?;
        } else {
            let draft = self.0.join("draft");
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(record)?)?;
            file.sync_all()?;
            fs::rename(draft, path)?;
        }
        File::open(&self.0)?.sync_all()
    }

    fn path(&self, vm_uid: &str) -> PathBuf {
        self.0.join(format!("{vm_uid}.json"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> io::Result<Option<Record>> {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("uid.json"), text).unwrap();
        Records::open(directory.path()).unwrap().load("uid")
    }

    #[test]
    fn a_record_of_the_first_release_opens_whole() {
        let text = include_str!("record-0.1.0.json");
        let record = load(text).unwrap().unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), text);
    }

    #[test]
    fn a_record_that_is_cut_short_counts_as_lost() {
        assert_eq!(load(r#"{"version":1,"launcherU"#).unwrap(), None);
    }

    #[test]
    fn a_newer_record_is_not_guessed_at() {
        for fields in [r#""launcherUid":"l","volumes":{}"#, r#""disks":[]"#] {
            let error = load(&format!(r#"{{"version":2,{fields}}}"#)).unwrap_err();
            let says = "uid.json: format version 2 needs a newer mounter";
            assert!(error.to_string().ends_with(says), "{error}");
        }
    }
}

//! Reads every byte of the cache's entries, for `doctor` and `fetch`.

use std::collections::BTreeMap;

use super::entry::{State, damaged};
use super::package::{self, Package};
use super::{Cache, index, runtime};
use crate::error::{Error, Result};

impl Cache {
    /// Each entry that is damaged, or that something is in the way of. Else the cache's place.
    pub async fn doctor(&self) -> Vec<Result<String>> {
        let packages = self.packages().into_values();
        let mut entries: Vec<_> = packages.map(|it| it.entry(&self.root)).collect();
        entries.push(index::entry(&self.root));
        entries.extend(runtime::is_needed().then(|| runtime::entry(&self.root)));
        let remedy = "run `plugfest fetch`, where it can download";
        let unmet = |problem| Err(Error::unmet(problem, remedy));
        let mut found = Vec::from_iter(index::old_damage(&self.root).map(unmet));
        for entry in entries {
            match entry.state().await {
                Ok(State::Whole | State::Missing) => {}
                Ok(State::Damaged(how)) => found.push(unmet(damaged(&entry.path(), &how))),
                Err(error) => found.push(Err(error)),
            }
        }
        if found.is_empty() {
            found.push(Ok(self.root.display().to_string()));
        }
        found
    }

    /// Fetches each damaged entry again, whichever release it is of.
    pub async fn mend(&self) -> Result {
        let (root, channel) = (&self.root, &self.channel);
        let is_damaged = |state| matches!(state, Ok(State::Damaged(_)));
        if is_damaged(index::entry(root).state().await) || index::old_damage(root).is_some() {
            index::refresh(root, channel, |_| true).await?;
        }
        for package in self.packages().values() {
            if is_damaged(package.entry(root).state().await) {
                package.install(root, channel).await?;
            }
        }
        if runtime::is_needed() && is_damaged(runtime::entry(root).state().await) {
            runtime::program(root, runtime::PROGRAMS[0]).await?;
        }
        Ok(())
    }

    /// All that could be in the cache, by their entries' names. No other folder there is looked at.
    fn packages(&self) -> BTreeMap<String, Package> {
        let all = index::packages(&self.root).chain(package::pinned());
        all.map(|it| (it.name().to_owned(), it)).collect()
    }
}

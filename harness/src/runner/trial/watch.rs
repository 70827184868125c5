//! Every version of every object of one kind, in order. A gap is reported, never papered over.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use kube::api::WatchEvent;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::error::{Doing, Error, Result};
use crate::history::{Change, Life};
use crate::objects::{Kind, Metadata, Object, Objects, parse, status_of};

const RECONNECT: Duration = Duration::from_millis(100);
/// How long the API server may be away, if no step has killed it.
const RECONNECT_TIME: Duration = Duration::from_secs(30);
const GONE: u16 = 410;

pub enum Observation<'a> {
    Version(&'a Version),
    /// The versions between these two were not seen.
    Gap(u64, u64),
}

/// One version of an object.
pub struct Version {
    pub metadata: Metadata,
    pub is_gone: bool,
    json: Value,
}

impl Version {
    pub fn of(objects: &Objects, json: Value) -> Result<Self> {
        Ok(Self {
            metadata: objects.parse::<Object>(&json)?.metadata,
            is_gone: false,
            json,
        })
    }

    pub fn parse<T: DeserializeOwned>(&self, kind: Kind) -> Result<T> {
        parse(kind.1, &self.json)
    }

    pub fn change<T>(&self, summary: T) -> Change<T> {
        Change {
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            version: self.metadata.version,
            life: match self.metadata.deletion_timestamp {
                _ if self.is_gone => Life::Gone,
                None => Life::Live,
                Some(_) => Life::Terminating,
            },
            object: summary,
        }
    }
}

pub struct Watch {
    objects: Objects,
    version: u64,
    /// By UID.
    known: BTreeMap<String, Version>,
}

impl Watch {
    /// Lists first: without a version, a watch can fail on an old etcd.
    pub async fn open(objects: Objects, see: &impl Fn(Observation)) -> Result<Self> {
        let mut watch = Self {
            objects,
            version: 0,
            known: BTreeMap::new(),
        };
        watch.list(see).await.map(|()| watch)
    }

    async fn list(&mut self, see: &impl Fn(Observation)) -> Result {
        let (listed, version) = self.objects.list("").await?;
        let listed = listed.into_iter().map(|it| Version::of(&self.objects, it));
        let mut listed = listed.collect::<Result<Vec<_>>>()?;
        if self.version > 0 {
            see(Observation::Gap(self.version, version));
        }
        listed.sort_by_key(|it| it.metadata.version);
        let mut before = std::mem::take(&mut self.known);
        for object in listed {
            let known = before.remove(&object.metadata.uid);
            if known.is_none_or(|it| it.metadata.version != object.metadata.version) {
                see(Observation::Version(&object));
            }
            self.known.insert(object.metadata.uid.clone(), object);
        }
        for mut object in before.into_values() {
            (object.metadata.version, object.is_gone) = (version, true);
            see(Observation::Version(&object));
        }
        self.version = version;
        Ok(())
    }

    /// Returns only when the API server has been away for too long, with no excuse.
    pub async fn follow(
        mut self,
        see: impl Fn(Observation),
        is_excused: impl Fn() -> bool,
    ) -> Error {
        let mut failing_since = None;
        loop {
            let followed = match self.follow_one_connection(&see, &mut failing_since).await {
                Err(error) if status_of(&error) == Some(GONE) => self.list(&see).await,
                followed => followed,
            };
            let Err(error) = followed else {
                failing_since = None;
                continue;
            };
            let time_away = failing_since.get_or_insert_with(Instant::now).elapsed();
            if time_away > RECONNECT_TIME && !is_excused() {
                return error;
            }
            tokio::time::sleep(RECONNECT).await;
        }
    }

    async fn follow_one_connection(
        &mut self,
        see: &impl Fn(Observation),
        failing_since: &mut Option<Instant>,
    ) -> Result {
        let mut events = std::pin::pin!(self.objects.watch(self.version).await?);
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(it) | WatchEvent::Modified(it) => self.take(it, false, see)?,
                WatchEvent::Deleted(it) => self.take(it, true, see)?,
                WatchEvent::Bookmark(mark) => {
                    let version = mark.metadata.resource_version.parse();
                    self.version = version.doing("read the resourceVersion of a bookmark")?;
                }
                WatchEvent::Error(it) => return Err(kube::Error::Api(it)).doing("go on watching"),
            }
            *failing_since = None;
        }
        Ok(())
    }

    fn take(&mut self, json: Value, is_gone: bool, see: &impl Fn(Observation)) -> Result {
        let mut object = Version::of(&self.objects, json)?;
        (self.version, object.is_gone) = (object.metadata.version, is_gone);
        see(Observation::Version(&object));
        match is_gone {
            true => self.known.remove(&object.metadata.uid),
            false => self.known.insert(object.metadata.uid.clone(), object),
        };
        Ok(())
    }
}

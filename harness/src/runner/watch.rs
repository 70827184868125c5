//! Every version of every object of one kind, in order. A gap is reported, never papered over.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::objects::{Objects, status_of, uid_of, version_of};

const RECONNECT: Duration = Duration::from_millis(100);
/// How long the API server may be away, if no step has killed it.
const RECONNECT_TIME: Duration = Duration::from_secs(30);
const GONE: u16 = 410;

pub enum Sight<'a> {
    There(&'a Value),
    Gone(&'a Value),
    /// The versions between these two were not seen.
    Gap(u64, u64),
}

pub struct Watch {
    objects: Objects,
    version: u64,
    known: BTreeMap<String, Value>,
}

impl Watch {
    /// Lists first: without a version, a watch can fail on an old etcd.
    pub async fn open(objects: Objects, see: &impl Fn(Sight)) -> Result<Self> {
        let mut watch = Self {
            objects,
            version: 0,
            known: BTreeMap::new(),
        };
        watch.list(see).await.map(|()| watch)
    }

    async fn list(&mut self, see: &impl Fn(Sight)) -> Result {
        let (mut listed, version) = self.objects.list("").await?;
        if self.version > 0 {
            see(Sight::Gap(self.version, version));
        }
        listed.sort_by_key(version_of);
        let mut before = std::mem::take(&mut self.known);
        for object in listed {
            if before
                .remove(uid_of(&object))
                .is_none_or(|known| version_of(&known) != version_of(&object))
            {
                see(Sight::There(&object));
            }
            self.known.insert(uid_of(&object).to_owned(), object);
        }
        for mut object in before.into_values() {
            object["metadata"]["resourceVersion"] = version.to_string().into();
            see(Sight::Gone(&object));
        }
        self.version = version;
        Ok(())
    }

    /// Returns only when the API server has been away for too long, with no excuse.
    pub async fn follow(mut self, see: impl Fn(Sight), is_excused: impl Fn() -> bool) -> Error {
        let mut failing_since = None;
        loop {
            let mut followed = self.follow_one_connection(&see, &mut failing_since).await;
            if followed
                .as_ref()
                .is_err_and(|error| status_of(error) == Some(GONE))
            {
                followed = self.list(&see).await;
            }
            match followed {
                Err(error)
                    if failing_since.get_or_insert_with(Instant::now).elapsed()
                        > RECONNECT_TIME
                        && !is_excused() =>
                {
                    return error;
                }
                Err(_) => tokio::time::sleep(RECONNECT).await,
                Ok(()) => failing_since = None,
            }
        }
    }

    async fn follow_one_connection(
        &mut self,
        see: &impl Fn(Sight),
        failing_since: &mut Option<Instant>,
    ) -> Result {
        let mut events = std::pin::pin!(self.objects.watch(self.version).await?);
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    self.version = version_of(&object);
                    see(Sight::There(&object));
                    self.known.insert(uid_of(&object).to_owned(), object);
                }
                WatchEvent::Deleted(object) => {
                    self.version = version_of(&object);
                    self.known.remove(uid_of(&object));
                    see(Sight::Gone(&object));
                }
                WatchEvent::Bookmark(mark) => {
                    self.version = mark
                        .metadata
                        .resource_version
                        .parse()
                        .unwrap_or(self.version)
                }
                WatchEvent::Error(status) => {
                    return Err(Error::Failed {
                        doing: "go on watching".to_owned(),
                        source: kube::Error::Api(status).into(),
                    });
                }
            }
            *failing_since = None;
        }
        Ok(())
    }
}

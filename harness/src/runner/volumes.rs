//! A trial's storage classes and claims.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use plugfest_fixtures::driver;
use serde_json::{Value, json};

use super::steps::Taken;
use super::trial::Trial;
use crate::error::{Error, Result};
use crate::history::{ClaimPhase, Event, Life, World};
use crate::objects::{CLAIMS, CLASSES, PVS, name_of, text};
use crate::scenario::{Step, Volume};
use crate::storage::Reference;
use crate::subject::Defect;

impl Trial {
    pub(super) fn class_of(&self, volume: &Volume) -> Value {
        let mut volume = volume.clone();
        if let Some(defect @ Defect::Driver(_)) = self.defect {
            let parameters = std::sync::Arc::make_mut(&mut volume.parameters);
            let key = driver::Defect::PARAMETER.to_owned();
            parameters.insert(key, defect.to_string());
            let key = driver::Defect::SCOPE.to_owned();
            parameters.insert(key, self.namespace.clone());
        }
        self.env
            .storage
            .classes
            .of(&volume, &format!("{}-{}", self.namespace, volume.claim))
    }

    /// The Secrets that its classes name.
    pub(super) async fn learn_secrets(&self) {
        let classes = self.plan.volumes.values().map(|it| self.class_of(it));
        let named = classes.flat_map(|it| Reference::in_class(&it, &self.namespace));
        self.env.probed.learn_secrets(named.collect()).await;
    }

    /// Returns the class of the state claims that the controller has to create.
    pub(super) async fn create_classes(&self) -> Result<Option<String>> {
        self.learn_secrets().await;
        let mut names = BTreeSet::new();
        for volume in self.plan.volumes.values() {
            let class = self.class_of(volume);
            let name = name_of(&class).to_owned();
            if !names.insert(name.clone()) {
                continue;
            }
            let (probed, storage) = (&self.env.probed, &self.env.storage);
            storage.grant_secrets_of(&probed.run, &class).await?;
            if !self.env.storage.classes.is_shared(&class) {
                CLASSES
                    .all(&self.env.probed.run.client)
                    .create(&class)
                    .await?;
            }
            let waits_for_consumer = text(&class, "/volumeBindingMode") == "WaitForFirstConsumer";
            self.record(Event::Class {
                name,
                waits_for_consumer,
            });
        }
        let state = self
            .plan
            .volumes
            .values()
            .filter(|it| it.state_of.is_some())
            .min_by_key(|it| it.create);
        Ok(state.map(|volume| name_of(&self.class_of(volume)).to_owned()))
    }

    pub(super) async fn create_first_claims(self: &Arc<Self>) -> Result {
        let create = || {
            let first = self.plan.volumes.values().filter(|volume| volume.create);
            let created = try_join_all(first.map(|volume| self.create_claim(volume)));
            async { created.await.map(drop) }
        };
        self.first_claims.get_or_try_init(create).await.map(drop)
    }

    pub(super) async fn create_claim_again(self: &Arc<Self>, step: &Step, name: &str) -> Taken {
        let volume = &self.plan.volumes[name];
        let (claim, is_state) = (volume.claim.clone(), volume.state_of.is_some());
        // The controller makes a state claim that it misses.
        let is_free = move |world: &World| match world.claims.get(&claim) {
            Some(it) if !(is_state && it.life == Life::Live) => Err("it is still there".to_owned()),
            _ => Ok(()),
        };
        self.wait_for(
            step,
            format!("the earlier claim of volume {name} to go"),
            Some(name),
            is_free,
        )
        .await?;
        Ok(self.create_claim(volume).await?)
    }

    async fn create_claim(self: &Arc<Self>, volume: &Volume) -> Result {
        let mut claim = self.env.probed.run.named(&volume.claim);
        let (class, storage) = (self.class_of(volume), &self.env.storage);
        claim["spec"] = storage.claim_spec(
            name_of(&class),
            volume.mode,
            volume.access_mode,
            &volume.size,
        );
        match volume.same_disk_as.clone() {
            Some(origin) => self.spawn(self.clone().create_alias(origin, claim)),
            None => drop(self.objects(CLAIMS).ensure(&claim).await?),
        }
        Ok(())
    }

    /// A second, retained PV for the disk of `origin`, once that is bound, and a claim for it.
    async fn create_alias(self: Arc<Self>, origin: String, mut claim: Value) -> Result {
        let bound = |world: &World| {
            let claim = world
                .claims
                .get(world.claim_of(&origin))
                .filter(|it| it.phase == ClaimPhase::Bound)?;
            Some(claim.pv.clone())
        };
        let (run, original) = (
            &self.env.probed.run,
            self.recorder.until(|judge| bound(judge.world())).await,
        );
        let pvs = PVS.all(&run.client);
        let mut original = pvs
            .get(&original)
            .await?
            .ok_or_else(|| Error::Reported(format!("the PV of volume {origin} is gone")))?;
        let name = format!(
            "{}-{}-{}",
            self.namespace,
            name_of(&claim),
            self.recorder.now()
        );
        let mut pv = run.named(&name);
        pv["spec"] = original["spec"].take();
        pv["spec"]["persistentVolumeReclaimPolicy"] = json!("Retain");
        pv["spec"]["claimRef"] = json!({"namespace": self.namespace, "name": name_of(&claim)});
        claim["spec"]["volumeName"] = json!(name);
        pvs.create(&pv).await?;
        self.objects(CLAIMS).create(&claim).await.map(drop)
    }
}

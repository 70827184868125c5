//! A trial's storage classes and claims.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use plugfest_fixtures::driver;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::context::Context;
use super::current_step::{CurrentStep, Taken};
use crate::error::Result;
use crate::history::{ClaimPhase, Event, Life, World};
use crate::invariant::Judge;
use crate::objects::{CLAIMS, CLASSES, PVS, Pv, manifest_name};
use crate::scenario::Volume;
use crate::secrets::Reference;
use crate::subject::Defect;

pub struct Volumes {
    cx: Arc<Context>,
    defect: Option<Defect>,
    first_claims: OnceCell<()>,
}

impl Volumes {
    pub fn new(cx: &Arc<Context>, defect: Option<Defect>) -> Self {
        Self {
            cx: cx.clone(),
            defect,
            first_claims: OnceCell::new(),
        }
    }

    fn class_of(&self, volume: &Volume) -> Value {
        let (mut volume, namespace) = (volume.clone(), &self.cx.namespace);
        if let Some(defect @ Defect::Driver(_)) = self.defect {
            let parameters = Arc::make_mut(&mut volume.parameters);
            parameters.insert(driver::Defect::PARAMETER.to_owned(), defect.to_string());
            parameters.insert(driver::Defect::SCOPE.to_owned(), namespace.clone());
        }
        let own_name = format!("{namespace}-{}", volume.claim);
        self.cx.env.storage.classes.of(&volume, &own_name)
    }

    /// One for each volume.
    fn classes(&self) -> Vec<Value> {
        Vec::from_iter(self.cx.plan.volumes.values().map(|it| self.class_of(it)))
    }

    /// The Secrets that its classes name.
    pub async fn learn_secrets(&self) {
        let classes = self.classes().into_iter();
        let named = classes.flat_map(|it| Reference::in_class(&it, &self.cx.namespace));
        self.cx.env.probed.learn_secrets(named.collect()).await;
    }

    /// Returns the class of the state claims that the controller has to create.
    pub async fn create_classes(&self) -> Result<Option<String>> {
        self.learn_secrets().await;
        let (cx, storage, mut names) = (&self.cx, &self.cx.env.storage, BTreeSet::new());
        for class in self.classes() {
            let name = manifest_name(&class)?.to_owned();
            if !names.insert(name.clone()) {
                continue;
            }
            storage.grant_secrets_of(&cx.env.probed.run, &class).await?;
            if !storage.classes.is_shared(&class) {
                cx.all(CLASSES).create(&class).await?;
            }
            cx.history.record(Event::Class {
                name,
                waits_for_consumer: class["volumeBindingMode"] == "WaitForFirstConsumer",
            });
        }
        let states = cx.plan.volumes.values().filter(|it| it.state_of.is_some());
        let class = states
            .min_by_key(|it| it.create)
            .map(|it| self.class_of(it));
        (class.map(|it| Ok(manifest_name(&it)?.to_owned()))).transpose()
    }

    pub async fn delete_classes(&self) -> Result {
        for class in self.classes() {
            if !self.cx.env.storage.classes.is_shared(&class) {
                (self.cx.all(CLASSES).delete(manifest_name(&class)?, false)).await?;
            }
        }
        Ok(())
    }

    pub async fn create_first_claims(&self) -> Result {
        let create = || {
            let first = self.cx.plan.volumes.values().filter(|it| it.create);
            let created = try_join_all(first.map(|volume| self.create_claim(volume)));
            async { created.await.map(drop) }
        };
        self.first_claims.get_or_try_init(create).await.map(drop)
    }

    pub async fn create_claim_again(&self, step: &CurrentStep<'_>, name: &str) -> Taken {
        let volume = &self.cx.plan.volumes[name];
        let (claim, is_state) = (volume.claim.clone(), volume.state_of.is_some());
        // The controller makes a state claim that it misses.
        let is_free = move |world: &World| match world.claims.get(&claim) {
            Some(it) if !(is_state && it.life == Life::Live) => Err("it is still there".to_owned()),
            _ => Ok(()),
        };
        let expected = format!("the earlier claim of volume {name} to go");
        step.wait_for(&expected, Some(name), is_free).await?;
        Ok(self.create_claim(volume).await?)
    }

    async fn create_claim(&self, volume: &Volume) -> Result {
        let (cx, class) = (&self.cx, self.class_of(volume));
        let (class, storage) = (manifest_name(&class)?, &cx.env.storage);
        let mut claim = cx.env.probed.run.named(&volume.claim);
        claim["spec"] = storage.claim_spec(class, volume.mode, volume.access_mode, &volume.size);
        match volume.same_disk_as.clone() {
            Some(origin) => cx.spawn(create_alias(cx.clone(), origin, claim)),
            None => drop(cx.objects(CLAIMS).ensure(&claim).await?),
        }
        Ok(())
    }

    pub async fn delete_all(&self) -> Result {
        let (cx, pvs) = (&self.cx, self.cx.all(PVS));
        cx.objects(CLAIMS).delete_all("").await?;
        // Those that we made ourselves are retained.
        for pv in pvs.read_all::<Pv>(&cx.env.probed.run.selector()).await? {
            if pv.namespace() == Some(&cx.namespace) {
                pvs.delete(&pv.metadata.name, false).await?;
            }
        }
        Ok(())
    }
}

/// A second, retained PV for the disk of `origin`, once that is bound, and a claim for it.
async fn create_alias(cx: Arc<Context>, origin: String, mut claim: Value) -> Result {
    let bound = |judge: &Judge| {
        let claim = judge
            .world()
            .claims
            .get(judge.world().volumes.claim_of(&origin))?;
        (claim.phase == ClaimPhase::Bound).then(|| claim.pv.clone())
    };
    let mut original: Value = cx.all(PVS).need(&cx.history.until(bound).await).await?;
    let claim_name = manifest_name(&claim)?;
    let name = format!("{}-{claim_name}-{}", cx.namespace, cx.history.now());
    let mut pv = cx.env.probed.run.named(&name);
    pv["spec"] = original["spec"].take();
    pv["spec"]["persistentVolumeReclaimPolicy"] = json!("Retain");
    pv["spec"]["claimRef"] = json!({"namespace": cx.namespace, "name": claim_name});
    claim["spec"]["volumeName"] = json!(name);
    cx.all(PVS).create(&pv).await?;
    cx.objects(CLAIMS).create(&claim).await.map(drop)
}

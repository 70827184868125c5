//! A trial's storage classes and claims.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use plugfest_fixtures::driver;
use serde_json::{Value, json};

use super::context::Context;
use super::current_step::{CurrentStep, Taken};
use super::data_volumes;
use super::faults::Faults;
use crate::error::Result;
use crate::history::{ClaimPhase, Event, Life, World};
use crate::invariant::Judge;
use crate::objects::{CLAIMS, CLASSES, PVS, Pv, manifest_name};
use crate::scenario::Volume;
use crate::secrets::Reference;
use crate::subject::Defect;

pub fn class_of(cx: &Context, volume: &Volume) -> Value {
    let (mut volume, namespace) = (volume.clone(), &cx.namespace);
    if let Some(defect @ Defect::Driver(_)) = cx.defect {
        let parameters = Arc::make_mut(&mut volume.parameters);
        parameters.insert(driver::Defect::PARAMETER.to_owned(), defect.to_string());
        parameters.insert(driver::Defect::SCOPE.to_owned(), namespace.clone());
    }
    let own_name = format!("{namespace}-{}", volume.claim);
    cx.env.storage.classes.of(&volume, &own_name)
}

/// One for each volume.
fn classes(cx: &Context) -> Vec<Value> {
    Vec::from_iter(cx.plan.volumes.values().map(|it| class_of(cx, it)))
}

/// The Secrets that its classes name.
pub async fn learn_secrets(cx: &Context) {
    let classes = classes(cx).into_iter();
    let named = classes.flat_map(|it| Reference::in_class(&it, &cx.namespace));
    cx.env.probed.learn_secrets(named.collect()).await;
}

/// Returns the class of the state claims that the controller has to create.
pub async fn create_classes(cx: &Context) -> Result<Option<String>> {
    learn_secrets(cx).await;
    let (storage, mut names) = (&cx.env.storage, BTreeSet::new());
    for class in classes(cx) {
        let name = manifest_name(&class)?.to_owned();
        if !names.insert(name.clone()) {
            continue;
        }
        storage
            .grant_secrets_of(&cx.env.probed.run, &class, &cx.namespace)
            .await?;
        if !storage.classes.is_shared(&class) {
            cx.all(CLASSES).create(&class).await?;
        }
        cx.history.record(Event::Class {
            name,
            waits_for_consumer: class["volumeBindingMode"] == "WaitForFirstConsumer",
        });
    }
    let states = cx.plan.volumes.values().filter(|it| it.state_of.is_some());
    let class = states.min_by_key(|it| it.create).map(|it| class_of(cx, it));
    (class.map(|it| Ok(manifest_name(&it)?.to_owned()))).transpose()
}

pub async fn delete_classes(cx: &Context) -> Result {
    for class in classes(cx) {
        if !cx.env.storage.classes.is_shared(&class) {
            (cx.all(CLASSES).delete(manifest_name(&class)?, false)).await?;
        }
    }
    Ok(())
}

pub async fn create_first_claims(faults: &Arc<Faults>) -> Result {
    let first = faults.cx.plan.volumes.iter().filter(|it| it.1.create);
    let created = try_join_all(first.map(|it| create_claim(faults, it.0)));
    created.await.map(drop)
}

pub async fn create_claim_again(step: &CurrentStep, faults: &Arc<Faults>, name: &str) -> Taken {
    let volume = &step.cx.plan.volumes[name];
    let (claim, is_state) = (volume.claim.clone(), volume.state_of.is_some());
    // The controller makes a state claim that it misses.
    let is_free = move |world: &World| match world.claims.get(&claim) {
        Some(it) if !(is_state && it.life == Life::Live) => Err("it is still there".to_owned()),
        _ => Ok(()),
    };
    let expected = format!("the earlier claim of volume {name} to go");
    step.wait_for(&expected, Some(name), is_free).await?;
    Ok(create_claim(faults, name).await?)
}

async fn create_claim(faults: &Arc<Faults>, name: &str) -> Result {
    let (cx, volume) = (&faults.cx, &faults.cx.plan.volumes[name]);
    let class = class_of(cx, volume);
    let (class, storage) = (manifest_name(&class)?, &cx.env.storage);
    let mut claim = cx.env.probed.run.named(&volume.claim);
    claim["spec"] = storage.claim_spec(class, volume.mode, volume.access_mode, &volume.size);
    match (volume.same_disk_as.clone(), volume.import) {
        (Some(origin), _) => cx.spawn(create_alias(cx.clone(), origin, claim)),
        (_, Some(import)) => data_volumes::create(faults, name, import, claim).await?,
        _ => drop(cx.objects(CLAIMS).ensure(&claim).await?),
    }
    Ok(())
}

pub async fn delete_all(cx: &Context) -> Result {
    let pvs = cx.all(PVS);
    // CDI would make their claims again.
    if cx.plan.has_data_volumes() {
        cx.objects(cx.kinds().data_volumes).delete_all("").await?;
    }
    cx.objects(CLAIMS).delete_all("").await?;
    // Those that we made ourselves are retained.
    for pv in pvs.read_all::<Pv>(&cx.env.probed.run.selector()).await? {
        if pv.namespace() == Some(&cx.namespace) {
            pvs.delete(&pv.metadata.name, false).await?;
        }
    }
    Ok(())
}

/// A second, retained PV for the disk of `origin`, once that is bound, and a claim for it.
async fn create_alias(cx: Arc<Context>, origin: String, mut claim: Value) -> Result {
    let bound = |judge: &Judge| {
        let world = judge.world();
        let claim = world.claims.get(world.volumes.claim_of(&origin))?;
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

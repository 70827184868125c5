//! Raises a claim's request, and sees the disk image on a filesystem volume grow with it.

use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use plugfest_contract::block::IMAGE_SIZE;
use serde_json::json;

use super::context::{API_TIME, Context};
use super::current_step::{CurrentStep, Taken};
use super::header::bytes_of;
use crate::error::Result;
use crate::history::{ClaimPhase, Event, Expansion, Intent, World};
use crate::invariant::Judge;
use crate::objects::{CLAIMS, PODS, status_of};
use crate::probe::{Request, unless_powered_off};
use crate::scenario::Mode;
use crate::system::until;

const RESIZED: &str = "plugfest.test/resized";
const MIB: u64 = 1 << 20;
/// On some storage, to set room aside is to write it.
const MOST_IMAGE_GROWTH: u64 = 256 * MIB;
const BETWEEN_TRIES: Duration = Duration::from_millis(200);

pub async fn resize(step: &CurrentStep, name: &str, size: &str) -> Taken {
    let (cx, volume) = (&step.cx, &step.cx.plan.volumes[name]);
    let (bytes, claim) = (
        cx.env.storage.grown_size(&volume.size, size),
        volume.claim.clone(),
    );
    let capacity = move |world: &World| {
        let bound = world
            .claims
            .get(&claim)
            .filter(|it| it.phase == ClaimPhase::Bound);
        bound.map(|it| it.bytes).ok_or("it is not".to_owned())
    };
    let is_bound = capacity.clone();
    let expected = format!("the claim of volume {name} to be bound");
    step.wait_for(&expected, Some(name), move |it: &World| {
        is_bound(it).map(drop)
    })
    .await?;
    if let Ok(Some(has)) = cx.history.look(capacity)
        && has >= bytes
    {
        return Err(step.impossible(&format!(
            "the driver has given the volume {has} bytes already: give its smallest size as `minimumSize` in a driver file"
        )));
    }
    let growth = (bytes.saturating_sub(bytes_of(&cx.env, volume)) / 2).min(MOST_IMAGE_GROWTH);
    let image = (volume.mode == Mode::Filesystem).then_some(IMAGE_SIZE + growth / MIB * MIB);
    cx.history.intend(Intent::Resize {
        volume: name.to_owned(),
        bytes,
        image,
    });
    let patch = json!({"spec": {"resources": {"requests": {"storage": bytes.to_string()}}}});
    match cx
        .objects(CLAIMS)
        .patch(&volume.claim, Patch::Merge(&patch))
        .await
    {
        Err(error) if matches!(status_of(&error), Some(403 | 422)) => {
            return Err(step.impossible(&error.explain()));
        }
        patched => drop(patched?),
    }
    let asked = Expansion { bytes, image };
    cx.spawn(resync_pods(cx.clone(), name.to_owned(), asked));
    if image.is_some() {
        cx.spawn(grow_image(cx.clone(), name.to_owned(), asked));
    }
    let (expected, volume) = (format!("volume {name} to grow"), name.to_owned());
    match step.wait {
        true => {
            step.wait_for(&expected, Some(name), move |it: &World| {
                it.is_resized(&volume)
            })
            .await
        }
        false => Ok(()),
    }
}

/// kubelet learns of a volume's new size when it syncs a pod that has it: every 60 to 90 seconds, or
/// when the pod changes. So each such pod gets an annotation once the claim waits for a node.
async fn resync_pods(cx: Arc<Context>, volume: String, asked: Expansion) -> Result {
    // The claim's capacity at the last round. An earlier expansion can still be under way.
    let mut done_at = None;
    loop {
        let due = |judge: &Judge| {
            let world = judge.world();
            if world.expansions.of(&volume) != Some(asked) {
                return Some(None);
            }
            let claim = world.claims.get(world.volumes.claim_of(&volume))?;
            let pods = world.pods.values();
            let users = pods.filter(|it| it.claims.contains(&claim.name));
            (claim.awaits_node && done_at != Some(claim.bytes))
                .then(|| Some((claim.bytes, Vec::from_iter(users.map(|it| it.name.clone())))))
        };
        let Some((capacity, pods)) = cx.history.until(due).await else {
            return Ok(());
        };
        let value = format!("{volume} from {} to {}", capacity.unwrap_or(0), asked.bytes);
        for pod in pods {
            let pods = cx.objects(PODS);
            until(API_TIME, || {
                pods.annotate(&pod, RESIZED, Some(value.clone()))
            })
            .await?;
        }
        done_at = Some(capacity);
    }
}

/// Once Kubernetes says that the filesystem has grown, and a guest writes to it.
async fn grow_image(cx: Arc<Context>, volume: String, asked: Expansion) -> Result {
    let bytes = asked.image.unwrap_or_default();
    let due = |judge: &Judge| {
        let world = judge.world();
        if world.expansions.of(&volume) != Some(asked) {
            return Some(None);
        }
        let claim = world.volumes.claim_of(&volume);
        let mut sessions = world
            .sessions
            .values()
            .filter(|_| world.is_expanded(&volume));
        let node = &sessions
            .find(|it| it.volume == volume && it.last_write.is_some())?
            .node;
        let holders = world
            .pods
            .values()
            .filter(|it| it.node == *node && it.is_running() && it.claims.contains(claim));
        let (pods, pv) = (
            holders.map(|it| it.uid.clone()).collect(),
            world.claims.get(claim)?.pv.clone(),
        );
        Some(Some((
            cx.node_number(node)?,
            Request::GrowImage { pods, pv, bytes },
        )))
    };
    while let Some((node, request)) = cx.history.until(due).await {
        let grown = unless_powered_off(cx.env.probed.probe(node).ask(request).await)?;
        match grown.flatten() {
            Some(Ok(())) => break,
            Some(Err(error)) => {
                cx.history.record(Event::NoRoom {
                    volume,
                    bytes,
                    error,
                });
                break;
            }
            // Its pod is being replaced.
            None => tokio::time::sleep(BETWEEN_TRIES).await,
        }
    }
    Ok(())
}

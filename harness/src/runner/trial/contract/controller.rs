//! The controller's rules, along one volume's life.

use plugfest_core::rule::Rule::{self, *};
use plugfest_fixtures::csi::{self, ControllerCapability};

use super::caller::{Caller, unless, with};
use super::node;
use super::volume::{ATTACH, DETACH, attach, create, detach, flaw_of};
use crate::history::Event;
use crate::runner::trial::current_step::Taken;
use crate::scenario::GrpcCode;
use crate::storage::{Rpc, inventory};

const LONGEST_NAME: usize = 128;
pub const NOTHING: &str = "plugfest-has-no-such-thing";
const VALIDATE: Rpc = Rpc::ValidateVolumeCapabilities;

pub async fn lifecycle(it: &mut Caller<'_>) -> Taken {
    let (name, node) = (it.name(Create), it.node);
    create(it, Create, &name).await?;
    wrong_creates(it, &name).await?;
    queries(it).await?;
    if it.storage().driver.attaches {
        wrong_attaches(it).await?;
        attach(it, Attach, node).await?;
        attach(it, AttachAgain, node).await?;
        if it
            .can(
                Rpc::ControllerGetCapabilities,
                ControllerCapability::PublishReadonly,
            )
            .await?
        {
            let request = with(it.requests.attach(it.node_id(node)), |it| {
                it.readonly = true
            });
            it.test(AttachReadOnly, ATTACH, request).await?;
        }
    }
    node::lifecycle(it).await?;
    detach(it, Detach, node).await?;
    detach(it, DetachAgain, node).await?;
    it.delete().await?;
    let gone = it.requests.clone();
    creates_within_bounds(it).await?;
    similar_names(it).await?;
    if !it.has_random_ids() {
        let what = "calls about a deleted volume, since the driver's ids look counted and may be used again";
        let what = what.to_owned();
        it.step.cx.history.record(Event::Untested { what });
        return Ok(());
    }
    it.requests = gone;
    when_gone(it).await
}

/// One name differs from the long one in its last byte, and one is its beginning.
async fn similar_names(it: &mut Caller<'_>) -> Taken {
    let short = it.name(CreateLongName);
    let long = format!("{short:a<LONGEST_NAME$}");
    create(it, CreateLongName, &long).await?;
    let kept = it.requests.clone();
    for name in [format!("{}b", &long[..LONGEST_NAME - 1]), short] {
        let reply = it.create(CreateSimilarName, &kept.create(&name)).await?;
        let is_its_own = reply
            .response
            .volume
            .iter()
            .all(|it| it.volume_id != kept.id());
        let made = it.must_succeed(
            CreateSimilarName,
            reply,
            unless(is_its_own, "it gave both one id"),
        )?;
        if is_its_own {
            it.requests.volume = made.volume.unwrap_or_default();
            it.delete().await?;
            let reply = it
                .call::<csi::Empty>(Validate, VALIDATE, &kept.validate())
                .await?;
            if reply.code == GrpcCode::NotFound {
                it.record_flaw(
                    CreateSimilarName,
                    reply.code,
                    "deleting one took the other too".to_owned(),
                );
            }
        }
    }
    it.requests = kept;
    it.delete().await
}

/// Each may be refused. A volume that is made must be as it was asked for.
async fn creates_within_bounds(it: &mut Caller<'_>) -> Taken {
    let (bytes, base) = (it.requests.bytes, it.requests.clone());
    let limited = |rule, limit| {
        let request = with(base.create(&it.name(rule)), |it| {
            it.capacity_range.get_or_insert_default().limit_bytes = limit
        });
        (rule, request)
    };
    let mut requests = vec![
        limited(CreateLimit, bytes),
        limited(CreateEmptyRange, bytes - 1),
    ];
    let odd = with(base.clone(), |it| it.bytes += 1);
    requests.push((CreateOddSize, odd.create(&it.name(CreateOddSize))));
    if let Some(mut topology) = base.topology.clone() {
        topology
            .segments
            .values_mut()
            .for_each(|it| *it = NOTHING.to_owned());
        let elsewhere = with(base.clone(), |it| it.topology = Some(topology));
        requests.push((CreateElsewhere, elsewhere.create(&it.name(CreateElsewhere))));
    }
    for (rule, request) in requests {
        let reply = it.create(rule, &request).await?;
        let volume = reply.response.volume.clone().unwrap_or_default();
        it.record(rule, &reply, flaw_of(&volume, &request));
        if !volume.volume_id.is_empty() {
            it.requests.volume = volume;
            it.delete().await?;
        }
    }
    Ok(())
}

pub async fn wrong_creates(it: &mut Caller<'_>, name: &str) -> Taken {
    let (right, volume) = (it.requests.create(name), it.requests.volume.clone());
    let reply = it.create(CreateAgain, &right).await?;
    let again = reply.response.volume.clone().unwrap_or_default();
    let is_same = again.volume_id == volume.volume_id;
    let mut places = volume.accessible_topology.iter();
    let is_as_near = places.all(|it| again.accessible_topology.contains(it));
    let flaw = unless(is_same, format!("it gave another, {}", again.volume_id));
    let flaw = flaw.or(unless(is_as_near, "it gave another topology"));
    it.record(CreateAgain, &reply, flaw.or(flaw_of(&again, &right)));
    // Had the first answer been lost, the PV would be made from this one.
    if is_same {
        it.requests.volume = again;
    }
    let mut wrong = vec![
        (CreateWithoutName, with(right.clone(), |it| it.name.clear())),
        (
            CreateWithoutCapabilities,
            with(it.requests.create(&it.name(NOTHING)), |it| {
                it.volume_capabilities.clear()
            }),
        ),
        (
            CreateWithoutCapabilities,
            with(right.clone(), |it| it.volume_capabilities.clear()),
        ),
    ];
    // A volume of unknown capacity may be large enough.
    if volume.capacity_bytes > 0 {
        let larger = volume.capacity_bytes.saturating_mul(2);
        let larger = |it: &mut csi::CreateVolumeRequest| {
            it.capacity_range.get_or_insert_default().required_bytes = larger
        };
        wrong.push((CreateLarger, with(right.clone(), larger)));
        let half = volume.capacity_bytes / 2;
        let range = csi::CapacityRange {
            required_bytes: half,
            limit_bytes: half,
        };
        let smaller = with(right, |it| it.capacity_range = Some(range));
        let reply = it.create(CreateSmaller, &smaller).await?;
        let flaw = (reply.response.volume.as_ref()).and_then(|it| flaw_of(it, &smaller));
        it.record(CreateSmaller, &reply, flaw);
    }
    for (rule, request) in wrong {
        it.record(rule, &it.create(rule, &request).await?, None);
    }
    for (rule, id) in [(DeleteWithoutId, ""), (DeleteUnknown, NOTHING)] {
        let request = with(it.requests.delete(), |it| it.volume_id = id.to_owned());
        it.test(rule, Rpc::DeleteVolume, request).await?;
    }
    Ok(())
}

pub async fn wrong_attaches(it: &Caller<'_>) -> Taken {
    let node_id = it.node_id(it.node);
    let right = || it.requests.attach(node_id);
    it.may_hold(it.node, |held| held.attached = true);
    it.test(
        AttachWithoutId,
        ATTACH,
        with(right(), |it| it.volume_id.clear()),
    )
    .await?;
    it.test(
        AttachWithoutCapability,
        ATTACH,
        with(right(), |it| it.volume_capability = None),
    )
    .await?;
    for (rule, node_id) in [(AttachWithoutNode, ""), (AttachUnknownNode, NOTHING)] {
        if it
            .test(rule, ATTACH, it.requests.attach(node_id))
            .await?
            .is_ok()
        {
            it.call::<csi::Empty>(Detach, DETACH, &it.requests.detach(node_id))
                .await?;
        }
    }
    let request = with(it.requests.detach(node_id), |it| it.volume_id.clear());
    it.test(DetachWithoutId, DETACH, request).await?;
    it.test(DetachUnknownNode, DETACH, it.requests.detach(NOTHING))
        .await?;
    Ok(())
}

pub async fn queries(it: &Caller<'_>) -> Taken {
    let right = || it.requests.validate();
    let reply = (it.call::<csi::ValidateResponse>(Validate, VALIDATE, &right())).await?;
    let confirmed = reply.response.confirmed.as_ref();
    let is_whole = confirmed.is_none_or(|it| !it.volume_capabilities.is_empty());
    it.record(
        Validate,
        &reply,
        unless(is_whole, "it confirmed an empty list"),
    );
    if reply.is_ok() {
        it.record(
            ValidateConfirms,
            &reply,
            unless(confirmed.is_some(), "it did not"),
        );
    }
    it.test(
        ValidateWithoutId,
        VALIDATE,
        with(right(), |it| it.volume_id.clear()),
    )
    .await?;
    let request = with(right(), |it| it.volume_capabilities.clear());
    it.test(ValidateWithoutCapabilities, VALIDATE, request)
        .await?;
    if it
        .can(
            Rpc::ControllerGetCapabilities,
            ControllerCapability::GetCapacity,
        )
        .await?
    {
        let request = csi::GetCapacityRequest {
            volume_capabilities: vec![it.requests.capability.clone()],
            parameters: it.requests.parameters.clone(),
            accessible_topology: it.requests.topology.clone(),
        };
        let reply = it
            .call::<csi::GetCapacityResponse>(Capacity, Rpc::GetCapacity, &request)
            .await?;
        let bytes = reply.response.available_capacity;
        it.record(
            Capacity,
            &reply,
            unless(bytes >= 0, format!("it gave {bytes}")),
        );
    }
    if it.storage().driver.lists {
        await_listing(it, List, true).await?;
        // The pod's volume is there too.
        let request = with(csi::ListVolumesRequest::default(), |it| it.max_entries = 1);
        let reply = it
            .call::<csi::ListVolumesResponse>(ListOne, Rpc::ListVolumes, &request)
            .await?;
        let count = reply.response.entries.len();
        let flaw = unless(!reply.response.next_token.is_empty(), "it gave no token");
        it.record(
            ListOne,
            &reply,
            unless(count <= 1, format!("it gave {count} for 1")).or(flaw),
        );
        if !reply.response.next_token.is_empty() {
            let token = reply.response.next_token.clone();
            let next = with(request.clone(), |it| it.starting_token = token);
            it.test(ListNext, Rpc::ListVolumes, next).await?;
        }
        let request = with(request, |it| it.starting_token = NOTHING.to_owned());
        it.test(ListBadToken, Rpc::ListVolumes, request).await?;
    }
    Ok(())
}

/// A list may lag behind.
async fn await_listing(it: &Caller<'_>, rule: Rule, is_wanted: bool) -> Taken {
    let cx = &it.step.cx;
    let first = it
        .call::<csi::Empty>(rule, Rpc::ListVolumes, &csi::Empty {})
        .await?;
    let look = || async {
        let all = inventory::list(it.storage(), &cx.env.probed).await?;
        Ok((all.contains_key(&it.requests.id()) == is_wanted, ()))
    };
    let is_well = !first.is_ok() || cx.history.poll(it.step.timeout(), look).await?.0;
    it.record(
        rule,
        &first,
        unless(is_well, format!("it did not in {:?}", it.step.timeout())),
    );
    Ok(())
}

/// A deleted volume's id is unknown, and of the driver's own form.
async fn when_gone(it: &Caller<'_>) -> Taken {
    if it.storage().driver.lists {
        await_listing(it, ListDeleted, false).await?;
    }
    it.test(DeleteAgain, Rpc::DeleteVolume, it.requests.delete())
        .await?;
    // A backend may take its time to delete.
    let look = || async {
        let reply = it
            .call::<csi::Empty>(ValidateUnknown, VALIDATE, &it.requests.validate())
            .await?;
        Ok((!reply.is_ok(), reply))
    };
    let (_, reply) = it.step.cx.history.poll(it.step.timeout(), look).await?;
    it.record(ValidateUnknown, &reply, None);
    if it.storage().driver.attaches {
        let node_id = it.node_id(it.node);
        it.test(AttachUnknownVolume, ATTACH, it.requests.attach(node_id))
            .await?;
        let reply = it
            .test(DetachUnknown, DETACH, it.requests.detach(node_id))
            .await?;
        if reply.code == GrpcCode::NotFound {
            it.record(DetachUnknownIsOk, &reply, None);
        }
    }
    node::when_gone(it).await
}

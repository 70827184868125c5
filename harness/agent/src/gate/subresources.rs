//! An instance's `addvolume` and `removevolume`, for a virt-controller that has no virt-api. It calls
//! them to carry out a VirtualMachine's volume requests.

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use plugfest_reference::api::{VmPhase, Vmi, VolumeRequest};
use plugfest_reference::requests::{Refusal, apply};
use serde_json::{Value, json};

use crate::error::Cause;

const GROUP: &str = "/apis/subresources.kubevirt.io/";

/// The instance's own URL, and the key of such a request in a VirtualMachine's status.
pub(super) fn target_of(url: &str) -> Option<(String, &'static str)> {
    let (instance, verb) = url.contains(GROUP).then_some(url)?.rsplit_once('/')?;
    let key = match verb {
        "addvolume" => "addVolumeOptions",
        "removevolume" => "removeVolumeOptions",
        _ => return None,
    };
    Some((instance.replace(GROUP, "/apis/kubevirt.io/"), key))
}

/// It acts with the caller's own token. The inner error is virt-api's answer to a bad request.
pub(super) async fn serve<F: Future<Output = Result<Response<Incoming>, Cause>>>(
    request: Request<Full<Bytes>>,
    (url, key): (String, &str),
    send: impl Fn(Request<Full<Bytes>>) -> F,
) -> Result<Result<Response<Full<Bytes>>, Refusal>, Cause> {
    let (head, body) = request.into_parts();
    let options: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let change: VolumeRequest = serde_json::from_value(json!({key: options}))?;
    let ask = async |method, body: String| {
        let mut request = Request::builder().method(method).uri(&url);
        for token in head.headers.get_all(header::AUTHORIZATION) {
            request = request.header(header::AUTHORIZATION, token);
        }
        let request = request.header(header::CONTENT_TYPE, "application/merge-patch+json");
        let (head, body) = send(request.body(body.into())?).await?.into_parts();
        Ok::<_, Cause>(Response::from_parts(head, body.collect().await?.to_bytes()))
    };
    loop {
        let found = ask(Method::GET, String::new()).await?;
        if !found.status().is_success() {
            return Ok(Ok(found.map(Full::new)));
        }
        let patch = match patch_for(serde_json::from_slice(found.body())?, &change) {
            Ok(patch) => patch,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let patched = ask(Method::PATCH, patch.to_string()).await?;
        if patched.status() != StatusCode::CONFLICT {
            return Ok(Ok(patched.map(Full::new)));
        }
    }
}

fn patch_for(mut vm: Vmi, change: &VolumeRequest) -> Result<Value, Refusal> {
    (vm.status.phase == VmPhase::Running)
        .then_some(())
        .ok_or(Refusal::NotRunning)?;
    apply(&mut vm.spec, change)?;
    Ok(
        json!({"metadata": {"resourceVersion": vm.metadata.resource_version}, "spec": vm.spec.volumes_patch()}),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_calls_of_virt_api_are_served_here() {
        let url = |group, end| {
            format!("https://api/apis/{group}/v1/namespaces/n/virtualmachineinstances/vm{end}")
        };
        let found = target_of(&url("subresources.kubevirt.io", "/addvolume"));
        assert_eq!(found, Some((url("kubevirt.io", ""), "addVolumeOptions")));
        assert_eq!(
            target_of(&url("subresources.kubevirt.io", "/console")),
            None
        );
        assert_eq!(target_of(&url("kubevirt.io", "/addvolume")), None);
    }

    #[test]
    fn a_disk_keeps_what_only_kubevirt_reads_and_goes_only_to_a_vm_that_runs() {
        let disk = json!({"name": "a", "disk": {"bus": "scsi"}});
        let source = json!({"dataVolume": {"name": "d", "hotpluggable": true}});
        let add = json!({"addVolumeOptions": {"name": "a", "disk": disk, "volumeSource": source}});
        let (add, mut vm) = (serde_json::from_value(add).unwrap(), Vmi::default());
        assert_eq!(patch_for(vm.clone(), &add), Err(Refusal::NotRunning));
        vm.status.phase = VmPhase::Running;
        let spec = &patch_for(vm, &add).unwrap()["spec"];
        assert_eq!(spec["domain"]["devices"]["disks"], json!([disk]));
        assert_eq!(spec["volumes"][0]["dataVolume"], source["dataVolume"]);
    }
}

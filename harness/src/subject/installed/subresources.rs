//! KubeVirt's `addvolume` and `removevolume`.

use http::{Request, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};
use crate::probe::serial_of;
use crate::subject::specs::{Edit, Volume, on_the_bus};

/// The inner error says why it was turned down.
pub async fn edit(
    client: &kube::Client,
    namespace: &str,
    vm: &str,
    edit: Edit,
) -> Result<Result<(), String>> {
    for call in calls_for(edit) {
        let doing = format!("call KubeVirt's {}", call.verb);
        let request = call.request(namespace, vm).doing(&doing)?;
        let response = client.send(request.map(Into::into)).await.doing(&doing)?;
        let status = response.status().as_u16();
        let body = response.into_body().collect().await.doing(doing)?;
        if let Err(refusal) = read(status, &String::from_utf8_lossy(&body.to_bytes()))? {
            return Ok(Err(refusal));
        }
    }
    Ok(Ok(()))
}

struct Call {
    verb: &'static str,
    body: Value,
}

/// Each takes one volume.
fn calls_for(edit: Edit) -> Vec<Call> {
    let add = |volume: Volume| {
        let mut disk = json!({"disk": on_the_bus(), "serial": serial_of(&volume.identity)});
        if volume.is_shared {
            disk["shareable"] = json!(true);
        }
        let source = json!({"persistentVolumeClaim": {"claimName": volume.claim}});
        Call {
            verb: "addvolume",
            body: json!({"name": volume.name, "disk": disk, "volumeSource": source}),
        }
    };
    let remove = |name| Call {
        verb: "removevolume",
        body: json!({"name": name}),
    };
    match edit {
        Edit::Add(volumes) => volumes.into_iter().map(add).collect(),
        Edit::Remove(names) => names.into_iter().map(remove).collect(),
    }
}

impl Call {
    /// It has no `Accept` header: the answer to `application/json` is 406.
    fn request(&self, namespace: &str, vm: &str) -> http::Result<Request<Vec<u8>>> {
        let group = "/apis/subresources.kubevirt.io/v1";
        let path = format!("namespaces/{namespace}/virtualmachineinstances/{vm}");
        Request::put(format!("{group}/{path}/{}", self.verb))
            .header(header::CONTENT_TYPE, "application/json")
            .body(self.body.to_string().into())
    }
}

/// Only a refusal of what the request says tells anything about the subject.
fn read(status: u16, body: &str) -> Result<Result<(), String>> {
    // Not every answer is a `Status`.
    let answer = serde_json::from_str::<kube::core::Status>(body).ok();
    let message = answer.as_ref().map_or(body.trim(), |it| &it.message);
    // The API server has a 404 of its own, for a group that nobody serves.
    let details = answer.as_ref().and_then(|it| it.details.as_ref());
    let is_about_the_vm = details.is_some_and(|it| it.kind.starts_with("virtualmachineinstance"));
    match status {
        200..300 => Ok(Ok(())),
        400 if message.contains("feature gate") => Err(Error::unmet(
            "KubeVirt has hotplug switched off",
            "add HotplugVolumes or DeclarativeHotplugVolumes to spec.configuration.developerConfiguration.featureGates of its KubeVirt object",
        )),
        409 if message.contains("not running") => Err(Error::unmet(
            "KubeVirt takes no change to the volumes of a VM that is not Running",
            "await that phase first",
        )),
        404 if is_about_the_vm => Ok(Err(message.to_owned())),
        500 if message.contains("unable to patch") => Ok(Err(message.to_owned())),
        409 | 422 => Ok(Err(message.to_owned())),
        // The request may not have been looked at.
        _ => Err(Error::unmet(
            format!("KubeVirt's API is not ready: it answers {status} {message}"),
            "see the pods of virt-api",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With KubeVirt v1.9.0, in a namespace `trial`.
    const EXCHANGES: &str = include_str!("exchanges.jsonl");
    const SWITCHED_OFF: &str = "error: KubeVirt has hotplug switched off";
    const NOT_READY: &str = "error: KubeVirt's API is not ready";

    fn add(name: &str, claim: &str) -> Edit {
        Edit::Add(vec![Volume {
            name: name.to_owned(),
            claim: claim.to_owned(),
            identity: format!("trial/{claim}"),
            is_shared: false,
            is_data_volume: false,
        }])
    }

    fn remove(name: &str) -> Edit {
        Edit::Remove(vec![name.to_owned()])
    }

    #[rstest::rstest]
    #[case("add", "vm", add("a", "a"), "accepted")]
    #[case("remove", "vm", remove("a"), "accepted")]
    #[case("name-taken", "vm", add("a", "b"), "refused: Operation cannot be")]
    #[case("claim-taken", "vm", add("b", "a"), "refused: Operation cannot be")]
    #[case("absent", "vm", remove("a"), "refused: Operation cannot be")]
    #[case("no-vm", "none", remove("none"), "refused: virtualmachineinstance")]
    #[case("not-running", "vm", add("a", "a"), "error: KubeVirt takes no change")]
    #[case("switched-off", "none", remove("none"), SWITCHED_OFF)]
    #[case("api-down", "none", remove("none"), NOT_READY)]
    fn a_call_is_the_recorded_one_and_its_answer_is_understood(
        #[case] case: &str,
        #[case] vm: &str,
        #[case] edit: Edit,
        #[case] meaning: &str,
    ) {
        let mut exchanges = EXCHANGES.lines().map(|it| it.parse::<Value>().unwrap());
        let recorded = exchanges.find(|it| it["case"] == case).unwrap();
        let request = calls_for(edit)[0].request("trial", vm).unwrap();
        let body: Value = serde_json::from_slice(request.body()).unwrap();
        assert_eq!(
            json!([request.method().as_str(), request.uri().path(), body]),
            json!([recorded["method"], recorded["path"], recorded["body"]])
        );
        assert!(!request.headers().contains_key(header::ACCEPT));
        let status = recorded["status"].as_u64().unwrap() as u16;
        let understood = match read(status, recorded["reply"].as_str().unwrap()) {
            Ok(Ok(())) => "accepted".to_owned(),
            Ok(Err(why)) => format!("refused: {why}"),
            Err(error) => format!("error: {error}"),
        };
        assert!(understood.starts_with(meaning), "{understood}");
    }

    #[test]
    fn a_group_that_nobody_serves_is_no_refusal() {
        assert!(read(404, "404 page not found\n").is_err());
    }
}

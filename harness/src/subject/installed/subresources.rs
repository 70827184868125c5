//! KubeVirt's `addvolume` and `removevolume`.

use http::{Request, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};
use crate::objects::text;
use crate::probe::serial_of;
use crate::subject::specs::on_the_bus;
use crate::subject::{Edit, Volume};

#[derive(Debug, PartialEq)]
pub struct Call {
    pub verb: &'static str,
    pub body: Value,
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    Accepted,
    /// For what the request says.
    Refused(String),
    /// Whatever it says, since the VM does not run.
    TooEarly,
    SwitchedOff,
    /// The request may not have been looked at.
    Failed(String),
}

/// Each takes one volume.
pub fn calls_for(edit: Edit) -> Vec<Call> {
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

    pub async fn send(&self, client: &kube::Client, namespace: &str, vm: &str) -> Result<Reply> {
        let doing = format!("call KubeVirt's {}", self.verb);
        let request = self.request(namespace, vm).doing(&doing)?;
        let response = client.send(request.map(Into::into)).await.doing(&doing)?;
        let status = response.status().as_u16();
        let body = response.into_body().collect().await.doing(doing)?;
        Ok(read(status, &String::from_utf8_lossy(&body.to_bytes())))
    }
}

fn read(status: u16, body: &str) -> Reply {
    let object: Value = serde_json::from_str(body).unwrap_or_default();
    let message = object["message"].as_str().unwrap_or(body.trim());
    // The API server has a 404 of its own, for a group that nobody serves.
    let is_about_the_vm = text(&object, "/details/kind").starts_with("virtualmachineinstance");
    match status {
        200..300 => Reply::Accepted,
        400 if message.contains("feature gate") => Reply::SwitchedOff,
        409 if message.contains("not running") => Reply::TooEarly,
        404 if is_about_the_vm => Reply::Refused(message.to_owned()),
        500 if message.contains("unable to patch") => Reply::Refused(message.to_owned()),
        409 | 422 => Reply::Refused(message.to_owned()),
        _ => Reply::Failed(format!("{status} {message}")),
    }
}

impl Reply {
    /// Only a refusal says anything about the subject.
    pub fn verdict(self) -> Result<Result<(), String>> {
        match self {
            Self::Accepted => Ok(Ok(())),
            Self::Refused(why) => Ok(Err(why)),
            Self::TooEarly => Err(Error::unmet(
                "KubeVirt takes no change to the volumes of a VM that is not Running",
                "await that phase first",
            )),
            Self::SwitchedOff => Err(Error::unmet(
                "KubeVirt has hotplug switched off",
                "add HotplugVolumes or DeclarativeHotplugVolumes to spec.configuration.developerConfiguration.featureGates of its KubeVirt object",
            )),
            Self::Failed(why) => Err(Error::unmet(
                format!("KubeVirt's API is not ready: it answers {why}"),
                "see the pods of virt-api",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With KubeVirt v1.9.0, in a namespace `trial`.
    const EXCHANGES: &str = include_str!("exchanges.jsonl");

    fn add(name: &str, claim: &str) -> Edit {
        Edit::Add(vec![Volume {
            name: name.to_owned(),
            claim: claim.to_owned(),
            identity: format!("trial/{claim}"),
            is_shared: false,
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
    #[case(
        "switched-off",
        "none",
        remove("none"),
        "error: KubeVirt has hotplug switched off"
    )]
    #[case(
        "api-down",
        "none",
        remove("none"),
        "error: KubeVirt's API is not ready"
    )]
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
        let understood = match read(status, text(&recorded, "/reply")).verdict() {
            Ok(Ok(())) => "accepted".to_owned(),
            Ok(Err(why)) => format!("refused: {why}"),
            Err(error) => format!("error: {error}"),
        };
        assert!(understood.starts_with(meaning), "{understood}");
    }

    #[test]
    fn a_group_that_nobody_serves_is_no_refusal() {
        assert!(read(404, "404 page not found\n").verdict().is_err());
    }
}

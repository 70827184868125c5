//! KubeVirt's `addvolume` and `removevolume`.

use http::{Request, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};
use crate::objects::text;
use crate::probe::serial_of;
use crate::subject::Edit;
use crate::subject::specs::on_the_bus;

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
    match edit {
        Edit::Add(volumes) => Vec::from_iter(volumes.into_iter().map(|volume| Call {
            verb: "addvolume",
            body: json!({
                "name": volume.name,
                "disk": {"disk": on_the_bus(), "serial": serial_of(&volume.identity)},
                "volumeSource": {"persistentVolumeClaim": {"claimName": volume.claim}},
            }),
        })),
        Edit::Remove(names) => Vec::from_iter(names.into_iter().map(|name| Call {
            verb: "removevolume",
            body: json!({"name": name}),
        })),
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

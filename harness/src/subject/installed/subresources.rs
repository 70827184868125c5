//! The calls of KubeVirt's subresources, and what their answers mean.

use http::{Request, StatusCode, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};
use crate::objects::Kind;
use crate::probe::serial_of;
use crate::subject::specs::{Edit, Volume, on_the_bus};

pub struct Call {
    pub verb: &'static str,
    pub body: Value,
}

#[derive(Debug)]
pub struct Answer {
    pub status: StatusCode,
    body: String,
}

/// Each takes one volume.
pub fn calls_for(edit: Edit) -> Vec<Call> {
    let add = |volume: Volume| {
        let mut disk = json!({"disk": on_the_bus(), "serial": serial_of(&volume.identity)});
        if volume.is_shared {
            disk["shareable"] = json!(true);
        }
        let source = match volume.is_data_volume {
            true => json!({"dataVolume": {"name": volume.claim}}),
            false => json!({"persistentVolumeClaim": {"claimName": volume.claim}}),
        };
        Call {
            verb: "addvolume",
            body: json!({"name": volume.name, "disk": disk, "volumeSource": source}),
        }
    };
    match edit {
        Edit::Add(volumes) => volumes.into_iter().map(add).collect(),
        Edit::Remove(names) => names.iter().map(|it| Call::remove(it)).collect(),
    }
}

impl Call {
    pub fn remove(volume: &str) -> Self {
        let (verb, body) = ("removevolume", json!({"name": volume}));
        Self { verb, body }
    }

    pub fn bare(verb: &'static str) -> Self {
        let body = json!({});
        Self { verb, body }
    }

    /// It has no `Accept` header: the answer to `application/json` is 406.
    fn request(&self, namespace: &str, kind: Kind, vm: &str) -> http::Result<Request<Vec<u8>>> {
        let group = "/apis/subresources.kubevirt.io/v1";
        let path = format!("namespaces/{namespace}/{}/{vm}", kind.1);
        Request::put(format!("{group}/{path}/{}", self.verb))
            .header(header::CONTENT_TYPE, "application/json")
            .body(self.body.to_string().into())
    }

    pub async fn send(
        &self,
        client: &kube::Client,
        namespace: &str,
        kind: Kind,
        vm: &str,
    ) -> Result<Answer> {
        let doing = format!("call KubeVirt's {}", self.verb);
        let request = self.request(namespace, kind, vm).doing(&doing)?;
        let response = client.send(request.map(Into::into)).await.doing(&doing)?;
        let status = response.status();
        let body = response.into_body().collect().await.doing(doing)?;
        let body = String::from_utf8_lossy(&body.to_bytes()).into_owned();
        Ok(Answer { status, body })
    }
}

impl Answer {
    /// The inner error is a refusal of what the request says. Only that tells anything about the subject.
    pub fn verdict(&self) -> Result<Result<(), String>> {
        // Not every answer is a `Status`.
        let answer = serde_json::from_str::<kube::core::Status>(&self.body).ok();
        let message = answer.as_ref().map_or(self.body.trim(), |it| &it.message);
        // The API server has a 404 of its own, for a group that nobody serves.
        let details = answer.as_ref().and_then(|it| it.details.as_ref());
        let is_about_the_vm = details.is_some_and(|it| it.kind.starts_with("virtualmachine"));
        match self.status.as_u16() {
            200..300 => Ok(Ok(())),
            404 if is_about_the_vm => Ok(Err(message.to_owned())),
            409 | 422 => Ok(Err(message.to_owned())),
            // The request may not have been looked at.
            status => Err(Error::unmet(
                format!("KubeVirt's API is not ready: it answers {status} {message}"),
                "see the pods of virt-api",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subject::kinds::KUBEVIRT_VMS;

    /// With KubeVirt v1.9.0, in a namespace `trial`.
    const EXCHANGES: &str = include_str!("exchanges.jsonl");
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

    fn answer(status: u16, body: &str) -> Answer {
        let (status, body) = (status.try_into().unwrap(), body.to_owned());
        Answer { status, body }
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
    #[case("not-running", "vm", add("a", "a"), "refused: Operation cannot be")]
    #[case("switched-off", "none", remove("none"), NOT_READY)]
    #[case("api-down", "none", remove("none"), NOT_READY)]
    fn a_call_is_the_recorded_one_and_its_answer_is_understood(
        #[case] case: &str,
        #[case] vm: &str,
        #[case] edit: Edit,
        #[case] meaning: &str,
    ) {
        let mut exchanges = EXCHANGES.lines().map(|it| it.parse::<Value>().unwrap());
        let recorded = exchanges.find(|it| it["case"] == case).unwrap();
        let request = calls_for(edit)[0]
            .request("trial", KUBEVIRT_VMS, vm)
            .unwrap();
        let body: Value = serde_json::from_slice(request.body()).unwrap();
        assert_eq!(
            json!([request.method().as_str(), request.uri().path(), body]),
            json!([recorded["method"], recorded["path"], recorded["body"]])
        );
        assert!(!request.headers().contains_key(header::ACCEPT));
        let status = recorded["status"].as_u64().unwrap() as u16;
        let understood = match answer(status, recorded["reply"].as_str().unwrap()).verdict() {
            Ok(Ok(())) => "accepted".to_owned(),
            Ok(Err(why)) => format!("refused: {why}"),
            Err(error) => format!("error: {error}"),
        };
        assert!(understood.starts_with(meaning), "{understood}");
    }

    #[test]
    fn a_group_that_nobody_serves_is_no_refusal() {
        assert!(answer(404, "404 page not found\n").verdict().is_err());
    }
}

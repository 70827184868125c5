use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::*;
use crate::history::{Answer, ApiEvent};
use crate::scenario::GrpcCode;

fn of(value: &str) -> Secrets {
    Secrets::new([("key".to_owned(), value.to_owned())].into())
}

#[test]
fn an_excerpt_has_no_end_of_a_value_that_began_before_it() {
    let value = "x".repeat(60);
    let wrapped = STANDARD.encode(&value).replace("eHh4", "eHh4\n");
    assert_eq!(of(&value).excerpt(&wrapped), "[secret]");
}

#[test]
fn words_that_are_judged_stay_as_they_are() {
    let said = Event::ApiEvent(ApiEvent {
        kind: "VirtualMachineInstance".to_owned(),
        name: "vm".to_owned(),
        warning: true,
        reason: "SyncFailed".to_owned(),
        message: crate::history::INJECTED.to_owned(),
    });
    let mut kept = said.clone();
    of("plugfest").blank_event(&mut kept);
    assert_eq!(kept, said);
}

#[test]
fn nothing_of_the_drivers_is_kept_while_a_secret_cannot_be_read() {
    let (secrets, namespace, name) = (Secrets::default(), "array".into(), "login".into());
    let reference = Reference { namespace, name };
    lock(&secrets.is_read).insert(reference.clone(), false);
    let answer = |message: &str| {
        let message = message.to_owned();
        Event::Answer(Answer {
            message,
            ..Answer::new(GrpcCode::Internal)
        })
    };
    let mark = "[plugfest left out all of this, since the Secret array/login cannot be read]";
    // `csi-contract` asks whether there was a message.
    for (said, kept) in [("hunter22", mark), ("", "")] {
        let mut event = answer(said);
        secrets.blank_event(&mut event);
        assert_eq!(event, answer(kept));
    }
    secrets.count_as_read(reference);
    assert_eq!(secrets.excerpt("up"), "up");
}

fn shown(references: BTreeSet<Reference>) -> Vec<String> {
    let show = |it: Reference| format!("{}/{}", it.namespace, it.name);
    references.into_iter().map(show).collect()
}

#[test]
fn each_way_in_which_a_class_names_a_secret_is_followed() {
    let class = json!({"parameters": {
        "csi.storage.k8s.io/node-stage-secret-name": "stage",
        "csi.storage.k8s.io/node-stage-secret-namespace": "${pvc.namespace}",
        "csi.storage.k8s.io/secret-name": "key-${pvc.annotations['team']}-${pvc.name}-a",
        "csi.storage.k8s.io/secret-namespace": "${pv.name}",
        "csiProvisionerSecretName": "old",
        "csiProvisionerSecretNamespace": "array",
        "userSecretName": "user",
        "pool": "fast",
    }});
    assert_eq!(
        shown(Reference::in_class(&class, "trial")),
        [
            "array/old",
            "default/user",
            "pvc-*/key-*-a",
            "trial/stage",
            "trial/user"
        ]
    );
}

#[test]
fn a_pods_variables_and_volumes_name_secrets() {
    let container = json!({
        "env": [{"name": "T", "valueFrom": {"secretKeyRef": {"name": "a", "key": "k"}}}],
        "envFrom": [{"secretRef": {"name": "b"}}, {"configMapRef": {"name": "x"}}],
    });
    let volumes = json!([
        {"secret": {"secretName": "c"}},
        {"projected": {"sources": [{"secret": {"name": "d"}}]}},
    ]);
    let spec = json!({"containers": [container], "volumes": volumes});
    assert_eq!(
        shown(Reference::in_pod(&spec, "n")),
        ["n/a", "n/b", "n/c", "n/d"]
    );
}

#[test]
fn both_parts_of_a_secrets_manifest_are_learned() {
    let secrets = Secrets::default();
    secrets
        .learn_object(&json!({"data": {"a": "Zmlyc3QK", "e": ""}, "stringData": {"b": "second"}}));
    assert_eq!(secrets.blank("first, second"), "[secret], [secret]");
}

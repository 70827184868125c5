use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::history::{Answer, ApiEvent};
use crate::scenario::GrpcCode;

fn of(value: &str) -> Secrets {
    Secrets::new([("key".to_owned(), value.to_owned())].into())
}

#[rstest]
#[case::python(include_str!("../../../tests/encodings/python.txt"))]
#[case::go(include_str!("../../../tests/encodings/go.txt"))]
fn only_quotes_are_left_of_what_real_encoders_print(#[case] printed: &str) {
    let values = include_str!("../../../tests/encodings/values.json");
    let secrets = Secrets::default();
    for value in serde_json::from_str::<Vec<String>>(values).unwrap() {
        secrets.learn(value);
    }
    let around = [
        "«", "%22", "&quot;", "b'", "b\"", "0x", "\"", "'", "\\", "[", "]", "{", "}", "\n",
    ];
    assert!(printed.matches('»').count() > 50);
    for encoded in printed.split_terminator("»\n") {
        let blanked = secrets.blank(encoded);
        let rest = (around.iter()).fold(blanked.clone(), |rest, it| rest.replace(it, ""));
        assert_eq!(rest, "secret", "{encoded} became {blanked}");
    }
}

/// Each escapes what it must, and other punctuation as `choice` says.
fn escape(kind: usize, text: &str, choice: u64) -> String {
    let escape = |it: char| {
        let (number, bytes) = (u32::from(it), it.to_string().into_bytes());
        let each = |spell: fn(&u8) -> String| String::from_iter(bytes.iter().map(spell));
        let is_chosen = choice >> (number % 64) & 1 == 1;
        match kind {
            _ if it.is_ascii_alphanumeric() => it.to_string(),
            0 => json!(it).to_string()[1..]
                .strip_suffix('"')
                .unwrap()
                .to_owned(),
            1 => it.escape_debug().to_string(),
            2 if it == '\'' => r#"'\''"#.to_owned(),
            3 if it.is_ascii_graphic() => format!("\\{it}"),
            2 | 3 => it.to_string(),
            _ if !is_chosen && !"\\%&+".contains(it) => it.to_string(),
            4 => (it
                .encode_utf16(&mut [0; 2])
                .iter()
                .map(|it| format!("\\u{it:04X}")))
            .collect(),
            5 => each(|it| format!("\\{it:03o}")),
            6 => each(|it| format!("\\x{it:02x}")),
            7 if it == ' ' => "+".to_owned(),
            7 => each(|it| format!("%{it:02X}")),
            8 => each(|it| format!("%{it:02x}")),
            9 => format!("&#{number};"),
            _ => format!("&#x{number:x};"),
        }
    };
    text.chars().map(escape).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn a_value_is_blanked_whole_under_any_two_escapings(
        value in "[a-z][ -~\t\n\0äß日🔑]{2,30}[0-9]",
        kinds in prop::collection::vec(0..11_usize, 0..3),
        choice: u64,
    ) {
        let text = kinds.iter().fold(value.clone(), |text, kind| escape(*kind, &text, choice));
        prop_assert_eq!(of(&value).blank(&format!("«{text}»")), "«[secret]»");
    }

    #[test]
    fn base64_keeps_no_whole_byte_of_a_value_at_any_alignment(
        value in "[!-~ä]{4,40}",
        before in 0..6_usize,
        after in 0..4_usize,
    ) {
        let joined = ["\0".repeat(before), value.clone(), "\0".repeat(after)].concat();
        for text in [STANDARD.encode(&joined), URL_SAFE_NO_PAD.encode(&joined)] {
            let blanked = of(&value).blank(&text);
            let (start, end) = blanked.split_once(BLANK).unwrap();
            prop_assert!(start.len() <= (before * 8).div_ceil(6));
            prop_assert!(end.trim_end_matches('=').len() <= (after * 8).div_ceil(6) + 1);
        }
    }
}

#[rstest]
#[case("password", "Basic cGFzc3dvcmQ=.", "Basic [secret].")]
#[case(
    "one line\n two\n}",
    "I1: one line\nI2: two\nI3: }",
    "I1: [secret]\nI2: [secret]\nI3: }"
)]
#[case(
    "a-token-that-was-cut-by-kubelet",
    "a-token-that-was-c...",
    "[secret]..."
)]
#[case(
    "1",
    "node-1 took 1.5s, 12 tries, pin=1, pin%3D1.",
    "node-1 took 1.5s, 12 tries, pin=[secret], pin%3D[secret]."
)]
#[case("secret", "a [secret] secret", "a [secret] [secret]")]
#[case(
    "open-sesame",
    "opens 100% of C:\\ & more\\",
    "opens 100% of C:\\ & more\\"
)]
fn a_log_loses_the_value_and_nothing_else(
    #[case] value: &str,
    #[case] log: &str,
    #[case] kept: &str,
) {
    assert_eq!(of(value).blank(log), kept);
}

#[test]
fn values_that_overlap_leave_nothing_between_them() {
    let secrets = of("abcdef");
    secrets.clone().learn("defghi");
    assert_eq!(secrets.blank("=abcdefghi="), "=[secret]=");
}

#[test]
fn an_excerpt_has_no_end_of_a_value_that_began_before_it() {
    let value = "x".repeat(60);
    let wrapped = STANDARD.encode(&value).replace("eHh4", "eHh4\n");
    assert_eq!(of(&value).excerpt(&wrapped), BLANK);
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
    lock(&secrets.known)
        .is_read
        .insert(reference.clone(), false);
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
    let pod = json!({"metadata": {"namespace": "n"}, "spec": {"containers": [container], "volumes": volumes}});
    assert_eq!(shown(Reference::in_pod(&pod)), ["n/a", "n/b", "n/c", "n/d"]);
}

#[test]
fn both_parts_of_a_secrets_manifest_are_learned() {
    let secrets = Secrets::default();
    secrets
        .learn_object(&json!({"data": {"a": "Zmlyc3QK", "e": ""}, "stringData": {"b": "second"}}));
    assert_eq!(secrets.blank("first, second"), "[secret], [secret]");
}

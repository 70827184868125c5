use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use serde_json::json;

use super::*;

fn of(value: &str) -> Redactor {
    let redactor = Redactor::default();
    redactor.learn(value);
    redactor
}

#[rstest]
#[case::python(include_str!("../../tests/encodings/python.txt"))]
#[case::go(include_str!("../../tests/encodings/go.txt"))]
fn only_quotes_are_left_of_what_real_encoders_print(#[case] printed: &str) {
    let values = include_str!("../../tests/encodings/values.json");
    let secrets = Redactor::default();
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
        let utf16 = it.encode_utf16(&mut [0; 2]).to_vec();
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
            4 => String::from_iter(utf16.iter().map(|it| format!("\\u{it:04X}"))),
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

//! Files as people save them.

use rstest::rstest;

use super::{plans, refusal, show};

const CLEAN: &str = "\
version: 1
description: Déjà vu 💾
nodes: 2
modes: [block]
timeout: 90s
volumes: {a: {accessMode: ReadWriteMany}, b: {accessMode: ReadWriteMany}}
steps:
  - plug: {volumes: a, wait: false}
  - await: {volume: a, phase: Ready}
";

const JSON: &str = r#"{
	"version":1, "description": "D\u00e9j\u00e0 vu \ud83d\udcbe", "nodes": 2,
	"modes": ["block"], "timeout": "90s",
	"volumes": {"a": {"accessMode": "ReadWriteMany"}, "b": {"accessMode": "ReadWriteMany"}},
	"steps": [{"plug": {"volumes": "a", "wait": false}}, {"await": {"volume": "a", "phase": "Ready"}}]
}"#;

/// All of a file's plans but their spelling and their lines.
fn meaning(bytes: &[u8]) -> String {
    let mut plans = plans(bytes);
    for plan in &mut plans {
        let (label, text) = Default::default();
        plan.source = crate::scenario::Source { label, text }.into();
        for step in std::sync::Arc::make_mut(&mut plan.steps) {
            (step.line, step.text) = Default::default();
        }
    }
    show(&plans)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn with_bom(text: &str) -> String {
    format!("\u{feff}{text}")
}

#[rstest]
#[case::crlf(CLEAN.replace('\n', "\r\n"))]
#[case::cr(CLEAN.replace('\n', "\r"))]
#[case::no_last_newline(CLEAN.trim_end())]
#[case::bom(with_bom(CLEAN))]
#[case::utf16_le(utf16(&with_bom(&CLEAN.replace('\n', "\r\n")), u16::to_le_bytes))]
#[case::utf16_be(utf16(&with_bom(CLEAN), u16::to_be_bytes))]
#[case::utf16_le_without_bom(utf16(CLEAN, u16::to_le_bytes))]
#[case::utf16_be_without_bom(utf16(CLEAN, u16::to_be_bytes))]
#[case::markers(format!("%YAML 1.2\n---\n{CLEAN}...\n"))]
#[case::marker_at_the_end(format!("---\n{CLEAN}---\n"))]
#[case::marker_after_a_comment(format!("# A licence.\n---\n{CLEAN}"))]
#[case::many_comments(CLEAN.replace("steps:\n", &format!("steps:\n{}", "# Why.\n".repeat(200))))]
#[case::json(JSON)]
#[case::quoted(CLEAN.replace(": 1", ": '1'").replace(": 2", ": \"2\"").replace("false", "'false'"))]
#[case::minutes(CLEAN.replace("90s", "1m30s"))]
#[case::keyword_case(CLEAN.replace("block", "Block").replace("Read", "read").replace("false", "False"))]
#[case::key_case(CLEAN.replace("version", "Version").replace("plug", "PLUG").replace("Mode", "mode"))]
#[case::anchors(CLEAN.replace("a: {", "a: &a {").replace("b: {accessMode: ReadWriteMany}", "b: *a"))]
#[case::merge_key(CLEAN.replace("a: {", "a: &a {").replace("b: {accessMode: ReadWriteMany", "b: {<<: *a"))]
fn a_file_means_the_same_however_it_was_saved(#[case] bytes: impl AsRef<[u8]>) {
    assert_eq!(meaning(bytes.as_ref()), meaning(CLEAN.as_bytes()));
}

#[test]
fn a_mistake_is_shown_alike_however_the_file_was_saved() {
    let text = CLEAN.replace("Ready", "Redy");
    let saved = utf16(&with_bom(&text.replace('\n', "\r\n")), u16::to_le_bytes);
    assert_eq!(refusal(saved), refusal(text));
}

#[rstest]
#[case::latin1(b"version: 1\ndescription: D\xe9j\xe0".to_vec(), "save it as UTF-8")]
#[case::half_a_utf16_unit(b"\xff\xfev\0e".to_vec(), "save it as UTF-8")]
#[case::utf32(with_bom(CLEAN).chars().flat_map(|it| (it as u32).to_le_bytes()).collect(), "save it as UTF-8")]
#[case::zeros_in_the_middle(CLEAN.replace("  - await", "\0\0  - await").into(), "not UTF-8 or UTF-16 text")]
#[case::two_documents(format!("{CLEAN}---\n{CLEAN}").into(), "one document")]
#[case::steps_after_the_end(CLEAN.replace("  - await", "...\n  - await").into(), "one document")]
fn a_file_that_cannot_be_read_whole_says_why(#[case] bytes: Vec<u8>, #[case] why: &str) {
    let message = refusal(bytes);
    assert!(message.contains(why), "{message}");
}

#[rstest]
#[case("no")]
#[case("on")]
#[case("y")]
#[case("7")]
#[case("007")]
fn a_name_that_looks_like_another_type_stays_as_written(#[case] name: &str) {
    let plan = super::plan(&format!("volumes: {{{name}: {{}}}}\nsteps: [plug: {name}]"));
    assert_eq!(plan.volumes[name].claim, name);
}

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::{parse, parse_manifests};

const LOOKALIKES: [&str; 22] = include!("../../../tests/lookalikes.in");

#[test]
fn text_is_as_it_was_typed_as_a_key_as_a_value_and_through_an_alias() {
    let entries = LOOKALIKES.map(|it| format!("{it}: {it}")).join(", ");
    let root = parse(&format!("[&all {{{entries}}}, *all, {{<<: *all}}]")).unwrap();
    for map in root.items() {
        let entries = map.entries().unwrap().iter();
        let read = entries.map(|it| (it.0.text().unwrap(), it.1.text().unwrap()));
        let typed = LOOKALIKES.map(|it| (it.to_owned(), it.to_owned()));
        assert_eq!(Vec::from_iter(read), typed);
    }
}

#[rstest]
#[case("[null]", "put `null` in quotes")]
#[case("[!slow]", "put the text in quotes")]
#[case("[!not this]", "put the text in quotes")]
#[case("[*star]", "quote text that starts with `*`")]
fn text_that_yaml_gives_another_meaning_asks_for_quotes(#[case] list: &str, #[case] help: &str) {
    let mistake = parse(list).and_then(|it| it.items()[0].text()).unwrap_err();
    assert_eq!(mistake.help.as_deref(), Some(help));
}

#[rstest]
fn a_number_may_have_any_spelling(
    #[values("16", "'16'", "+16", "016", "0x10", "0o20", "1_6", "!!int '0x10'")] text: &str,
) {
    assert_eq!(parse(text).unwrap().number(1..=99), Ok(16));
}

#[test]
fn a_mappings_own_key_outranks_a_merged_one_and_an_earlier_a_later() {
    let root = parse("{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0, '<<': 3}").unwrap();
    assert_eq!(root.to_json(), json!({"a": 0, "b": 1, "c": 2, "<<": 3}));
}

#[rstest]
#[case("&a [*a]", "inside its own anchor")]
#[case("{<<: 1}", "expected a mapping")]
#[case("{a: 1, 'a': 2}", "`a` is given twice")]
fn a_tree_that_cannot_be_built_says_why(#[case] text: &str, #[case] why: &str) {
    let cause = parse(text).unwrap_err().cause;
    assert!(cause.contains(why), "{cause}");
}

#[rstest]
#[case("", "[2, 0x10, True, 1.5, ~, '2']", json!([2, 16, true, 1.5, null, "2"]))]
#[case("", "[1.10, 12e3, 010, yes, .inf]", json!(["1.10", "12e3", "010", "yes", ".inf"]))]
#[case("", "{metadata: {labels: {a: 0x1F, b: true, c: ~}}}", json!({"metadata": {"labels": {"a": "0x1F", "b": "true", "c": null}}}))]
#[case("/metadata", "{annotations: {a: 1}}", json!({"annotations": {"a": "1"}}))]
#[case("/spec/csi/volumeAttributes/pool", "0x1F", json!("0x1F"))]
fn a_part_of_an_object_has_numbers_only_where_kubernetes_could_want_them(
    #[case] pointer: &str,
    #[case] text: &str,
    #[case] expected: Json,
) {
    assert_eq!(parse(text).unwrap().to_json_at(pointer), expected);
}

#[test]
fn a_manifest_means_what_it_means_to_kubectl() {
    let text = "---\n# None.\n---\n{modes: [0644, 0o644, 420, '0644'], on: [yes, Off, 'no'], n: [1_000, 1e3, 1.50, -0x10, 1:30]}";
    let expected = json!({"modes": [420, 420, 420, "0644"], "on": [true, false, "no"], "n": [1000, 1000, 1.5, -16, "1:30"]});
    assert_eq!(parse_manifests(text).unwrap(), [expected]);
}

#[test]
fn only_the_first_few_unknown_keys_are_reported() {
    let keys = Vec::from_iter((0..1000).map(|it| format!("k{it}: 1"))).join(", ");
    let (root, mut strays) = (parse(&format!("{{{keys}, last: 1}}")).unwrap(), Vec::new());
    let fields = root.known_fields(&["last"], &mut strays).unwrap();
    assert!(fields.get("last").is_some());
    assert_eq!(strays.len(), 21);
    assert!(strays[20].cause.contains("more unknown keys"));
}

#[test]
fn a_no_break_space_that_spoils_the_yaml_is_named() {
    let help = parse("version:\u{a0}1\ndescription: d").unwrap_err().help;
    assert!(help.unwrap().contains("no-break space"));
}

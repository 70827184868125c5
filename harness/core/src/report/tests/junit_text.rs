//! No text makes `junit.xml` unreadable.

use proptest::prelude::*;
use proptest::sample::select;
use quick_xml::events::Event;

use super::*;

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "\u{fffe}", "\u{ffff}", "\0", "\u{1b}", "\u{1b}[2K", "\u{1b}]", "\u{7f}", "\u{85}", "\u{9b}", "\r", "\n", "\t",
    "]]>", "<![CDATA[", "<!--", "<?", "</testcase>", "&", "&#0;", "&#xFFFE;", "\"", "'", "\u{10ffff}",
];

fn text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        select(AWKWARD).prop_map(String::from),
        any::<char>().prop_map(String::from)
    ];
    prop::collection::vec(piece, 0..6).prop_map(|it| it.concat())
}

/// The production `Char` of XML 1.0.
fn is_allowed(it: char) -> bool {
    matches!(it, '\t' | '\n' | '\r' | ' '..='\u{d7ff}' | '\u{e000}'..='\u{fffd}' | '\u{10000}'..)
}

/// The names of the cases. The reader checks the nesting; the rest of what XML 1.0 demands is here.
fn read_strictly(xml: &str) -> Vec<String> {
    let unescaped = quick_xml::escape::unescape(xml).unwrap();
    assert!(
        xml.chars().chain(unescaped.chars()).all(is_allowed),
        "{xml:?}"
    );
    let (mut reader, mut names) = (quick_xml::Reader::from_str(xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                for attribute in tag.attributes().map(Result::unwrap) {
                    assert!(!attribute.value.contains(&b'<'), "{xml:?}");
                    if (tag.name().0, attribute.key.0) == (b"testcase", b"name") {
                        names.push(String::from_utf8(attribute.value.into()).unwrap());
                    }
                }
            }
            Event::Text(text) => assert!(!text.windows(3).any(|it| it == b"]]>"), "{xml:?}"),
            Event::Decl(_) | Event::End(_) | Event::GeneralRef(_) => {}
            Event::Eof => return names,
            other => panic!("text became {other:?}"),
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_in_any_field_leaves_it_well_formed(text in text()) {
        let results = Verdict::VARIANTS.iter().flat_map(|verdict| {
            [violation(&text, Some(&text)), Vec::new()].map(|violations| Outcome {
                file: text.clone(),
                ..outcome(&text, *verdict, Some(&text), violations)
            })
        });
        let mut report = report(results.collect());
        report.environment.kubernetes = Some(text.clone());
        let suite = serde_json::json!({"version": text, "digest": text, "builtIn": false, "trials": 1, "profiles": {}});
        let scope = serde_json::json!({"suite": suite, "otherShards": {}, "timeoutScales": [], "troubles": [text]});
        report.scope = serde_json::from_value(scope).unwrap();
        let names = read_strictly(&junit::render(&report).unwrap());
        prop_assert_eq!(names.len(), report.results.len() + 1);
    }
}

#[test]
fn names_that_differ_in_one_awkward_character_stay_apart() {
    let passed = |it| outcome(&format!("a{it}b"), Verdict::Passed, None, Vec::new());
    let report = report(AWKWARD.iter().chain(&[""]).map(passed).collect());
    let names = BTreeSet::from_iter(read_strictly(&junit::render(&report).unwrap()));
    assert_eq!(names.len(), report.results.len());
}

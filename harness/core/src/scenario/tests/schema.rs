//! The schema and the parser describe one format.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rstest::rstest;
use serde_json::Value as Json;
use strum::VariantArray;

use super::{EVERYTHING, HEAD, built_in, compile, refusal};
use crate::kind::Invariant;
use crate::scenario::conditions::POINT_KEYS;
use crate::scenario::file::KEYS;
use crate::scenario::steps::{STEPS, keys_of};
use crate::scenario::volumes::VOLUME_KEYS;
use crate::scenario::*;

const SCHEMA: &str = include_str!("../../../../src/scenario/schema.json");
static JSON: LazyLock<Json> = LazyLock::new(|| serde_json::from_str(SCHEMA).unwrap());

pub(super) fn validate(text: &str) -> Result<(), String> {
    static COMPILED: LazyLock<(boon::Schemas, boon::SchemaIndex)> = LazyLock::new(|| {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.add_resource("urn:scenario", JSON.clone()).unwrap();
        let index = compiler.compile("urn:scenario", &mut schemas).unwrap();
        (schemas, index)
    });
    let document = crate::document::parse(text).unwrap().to_json();
    let result = COMPILED.0.validate(&document, COMPILED.1);
    result.map_err(|error| format!("{error:#}"))
}

/// The keys of a definition's long form, or its keywords.
fn words(definition: &Json) -> BTreeSet<&str> {
    let long = definition.pointer("/anyOf/1").unwrap_or(definition);
    let keys = long["properties"].as_object().into_iter().flatten();
    let keywords = definition["enum"].as_array().into_iter().flatten();
    let keys = keys.map(|(key, _)| key.as_str());
    keys.chain(keywords.filter_map(Json::as_str)).collect()
}

fn names<T: VariantArray + Into<&'static str> + Copy>() -> Vec<&'static str> {
    T::VARIANTS.iter().map(|it| (*it).into()).collect()
}

#[test]
fn every_built_in_scenario_compiles_and_validates() {
    let plans = built_in();
    assert!(!plans.is_empty());
    for plan in plans {
        assert_eq!(validate(&plan.source.text), Ok(()), "{}", plan.name);
    }
}

#[test]
fn every_built_in_scenario_names_the_schema_for_editors() {
    let line = "# yaml-language-server: $schema=../../harness/src/scenario/schema.json\n";
    for plan in built_in() {
        assert!(plan.source.text.starts_with(line), "{}", plan.source.label);
    }
}

#[test]
fn a_file_with_every_key_validates() {
    assert_eq!(validate(EVERYTHING), Ok(()));
}

#[test]
fn no_misspelt_key_validates_or_compiles() {
    // These are the user's own words.
    let is_free = |before: &str| {
        let free = [" twin", "{n", "{metadata", "{labels", "{x", "https"];
        free.iter().any(|it| before.ends_with(it))
            || [
                "vm", "a", "late", "many", "boot", "direct", "machine", "image",
            ]
            .contains(&before.rsplit('\n').next().unwrap().trim())
    };
    let colons = EVERYTHING.match_indices(':');
    let keys = colons.map(|(at, _)| EVERYTHING.split_at(at));
    for (before, after) in keys.filter(|(before, _)| !is_free(before)) {
        let text = format!("{before}q{after}");
        assert!(validate(&text).is_err(), "validates: {text}");
        assert!(compile(&text).is_err(), "compiles: {text}");
    }
}

#[rstest]
#[case("{plug: a, wait: false}")]
#[case("plug: []")]
#[case("observe: 3")]
#[case("parallel: {plug: a}")]
#[case("crash: kublet")]
#[case("crash: {component: kubelet, before: {csi: CreateVolume}}")]
#[case("delete: {claim: a, pv: a}")]
#[case("hold: {as: g}")]
#[case("hold: {as: g, api: get, resource: pods}")]
#[case("fail: {as: g, csi: CreateVolume, code: Ok}")]
#[case("duplicate: {as: g}")]
#[case("duplicate: {as: g, api: create, resource: pods, from: controller}")]
#[case("await: {volume: a}")]
#[case("expect: {event: E, within: 1s}")]
fn a_step_of_the_wrong_shape_neither_validates_nor_compiles(#[case] step: &str) {
    let text = format!("{HEAD}volumes: {{a: {{}}}}\nsteps: [{step}]");
    assert!(validate(&text).is_err());
    assert!(compile(&text).is_err());
}

#[test]
fn the_file_and_each_step_have_the_keys_of_the_parser() {
    assert_eq!(words(&JSON), KEYS.into());
    for step in STEPS {
        let link = JSON["$defs"]["step"]["properties"][step]["$ref"].as_str();
        let definition = JSON.pointer(&link.unwrap()[1..]).unwrap();
        assert_eq!(words(definition), keys_of(step).into_iter().collect());
    }
}

#[rstest]
#[case("volume", VOLUME_KEYS.into())]
#[case("step", STEPS.into())]
#[case("point", POINT_KEYS.into())]
#[case("mode", names::<Mode>())]
#[case("binding", names::<Binding>())]
#[case("accessMode", names::<AccessMode>())]
#[case("feature", names::<Feature>())]
#[case("ruleGroup", names::<crate::scenario::RuleGroup>())]
#[case("until", names::<crate::scenario::Until>())]
#[case("subject", names::<Subject>())]
#[case("component", names::<Component>())]
#[case("csiMethod", names::<CsiMethod>())]
#[case::all_but_ok("grpcCode", names::<GrpcCode>().split_off(1))]
#[case("verb", names::<Verb>())]
#[case("volumePhase", names::<VolumePhase>())]
#[case("vmPhase", names::<VmPhase>())]
#[case("podPhase", names::<PodPhase>())]
#[case("migrationPhase", names::<MigrationPhase>())]
#[case("vmKind", names::<VmKind>())]
#[case("volumeKind", names::<VolumeKind>())]
#[case("runStrategy", names::<RunStrategy>())]
#[case("evictionStrategy", names::<EvictionStrategy>())]
#[case("hotplug", names::<Hotplug>())]
#[case("harm", names::<DamageKind>())]
#[case("invariant", names::<Invariant>())]
#[case("kind", names::<crate::kind::Kind>())]
fn a_definition_has_the_words_of_the_parser(#[case] name: &str, #[case] known: Vec<&str>) {
    assert_eq!(words(&JSON["$defs"][name]), known.into_iter().collect());
}

#[rustfmt::skip]
#[rstest]
#[case("vm", "vms: {vm: {?: 1}}")]
#[case("state", "vms: {vm: {persistentState: {?: 1}}}")]
#[case("allowance", "steps: [observe: 1s]\nallow: [?: 1]")]
#[case("knownFailure", "steps: [observe: 1s]\nknownFailures: [?: 1]")]
#[case("crashPoint", "steps: [crash: {component: mounter, after: {?: 1}}]")]
#[case("resource", "steps: [hold: {api: get, from: mounter, as: g, resource: ?}]")]
#[case("podKind", "steps: [hold: {as: g, scheduling: ?}]")]
fn a_definition_has_the_words_that_the_parser_offers(#[case] name: &str, #[case] rest: &str) {
    let message = refusal(format!("{HEAD}{}", rest.replace('?', "qqqqqqqq")));
    let (_, offered) = message.split_once("expected one of: ").unwrap();
    assert_eq!(words(&JSON["$defs"][name]), offered.split(", ").collect());
}

#[test]
fn the_callers_are_the_components_with_an_api_gate() {
    let has_gate = |from: &&str| {
        let hold = format!("hold: {{as: g, api: get, resource: pods, from: {from}}}");
        compile(format!("{HEAD}steps: [{hold}]")).is_ok()
    };
    let callers = names::<Component>().into_iter().filter(has_gate);
    assert_eq!(words(&JSON["$defs"]["caller"]), callers.collect());
}

#[test]
fn every_key_has_a_description() {
    let definitions = JSON["$defs"].as_object().unwrap().values();
    for definition in definitions.chain([&*JSON]) {
        let long = definition.pointer("/anyOf/1").unwrap_or(definition);
        for (key, it) in long["properties"].as_object().into_iter().flatten() {
            assert!(it["description"].is_string(), "{key}");
        }
    }
}

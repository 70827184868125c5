//! The examples in the help and in the manual.

use std::fs;
use std::path::Path;

use super::*;

fn manual() -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = fs::read_dir(root.join("docs")).unwrap();
    let pages = pages.map(|it| it.unwrap().path());
    (pages.chain([root.join("README.md")]))
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
        .map(|it| fs::read_to_string(it).unwrap())
        .collect()
}

/// Those that have an option, and no placeholder such as `FILE`.
fn commands_in(text: &str) -> Vec<Vec<String>> {
    let pieces = text.split(['\n', '`']);
    let pieces = pieces.map(|it| it.trim_start_matches([' ', '$']));
    let commands = pieces.filter(|it| it.starts_with("plugfest ") && it.contains(" --"));
    let is_placeholder = |word: &String| {
        word.len() > 1 && !word.contains(|it: char| it != '/' && !it.is_uppercase())
    };
    commands
        .filter_map(|it| shlex::split(it.split("  ").next()?))
        .filter(|words| !words.iter().any(is_placeholder))
        .collect()
}

#[rstest::rstest]
#[case::help(EXAMPLES.to_owned(), 4)]
#[case::manual(manual(), 50)]
fn every_example_is_a_command_that_has_trials(#[case] text: String, #[case] least: usize) {
    let commands = commands_in(&text);
    assert!(commands.len() >= least, "{commands:?}");
    for words in commands {
        match Command::try_parse_from(&words) {
            Ok(Command::Run(run)) if run.selection.paths.is_empty() => {
                assert!(run.selection.plans().is_ok(), "{words:?}")
            }
            Ok(_) => {}
            Err(error) => assert_eq!(error.exit_code(), 0, "{words:?}: {error}"),
        }
    }
}

#[test]
fn every_scenario_in_the_manual_is_valid() {
    let manual = manual();
    let blocks = manual.split("```");
    let blocks = blocks.filter_map(|it| it.strip_prefix("yaml\n"));
    let scenarios = Vec::from_iter(blocks.filter(|it| it.contains("description:")));
    assert!(scenarios.len() >= 2);
    for text in scenarios {
        let compiled = crate::scenario::compile("page", String::new(), text.as_bytes());
        compiled.unwrap_or_else(|it| panic!("{it}"));
    }
}

#[test]
fn the_manual_lists_the_kinds_of_every_invariant() {
    use strum::VariantArray;
    let manual = manual();
    for invariant in crate::invariant::Invariant::VARIANTS {
        let kinds = Vec::from_iter(invariant.kinds().iter().map(|it| format!("`{it}`")));
        let row = format!("| `{invariant}` | {} |", kinds.join(", "));
        assert!(manual.contains(&row), "{row}");
    }
}

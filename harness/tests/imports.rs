//! Imports point one way: no modules with the same parent import each other, even through others.
//! The parent's own items count as one more of its modules, and its `pub use` lines do not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// Each path that it mentions, and whether that is only to export it.
    paths: Vec<(Name, bool)>,
    imports: Vec<Name>,
    items: BTreeSet<String>,
}

/// It reads words, not syntax, which is enough for formatted code.
fn parse(source: &str) -> Module {
    let code = source.split("#[cfg(test)]\nmod tests {").take(1);
    let lines = code.flat_map(str::lines);
    let code = lines.flat_map(|it| it.split("//").take(1));
    let mut spaced = String::new();
    for it in code.flat_map(|it| it.chars().chain([' '])) {
        match it.is_alphanumeric() || it == '_' {
            true => spaced.push(it),
            false => spaced.extend([' ', it, ' ']),
        }
    }
    let spaced = spaced.replace(":  :  <", "<").replace(":  :", "::");
    let words: Vec<_> = spaced.split_whitespace().collect();
    let (mut module, mut rest) = (Module::default(), &words[..]);
    while let [before, _, ..] = rest {
        let is_public = matches!(rest, ["pub" | ")", "use", ..]);
        let is_import = is_public || *before == "use";
        rest = &rest[1 + usize::from(is_public)..];
        if ["struct", "enum", "trait", "type", "fn", "const", "static"].contains(before) {
            module.items.insert(rest[0].to_owned());
        } else if rest.get(1) == Some(&"::") {
            let paths = tree(&mut rest, Vec::new());
            let imports = paths.iter().filter(|_| is_import);
            module.imports.extend(imports.cloned());
            let paths = paths.into_iter().map(|it| (it, is_public));
            module.paths.extend(paths);
        }
    }
    module
}

/// The paths in such as `a::{b, c::d}`.
fn tree(words: &mut &[&str], mut path: Name) -> Vec<Name> {
    while let [word, "::", rest @ ..] = *words {
        path.push(word.to_string());
        *words = rest;
    }
    let first = words.split_off_first();
    if first != Some(&"{") {
        path.extend(first.map(|it| it.to_string()));
        return vec![path];
    }
    let mut paths = Vec::new();
    while words[0] != "}" {
        paths.extend(tree(words, path.clone()));
        *words = words.strip_prefix(&[","]).unwrap_or(words);
    }
    words.split_off_first();
    paths
}

struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn read(&mut self, path: &Path, name: Name) {
        let own = ["mod.rs", "lib.rs"].map(|it| path.join(it));
        let mut files = own.into_iter().chain([path.with_extension("rs")]);
        let source = files.find_map(|it| fs::read_to_string(it).ok());
        let source = source.unwrap_or_else(|| panic!("{} has no file", path.display()));
        let mut previous = "";
        for line in source.lines() {
            let declared = (line.strip_suffix(';')).and_then(|it| it.split_once("mod "));
            if let Some((_, child)) = declared.filter(|_| previous != "#[cfg(test)]") {
                self.read(&path.join(child), [&name[..], &[child.to_owned()]].concat());
            }
            previous = line;
        }
        self.0.insert(name, parse(&source));
    }

    /// The module that `user` depends on, where module `at` says `path`.
    fn resolve(&self, user: &Name, at: &[String], path: &[String]) -> Option<Name> {
        let Some((first, rest)) = path.split_first() else {
            return Some(at.to_vec());
        };
        let (child, module) = ([at, &path[..1]].concat(), &self.0[at]);
        match first.as_str() {
            "crate" => self.resolve(user, &[], rest),
            "super" => self.resolve(user, at.split_last()?.1, rest),
            "self" => self.resolve(user, at, rest),
            _ if self.0.contains_key(&child) => self.resolve(user, &child, rest),
            _ if !user.starts_with(at) || first == "*" => Some(at.to_vec()),
            _ if module.items.contains(first) => Some(at.to_vec()),
            _ if user == at => None,
            // A parent may only be passing on what is another module's.
            _ => module.imports.iter().find_map(|import| {
                let (last, start) = import.split_last()?;
                let source = self.resolve(&at.to_vec(), at, import)?;
                let is_in_glob =
                    last == "*" && start[0] == "self" && self.0[&source].items.contains(first);
                (last == first || is_in_glob).then_some(source)
            }),
        }
    }

    /// Each import that is part of a cycle.
    fn cycles(&self) -> Vec<String> {
        let mut edges = BTreeSet::new();
        for (user, module) in &self.0 {
            for (path, is_export) in &module.paths {
                let used = self.resolve(user, user, path);
                if let Some(used) =
                    used.filter(|it| it != user && !(*is_export && it.starts_with(user)))
                {
                    let depth = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
                    let sibling = |name: &Name| match name.get(..=depth) {
                        Some(name) => name.join("::"),
                        None => [&name[..], &["self".to_owned()]].concat().join("::"),
                    };
                    edges.insert((sibling(user), sibling(&used)));
                }
            }
        }
        let leads_back = |(start, next): &&(String, String)| {
            let (mut open, mut seen) = (vec![next], BTreeSet::new());
            while let Some(at) = open.pop() {
                let onward = edges.iter().filter(|it| it.0 == *at).map(|it| &it.1);
                open.extend(onward.filter(|it| seen.insert(*it)));
            }
            seen.contains(start)
        };
        let cycles = edges.iter().filter(leads_back);
        cycles.map(|(from, to)| format!("{from} -> {to}")).collect()
    }
}

#[test]
fn no_crate_of_the_workspace_has_a_cycle_of_modules() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let manifest = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    let members = manifest.split(['[', ']']).nth(3).unwrap();
    let mut cycles = Vec::new();
    assert!(members.contains("harness"), "{members}");
    for member in members.split('"').skip(1).step_by(2) {
        let mut modules = Crate(BTreeMap::new());
        modules.read(&root.join(member).join("src"), Vec::new());
        cycles.extend(modules.cycles().iter().map(|it| format!("{member}: {it}")));
    }
    let cycles = cycles.join("\n");
    assert!(cycles.is_empty(), "these imports form cycles:\n{cycles}");
}

const BOTH: &str = "a -> b, b -> a";

#[rstest::rstest]
#[case::one_way("use self::a::A;", "use super::b::B;", "", "")]
#[case::each_other("", "use super::{b::B, x};", "fn f() { crate::a::g() }", BOTH)]
#[case::with_the_parent("fn f() { a::g() }", "use super::f;", "", "a -> self, self -> a")]
#[case::as_a_type_argument("fn f() { g::<a::A>() }", "use super::f;", "", "a -> self, self -> a")]
#[case::only_exported("pub use self::a::A; fn f() {}", "use super::f;", "", "")]
#[case::through_an_export("pub use self::a::A;", "use super::b;", "use crate::A;", BOTH)]
#[case::through_a_glob(
    "pub use self::a::*;",
    "use super::b; enum A {}",
    "use crate::A;",
    BOTH
)]
#[case::in_a_test("", "use super::b;", "#[cfg(test)]\nmod tests { use crate::a; }", "")]
fn a_cycle_is_found_however_it_is_written(
    #[case] root: &str,
    #[case] a: &str,
    #[case] b: &str,
    #[case] expected: &str,
) {
    let sources = [(vec![], root), (vec!["a".into()], a), (vec!["b".into()], b)];
    let modules = Crate(sources.map(|(name, it)| (name, parse(it))).into());
    assert_eq!(modules.cycles().join(", "), expected);
}

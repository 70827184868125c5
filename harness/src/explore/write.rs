//! Writes a draft as a person would: one step a line, in its shortest form.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};

use super::draft::{Draft, KEYS, StepId};
use crate::scenario::write::StepWriter;
use crate::scenario::{Action, DEFAULT_VM, RunStrategy, Step, Vm, VmKind};

const AFTER_THE_STEPS: [&str; 2] = ["allow", "knownFailures"];
/// A wider value gets a line for each of its entries.
const WIDTH: usize = 90;

pub struct Written {
    writer: StepWriter,
    lines: Vec<String>,
    /// By line number.
    pub steps: BTreeMap<usize, StepId>,
}

impl Written {
    pub fn of(draft: &Draft) -> Self {
        // Only its kind matters to what a disk's name means.
        let vm = |name: String| {
            let kind = draft.head["vms"][&name]["kind"]
                .as_str()
                .unwrap_or_default();
            let has_a_template = kind.eq_ignore_ascii_case(VmKind::VirtualMachine.into());
            let run_strategy = has_a_template.then_some(RunStrategy::Manual);
            (
                name,
                Vm {
                    run_strategy,
                    ..Default::default()
                },
            )
        };
        let mut vms = BTreeMap::from_iter(draft.names("vms").into_iter().map(vm));
        vms.extend(
            vms.is_empty()
                .then(|| (DEFAULT_VM.to_owned(), Vm::default())),
        );
        let mut written = Self {
            writer: StepWriter::new(vms),
            lines: Vec::new(),
            steps: BTreeMap::new(),
        };
        let (after, before): (Vec<_>, Vec<_>) = (in_order(&draft.head).into_iter())
            .partition(|(key, _)| AFTER_THE_STEPS.contains(&key.as_str()));
        before.into_iter().for_each(|it| written.section(it));
        written.lines.push("steps:".to_owned());
        written.items(&draft.items, "  ");
        after.into_iter().for_each(|it| written.section(it));
        written
    }

    pub fn text(&self) -> String {
        self.lines.join("\n") + "\n"
    }

    fn section(&mut self, (key, value): (&String, &Json)) {
        let short = flow(value);
        let entries: Vec<_> = match value {
            Json::String(text) if key == "description" && is_plain_prose(text) => {
                return self.lines.push(format!("{key}: {text}"));
            }
            Json::Object(entries) if short.len() > WIDTH => (entries.iter())
                .map(|(name, it)| format!("  {}: {}", scalar(name), flow(it)))
                .collect(),
            Json::Array(items) if short.len() > WIDTH => {
                items.iter().map(|it| format!("  - {}", flow(it))).collect()
            }
            _ => return self.lines.push(format!("{key}: {short}")),
        };
        self.lines.push(format!("{key}:"));
        self.lines.extend(entries);
    }

    fn items(&mut self, items: &[Step], indent: &str) {
        for step in items {
            if let Action::Parallel(branches) = &step.action {
                self.lines.push(format!("{indent}- parallel:"));
                for branch in branches {
                    self.branch(branch, &format!("{indent}    "));
                }
            } else {
                let (name, body) = self.writer.write(step);
                self.lines
                    .push(format!("{indent}- {name}: {}", flow(&body)));
                self.steps.insert(self.lines.len(), step.line);
            }
        }
    }

    fn branch(&mut self, items: &[Step], indent: &str) {
        if items.len() == 1 {
            return self.items(items, indent);
        }
        let opening = ["- repeat:", "    times: 1", "    steps:"];
        self.lines.extend(opening.map(|it| format!("{indent}{it}")));
        self.items(items, &format!("{indent}      "));
    }
}

fn in_order(entries: &Map<String, Json>) -> Vec<(&String, &Json)> {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|(key, _)| (KEYS.iter().position(|it| it == key), *key));
    entries
}

fn flow(value: &Json) -> String {
    match value {
        Json::String(text) => scalar(text),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Json::Object(entries) => {
            let entry = |(key, value): (&String, _)| format!("{}: {}", scalar(key), flow(value));
            let entries: Vec<_> = in_order(entries).into_iter().map(entry).collect();
            format!("{{{}}}", entries.join(", "))
        }
        _ => value.to_string(),
    }
}

/// Quoted, unless no YAML reader could take it for anything but text.
fn scalar(text: &str) -> String {
    #[rustfmt::skip]
    const OTHER_THINGS: [&str; 12] =
        ["true", "false", "null", "yes", "no", "on", "off", "y", "n", "nan", "inf", "infinity"];
    let is_word = text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '/')
        && (text.chars()).all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it))
        && !OTHER_THINGS.contains(&text.to_lowercase().as_str());
    let unit = text.trim_start_matches(|it: char| it.is_ascii_digit());
    match is_word || ["ms", "s", "m", "h", "Mi", "Gi"].contains(&unit) {
        true => text.to_owned(),
        false => Json::from(text).to_string(),
    }
}

fn is_plain_prose(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_uppercase())
        && text.ends_with('.')
        && (text.chars()).all(|it| it.is_ascii_alphanumeric() || " ,.'/-".contains(it))
}

//! Reads typed values out of the tree. Keys and keywords may be in any letter case, and numbers
//! and booleans may be quoted.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use strum::VariantArray;

use super::diagnostic::{Mistake, Position};
use super::tree::{Node, Value};

pub type Read<T> = Result<T, Mistake>;

const LONGEST_NAME: usize = 40;
const LONGEST_QUANTITY: usize = 64;
/// Each costs a search for the nearest key, and a copy of its line.
const MOST_STRAYS: usize = 20;
const LONGEST_DURATION: Duration = Duration::from_secs(24 * 3600);

/// A mapping whose keys are all known.
pub struct Fields<'a> {
    pub at: Position,
    entries: Vec<(&'static str, &'a Node)>,
}

impl Node {
    pub fn mistake(&self, cause: impl Into<String>) -> Mistake {
        Mistake::new(self.at, cause)
    }

    pub fn expected(&self, what: &str) -> Mistake {
        let found = match &self.value {
            _ if self.is_null() => "nothing".to_owned(),
            Value::Plain(_) | Value::Text(_) => format!("`{:.60}`", self.to_string()),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        let mistake = self.mistake(format!("expected {what}, found {found}"));
        mistake.unquoted(format!("expected {what}"))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// As it was typed, even if it looks like a number.
    pub fn text(&self) -> Read<String> {
        match self.as_str() {
            Some(text) if !self.is_null() => Ok(text.to_owned()),
            Some("" | "~") | None => Err(self.expected("text")),
            Some(null) => Err((self.expected("text")).help(format!("put `{null}` in quotes"))),
        }
    }

    /// The text of a size.
    pub fn quantity(&self) -> Read<String> {
        match self.text()?.len() > LONGEST_QUANTITY {
            true => Err(self.mistake(format!(
                "the size passes the limit of {LONGEST_QUANTITY} characters"
            ))),
            false => Ok(self.numeral()),
        }
    }

    /// Names become parts of Kubernetes names.
    pub fn name(&self) -> Read<String> {
        let name = self.text()?;
        let allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        let valid = (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(allowed);
        match valid && name.trim_matches('-') == name {
            true => Ok(name),
            false => Err(self.expected("a name").help(format!(
                "use up to {LONGEST_NAME} lower-case letters and digits, with hyphens between them"
            ))),
        }
    }

    pub fn boolean(&self) -> Read<bool> {
        let parsed = self.to_string().to_lowercase().parse();
        parsed.map_err(|_| self.expected("true or false"))
    }

    pub fn number(&self, range: RangeInclusive<usize>) -> Read<usize> {
        let number = self.numeral().parse().ok().filter(|it| range.contains(it));
        let (least, most) = range.into_inner();
        number.ok_or_else(|| self.expected(&format!("a whole number from {least} to {most}")))
    }

    pub fn duration(&self) -> Read<Duration> {
        parse_duration(&self.to_string()).map_err(|help| self.expected("a duration").help(help))
    }

    pub fn keyword<T: VariantArray + Into<&'static str> + Copy>(&self, kind: &str) -> Read<T> {
        let names: Vec<&str> = T::VARIANTS.iter().map(|it| (*it).into()).collect();
        Ok(T::VARIANTS[self.choice(kind, &names)?])
    }

    pub fn choice(&self, kind: &str, names: &[&str]) -> Read<usize> {
        let text = self.text()?;
        let index = names.iter().position(|it| it.eq_ignore_ascii_case(&text));
        index.ok_or_else(|| Mistake::unknown(self.at, kind, &text, names))
    }

    /// One value stands for a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// At least one value, and none twice.
    pub fn set<T: Clone + Ord>(&self, mut read: impl FnMut(&Node) -> Read<T>) -> Read<Vec<T>> {
        let (mut values, mut seen) = (Vec::with_capacity(self.items().len()), BTreeSet::new());
        for item in self.items() {
            let value = read(item)?;
            if !seen.insert(value.clone()) {
                return Err(item.mistake(format!("`{item}` is listed twice")));
            }
            values.push(value);
        }
        match values.is_empty() {
            true => Err(self.mistake("expected at least one value")),
            false => Ok(values),
        }
    }

    pub fn entries(&self) -> Read<&[(Node, Node)]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.expected("a mapping")),
        }
    }

    pub fn fields(&self, known: &[&'static str]) -> Read<Fields<'_>> {
        let mut strays = Vec::new();
        let fields = self.known_fields(known, &mut strays);
        strays.into_iter().next().map_or(fields, Err)
    }

    /// The first few keys that are not known go into `strays`.
    pub fn known_fields(
        &self,
        known: &[&'static str],
        strays: &mut Vec<Mistake>,
    ) -> Read<Fields<'_>> {
        let mut entries: Vec<(&str, &Node)> = Vec::new();
        let help = |it: Mistake| it.help(format!("its keys are: {}", known.join(", ")));
        for (key, value) in self.entries().map_err(help)? {
            let text = key.as_str().unwrap_or_default();
            match known.iter().find(|it| it.eq_ignore_ascii_case(text)) {
                Some(name) if entries.iter().any(|(other, _)| other == name) => {
                    return Err(key.mistake(format!("`{name}` is given twice")));
                }
                Some(name) => entries.push((name, value)),
                None if strays.len() < MOST_STRAYS => strays.extend(key.choice("key", known).err()),
                None if strays.len() == MOST_STRAYS => {
                    strays.push(key.mistake("more unknown keys, from here on, are not shown"));
                }
                None => {}
            }
        }
        let at = self.at;
        Ok(Fields { at, entries })
    }

    /// Checks a file's `version` before its keys, which a later version may have changed.
    pub fn versioned(&self, version: &str, known: &[&'static str]) -> Read<Fields<'_>> {
        match self.entries().map(|_| self.get("version"))? {
            Some(given) if given.numeral() == version => self.fields(known),
            Some(given) => Err((given.mistake(format!(
                "unknown format version `{:.60}`",
                given.to_string()
            )))
            .unquoted(
                given
                    .number(0..=99)
                    .map_or("unknown format version".into(), |it| {
                        format!("unknown format version `{it}`")
                    }),
            )
            .help(format!(
                "this plugfest reads version {version}; a later one needs a newer plugfest"
            ))),
            None => self
                .fields(known)
                .and(Err((self.mistake("`version` is missing"))
                    .help(format!("start the file with `version: {version}`")))),
        }
    }

    /// What is not a mapping is short for the first of the known keys.
    pub fn fields_or_first(&self, known: &[&'static str]) -> Read<Fields<'_>> {
        match self.is_map() {
            true => self.fields(known),
            false => Ok(Fields {
                at: self.at,
                entries: known.iter().take(1).map(|key| (*key, self)).collect(),
            }),
        }
    }
}

impl<'a> Fields<'a> {
    pub fn none(at: Position) -> Self {
        let entries = Vec::new();
        Self { at, entries }
    }

    pub fn get(&self, key: &str) -> Option<&'a Node> {
        let entry = self.entries.iter().find(|(name, _)| *name == key);
        entry.map(|(_, value)| *value)
    }

    pub fn need(&self, key: &str) -> Read<&'a Node> {
        (self.get(key)).ok_or_else(|| Mistake::new(self.at, format!("`{key}` is missing")))
    }

    pub fn maybe<T>(&self, key: &str, read: impl FnOnce(&'a Node) -> Read<T>) -> Read<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn flag(&self, key: &str, default: bool) -> Read<bool> {
        Ok(self.maybe(key, Node::boolean)?.unwrap_or(default))
    }

    /// The one key, out of these, that is given.
    pub fn one_of(&self, keys: &[&str]) -> Read<(&'static str, &'a Node)> {
        let mut given = self.entries.iter().filter(|(name, _)| keys.contains(name));
        match (given.next(), given.next()) {
            (Some(only), None) => Ok(*only),
            (Some((first, _)), Some((second, value))) => {
                Err(value.mistake(format!("`{second}` does not go with `{first}`")))
            }
            _ => Err(Mistake::new(
                self.at,
                format!("one of these keys is missing: {}", keys.join(", ")),
            )),
        }
    }

    /// A key that would be ignored would weaken the scenario without a word.
    pub fn refuse(&self, keys: &[&str], because_of: &str) -> Read<()> {
        match self.entries.iter().find(|(name, _)| keys.contains(name)) {
            Some((name, value)) => {
                Err(value.mistake(format!("`{name}` does not go with `{because_of}`")))
            }
            None => Ok(()),
        }
    }
}

/// Reads `500ms`, `1.5s` or `1m30s`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parse = || {
        let text = text.to_lowercase();
        let (mut rest, mut seconds) = (text.trim(), 0.0);
        while !rest.is_empty() {
            let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
            let (unit, tail) = tail.split_at(
                tail.find(|it: char| !it.is_alphabetic())
                    .unwrap_or(tail.len()),
            );
            let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
            let (_, scale) = units.into_iter().find(|(name, _)| *name == unit)?;
            seconds += number
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|it| it.is_sign_positive())?
                * scale;
            rest = tail;
        }
        Duration::try_from_secs_f64(seconds).ok()
    };
    (parse().filter(|it| !it.is_zero() && *it <= LONGEST_DURATION)).ok_or_else(|| {
        "write it with its unit, like 500ms, 30s or 1m30s: above zero, and at most 24h".to_owned()
    })
}

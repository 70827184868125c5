//! The tree as JSON, for the parts of a file that go to Kubernetes. Only here does a value's spelling
//! decide its type.

use serde_json::Value as Json;

use super::tree::{Node, Value};

/// A key, and the key below it under which Kubernetes takes nothing but text.
const HOLD_TEXT: [[&str; 2]; 3] = [
    ["metadata", "labels"],
    ["metadata", "annotations"],
    ["csi", "volumeAttributes"],
];
const TEXT_OF_A_CLASS: [&str; 2] = ["parameters", "mountOptions"];

/// How a value without quotes is read.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Ours,
    /// YAML 1.1, in which `0644` is octal and `yes` is true.
    Kubectl,
    Text,
}

impl Node {
    pub fn to_json(&self) -> Json {
        self.to_json_at("")
    }

    /// As the part of a Kubernetes object that is at this JSON Pointer.
    pub fn to_json_at(&self, pointer: &str) -> Json {
        let keys: Vec<_> = pointer.split('/').collect();
        match keys.array_windows().any(|it| HOLD_TEXT.contains(it)) {
            true => self.to_json_text(),
            false => self.json(Reading::Ours, keys[keys.len() - 1]),
        }
    }

    /// With no number and no boolean in it.
    pub fn to_json_text(&self) -> Json {
        self.json(Reading::Text, "")
    }

    pub(super) fn to_manifest(&self) -> Json {
        self.json(Reading::Kubectl, "")
    }

    /// For a place that wants a number: as it is spelled, but with `0x10` and `1_000` in plain digits.
    pub fn numeral(&self) -> String {
        match &self.value {
            Value::Plain(text) => integer(text, Reading::Ours).map(|it| it.to_string()),
            _ => None,
        }
        .unwrap_or_else(|| self.to_string())
    }

    /// `own` is the key that it is under.
    fn json(&self, reading: Reading, own: &str) -> Json {
        match &self.value {
            _ if self.is_null() => Json::Null,
            Value::Plain(text) => typed(text, reading).unwrap_or_else(|| Json::from(&**text)),
            Value::Text(text) => Json::from(&**text),
            Value::List(items) => items.iter().map(|it| it.json(reading, "")).collect(),
            Value::Map(entries) => {
                let is_a_class = self.get("kind").and_then(Self::as_str) == Some("StorageClass");
                let entry = |(key, value): &(Self, Self)| {
                    let key = key.to_string();
                    let is_text = HOLD_TEXT.contains(&[own, &key])
                        || (is_a_class && TEXT_OF_A_CLASS.contains(&&*key));
                    let value = value.json(if is_text { Reading::Text } else { reading }, &key);
                    (key, value)
                };
                entries.iter().map(entry).collect()
            }
        }
    }
}

/// Nothing if it is text.
fn typed(text: &str, reading: Reading) -> Option<Json> {
    match (text, reading) {
        (_, Reading::Text) => None,
        ("true" | "True" | "TRUE", _)
        | ("y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON", Reading::Kubectl) => {
            Some(true.into())
        }
        ("false" | "False" | "FALSE", _)
        | ("n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF", Reading::Kubectl) => {
            Some(false.into())
        }
        _ => integer(text, reading).or_else(|| fraction(text, reading)),
    }
}

fn integer(text: &str, reading: Reading) -> Option<Json> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    (unsigned.starts_with(|it: char| it.is_ascii_digit()) && !unsigned.contains(['+', '-']))
        .then_some(())?;
    let plain = unsigned.replace('_', "");
    let (radix, digits) = match plain.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &plain[2..]),
        [b'0', b'o' | b'O', ..] => (8, &plain[2..]),
        [b'0', b'b' | b'B', ..] => (2, &plain[2..]),
        [b'0', _, ..] => (reading == Reading::Kubectl).then_some((8, &*plain))?,
        _ => (10, &*plain),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    serde_json::Number::from_i128(if text.starts_with('-') { -size } else { size }).map(Json::from)
}

fn fraction(text: &str, reading: Reading) -> Option<Json> {
    (!text.starts_with('_')).then_some(())?;
    let number = text.replace('_', "").parse::<f64>().ok()?;
    let json = Json::from(serde_json::Number::from_f64(number)?);
    match reading {
        // Go writes a whole number with no point, so it fits a field for integers.
        Reading::Kubectl if number == number as i64 as f64 => Some((number as i64).into()),
        Reading::Kubectl => Some(json),
        // Kubernetes has no field that would want 1.1 for `1.10`.
        _ => (json.to_string().as_str() == text).then_some(json),
    }
}

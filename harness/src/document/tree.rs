//! A YAML document as a tree in which every value knows its position.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::diagnostic::{Mistake, Position};

const DEEPEST: usize = 16;
const MOST_VALUES: usize = 150_000;
const MOST_ALIASED: usize = 50_000;
/// Of text, once aliases or repeats are expanded.
pub const MOST_MIB: usize = 4;

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Json),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

pub fn parse(text: &str) -> Result<Node, Mistake> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // Otherwise a long run of comments is an error.
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_MIB << 20,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED },
    };
    // This skips empty documents, such as the one after a closing `---`.
    let documents = serde_saphyr::from_multiple_with_options::<Node>(text, options);
    let mut documents = documents.map_err(|error| explain(&error))?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(only), None) => Ok(only),
        (_, Some(second)) => Err(second
            .mistake("a second YAML document starts here")
            .help("a file holds one document")),
        _ => Err(Mistake::new(Position::default(), "the file is empty")),
    }
}

/// The library's own words are for programmers, and name none of our limits.
pub fn explain(error: &Error) -> Mistake {
    let at = error.location().map(position).unwrap_or_default();
    let words = error.render_with_formatter(&UserMessageFormatter);
    let words = words.split(" at line ").next().unwrap_or_default();
    let too_deep = || format!("the file passes the limit of {DEEPEST} levels of nesting");
    let cause = match (error.budget_breach(), error.original_error()) {
        (Some(BudgetBreach::Depth { .. }), _) => too_deep(),
        (Some(_), _) => format!(
            "the file, with its aliases expanded, passes the limit of {MOST_VALUES} values or {MOST_MIB} MiB"
        ),
        (_, Error::AliasReplayLimitExceeded { .. }) => {
            format!("the file's aliases pass the limit of {MOST_ALIASED} values")
        }
        (_, Error::DuplicateMappingKey { key: Some(key), .. }) => format!("`{key}` is given twice"),
        // The scanner reads ahead through brackets, so it meets its own limit before ours.
        _ if words.contains("recursion limit") => too_deep(),
        _ => format!("invalid YAML: {words}"),
    };
    let mistake = match error.original_error() {
        Error::ExternalMessage { .. } => Mistake::new(at, cause),
        _ if error.budget_breach().is_some() => Mistake::new(at, cause),
        _ => Mistake::new(at, cause).unquoted("invalid YAML"),
    };
    match words.contains("mapping values are not allowed") {
        true => mistake.help("check the indentation, and quote text that has `: ` in it"),
        false => mistake,
    }
}

fn position(location: serde_saphyr::Location) -> Position {
    Position {
        line: location.line() as usize,
        column: location.column() as usize,
    }
}

impl Node {
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Scalar(scalar) => scalar.clone(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => (entries.iter())
                .map(|(key, value)| (key.to_string(), value.to_json()))
                .collect(),
        }
    }
}

/// On one line, in YAML's flow style, without quotes.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Scalar(Json::String(text)) => f.write_str(text),
            Value::Scalar(other) => write!(f, "{other}"),
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Value::Map(entries) => {
                let entry = |(key, value): &(Self, Self)| format!("{key}: {value}");
                write!(
                    f,
                    "{{{}}}",
                    entries.iter().map(entry).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Value>::deserialize(deserializer)?;
        Ok(Self {
            at: position(spanned.referenced),
            value: spanned.value,
        })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, scalar: $type) -> Result<Value, E> {
            Ok(Value::Scalar(scalar.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Scalar(Json::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Value::Map)
    }
}

//! Builds the tree from the parser's events. Serde would hand `1.10` over as the number 1.1, and take
//! the keys `0x1F` and `31` for one.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use granit_parser::{
    self, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag,
};
use serde_json::Value as Json;

use super::diagnostic::{Mistake, Position};
use super::read::Read;
use super::tree::{Node, Value};

/// Of text, once aliases or repeats are expanded.
pub const MOST_MIB: usize = 4;

#[derive(Clone, Copy)]
struct Limits {
    levels: usize,
    values: usize,
    aliased: usize,
    mebibytes: usize,
}

const OF_OUR_FORMATS: Limits = Limits {
    levels: 16,
    values: 150_000,
    aliased: 50_000,
    mebibytes: MOST_MIB,
};
/// The schema in a CustomResourceDefinition is long and deep.
const OF_MANIFESTS: Limits = Limits {
    levels: 64,
    values: 1_000_000,
    aliased: 250_000,
    mebibytes: 64,
};

/// The one document of a file in one of our formats.
pub fn parse(text: &str) -> Read<Node> {
    let mut reader = Reader::new(text, OF_OUR_FORMATS);
    match (reader.document()?, reader.document()?) {
        (Some(only), None) => Ok(only),
        (_, Some(second)) => Err(second
            .mistake("a second YAML document starts here")
            .help("a file holds one document")),
        _ => Err(Mistake::new(Position::default(), "the file is empty")),
    }
}

/// Each document, as kubectl reads it.
pub fn parse_manifests(text: &str) -> Read<Vec<Json>> {
    let mut reader = Reader::new(text, OF_MANIFESTS);
    let documents = std::iter::from_fn(|| reader.document().transpose());
    documents.map(|it| Ok(it?.to_manifest())).collect()
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    limits: Limits,
    anchors: BTreeMap<usize, Node>,
    values: usize,
    aliased: usize,
    bytes: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, limits: Limits) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        Self {
            text,
            parser: Parser::new_from_str_with_options(text, options),
            limits,
            anchors: BTreeMap::new(),
            values: 0,
            aliased: 0,
            bytes: 0,
        }
    }

    /// This skips empty documents, such as the one after a closing `---`.
    fn document(&mut self) -> Read<Option<Node>> {
        while self.parser.peek().is_some() {
            if let Some(root) = self.node(0)?.filter(|it| !it.is_null()) {
                return Ok(Some(root));
            }
        }
        Ok(None)
    }

    /// Nothing where the next event starts no value. `depth` counts the collections around it.
    fn node(&mut self, depth: usize) -> Read<Option<Node>> {
        let next = self.parser.next_event().transpose();
        let Some((event, span)) = next.map_err(|it| self.explain(&it))? else {
            return Ok(None);
        };
        let at = position(&span.start);
        let value = match &event {
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(anchor_id).cloned();
                let anchored =
                    anchored.ok_or(Mistake::new(at, "an alias is inside its own anchor"));
                return self.copy(&anchored?, at, depth).map(Some);
            }
            Event::Scalar {
                value, style, tag, ..
            } => {
                self.count(at, depth, value.len())?;
                scalar(at, value, *style, tag.as_deref())?
            }
            Event::SequenceStart { .. } => Value::List(self.children(at, depth + 1)?.into()),
            Event::MappingStart { .. } => mapping(self.children(at, depth + 1)?)?,
            _ => return Ok(None),
        };
        let node = Node { at, value };
        (self.anchors).extend(event.anchor_id().map(|id| (id, node.clone())));
        Ok(Some(node))
    }

    fn children(&mut self, at: Position, depth: usize) -> Read<Vec<Node>> {
        self.count(at, depth, 0)?;
        std::iter::from_fn(|| self.node(depth).transpose()).collect()
    }

    /// All of it is where the alias is, so that a step has the line in which it is taken.
    fn copy(&mut self, node: &Node, at: Position, depth: usize) -> Read<Node> {
        self.aliased += 1;
        let depth = depth + usize::from(node.as_str().is_none());
        self.count(at, depth, node.as_str().map_or(0, str::len))?;
        let mut copy = |it| self.copy(it, at, depth);
        let value = match &node.value {
            Value::List(items) => Value::List(items.iter().map(copy).collect::<Read<_>>()?),
            Value::Map(entries) => {
                let entries = entries.iter().map(|it| Ok((copy(&it.0)?, copy(&it.1)?)));
                Value::Map(entries.collect::<Read<_>>()?)
            }
            scalar => scalar.clone(),
        };
        Ok(Node { at, value })
    }

    fn count(&mut self, at: Position, depth: usize, bytes: usize) -> Read<()> {
        self.values += 1;
        self.bytes += bytes;
        let Limits {
            levels,
            values,
            aliased,
            mebibytes,
        } = self.limits;
        let expanded = "the file, with its aliases expanded, passes the limit of";
        let cause = if depth > levels {
            return Err(self.too_deep(at));
        } else if self.aliased > aliased {
            format!("the file's aliases pass the limit of {aliased} values")
        } else if self.values > values {
            format!("{expanded} {values} values")
        } else if self.bytes > mebibytes << 20 {
            format!("{expanded} {mebibytes} MiB")
        } else {
            return Ok(());
        };
        Err(Mistake::new(at, cause))
    }

    fn too_deep(&self, at: Position) -> Mistake {
        let levels = self.limits.levels;
        let cause = format!("the file passes the limit of {levels} levels of nesting");
        Mistake::new(at, cause)
    }

    fn explain(&self, error: &ScanError) -> Mistake {
        let at = position(error.marker());
        let invalid = Mistake::new(at, format!("invalid YAML: {}", error.info()));
        // The parser may notice only in the line after.
        let mut lines = self.text.lines().skip(at.line.saturating_sub(2)).take(2);
        match error.kind() {
            // The scanner reads ahead through brackets, so it meets its own limit before ours.
            ErrorKind::RecursionLimitExceeded => self.too_deep(at),
            _ if lines.any(|it| it.contains('\u{a0}')) => invalid.help(
                "this line or the one before has a no-break space, as text from a web page can: type a plain one",
            ),
            ErrorKind::MappingValueNotAllowed => {
                invalid.help("check the indentation, and quote text that has `: ` in it")
            }
            ErrorKind::UnknownAnchor => invalid.help("quote text that starts with `*`"),
            _ => invalid,
        }
    }
}

fn position(marker: &Marker) -> Position {
    Position {
        line: marker.line(),
        column: marker.col() + 1,
    }
}

fn scalar(at: Position, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Read<Value> {
    let Some(tag) = tag else {
        return Ok(match style.is_plain() {
            true => Value::Plain(text.into()),
            false => Value::Text(text.into()),
        });
    };
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("int" | "float" | "bool" | "null" | "merge") => Ok(Value::Plain(text.into())),
        Some("str" | "timestamp") => Ok(Value::Text(text.into())),
        Some("binary") => {
            let encoded: String = text.split_whitespace().collect();
            let bytes = base64::engine::general_purpose::STANDARD.decode(encoded);
            let text = bytes.ok().and_then(|it| String::from_utf8(it).ok());
            (text.map(|it| Value::Text(it.into())))
                .ok_or(Mistake::new(at, "this is not UTF-8 text in base64"))
        }
        // To ignore it would drop the first word of the text.
        _ => Err(
            Mistake::new(at, "YAML takes a word that starts with `!` for a tag")
                .help("put the text in quotes"),
        ),
    }
}

/// Keys and values come in turns. A key of the mapping itself outranks one from `<<`, and an earlier
/// one from there outranks a later one.
fn mapping(children: Vec<Node>) -> Read<Value> {
    let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), BTreeSet::new());
    for [key, value] in children.as_chunks().0 {
        match (&key.value, key.as_str()) {
            (Value::Plain(_), Some("<<")) => merged.extend(value.items()),
            // Such as a placeholder without quotes, which gets a message of its own.
            (_, None) => entries.push((key.clone(), value.clone())),
            (_, Some(text)) if keys.insert(text) => entries.push((key.clone(), value.clone())),
            (_, Some(text)) => {
                let twice = key.mistake(format!("`{text:.60}` is given twice"));
                return Err(twice.unquoted("a key is given twice"));
            }
        }
    }
    for source in merged {
        for entry in source.entries()? {
            if entry.0.as_str().is_none_or(|it| keys.insert(it)) {
                entries.push(entry.clone());
            }
        }
    }
    Ok(Value::Map(entries.into()))
}

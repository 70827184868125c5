//! A YAML document as a tree in which every value knows its position and its spelling.

use std::fmt;
use std::sync::Arc;

use super::diagnostic::Position;

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub value: Value,
}

/// A clone shares its content, so that an anchor costs nothing to keep.
#[derive(Clone, Debug)]
pub enum Value {
    /// Without quotes, so its place decides whether it is text, a number or a boolean.
    Plain(Arc<str>),
    Text(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<[(Node, Node)]>),
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Plain(it) if ["", "~", "null", "Null", "NULL"].contains(&&**it))
    }

    /// Nothing for a list or a mapping.
    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Text(text) => Some(text),
            Value::List(_) | Value::Map(_) => None,
        }
    }

    /// The value of a mapping's key, in any letter case.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        let is_it = |it: &Self| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(key));
        entries.iter().find(|it| is_it(&it.0)).map(|it| &it.1)
    }
}

/// On one line, in YAML's flow style, without quotes.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { ", " };
        match &self.value {
            // The parser spells a value that is left out like this.
            Value::Plain(text) if &**text == "~" => f.write_str("null"),
            Value::Plain(text) | Value::Text(text) => f.write_str(text),
            Value::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_str("]")
            }
            Value::Map(entries) => {
                f.write_str("{")?;
                for (index, (key, value)) in entries.iter().enumerate() {
                    write!(f, "{}{key}: {value}", comma(index))?;
                }
                f.write_str("}")
            }
        }
    }
}

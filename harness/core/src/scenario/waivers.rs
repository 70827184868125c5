//! A user's own list of known failures. This is a stored format: keys may be added, but none may change.

use super::file::{KNOWN_FAILURE_KEYS, known_failure};
use super::plan::{KnownFailure, Plan};
use crate::document::{self, Diagnostic, Node, Read};

const VERSION: &str = "1";

pub struct OwnWaiver {
    /// A trial's name, or its first parts.
    pub trial: String,
    pub failure: KnownFailure,
}

impl OwnWaiver {
    pub fn parse_all(label: &str, bytes: &[u8]) -> Result<Vec<Self>, Diagnostic> {
        let text = document::decode(label, bytes)?;
        let waivers = document::parse(&text).and_then(|root| Self::list(&root));
        waivers.map_err(|it| Diagnostic::new(label, &text, it))
    }

    fn list(root: &Node) -> Read<Vec<Self>> {
        let entry = |node: &Node| {
            let fields = node.fields(&[&["trial"], &KNOWN_FAILURE_KEYS[..]].concat())?;
            Ok(Self {
                trial: fields.need("trial")?.text()?,
                failure: known_failure(&fields, Node::text)?,
            })
        };
        let fields = root.versioned(VERSION, &["version", "knownFailures"])?;
        let entries = fields.need("knownFailures")?.items();
        entries.iter().map(entry).collect()
    }

    pub fn is_for(&self, plan: &Plan) -> bool {
        let rest = plan.name.strip_prefix(&self.trial);
        rest.is_some_and(|it| it.is_empty() || it.starts_with("::"))
    }
}

//! What a run's trials had of the driver, for the statement.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::document::parse_quantity;
use crate::history::BackendView;
use crate::scenario::Mode;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tested {
    /// The class of each mode that a trial has used.
    pub classes: BTreeMap<Mode, Class>,
    /// As the claims asked for them.
    pub sizes: BTreeSet<String>,
    /// The most that a trial has used.
    pub nodes: usize,
    /// Its volumes cannot leave their node.
    pub is_node_local: bool,
    pub backend: BackendView,
}

/// Its secrets are blanked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Class {
    pub parameters: BTreeMap<String, String>,
    pub mount_options: Vec<String>,
}

impl Tested {
    pub fn unite(mut self, other: Self) -> Self {
        self.classes.extend(other.classes);
        self.sizes.extend(other.sizes);
        self.nodes = self.nodes.max(other.nodes);
        self.is_node_local |= other.is_node_local;
        self
    }

    /// Each fact's name and value.
    pub(super) fn facts(&self) -> Vec<(String, String)> {
        let mut sizes = Vec::from_iter(self.sizes.iter().map(String::as_str));
        sizes.sort_by_key(|it| parse_quantity(it));
        let class = |(mode, it): (&Mode, &Class)| {
            let parameters = it.parameters.iter().map(|it| format!("{}={}", it.0, it.1));
            let options = it.mount_options.iter().map(|it| format!("-o {it}"));
            let settings = Vec::from_iter(parameters.chain(options)).join(", ");
            let settings = Some(settings).filter(|it| !it.is_empty());
            (
                format!("{mode} mode"),
                settings.unwrap_or("no parameters".to_owned()),
            )
        };
        let others = [
            ("sizes", sizes.join(", ")),
            ("nodes", self.nodes.to_string()),
            ("backend", self.backend.to_string()),
        ];
        let others = others.map(|(name, value)| (name.to_owned(), value));
        self.classes.iter().map(class).chain(others).collect()
    }
}

//! A run's storage classes, one for each binding.

use plugfest_fixtures::files::{self, fill};
use serde_json::{Value, json};

use crate::document::suggestion;
use crate::error::{Error, Result};
use crate::objects::{CLASSES, Run, name_of, parse_manifests};
use crate::scenario::{Binding, Volume};

pub struct Classes(Vec<Value>);

/// The user's class, which is only ever read.
pub async fn find(run: &Run, name: &str) -> Result<Value> {
    let all = CLASSES.all(&run.client).list("").await?.0;
    let unknown = Error::unmet(
        format!("there is no storage class `{name}`"),
        suggestion(
            "storage class",
            name,
            &all.iter().map(name_of).collect::<Vec<_>>(),
        ),
    );
    all.into_iter()
        .find(|class| name_of(class) == name)
        .ok_or(unknown)
}

impl Classes {
    /// They take all from `model` but its name, its binding and its reclaim policy.
    pub async fn create(run: &Run, driver: &str, model: &Value) -> Result<Self> {
        let mut classes = parse_manifests(&fill(
            files::STORAGE_CLASSES,
            &[("PREFIX", &run.name("class")), ("DRIVER", driver)],
        ))?;
        for class in &mut classes {
            for field in ["parameters", "mountOptions", "allowedTopologies"] {
                class[field] = model[field].clone();
            }
            *class = run.label(class.take());
            CLASSES.all(&run.client).ensure(class).await?;
        }
        Ok(Self(classes))
    }

    /// The class for a volume. One with parameters of its own is new, and is named `own_name`.
    pub fn of(&self, volume: &Volume, own_name: &str) -> Value {
        let index = match volume.binding {
            Binding::Wffc => 0,
            Binding::Immediate => 1,
            Binding::Unset => 2,
        };
        let mut class = self.0[index].clone();
        for (key, value) in &volume.parameters {
            class["metadata"]["name"] = json!(own_name);
            class["parameters"][key] = json!(value);
        }
        class
    }

    pub fn is_shared(&self, class: &Value) -> bool {
        self.0.iter().any(|it| name_of(it) == name_of(class))
    }
}

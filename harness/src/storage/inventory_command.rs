//! The driver file's `inventory` as it is run, and what the backend held before the run.

use std::collections::BTreeSet;

use plugfest_agent::on_node::Launch;
use serde_json::json;

use super::spec::{Command, Source, Spec, Values};
use super::upload::upload;
use crate::error::Result;
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;

#[derive(Default)]
pub struct Inventory {
    pub(super) argv: Option<Vec<String>>,
    pub(super) at_the_start: BTreeSet<String>,
}

impl Inventory {
    /// That of a driver with a `command` runs beside it on the first node, and any other on this machine.
    /// The loop driver brings its own.
    pub(super) async fn new(probed: &ProbedCluster, spec: &Spec, values: &Values) -> Result<Self> {
        let Some(Command { program, args }) = &spec.inventory else {
            let state = probed.folder().display().to_string();
            return Ok(Self {
                argv: spec
                    .is_loop()
                    .then(|| probed.installed.internal(&["inventory", &state])),
                ..Default::default()
            });
        };
        let state = probed.folder().join("state");
        let values = match spec.source {
            Source::Programs(_) => values.clone().with("state", state.display()),
            _ => values.outside(),
        };
        let args = args.iter().map(|it| values.fill(it));
        let argv = match &spec.source {
            Source::Programs(given) => {
                let (probe, path) = (probed.probe(1), probed.scratch().join("inventory.json"));
                let mut argv = upload(probe, program, &probed.uploads()).await?;
                argv.extend(args);
                let env =
                    (given.env.iter()).map(|(name, value)| (name.clone(), values.fill(value)));
                let (env, file) = (env.collect(), path.display().to_string());
                let content = json!(Launch { argv, env }).to_string();
                probe.run([Request::Write { path, content }]).await?;
                probed.installed.internal(&["launch", &file])
            }
            _ => Vec::from_iter([program.display().to_string()].into_iter().chain(args)),
        };
        Ok(Self {
            argv: Some(argv),
            ..Default::default()
        })
    }
}

//! Reaching a user's cluster, and making sure that it lets us do our work.

use std::time::Duration;

use futures::future::try_join_all;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::json;

use crate::cluster::api::config_of;
use crate::document::suggestion;
use crate::error::{Doing, Error, Result};
use crate::objects::{self, Kind, status_of};
use crate::progress::activity;

const ANSWER_TIME: Duration = Duration::from_secs(20);
const REVIEWS: Kind = Kind("authorization.k8s.io/v1", "selfsubjectaccessreviews");
const MAKE: &[&str] = &["create", "list", "delete"];
const RIGHTS: [(Kind, &[&str]); 14] = [
    (objects::NAMESPACES, &["create", "list", "patch", "delete"]),
    (objects::NODES, &["list", "watch"]),
    (objects::PODS, &["create", "watch", "delete"]),
    (Kind("v1", "pods/exec"), &["create"]),
    (objects::CLAIMS, &["create", "watch", "delete"]),
    (objects::PVS, &["watch", "delete"]),
    (objects::EVENTS, &["watch"]),
    (Kind("v1", "serviceaccounts/token"), &["create"]),
    (objects::ATTACHMENTS, &["watch"]),
    (objects::CLASSES, MAKE),
    (Kind("storage.k8s.io/v1", "csidrivers"), MAKE),
    (objects::CRDS, MAKE),
    (objects::CLUSTER_ROLES, MAKE),
    (objects::CLUSTER_BINDINGS, MAKE),
];

/// Nothing is made in the cluster before this has worked.
pub async fn connect(context: &str) -> Result<(Client, Config)> {
    let remedy = "set KUBECONFIG, and see `kubectl config get-contexts`";
    let kubeconfig = Kubeconfig::read().map_err(|error| {
        Error::unmet(
            format!(
                "cannot read the kubeconfig: {}",
                plugfest_contract::explain(&error)
            ),
            remedy,
        )
    })?;
    let contexts: Vec<_> = kubeconfig
        .contexts
        .iter()
        .map(|it| it.name.as_str())
        .collect();
    if !contexts.contains(&context) {
        return Err(Error::unmet(
            format!("the kubeconfig has no context `{context}`"),
            suggestion("context", context, &contexts),
        ));
    }
    let config = config_of(kubeconfig, Some(context.to_owned()))
        .await
        .doing(format!("use context {context}"))?;
    let _asking = activity(format!("waiting for {} to answer", config.cluster_url));
    let client = Client::try_from(config.clone()).doing(format!("use context {context}"))?;
    let missing = tokio::time::timeout(ANSWER_TIME, missing_rights(&client))
        .await
        .doing("get an answer in time")
        .flatten();
    match missing {
        Ok(missing) if missing.is_empty() => Ok((client, config)),
        Ok(missing) => Err(Error::unmet(
            format!("context {context} may not {}", missing.join("; ")),
            "use a context with cluster-admin's rights",
        )),
        Err(error) if matches!(status_of(&error), Some(401 | 403)) => Err(Error::unmet(
            format!("the cluster does not accept the credentials of context {context}"),
            "log in again",
        )),
        Err(error) => {
            let cause =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source())
                    .last()
                    .map(|it| it.to_string());
            let problem = format!(
                "cannot reach {} (context {context}): {}",
                config.cluster_url,
                cause.unwrap_or_default()
            );
            Err(Error::unmet(
                problem,
                format!("check that `kubectl --context {context} get nodes` works"),
            ))
        }
    }
}

async fn missing_rights(client: &Client) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    for (kind, verbs) in RIGHTS {
        let allowed = try_join_all(verbs.iter().map(|verb| may(client, verb, kind))).await?;
        let refused: Vec<_> = verbs
            .iter()
            .zip(allowed)
            .filter(|(_, allowed)| !allowed)
            .map(|(verb, _)| *verb)
            .collect();
        missing.extend((!refused.is_empty()).then(|| format!("{} {}", refused.join(", "), kind.1)));
    }
    Ok(missing)
}

async fn may(client: &Client, verb: &str, Kind(api_version, resource): Kind) -> Result<bool> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let attributes =
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource});
    Ok(REVIEWS
        .all(client)
        .create(&json!({"spec": {"resourceAttributes": attributes}}))
        .await?["status"]["allowed"]
        == true)
}

//! Reaching a user's cluster, and making sure that it lets us do our work.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use base64::Engine;
use futures::future::try_join_all;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::json;

use crate::cluster::api::config_of;
use crate::document::suggestion;
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::objects::{self, Kind, api_types, status_of};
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

api_types! {
    AccessReview { status: AccessReviewStatus }
    AccessReviewStatus { allowed: bool }
    Service { spec: ServiceSpec }
    ServiceSpec { #[serde(rename = "clusterIP")] address: IpAddr, ports: Vec<ServicePort> }
    ServicePort { port: u16 }
    RootAuthority { data: Certificate }
    Certificate { #[serde(rename = "ca.crt")] pem: String }
}

/// The name of the context that a pod has without a kubeconfig.
pub const IN_CLUSTER: &str = "in-cluster";

pub async fn client_of(context: &str) -> Result<(Client, Config)> {
    let config = match (context, Config::incluster()) {
        (IN_CLUSTER, Ok(config)) => config,
        _ => from_the_kubeconfig(context).await?,
    };
    let client = Client::try_from(config.clone()).doing(format!("use context {context}"))?;
    Ok((client, config))
}

async fn from_the_kubeconfig(context: &str) -> Result<Config> {
    let remedy = "set KUBECONFIG, and see `kubectl config get-contexts`";
    let kubeconfig = Kubeconfig::read().doing("read the kubeconfig");
    let kubeconfig = kubeconfig.map_err(|error| Error::unmet(error.explain(), remedy))?;
    let contexts = Vec::from_iter(kubeconfig.contexts.iter().map(|it| it.name.as_str()));
    if !contexts.contains(&context) {
        return Err(Error::unmet(
            format!("the kubeconfig has no context `{context}`"),
            suggestion("context", context, &contexts),
        ));
    }
    let config = config_of(kubeconfig, Some(context.to_owned())).await;
    config.doing(format!("use context {context}"))
}

/// Nothing is made in the cluster before this has worked.
pub async fn connect(context: &str) -> Result<(Client, Config)> {
    let (client, config) = client_of(context).await?;
    let _asking = activity(format!("waiting for {} to answer", config.cluster_url));
    let missing = tokio::time::timeout(ANSWER_TIME, missing_rights(&client)).await;
    match missing.doing("get an answer in time").flatten() {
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
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            let (url, cause) = (config.cluster_url, causes.last().unwrap_or(&error));
            Err(Error::unmet(
                format!("cannot reach {url} (context {context}): {cause}"),
                format!("check that `kubectl --context {context} get nodes` works"),
            ))
        }
    }
}

async fn missing_rights(client: &Client) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    for (kind, verbs) in RIGHTS {
        let allowed = try_join_all(verbs.iter().map(|verb| may(client, verb, kind))).await?;
        let refused = verbs.iter().zip(allowed).filter(|(_, allowed)| !allowed);
        let refused = Vec::from_iter(refused.map(|(verb, _)| *verb));
        missing.extend((!refused.is_empty()).then(|| format!("{} {}", refused.join(", "), kind.1)));
    }
    Ok(missing)
}

async fn may(client: &Client, verb: &str, Kind(api_version, resource): Kind) -> Result<bool> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let attributes =
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let review = REVIEWS.all(client).create(&review).await?;
    let AccessReview { status } = objects::parse(REVIEWS.1, &review)?;
    Ok(status.allowed)
}

/// The user's own way in may lead through a tunnel or a proxy, with another certificate.
pub async fn api_from_inside(client: &Client, config: &Config) -> Result<Address> {
    let [services, maps] =
        ["services", "configmaps"].map(|it| Kind("v1", it).within(client, "default"));
    let Service { spec } = services.need("kubernetes").await?;
    let first = (spec.ports.first().ok_or("it has no port")).doing("read services/kubernetes")?;
    let url = format!("https://{}", SocketAddr::new(spec.address, first.port));
    let pem = |der| {
        let base64 = base64::engine::general_purpose::STANDARD.encode(der);
        format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n")
    };
    let authority = match maps.read("kube-root-ca.crt").await? {
        Some(RootAuthority { data }) => data.pem,
        None => config.root_cert.iter().flatten().map(pem).collect(),
    };
    Ok(Address { url, authority })
}

//! A person's kubeconfig: which EKS cluster a context is for, and which context leads to a cluster.

use std::{
    env,
    path::{Path, PathBuf},
};

use kube::config::{Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError};
use undrift_core::{
    arn::Arn,
    failure::{Failure, Result, with_causes},
};

pub struct Contexts {
    file: Kubeconfig,
    /// The context that the person named. If set, no other is used.
    chosen: Option<String>,
}

pub struct Context<'a> {
    file: &'a Kubeconfig,
    pub name: &'a str,
    namespace: Option<&'a str>,
    cluster_name: &'a str,
    cluster: &'a Cluster,
    /// The arguments of the command that gets its token.
    arguments: &'a [String],
}

/// What a context says of its EKS cluster. It is checked against EKS before it is used.
#[derive(Debug, PartialEq)]
pub struct EksLocation {
    pub cluster: String,
    pub region: Option<String>,
}

impl Contexts {
    /// From `path`, or else from where kubectl would read. It is no error to have none there.
    pub fn read(path: Option<&Path>, chosen: Option<String>) -> Result<Self> {
        let mut paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).collect(),
            None => env::home_dir().iter().map(|home| home.join(".kube/config")).collect(),
        };
        paths.retain(|path| path.exists());
        let paths = path.map_or(paths, |path| vec![path.to_owned()]);
        let file = paths.iter().try_fold(Kubeconfig::default(), |file, path| file.merge(Kubeconfig::read_from(path)?));
        let file =
            file.map_err(|error| Failure::new(format!("cannot read the kubeconfig ({})", with_causes(&error))))?;
        let contexts = Self { file, chosen };
        match &contexts.chosen {
            Some(name) if contexts.current().is_none() => Err(Failure::new(format!(
                "the kubeconfig has no context {name:?}; `kubectl config get-contexts` lists them"
            ))),
            _ => Ok(contexts),
        }
    }

    pub fn current(&self) -> Option<Context<'_>> {
        let name = self.chosen.as_ref().or(self.file.current_context.as_ref())?;
        self.all().find(|context| context.name == name)
    }

    /// The AWS resources of one cluster must never be compared with the objects of another.
    pub fn for_endpoint(&self, endpoint: &str, authority: &str) -> Result<Option<Context<'_>>> {
        // Through a tunnel the address differs, and the certificate authority does not.
        let is_same_cluster = |context: &Context| {
            context.cluster.server.as_ref().is_some_and(|url| url.trim_end_matches('/').eq_ignore_ascii_case(endpoint))
                || context.cluster.certificate_authority_data.as_deref() == Some(authority)
        };
        match (self.current().filter(is_same_cluster), &self.chosen) {
            (Some(current), _) => Ok(Some(current)),
            (None, None) => Ok(self.all().find(is_same_cluster)),
            (None, Some(name)) => Err(Failure::new(format!(
                "the context {name:?} leads to another cluster; name that one with --cluster, or leave --context out"
            ))),
        }
    }

    fn all(&self) -> impl Iterator<Item = Context<'_>> {
        let file = &self.file;
        file.contexts.iter().filter_map(move |named| {
            let context = named.context.as_ref()?;
            let cluster = file.clusters.iter().find(|cluster| cluster.name == context.cluster)?;
            let user = file.auth_infos.iter().find(|user| Some(&user.name) == context.user.as_ref());
            let arguments = user.and_then(|user| user.auth_info.as_ref()?.exec.as_ref()?.args.as_deref());
            Some(Context {
                file,
                name: &named.name,
                namespace: context.namespace.as_deref(),
                cluster_name: &cluster.name,
                cluster: cluster.cluster.as_ref()?,
                arguments: arguments.unwrap_or_default(),
            })
        })
    }
}

impl Context<'_> {
    pub fn namespace(&self) -> Option<&str> {
        self.namespace
    }

    pub fn location(&self) -> EksLocation {
        location(self.cluster_name, self.arguments)
    }

    pub async fn config(&self) -> Result<kube::Config, KubeconfigError> {
        let options = KubeConfigOptions { context: Some(self.name.to_owned()), ..KubeConfigOptions::default() };
        let mut config = kube::Config::from_custom_kubeconfig(self.file.clone(), &options).await?;
        // Unlike kubectl, the library would send a local tunnel's traffic through HTTPS_PROXY.
        if self.cluster.proxy_url.is_none() && matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost")) {
            config.proxy_url = None;
        }
        Ok(config)
    }
}

/// The AWS CLI names a cluster's entry by its ARN, and eksctl `NAME.REGION.eksctl.io`.
fn location(entry: &str, arguments: &[String]) -> EksLocation {
    let argument = |flags: &[&str]| arguments.windows(2).find(|pair| flags.contains(&&*pair[0])).map(|pair| &*pair[1]);
    let in_arn = Arn::parse(entry).and_then(|arn| Some((arn.resource.strip_prefix("cluster/")?, Some(arn.region))));
    let in_host = entry.strip_suffix(".eksctl.io").and_then(|it| it.split_once('.')).map(|(name, it)| (name, Some(it)));
    let in_command = (argument(&["--cluster-name", "-i"]).unwrap_or(entry), argument(&["--region"]));
    let (cluster, region) = in_arn.or(in_host).unwrap_or(in_command);
    EksLocation { cluster: cluster.to_owned(), region: region.map(str::to_owned) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_is_found_as_each_common_tool_writes_it() {
        let expected = EksLocation { cluster: "prod".to_owned(), region: Some("eu-west-1".to_owned()) };
        for (entry, command) in [
            ("arn:aws:eks:eu-west-1:111122223333:cluster/prod", ""),
            ("prod.eu-west-1.eksctl.io", ""),
            ("mine", "--region eu-west-1 eks get-token --cluster-name prod"),
            ("prod", "--region eu-west-1"),
        ] {
            assert_eq!(location(entry, &Vec::from_iter(command.split(' ').map(str::to_owned))), expected);
        }
    }
}

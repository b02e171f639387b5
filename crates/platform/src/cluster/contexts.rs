//! A person's kubeconfig: which EKS cluster a context is for, and which context leads to a cluster.

use std::{
    collections::HashMap,
    env,
    path::{Path, PathBuf},
};

use kube::config::{Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError};
use undrift_core::{
    arn::Arn,
    failure::{Failure, Result, with_causes},
};

#[derive(Clone)]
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
    token_command: TokenCommand<'a>,
}

#[derive(Clone, Copy, Default)]
struct TokenCommand<'a> {
    arguments: &'a [String],
    /// Each has a `name` and a `value`.
    variables: &'a [HashMap<String, String>],
}

/// What a context says of its EKS cluster. It is checked against EKS before it is used.
#[derive(Debug, PartialEq)]
pub struct EksLocation {
    pub cluster: String,
    pub region: Option<String>,
    pub account: Option<String>,
    /// If not, `cluster` is a guess, and the context may lead to any kind of cluster.
    pub names_eks: bool,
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

    /// The same file, as if the person had named this context, or none.
    pub fn choosing(&self, context: Option<&str>) -> Self {
        Self { file: self.file.clone(), chosen: context.map(str::to_owned) }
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

    pub fn all(&self) -> impl Iterator<Item = Context<'_>> {
        let file = &self.file;
        file.contexts.iter().filter_map(move |named| {
            let context = named.context.as_ref()?;
            let cluster = file.clusters.iter().find(|cluster| cluster.name == context.cluster)?;
            let user = file.auth_infos.iter().find(|user| Some(&user.name) == context.user.as_ref());
            let token_command = user.and_then(|user| user.auth_info.as_ref()?.exec.as_ref()).map(|exec| TokenCommand {
                arguments: exec.args.as_deref().unwrap_or_default(),
                variables: exec.env.as_deref().unwrap_or_default(),
            });
            Some(Context {
                file,
                name: &named.name,
                namespace: context.namespace.as_deref(),
                cluster_name: &cluster.name,
                cluster: cluster.cluster.as_ref()?,
                token_command: token_command.unwrap_or_default(),
            })
        })
    }
}

impl Context<'_> {
    pub fn namespace(&self) -> Option<&str> {
        self.namespace
    }

    pub fn location(&self) -> EksLocation {
        location(self.cluster_name, self.cluster.server.as_deref().unwrap_or_default(), self.token_command)
    }

    /// The AWS profile with which it gets its token.
    pub fn profile(&self) -> Option<&str> {
        self.token_command.argument(&["--profile"]).or(self.token_command.variable("AWS_PROFILE"))
    }

    /// The address does not tell if both have a certificate authority, since tunnels to two clusters may use one port.
    pub fn has_same_cluster_as(&self, other: &Context) -> bool {
        match (&self.cluster.certificate_authority_data, &other.cluster.certificate_authority_data) {
            (Some(own), Some(others)) => own == others,
            _ => self.cluster_name == other.cluster_name,
        }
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

impl<'a> TokenCommand<'a> {
    fn argument(self, flags: &[&str]) -> Option<&'a str> {
        let joined = self.arguments.iter().filter_map(|argument| argument.split_once('='));
        let apart = self.arguments.windows(2).map(|pair| (&*pair[0], &*pair[1]));
        joined.chain(apart).find(|(flag, _)| flags.contains(flag)).map(|(_, value)| value)
    }

    fn variable(self, name: &str) -> Option<&'a str> {
        let found = self.variables.iter().find(|variable| variable.get("name").is_some_and(|it| it == name))?;
        found.get("value").map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// The AWS CLI names a cluster's entry by its ARN, and eksctl `NAME.REGION.eksctl.io`.
fn location(entry: &str, server: &str, command: TokenCommand) -> EksLocation {
    let arn = Arn::parse(entry).filter(|arn| arn.service == "eks");
    let in_arn = arn.and_then(|arn| Some((arn.resource.strip_prefix("cluster/")?, arn.region)));
    let in_entry = in_arn.or(entry.strip_suffix(".eksctl.io").and_then(|it| it.split_once('.')));
    let region_of_server = [".eks.amazonaws.com", ".api.aws"].into_iter().find_map(|domain| {
        let (_, region) = server.split_once(domain)?.0.rsplit_once('.')?;
        Some(region)
    });
    let cluster = in_entry.map(|(cluster, _)| cluster).or(command.argument(&["--cluster-name", "--cluster-id", "-i"]));
    let region = in_entry.map(|(_, region)| region).or(region_of_server).or(command.argument(&["--region"]));
    EksLocation {
        cluster: cluster.unwrap_or(entry).to_owned(),
        region: region.map(str::to_owned),
        account: arn.map(|arn| arn.account.to_owned()),
        names_eks: in_entry.is_some() || region_of_server.is_some() || command.arguments.iter().any(|it| it == "eks"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_is_found_as_each_common_tool_writes_it() {
        let tunnel = "https://127.0.0.1:6443";
        for (entry, server, command, account, names_eks) in [
            ("arn:aws:eks:eu-west-1:111122223333:cluster/prod", tunnel, "", Some("111122223333"), true),
            ("prod.eu-west-1.eksctl.io", tunnel, "", None, true),
            ("mine", tunnel, "--region eu-west-1 eks get-token --cluster-name prod", None, true),
            ("mine", tunnel, "eks get-token --cluster-name=prod --region=eu-west-1", None, true),
            ("mine", "https://0123ABCD.gr7.eu-west-1.eks.amazonaws.com", "token -i prod", None, true),
            ("prod", tunnel, "--region eu-west-1", None, false),
        ] {
            let arguments = Vec::from_iter(command.split(' ').map(str::to_owned));
            let (cluster, region) = ("prod".to_owned(), Some("eu-west-1".to_owned()));
            assert_eq!(
                location(entry, server, TokenCommand { arguments: &arguments, variables: &[] }),
                EksLocation { cluster, region, account: account.map(str::to_owned), names_eks }
            );
        }
    }
}

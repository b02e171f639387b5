//! A service network, with its access and its VPCs.

use futures::try_join;
use undrift_core::{
    arn::account_of,
    failure::{FailureKind, Result, Tolerate},
};

use super::Observer;
use crate::{
    desired, ids,
    live::{Live, Network, VpcAssociation},
};

impl Observer<'_> {
    pub(super) async fn network(&self, wanted: &desired::Network, live: &mut Live) -> Result<()> {
        let Some(mut network) = self.find_network(&wanted.name, live).await? else { return Ok(()) };
        let identity = &self.subject.desired.identity;
        let (id, arn) = (network.meta.id.clone(), network.meta.arn.clone());
        network.shared_by = account_of(&arn).filter(|account| *account != identity.account).map(str::to_owned);
        network.vpc_associations = match network.shared_by {
            Some(_) => self.vpc_associations(&id, Some(&identity.vpc)).await?,
            None => {
                let (associations, (), access) = try_join!(
                    self.vpc_associations(&id, None),
                    self.read_tags(&mut network.meta),
                    self.access(&id, &arn)
                )?;
                network.access.complete(access);
                associations
            }
        };
        live.network = Some(network);
        Ok(())
    }

    async fn find_network(&self, name: &str, live: &mut Live) -> Result<Option<Network>> {
        for id in self.resource_ids(ids::NETWORK) {
            // A network that is shared with us may refuse to be read, and is then found by listing.
            let found =
                self.api.network(id).await.tolerate(FailureKind::NotFound).tolerate(FailureKind::Denied)?.flatten();
            if let Some(network) = found.filter(|network| network.meta.name == name || network.meta.id == name) {
                return Ok(Some(network));
            }
        }
        let identity = &self.subject.desired.identity;
        let found = self.listings.networks_called(self.api, name, &identity.vpc).await?;
        live.lookups.insert(name.to_owned(), found.iter().map(|meta| meta.id.clone()).collect());
        match &found[..] {
            [own] if self.is_in_our_account(&own.arn) => {
                self.api.network(&own.id).await.tolerate(FailureKind::NotFound)
            }
            [shared] => Ok(Some(Network { meta: shared.clone(), ..Network::default() })),
            _ => Ok(None),
        }
    }

    async fn vpc_associations(&self, network: &str, only_vpc: Option<&str>) -> Result<Vec<VpcAssociation>> {
        let identity = &self.subject.desired.identity;
        let mut associations = self.api.vpc_associations(network, only_vpc, &identity.account).await?;
        if let Some(own) = associations.iter_mut().find(|association| association.vpc == identity.vpc) {
            let id = own.meta.id.clone();
            let security_groups = async { self.api.vpc_association(&id).await.map(|(_, groups)| groups) };
            own.security_groups = match own.made_by {
                Some(_) => security_groups.await.ok(),
                None => Some(try_join!(security_groups, self.read_tags(&mut own.meta))?.0),
            };
        }
        Ok(associations)
    }
}

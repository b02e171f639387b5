//! Associations between a VPC and a service network. Any well-formed VPC or security group id exists.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identifier::{Kind, arn, is_ec2_id, owner};
use super::lifecycle::{Status, Step};
use super::request::{Request, listing, read_vpc};
use super::{Lattice, errors, except, find, find_mut, only, tags};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;
use crate::aws::input::Input;

const MEMBER: &str = "serviceNetworkVpcAssociationIdentifier";
const WRITE_REPLY: &[&str] =
    &["id", "arn", "status", "createdBy", "securityGroupIds", "privateDnsEnabled", "dnsOptions"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VpcAssociation {
    pub vpc: String,
    pub network: String,
    security_groups: Vec<String>,
    private_dns: bool,
    dns_options: DnsOptions,
    #[serde(skip)]
    pub status: Status,
    #[serde(skip)]
    stamps: Timestamps,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DnsOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    private_dns_preference: Option<DnsPreference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    private_dns_specified_domains: Option<Vec<String>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum DnsPreference {
    VerifiedDomainsOnly,
    AllDomains,
    VerifiedDomainsAndSpecifiedDomains,
    SpecifiedDomainsOnly,
}

impl VpcAssociation {
    /// Takes the members that can be updated, all or none.
    fn configure(&mut self, input: Input, fewest_groups: usize) -> Result<(), ApiError> {
        let groups: Option<Vec<String>> = input.list("securityGroupIds", fewest_groups..=5)?;
        let well_formed = groups.iter().flatten().all(|group| is_ec2_id(group, "sg-"));
        input.ensure(well_formed, "securityGroupIds", "must be security group ids")?;
        let dns_options: Option<DnsOptions> = input.optional("dnsOptions")?;
        if let Some(domains) = dns_options.as_ref().and_then(|options| options.private_dns_specified_domains.as_ref()) {
            input.check_length("privateDnsSpecifiedDomains", domains.len(), 1..=10)?;
        }
        self.private_dns = input.optional("privateDnsEnabled")?.unwrap_or(self.private_dns);
        if let Some(groups) = groups {
            self.security_groups = groups;
        }
        if let Some(dns_options) = dns_options {
            self.dns_options = dns_options;
        }
        Ok(())
    }
}

impl Lattice {
    pub(super) fn create_vpc_association(&mut self, request: &Request) -> Reply {
        let vpc = request.input.present("vpcIdentifier", read_vpc(request.input)?)?;
        let network = self.visible_network(request)?;
        let mut association = VpcAssociation {
            vpc: vpc.to_owned(),
            network: network.to_owned(),
            status: Status::CreateInProgress,
            stamps: Timestamps::new(request.now),
            ..VpcAssociation::default()
        };
        association.configure(request.input, 0)?;
        let tags = tags::read(request)?;
        let links = &self.index.vpc_associations;
        if let Some(existing) = links.of(vpc).first() {
            return Err(errors::conflict(existing, format!("already associates {vpc} with a service network")));
        }
        let quota = request.options.quotas.vpc_associations_per_network;
        errors::check_quota(links.of(network).len() + 1, quota, Kind::VpcAssociation, "VPC associations per network")?;

        let id = Kind::VpcAssociation.mint(&mut self.mint, request.account);
        let reply = only(self.render_vpc_association(&id, &association), WRITE_REPLY);
        self.index.vpc_associations.add(&[vpc, network], &id);
        self.tags.set(&arn(&id), tags, request.now);
        self.schedule
            .add(request.transition_end_after(request.options.vpc_association_transition), Step::Activate(id.clone()));
        self.vpc_associations.insert(id, association);
        Ok(reply)
    }

    pub(super) fn get_vpc_association(&self, request: &Request) -> Reply {
        let id = self.visible(request, MEMBER, &[Kind::VpcAssociation])?;
        Ok(self.render_vpc_association(id, find(&self.vpc_associations, id)?))
    }

    pub(super) fn list_vpc_associations(&self, request: &Request) -> Reply {
        let (network, vpc) = (self.network_filter(request)?, read_vpc(request.input)?);
        let either = || request.input.invalid("vpcIdentifier", "a VPC or a service network must be given");
        let ids = self.index.vpc_associations.of(vpc.or(network).ok_or_else(either)?);

        let cursor = request.cursor()?;
        let listed = cursor.keys(ids).filter_map(|id| self.vpc_associations.get_key_value(id));
        let listed = listed
            .filter(|(id, it)| network.is_none_or(|network| network == it.network) && self.is_visible(request, id));
        Ok(listing(cursor.page(listed, |id, it| except(self.render_vpc_association(id, it), &["securityGroupIds"]))))
    }

    pub(super) fn update_vpc_association(&mut self, request: &Request) -> Reply {
        let id = self.owned(request, MEMBER, &[Kind::VpcAssociation])?;
        let association = find_mut(&mut self.vpc_associations, id)?;
        association.status.require_usable(id)?;
        // There is no way back to having no security group.
        association.configure(request.input, 1)?;
        association.status = Status::UpdateInProgress;
        association.stamps.updated = request.now;
        self.schedule.add(
            request.transition_end_after(request.options.vpc_association_transition),
            Step::Activate(id.to_owned()),
        );
        Ok(only(self.get_vpc_association(request)?, WRITE_REPLY))
    }

    pub(super) fn delete_vpc_association(&mut self, request: &Request) -> Reply {
        let id = self.visible(request, MEMBER, &[Kind::VpcAssociation])?;
        let association = find_mut(&mut self.vpc_associations, id)?;
        association.status.require_deletable(id)?;
        association.status = Status::DeleteInProgress;
        self.schedule
            .add(request.transition_end_after(request.options.vpc_association_transition), Step::Remove(id.to_owned()));
        Ok(json!({"id": id, "arn": arn(id), "status": association.status}))
    }

    fn render_vpc_association(&self, id: &str, association: &VpcAssociation) -> Value {
        json!({
            "id": id,
            "arn": arn(id),
            "status": association.status,
            "createdBy": owner(id),
            "vpcId": association.vpc,
            "securityGroupIds": association.security_groups,
            "privateDnsEnabled": association.private_dns,
            "dnsOptions": association.dns_options,
            "serviceNetworkId": association.network,
            "serviceNetworkArn": arn(&association.network),
            "serviceNetworkName": self.networks.get(&association.network).map(|network| &network.name),
            "createdAt": association.stamps.created.iso(),
            "lastUpdatedAt": association.stamps.updated.iso(),
        })
    }
}

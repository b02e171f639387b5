//! The one VPC, which no call can change: 10.0.0.0/16, with a public and a private subnet in each of three zones.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::filters::Listing;
use super::{CLUSTER_SECURITY_GROUP, listed};
use crate::aws::api::{Context, Reply};
use crate::aws::{ACCOUNT, REGION, VPC};

const CIDR: &str = "10.0.0.0/16";

pub struct Subnet {
    pub id: &'static str,
    /// The letter after the Region.
    pub zone: char,
    pub is_public: bool,
}

/// Each is a /19, in this order.
pub const SUBNETS: [Subnet; 6] = [
    Subnet { id: "subnet-0a000000000000001", zone: 'a', is_public: true },
    Subnet { id: "subnet-0b000000000000001", zone: 'b', is_public: true },
    Subnet { id: "subnet-0c000000000000001", zone: 'c', is_public: true },
    Subnet { id: "subnet-0a000000000000002", zone: 'a', is_public: false },
    Subnet { id: "subnet-0b000000000000002", zone: 'b', is_public: false },
    Subnet { id: "subnet-0c000000000000002", zone: 'c', is_public: false },
];

impl Subnet {
    pub fn with_id(id: &str) -> Option<&'static Subnet> {
        SUBNETS.iter().find(|subnet| subnet.id == id)
    }

    fn zone_name(&self) -> String {
        format!("{REGION}{}", self.zone)
    }

    fn zone_id(&self) -> String {
        format!("use1-az{}", u32::from(self.zone) - u32::from('a') + 1)
    }
}

pub fn is_in_vpc(address: Ipv4Addr) -> bool {
    address.octets().starts_with(&[10, 0])
}

pub fn describe_vpcs(context: &Context) -> Reply {
    let vpc = json!({
        "vpcId": VPC,
        "ownerId": ACCOUNT,
        "state": "available",
        "isDefault": false,
        "cidrBlock": CIDR,
        "cidrBlockAssociationSet": [{"cidrBlock": CIDR, "cidrBlockState": {"state": "associated"}}],
        "ipv6CidrBlockAssociationSet": [ipv6_block("2001:db8::/56")],
    });
    let filters = &[("vpc-id", "vpcId"), ("cidr", "cidrBlock"), ("state", "state")];
    let listing = Listing { member: "vpcSet", ids: ("VpcId", "vpcId"), not_found: "InvalidVpcID.NotFound", filters };
    listing.describe(context, [vpc].into_iter())
}

pub fn describe_subnets(context: &Context) -> Reply {
    let subnets = SUBNETS.iter().enumerate().map(|(index, subnet)| {
        let role = if subnet.is_public { "kubernetes.io/role/elb" } else { "kubernetes.io/role/internal-elb" };
        json!({
            "subnetId": subnet.id,
            "vpcId": VPC,
            "ownerId": ACCOUNT,
            "state": "available",
            "availabilityZone": subnet.zone_name(),
            "availabilityZoneId": subnet.zone_id(),
            "cidrBlock": format!("10.0.{}.0/19", index * 32),
            "ipv6CidrBlockAssociationSet": [ipv6_block(&format!("2001:db8:0:{}::/64", index + 1))],
            "availableIpAddressCount": 8000,
            "mapPublicIpOnLaunch": subnet.is_public,
            "tagSet": [{"key": role, "value": "1"}],
        })
    });
    let filters = &[("vpc-id", "vpcId"), ("subnet-id", "subnetId"), ("availability-zone", "availabilityZone")];
    let ids = ("SubnetId", "subnetId");
    Listing { member: "subnetSet", ids, not_found: "InvalidSubnetID.NotFound", filters }.describe(context, subnets)
}

pub fn describe_zones(context: &Context) -> Reply {
    let zones = SUBNETS.iter().filter(|subnet| subnet.is_public).map(|subnet| {
        json!({
            "zoneName": subnet.zone_name(),
            "zoneId": subnet.zone_id(),
            "zoneType": "availability-zone",
            "zoneState": "available",
            "regionName": REGION,
        })
    });
    let filters = &[("zone-name", "zoneName"), ("zone-id", "zoneId"), ("zone-type", "zoneType")];
    let ids = ("ZoneId", "zoneId");
    Listing { member: "availabilityZoneInfo", ids, not_found: "InvalidParameterValue", filters }
        .describe(context, zones)
}

/// The emulation knows of no pods. So each address of a subnet that a call asks for has an interface, as on Fargate.
pub fn describe_interfaces(context: &Context) -> Reply {
    const BY_ADDRESS: &str = "addresses.private-ip-address";
    let mut addresses = Vec::new();
    for filter in listed(context.input, "Filter")?.into_iter().filter(|filter| filter.value["Name"] == BY_ADDRESS) {
        addresses.extend(filter.required::<Vec<&str>>("Value")?.iter().filter_map(|it| it.parse::<Ipv4Addr>().ok()));
    }
    let interfaces = addresses.into_iter().filter(|address| is_in_vpc(*address)).filter_map(|address| {
        let subnet = SUBNETS.get(usize::from(address.octets()[2] / 32))?;
        Some(json!({
            "networkInterfaceId": format!("eni-{:017x}", address.to_bits()),
            "vpcId": VPC,
            "subnetId": subnet.id,
            "availabilityZone": subnet.zone_name(),
            "status": "in-use",
            "privateIpAddress": address,
            "privateIpAddressesSet": [{"privateIpAddress": address, "primary": true}],
            "groupSet": [{"groupId": CLUSTER_SECURITY_GROUP}],
        }))
    });
    let listing = Listing {
        member: "networkInterfaceSet",
        ids: ("NetworkInterfaceId", "networkInterfaceId"),
        not_found: "InvalidNetworkInterfaceID.NotFound",
        filters: &[("vpc-id", "vpcId"), (BY_ADDRESS, "privateIpAddress")],
    };
    listing.describe(context, interfaces)
}

fn ipv6_block(cidr: &str) -> Value {
    json!({"ipv6CidrBlock": cidr, "ipv6CidrBlockState": {"state": "associated"}})
}

//! The operations that CloudTrail records as changes.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

/// Every mutating operation of VPC Lattice: its verbs, its noun, and the request's member that names a resource.
pub const LATTICE: [(&[&str], &str, &str); 22] = [
    (&["Create"], "Service", "name"),
    (&["Update", "Delete"], "Service", "serviceIdentifier"),
    (&["Create"], "ServiceNetwork", "name"),
    (&["Update", "Delete"], "ServiceNetwork", "serviceNetworkIdentifier"),
    (&["Create", "Update", "Delete"], "Listener", "serviceIdentifier"),
    (&["Create", "Update", "BatchUpdate", "Delete"], "Rule", "listenerIdentifier"),
    (&["Create"], "TargetGroup", "name"),
    (&["Update", "Delete"], "TargetGroup", "targetGroupIdentifier"),
    (&["Register", "Deregister"], "Targets", "targetGroupIdentifier"),
    (&["Create"], "ServiceNetworkServiceAssociation", "serviceIdentifier"),
    (&["Delete"], "ServiceNetworkServiceAssociation", "serviceNetworkServiceAssociationIdentifier"),
    (&["Create"], "ServiceNetworkVpcAssociation", "serviceNetworkIdentifier"),
    (&["Update", "Delete"], "ServiceNetworkVpcAssociation", "serviceNetworkVpcAssociationIdentifier"),
    (&["Put", "Delete"], "AuthPolicy", "resourceIdentifier"),
    (&["Put", "Delete"], "ResourcePolicy", "resourceArn"),
    (&["Create", "Update", "Delete"], "AccessLogSubscription", "accessLogSubscriptionIdentifier"),
    (&["Tag", "Untag"], "Resource", "resourceArn"),
    (&["Create", "Update", "Delete"], "ResourceGateway", "name"),
    (&["Create", "Update", "Delete"], "ResourceConfiguration", "name"),
    (&["Create", "Delete"], "ServiceNetworkResourceAssociation", "serviceNetworkIdentifier"),
    (&["Delete"], "ResourceEndpointAssociation", "name"),
    (&["Start", "Delete"], "DomainVerification", "name"),
];

/// What another account's calls on a shared resource are logged as.
pub const CROSS_ACCOUNT: [(&str, &str); 3] = [("Create", "BySharee"), ("Delete", "BySharee"), ("Delete", "ByOwner")];

/// Every mutating operation of Global Accelerator: its verbs and its noun.
pub const ACCELERATOR: [(&[&str], &str); 14] = [
    (&["Create", "Update", "Delete"], "Accelerator"),
    (&["Update"], "AcceleratorAttributes"),
    (&["Create", "Update", "Delete"], "Listener"),
    (&["Create", "Update", "Delete"], "EndpointGroup"),
    (&["Add", "Remove"], "Endpoints"),
    (&["Tag", "Untag"], "Resource"),
    (&["Create", "Update", "Delete"], "CrossAccountAttachment"),
    (&["Create", "Update", "Delete"], "CustomRoutingAccelerator"),
    (&["Update"], "CustomRoutingAcceleratorAttributes"),
    (&["Create", "Update", "Delete"], "CustomRoutingListener"),
    (&["Create", "Delete"], "CustomRoutingEndpointGroup"),
    (&["Add", "Remove"], "CustomRoutingEndpoints"),
    (&["Allow", "Deny"], "CustomRoutingTraffic"),
    (&["Provision", "Advertise", "Withdraw", "Deprovision"], "ByoipCidr"),
];

/// The records in AWS's guides, where `UNDRIFT_SHARED` has them.
pub fn published_records() -> Vec<Value> {
    let Some(folder) = undrift_shared_data::folder("cloudtrail") else { return Vec::new() };
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let files = BTreeSet::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "json")));
    let records: Vec<Value> =
        files.iter().map(|file| serde_json::from_slice(&fs::read(file).unwrap()).unwrap()).collect();
    assert!(!records.is_empty(), "{} has no record", folder.display());
    records
}

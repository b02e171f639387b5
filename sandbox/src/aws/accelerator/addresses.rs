//! An accelerator's static addresses: Amazon's, or the customer's own (BYOIP).
//!
//! Address pools are not emulated: each public /24 counts as a range that the caller has brought.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::request::Request;
use super::{GlobalAccelerator, errors};
use crate::aws::ApiError;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AddressType {
    #[default]
    Ipv4,
    DualStack,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Addresses {
    /// Picks Amazon's addresses, so that those of a deleted accelerator do not come back.
    serial: u32,
    own: Vec<Ipv4Addr>,
    created_with_own: bool,
}

impl GlobalAccelerator {
    /// Reads `IpAddresses`, none of which may belong to an accelerator other than `arn`.
    pub(super) fn read_addresses(&self, request: &Request, arn: &str) -> Result<Option<Vec<Ipv4Addr>>, ApiError> {
        let addresses: Option<Vec<Ipv4Addr>> = request.input.list("IpAddresses", 0..=2)?;
        let others = self.accelerators.iter().filter(|(other, _)| *other != arn);
        let mut taken = others.flat_map(|(_, other)| &other.addresses.own);
        match taken.find(|taken| addresses.iter().flatten().any(|address| address == *taken)) {
            Some(address) => Err(errors::invalid(format!("The address {address} is in use"))),
            None => Ok(addresses),
        }
    }
}

impl Addresses {
    pub fn new(serial: u32, own: Vec<Ipv4Addr>) -> Result<Addresses, ApiError> {
        check_own(&own)?;
        Ok(Addresses { serial, created_with_own: !own.is_empty(), own })
    }

    /// The list may name the addresses that Amazon gave this accelerator.
    pub fn replace(&mut self, mut sent: Vec<Ipv4Addr>) -> Result<(), ApiError> {
        sent.retain(|address| !self.amazon_addresses().contains(address));
        if !sent.is_empty() && !self.created_with_own {
            return Err(errors::invalid(
                "Only an accelerator that was created with a BYOIP address can change addresses",
            ));
        }
        check_own(&sent)?;
        self.own = sent;
        Ok(())
    }

    pub fn render(&self, address_type: AddressType) -> Vec<Value> {
        let set = |family, addresses| json!({"IpFamily": family, "IpAddressFamily": family, "IpAddresses": addresses});
        let amazon_addresses = self.amazon_addresses().into_iter().skip(self.own.len());
        let mut sets = vec![set("IPv4", json!(Vec::from_iter(self.own.iter().copied().chain(amazon_addresses))))];
        if address_type == AddressType::DualStack {
            let in_zone = |zone| Ipv6Addr::new(0x2001, 0xdb8, zone, self.serial as u16, 0, 0, 0, 1);
            sets.push(set("IPv6", json!([0xa, 0xb].map(in_zone))));
        }
        sets
    }

    /// 198.18.0.0/15 is reserved for tests, so these addresses belong to nobody.
    fn amazon_addresses(&self) -> [Ipv4Addr; 2] {
        [18, 19].map(|zone| Ipv4Addr::new(198, zone, (self.serial / 240) as u8, 10 + (self.serial % 240) as u8))
    }
}

fn check_own(addresses: &[Ipv4Addr]) -> Result<(), ApiError> {
    let cannot_be_brought = |address: &&Ipv4Addr| {
        let reserved = matches!(address.octets(), [0 | 127 | 224.., ..] | [198, 18 | 19, ..]);
        reserved || address.is_private() || address.is_link_local()
    };
    if let Some(address) = addresses.iter().find(cannot_be_brought) {
        return Err(errors::invalid(format!("The address {address} is in none of your address ranges")));
    }
    match addresses {
        [first, second] if first.octets()[..3] == second.octets()[..3] => {
            Err(errors::invalid("The two addresses must come from different address ranges"))
        }
        _ => Ok(()),
    }
}

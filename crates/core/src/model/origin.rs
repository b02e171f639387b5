//! Where a finding comes from, for readers that get them from many clusters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The id of the AWS account.
    pub account: String,
    pub region: String,
    /// The name of the EKS cluster.
    pub cluster: String,
}

//! What CloudFormation does to a resource of each type that it knows here.

use serde_json::{Value, json};

use crate::aws::api::{Context, Reply};
use crate::aws::input::Input;
use crate::aws::world::World;
use crate::aws::{ACCOUNT, ApiError, Caller, REGION, dynamodb, lattice};

const NETWORK: &str = "AWS::VpcLattice::ServiceNetwork";
const TABLE: &str = "AWS::DynamoDB::Table";

#[derive(Clone, PartialEq)]
pub struct Resource {
    pub kind: String,
    pub physical_id: String,
    pub properties: Value,
    /// `DeletionPolicy` and `UpdateReplacePolicy`.
    pub policies: [Value; 2],
}

/// `None` for a type that is neither checked nor imported here.
pub fn identifier_key(kind: &str) -> Option<&'static str> {
    match kind {
        NETWORK => Some("Arn"),
        TABLE => Some("TableName"),
        _ => None,
    }
}

impl Resource {
    pub fn is_retained(&self) -> bool {
        self.policies[0] == "Retain"
    }

    pub fn is_replaced_by(&self, next: &Resource) -> bool {
        ["Name", "TableName", "KeySchema"].iter().any(|fixed| self.properties[fixed] != next.properties[fixed])
    }

    /// What `Ref` and `GetAtt` give.
    pub fn attributes(&self, name: &str) -> Vec<(String, String)> {
        let id = &self.physical_id;
        let arn =
            if self.kind == TABLE { format!("arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{id}") } else { id.clone() };
        let last = id.rsplit('/').next().unwrap_or_default().to_owned();
        vec![(name.to_owned(), id.clone()), (format!("{name}.Arn"), arn), (format!("{name}.Id"), last)]
    }

    pub fn create(&mut self, world: &mut World, context: &Context, generated_name: &str) -> Result<(), ApiError> {
        let named = |member: &str| self.properties[member].as_str().unwrap_or(generated_name).to_owned();
        self.physical_id = match self.kind.as_str() {
            NETWORK => {
                let input = json!({"name": named("Name").to_lowercase(), "authType": self.properties["AuthType"]});
                let created = in_lattice(world, context, "CreateServiceNetwork", input)?;
                created["arn"].as_str().unwrap_or_default().to_owned()
            }
            TABLE => {
                world.other_tables.insert(named("TableName"), dynamodb::settings(&self.properties)?);
                named("TableName")
            }
            _ => generated_name.to_owned(),
        };
        Ok(())
    }

    pub fn update(&self, world: &mut World, context: &Context) -> Result<(), ApiError> {
        if self.kind == NETWORK {
            let auth_type = self.properties["AuthType"].as_str().unwrap_or("NONE");
            let input = json!({"serviceNetworkIdentifier": self.physical_id, "authType": auth_type});
            in_lattice(world, context, "UpdateServiceNetwork", input)?;
        } else if self.kind == TABLE {
            world.other_tables.insert(self.physical_id.clone(), dynamodb::settings(&self.properties)?);
        }
        Ok(())
    }

    pub fn delete(&self, world: &mut World, context: &Context) -> Result<(), ApiError> {
        if self.kind == NETWORK {
            in_lattice(world, context, "DeleteServiceNetwork", json!({"serviceNetworkIdentifier": self.physical_id}))?;
        } else if self.kind == TABLE {
            world.other_tables.remove(&self.physical_id);
        }
        Ok(())
    }

    /// The IAM action that the caller needs for `actual` to read the resource.
    pub fn read_action(&self) -> &'static str {
        if self.kind == TABLE { "dynamodb:DescribeTable" } else { "vpc-lattice:GetServiceNetwork" }
    }

    /// The live values of the properties that the template states. `None` if it is gone.
    ///
    /// Unknown: whether an on-demand table's throughput is left out or zero. Here it is zero, as in `DescribeTable`.
    pub fn actual(&self, world: &mut World, context: &Context) -> Option<Value> {
        let live = if self.kind == NETWORK {
            let found =
                in_lattice(world, context, "GetServiceNetwork", json!({"serviceNetworkIdentifier": self.physical_id}));
            found.ok().map(|it| json!({"Name": it["name"], "AuthType": it["authType"]}))?
        } else {
            world.other_tables.get(&self.physical_id)?.clone()
        };
        let stated = self.properties.as_object().into_iter().flatten();
        Some(stated.map(|(name, stated)| (name.clone(), live.get(name).unwrap_or(stated).clone())).collect())
    }
}

/// CloudTrail shows the call as CloudFormation's.
fn in_lattice(world: &mut World, context: &Context, operation: &str, input: Value) -> Reply {
    let input = Input::new(&input, lattice::API.errors.invalid);
    let reply = (lattice::API.perform)(world, &Context { operation, input, ..*context });
    world.trail.iter_mut().for_each(|record| record.by = Some(Caller::CloudFormation));
    reply
}

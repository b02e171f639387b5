//! CloudFormation stacks, and hand changes to them.

use serde_json::{Value, json};
use undrift_sandbox::{Options, aws::Caller};

use super::{World, in_repository};

pub fn template(file: &str) -> String {
    std::fs::read_to_string(in_repository("tests/fixtures").join(file)).unwrap()
}

pub fn with_parameters(options: Options, parameters: &[(&str, &str)]) -> Options {
    Options {
        parameters: parameters.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        ..options
    }
}

impl World {
    pub fn cloudformation(&self, operation: &str, input: Value) -> Value {
        self.aws.call(Caller::Operator, "cloudformation", operation, input).unwrap()
    }

    pub fn create_stack(&self, name: &str, template: &str) {
        self.cloudformation("CreateStack", json!({"StackName": name, "TemplateBody": template}));
        self.aws.settle();
    }

    pub fn set_auth_type(&self, network: &str, auth_type: &str) {
        self.operator.edit("UpdateServiceNetwork", &self.operator.network(network), json!({"authType": auth_type}));
    }

    pub fn auth_type(&self, network: &str) -> Value {
        self.operator.read("GetServiceNetwork", &self.operator.network(network))["authType"].take()
    }

    pub fn switch_to_on_demand(&self, table: &str) {
        let input = json!({"TableName": table, "BillingMode": "PAY_PER_REQUEST"});
        self.aws.call(Caller::Operator, "dynamodb", "UpdateTable", input).unwrap();
    }
}

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use undrift::DOMAINS;
use undrift_engine::Fleet;
use undrift_platform::{
    cluster::Cluster,
    settings::{Settings, Variables},
    shared::Shared,
};
use undrift_sandbox::stack::Stack;

#[tokio::test]
async fn the_template_sets_exactly_the_variables_that_are_read() {
    let stack = Stack::deploy(undrift_sandbox::Mode::Enforce, &BTreeMap::new()).unwrap();
    let set = stack.resources["Function"]["Environment"]["Variables"].as_object().unwrap();
    let asked_for = RefCell::new(BTreeSet::new());
    let lookup = |name: &str| {
        asked_for.borrow_mut().insert(name.to_owned());
        set.get(name)?.as_str().map(str::to_owned)
    };
    let (variables, config) = (Variables(&lookup), undrift_shared_data::recordings::replying(&().into()).await);
    let settings = Settings::read(&variables).unwrap();
    let shared = Shared::new(&config, &settings);
    Fleet::new(DOMAINS, &settings, &variables, &shared, |name| Cluster::new(&config, name)).unwrap();
    assert_eq!(asked_for.into_inner(), set.keys().cloned().collect());
}

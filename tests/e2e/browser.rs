//! `history --output html` in Firefox.

use serde_json::json;

use crate::{
    support::{World, accelerator_changes, fixture},
    tools::Script,
};

const MARKUP: &str =
    r#"</td></title><script>document.title='ran'</script><img src=x onerror="document.title='ran'">&amp;"#;

#[tokio::test]
async fn the_page_shows_changes_holds_and_gaps_and_users_text_stays_text() {
    let world = World::converged([fixture("shop"), fixture("edge")].concat()).await;
    let (mut shell, aws) = (world.shell(), &world.operator);
    world.pass_minutes(180);
    world.assert_sweep_is_clean().await;
    let group = accelerator_changes::group(aws, 80);
    accelerator_changes::edit(aws, "UpdateEndpointGroup", &group, json!({"TrafficDialPercentage": 0}));
    world.deliver().await;
    shell.variables.insert("MARKUP".to_owned(), MARKUP.to_owned());
    shell.run(r#"undrift hold httproute/shop/orders --for 1h --reason "$MARKUP""#).await.exits(0);
    let header = json!({"name": "x", "match": {"exact": MARKUP}});
    let matcher = json!({"httpMatch": {"pathMatch": {"match": {"prefix": "/new"}}, "headerMatches": [header]}});
    aws.edit("UpdateRule", &aws.rule("orders-shop", 80, 1), json!({"match": matcher}));
    world.deliver().await;
    shell.run("undrift history --since 6h -o html >page.html").await.exits(0);

    let page = shell.home.path().join("page.html").display().to_string();
    let variables =
        [("HOME".to_owned(), shell.variables["HOME"].clone()), ("PATH".to_owned(), std::env::var("PATH").unwrap())];
    let libraries = std::env::var("UNDRIFT_FIREFOX_LIBRARIES").map(|folder| ("LD_LIBRARY_PATH".to_owned(), folder));
    let mut browser = Script::start("browser.py", &page, variables.into_iter().chain(libraries).collect());
    let rows = |table: &str| format!("[...document.querySelectorAll('#{table} tbody tr')].map(row => row.innerText)");
    let [changes, holds, gaps] =
        [browser.ask(&rows("changes")).await, browser.ask(&rows("holds")).await, browser.ask(&rows("gaps")).await];
    let counts = "[document.querySelectorAll('script, img, link, iframe').length, performance.getEntriesByType('resource').length]";
    let (foreign, title) = (browser.ask(counts).await, browser.ask("document.title").await);
    let drawn = "['circle', 'rect.hold', 'rect.gap'].map(it => [...document.querySelectorAll(it)].filter(it => it.getBBox().width).length)";
    let drawn = browser.ask(drawn).await;
    let follow = "(location.hash = document.querySelectorAll('svg a')[1].getAttribute('href')) && document.querySelector(':target').innerText";
    let linked = browser.ask(follow).await;
    let overflows = browser.ask("document.documentElement.scrollWidth > innerWidth").await;
    browser.ask("quit").await;

    let has = |row: &serde_json::Value, parts: &[&str]| {
        parts.iter().for_each(|it| assert!(row.as_str().unwrap().contains(it), "{it} in {row}"))
    };
    has(&changes[0], &["operator/on-call", "- trafficDialPercentage: 100", "+ trafficDialPercentage: 0", "repaired"]);
    assert!(
        regex::Regex::new(r"\d+s$").unwrap().is_match(changes[0].as_str().unwrap().trim()),
        "no time to repair: {changes}"
    );
    has(&changes[1], &["held", MARKUP]);
    has(&holds[0], &["httproute/shop/orders", MARKUP]);
    has(&gaps[0], &["FullSweepMinutes"]);
    has(&title, &["undrift: changes from"]);
    assert_eq!(
        [foreign, drawn, linked, overflows],
        [json!([0, 0]), json!([2, 1, 1]), changes[1].clone(), json!(false)]
    );
}
